//! What an output may replace.

use std::{
    fs, io,
    path::{self, Path, PathBuf},
};

use serde_json::Value;

use super::{draft::behind_links, ome, zarr};
use crate::{Error, Result, Volume, formats, store::Location};

/// Refuses an output that is the input, lies inside it, or holds it.
pub(super) fn check_apart(output: &Path, input: &Volume) -> Result<()> {
    // A URL or an array in memory has no place on this disk.
    let Some((Location::Local(opened), _)) = input.origin.as_deref() else { return Ok(()) };
    let in_real_folder =
        |path: PathBuf| Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?));
    // If the output is a link, both where it lies and where it leads count.
    let places = [path::absolute(output), behind_links(output)]
        .into_iter()
        .flatten()
        .filter_map(in_real_folder);
    let places = Vec::from_iter(places.chain(output.canonicalize()));
    // A pyramid's level may be a link to somewhere else.
    for root in [opened, Path::new(&input.info().location)].into_iter().flat_map(fs::canonicalize) {
        if places.iter().any(|place| place.starts_with(&root) || root.starts_with(place)) {
            let reason = format!("writing here would change the input, {}", root.display());
            return Err(Error::invalid(output.display(), reason));
        }
    }
    Ok(())
}

pub(super) fn check_replaceable(target: &Path) -> Result<()> {
    match target.metadata() {
        Ok(old) if old.is_dir() => {}
        Ok(old) if !old.is_file() => {
            return Err(Error::invalid(
                target.display(),
                "it is a device or a pipe, so it is not replaced",
            ));
        }
        _ => return Ok(()),
    }
    let stranger = if formats::zarr::is_array(target) {
        stranger_in_level(target)
    } else if let Some(image) = ome::Written::at(target) {
        stranger_in_image(target, &image)
    } else {
        let reason = "this folder is not a Zarr array or an unchanged output of a conversion, \
                      so it is not replaced";
        return Err(Error::invalid(target.display(), reason));
    };
    match stranger.map_err(|cause| Error::io(target, cause))? {
        None => Ok(()),
        Some(stranger) => Err(Error::invalid(
            target.display(),
            format!("this folder also holds {stranger}, so it is not replaced"),
        )),
    }
}

/// Something that is no part of an output, if there is any.
type Stranger = io::Result<Option<String>>;

fn find(folder: &Path, stranger_in: &dyn Fn(&Path) -> Stranger) -> Stranger {
    let mut entries = folder.read_dir()?;
    entries.find_map(|entry| entry.and_then(|it| stranger_in(&it.path())).transpose()).transpose()
}

fn stranger_in_image(folder: &Path, image: &ome::Written) -> Stranger {
    find(folder, &|entry| match name(entry) {
        "zarr.json" => Ok(None),
        "labels" if !image.labels.is_empty() => {
            let listed = Vec::from_iter(image.labels.iter().map(|name| entry.join(name)));
            stranger_among_labels(entry, &ome::labels_group(&image.labels), &listed)
        }
        level if level.parse().is_ok_and(|level: usize| level < image.levels) => {
            stranger_in_level(entry)
        }
        _ => Ok(Some(entry.display().to_string())),
    })
}

/// `folder` was written as the `group` that holds some of the `listed` images.
fn stranger_among_labels(folder: &Path, group: &Value, listed: &[PathBuf]) -> Stranger {
    find(folder, &|entry| match ome::Written::at(entry) {
        Some(labels) if listed.iter().any(|it| it == entry) => stranger_in_image(entry, &labels),
        _ if name(entry) == "zarr.json" && read_json(entry) == *group => Ok(None),
        _ if listed.iter().any(|it| it != entry && it.starts_with(entry)) => {
            stranger_among_labels(entry, &ome::plain_group(), listed)
        }
        _ => Ok(Some(entry.display().to_string())),
    })
}

/// `folder` is one array.
fn stranger_in_level(folder: &Path) -> Stranger {
    let attributes = [
        read_json(&folder.join("zarr.json"))["attributes"].clone(),
        read_json(&folder.join(".zattrs")),
    ];
    match attributes.iter().find_map(zarr::added_attribute) {
        Some(key) => Ok(Some(format!("the attribute `{key}` of {}", folder.display()))),
        None => find(folder, &stranger_in_array),
    }
}

/// `null` if it cannot be read.
pub(super) fn read_json(file: &Path) -> Value {
    fs::read(file).ok().and_then(|text| crate::json::parse(&text).ok()).unwrap_or_default()
}

fn stranger_in_array(entry: &Path) -> Stranger {
    let name = name(entry);
    let is_chunk_key = name.split('.').all(|part| part == "c" || part.parse::<u64>().is_ok());
    if is_chunk_key && entry.is_dir() {
        return find(entry, &stranger_in_array);
    }
    let is_known = is_chunk_key || ["zarr.json", ".zarray", ".zattrs"].contains(&name);
    Ok((!is_known).then(|| entry.display().to_string()))
}

fn name(entry: &Path) -> &str {
    entry.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}
