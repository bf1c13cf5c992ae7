//! What an output may replace.

use std::{
    fs, io,
    path::{self, Path, PathBuf},
};

use super::ome;
use crate::{ArrayInfo, Error, Result, formats};

/// Refuses an output that is the input, lies inside it, or holds it.
pub(super) fn check_apart(output: &Path, input: &ArrayInfo) -> Result<()> {
    // A URL or an array in memory has no place on this disk.
    let Ok(mut root) = fs::canonicalize(&input.location) else { return Ok(()) };
    if input.format.starts_with("OME-Zarr") {
        // The location is that of one level.
        root.pop();
    }
    let in_real_folder = || {
        let output = path::absolute(output).ok()?;
        Some(output.parent()?.canonicalize().ok()?.join(output.file_name()?))
    };
    // If the output is a link, both where it lies and where it leads count.
    let mut places = in_real_folder().into_iter().chain(output.canonicalize());
    if places.any(|place| place.starts_with(&root) || root.starts_with(&place)) {
        let reason = format!("writing here would change the input, {}", root.display());
        return Err(Error::invalid(output.display(), reason));
    }
    Ok(())
}

pub(super) fn check_replaceable(target: &Path) -> Result<()> {
    if !target.is_dir() {
        return Ok(());
    }
    let stranger = if formats::zarr::is_array(target) {
        find(target, &stranger_in_array)
    } else if let Some(levels) = ome::levels_written_at(target) {
        find(target, &|entry| match name(entry).parse::<usize>() {
            Ok(level) if level < levels => find(entry, &stranger_in_array),
            _ => Ok((name(entry) != "zarr.json").then(|| entry.into())),
        })
    } else {
        let reason = "this folder is not a Zarr array or an unchanged output of a conversion, \
                      so it is not replaced";
        return Err(Error::invalid(target.display(), reason));
    };
    match stranger.map_err(|cause| Error::io(target, cause))? {
        None => Ok(()),
        Some(stranger) => Err(Error::invalid(
            target.display(),
            format!("this folder also holds {}, so it is not replaced", stranger.display()),
        )),
    }
}

/// Something that is no part of an array, if there is any.
type Stranger = io::Result<Option<PathBuf>>;

fn find(folder: &Path, stranger_in: &dyn Fn(&Path) -> Stranger) -> Stranger {
    let mut entries = folder.read_dir()?;
    entries.find_map(|entry| entry.and_then(|it| stranger_in(&it.path())).transpose()).transpose()
}

fn stranger_in_array(entry: &Path) -> Stranger {
    let name = name(entry);
    let is_chunk_key = name.split('.').all(|part| part == "c" || part.parse::<u64>().is_ok());
    if is_chunk_key && entry.is_dir() {
        return find(entry, &stranger_in_array);
    }
    let is_known = is_chunk_key || ["zarr.json", ".zarray", ".zattrs"].contains(&name);
    Ok((!is_known).then(|| entry.into()))
}

fn name(entry: &Path) -> &str {
    entry.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}
