//! What an output may replace.

use std::{
    fs, io,
    path::{self, Path, PathBuf},
};

use serde_json::Value;

use super::{
    ome::{self, read_json},
    zarr,
};
use crate::{Error, Result, Volume, formats};

/// The most links that Linux follows in one path.
const MAX_LINKS: usize = 40;

/// Refuses an output that is the input, lies inside it, or holds it.
pub(super) fn check_apart(output: &Path, input: &Volume) -> Result<()> {
    if let Some(origin) = input.origin().filter(|origin| origin.location.is_remote()) {
        let root = origin.location.to_string();
        if Path::new(&root).starts_with(output) || output.starts_with(&root) {
            let reason = format!("writing here would change the input, {root}");
            return Err(Error::invalid_input(reason).at(output.display()));
        }
    }
    // A URL or an array in memory has no place on this disk.
    let Some(opened) = input.origin().and_then(|origin| origin.location.as_path()) else {
        return Ok(());
    };
    let in_real_folder =
        |path: PathBuf| Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?));
    // If the output is a link, both where it lies and where it leads count.
    let places = [path::absolute(output), behind_links(output)]
        .into_iter()
        .flatten()
        .filter_map(in_real_folder);
    let places = Vec::from_iter(places.chain(output.canonicalize()));
    // A pyramid's level may be a link to somewhere else, and a header may have its voxels in another file.
    let detached = input.source().files().filter(|_| input.info().is_contiguous);
    let detached = detached.into_iter().flatten().filter_map(|it| Some(it.as_path()?.to_owned()));
    let roots = [opened.to_owned(), input.info().location.clone().into()].into_iter();
    for root in roots.chain(detached).flat_map(fs::canonicalize) {
        if places.iter().any(|place| place.starts_with(&root) || root.starts_with(place)) {
            let reason = format!("writing here would change the input, {}", root.display());
            return Err(Error::invalid_input(reason).at(output.display()));
        }
    }
    Ok(())
}

/// The absolute path that `name` leads to, also if nothing is there yet.
pub(super) fn behind_links(name: &Path) -> io::Result<PathBuf> {
    let mut path: PathBuf = path::absolute(name)?.components().collect();
    for _ in 0..MAX_LINKS {
        let Ok(next) = path.read_link() else { return Ok(path) };
        path = path.with_file_name("").join(next).components().collect();
    }
    Err(io::Error::other("its links form a loop"))
}

pub(super) fn check_replaceable(target: &Path) -> Result<()> {
    match target.metadata() {
        Ok(old) if old.is_dir() => {}
        Ok(old) if !old.is_file() => {
            return Err(Error::invalid_input("it is a device or a pipe, so it is not replaced")
                .at(target.display()));
        }
        _ => return Ok(()),
    }
    let foreign = if formats::zarr::is_array(target) {
        foreign_in_level(target)
    } else if let Some(image) = ome::Written::at(target) {
        foreign_in_image(target, &image)
    } else {
        let reason = "this folder is not a Zarr array or an unchanged output of a conversion, \
                      so it is not replaced";
        return Err(Error::invalid_input(reason).at(target.display()));
    };
    match foreign.map_err(|cause| Error::io(target, cause))? {
        None => Ok(()),
        Some(foreign) => Err(Error::invalid_input(format!(
            "this folder also holds {foreign}, so it is not replaced"
        ))
        .at(target.display())),
    }
}

/// A file or an attribute that is no part of an output, if there is any.
type ForeignEntry = io::Result<Option<String>>;

fn find(folder: &Path, foreign_in: &dyn Fn(&Path) -> ForeignEntry) -> ForeignEntry {
    let mut entries = folder.read_dir()?;
    entries.find_map(|entry| entry.and_then(|it| foreign_in(&it.path())).transpose()).transpose()
}

fn foreign_in_image(folder: &Path, image: &ome::Written) -> ForeignEntry {
    find(folder, &|entry| match name(entry) {
        "zarr.json" => Ok(None),
        "labels" if !image.labels.is_empty() => {
            let listed = Vec::from_iter(image.labels.iter().map(|name| entry.join(name)));
            foreign_among_labels(entry, &ome::labels_group(&image.labels), &listed)
        }
        level if level.parse().is_ok_and(|level: usize| level < image.levels) => {
            foreign_in_level(entry)
        }
        _ => Ok(Some(entry.display().to_string())),
    })
}

/// `folder` was written as the `group` that holds some of the `listed` images.
fn foreign_among_labels(folder: &Path, group: &Value, listed: &[PathBuf]) -> ForeignEntry {
    find(folder, &|entry| match ome::Written::at(entry) {
        Some(labels) if listed.iter().any(|it| it == entry) => foreign_in_image(entry, &labels),
        _ if name(entry) == "zarr.json" && read_json(entry) == *group => Ok(None),
        _ if listed.iter().any(|it| it != entry && it.starts_with(entry)) => {
            foreign_among_labels(entry, &ome::plain_group(), listed)
        }
        _ => Ok(Some(entry.display().to_string())),
    })
}

/// `folder` is one array.
fn foreign_in_level(folder: &Path) -> ForeignEntry {
    let attributes = [
        read_json(&folder.join("zarr.json"))["attributes"].clone(),
        read_json(&folder.join(".zattrs")),
    ];
    match attributes.iter().find_map(zarr::added_attribute) {
        Some(key) => Ok(Some(format!("the attribute `{key}` of {}", folder.display()))),
        None => find(folder, &foreign_in_array),
    }
}

fn foreign_in_array(entry: &Path) -> ForeignEntry {
    let name = name(entry);
    if is_chunk_key(name) && entry.is_dir() {
        return find(entry, &foreign_in_array);
    }
    Ok((!is_part_of_array(name)).then(|| entry.display().to_string()))
}

fn is_chunk_key(name: &str) -> bool {
    name.split('.').all(|part| part == "c" || part.parse::<u64>().is_ok())
}

/// Whether a Zarr array's own files and folders can have this `name`.
pub(super) fn is_part_of_array(name: &str) -> bool {
    is_chunk_key(name) || ["zarr.json", ".zarray", ".zattrs"].contains(&name)
}

fn name(entry: &Path) -> &str {
    entry.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}
