//! Files that hold several arrays. A name goes on within such a file, as `cremi.h5/volumes/raw` does.

use std::{
    iter,
    path::{Path, PathBuf},
};

use itertools::Itertools;

use super::{has_extension, hdf5, zip};
use crate::{Error, OpenOptions, Result, store::Location};

/// How many of a container's arrays a message names.
pub(super) const MAX_LISTED: usize = 8;

/// The container that `name` leads into, and the path within it. `located` is the whole name's location.
pub(crate) fn split(
    name: &Path,
    located: &Result<Location>,
    options: &OpenOptions,
) -> Option<(Location, String)> {
    match located {
        Ok(url) if url.is_remote() => {
            let parts = Vec::from_iter(iter::successors(Some(url.clone()), Location::parent));
            let outermost = parts.iter().rposition(is_container).filter(|&at| at > 0)?;
            let inner_path = parts[..outermost].iter().rev().map(Location::name).join("/");
            Some((parts[outermost].clone(), inner_path))
        }
        Ok(_) => None,
        Err(_) => {
            let name: PathBuf = name.components().collect();
            let file = name.ancestors().find(|path| path.is_file())?;
            let inner_path = name.strip_prefix(file).ok()?.to_str()?.into();
            Some((options.locate(file).ok().filter(is_container)?, inner_path))
        }
    }
}

fn is_container(location: &Location) -> bool {
    is_container_name(&location.name())
}

pub(crate) fn is_container_name(name: &str) -> bool {
    has_extension(name, &hdf5::EXTENSIONS) || has_extension(name, &zip::EXTENSIONS)
}

/// The name that a user has given: `location`, and then any path within it.
pub(crate) fn name(location: &Location, options: &OpenOptions) -> String {
    joined(&location.to_string(), inner_path(options))
}

/// The path within a container that a user has given. It is empty for the root.
pub(super) fn inner_path(options: &OpenOptions) -> &str {
    options.inner_path.as_deref().unwrap_or_default()
}

/// Joins two paths, of which either may be empty.
pub(super) fn joined(folder: &str, name: &str) -> String {
    [folder, name].iter().filter(|part| !part.is_empty()).join("/")
}

/// The path of a container's one array, or `None` if it has none. With several, the error lists them.
pub(super) fn only_array(paths: impl Iterator<Item = Result<String>>) -> Result<Option<String>> {
    let mut paths: Vec<_> = paths.take(MAX_LISTED + 1).try_collect()?;
    if paths.len() <= 1 {
        return Ok(paths.pop());
    }
    Err(Error::invalid_input(format!(
        "it holds several arrays, so add the path of one to its name: {}",
        listed(paths.into_iter())
    )))
}

/// The first few of `paths`, for a message.
pub(super) fn listed(mut paths: impl Iterator<Item = String>) -> String {
    let first = paths.by_ref().take(MAX_LISTED).join(", ");
    match paths.next() {
        Some(_) => format!("{first}, and more"),
        None if first.is_empty() => "no array".into(),
        None => first,
    }
}
