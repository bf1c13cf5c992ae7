//! DICOM, which is recognised only to tell its user what to do.

use walkdir::WalkDir;

use super::has_extension;
use crate::{
    Error,
    store::{Location, Span},
};

const EXTENSIONS: [&str; 3] = ["dcm", "dicom", "ima"];
const PREAMBLE_BYTES: u64 = 128;
const MAGIC: &[u8] = b"DICM";
/// A series often lies in folders for its patient and its study, beside a few other files.
const MAX_ENTRIES: usize = 32;

/// The error for a DICOM file, or for a folder or an archive of them. It is `None` for anything else.
pub(super) fn refusal(location: &Location) -> Option<Error> {
    let is_dicom = match location.as_path() {
        Some(path) => (WalkDir::new(path).into_iter().take(MAX_ENTRIES).flatten())
            .any(|entry| entry.path().is_file() && is_file(&Location::local(entry.path()))),
        None if location.in_archive().is_some() => {
            location.archived_paths().take(MAX_ENTRIES).any(|path| is_file(&location.join(path)))
        }
        None => has_extension(&location.name(), &EXTENSIONS),
    };
    is_dicom.then(|| {
        Error::unsupported(
            "DICOM is not supported: convert the series to NIfTI with dcm2niix, as in `dcm2niix -z y FOLDER`",
        )
    })
}

fn is_file(file: &Location) -> bool {
    let start = || file.read(Span::First(PREAMBLE_BYTES + MAGIC.len() as u64)).ok().flatten();
    has_extension(&file.name(), &EXTENSIONS)
        || start().is_some_and(|it| it.bytes.get(PREAMBLE_BYTES as usize..) == Some(MAGIC))
}
