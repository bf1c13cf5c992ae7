//! Files that lie beside arrays and are none themselves, which a pattern such as `images/*` also matches.

use std::collections::HashSet;

use super::Match;
use crate::formats::{has_extension, stem};

/// The data of detached headers, GDAL's and BIDS's side files, notes, and what Windows leaves in folders.
/// Any other unknown file stays a match, so that an image in a format that voxfeed lacks is not lost in silence.
const COMPANIONS: [&str; 24] = [
    "raw", "raw.gz", "raw.bz2", "zraw", "xml", "ovr", "msk", "prj", "tfw", "pgw", "jgw", "wld",
    "json", "bval", "bvec", "txt", "md", "csv", "tsv", "xlsx", "pdf", "log", "db", "ini",
];
const HEADERS: [&str; 4] = ["hdr", "hdr.gz", "mhd", "nhdr"];
/// These are a header's data if they have its name.
const DATA_FILES: [&str; 4] = ["img", "img.gz", "bin", "dat"];

pub(super) fn remove(matches: &mut Vec<Match>) {
    let paths = matches.iter().map(|it| it.path.to_string_lossy());
    let headers: HashSet<_> = paths
        .filter(|path| has_extension(path, &HEADERS))
        .map(|path| stem(&path).to_owned())
        .collect();
    matches.retain(|it| {
        let path = it.path.to_string_lossy();
        // A registered format may have any extension.
        let is_companion = has_extension(&path, &COMPANIONS) && stem(&path) == path;
        let is_data = has_extension(&path, &DATA_FILES)
            && path
                .trim_end_matches(".gz")
                .rsplit_once('.')
                .is_some_and(|it| headers.contains(it.0));
        !is_companion && !is_data
    });
}
