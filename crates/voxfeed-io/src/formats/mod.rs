//! The formats that voxfeed opens, and the way to add one.
//!
//! Each format is a file or a folder here. It has an `open` function that reads only metadata and gives
//! a [`Source`], and a [`Format`] that says which paths are its own.

pub(crate) mod memory;
mod npy;
mod png;
mod raw;
mod tiff;
pub(crate) mod zarr;

use std::{
    path::Path,
    sync::{Arc, PoisonError, RwLock},
};

use itertools::Itertools;

pub use self::raw::RawArray;
pub(crate) use self::tiff::MAX_PAGES as MAX_TIFF_PAGES;
use crate::{Error, OpenOptions, Result, source::Source, store::Location};

const BUILT_IN: [Format; 5] = [
    Format::folder(zarr::open),
    Format::folder(tiff::open_slices),
    Format::file(&tiff::EXTENSIONS, tiff::open),
    Format::file(&["npy"], npy::open),
    Format::file(&["png"], png::open),
];

static REGISTERED: RwLock<Vec<Format>> = RwLock::new(Vec::new());

/// Opens the file at a location, reading only its metadata.
pub type OpenFile = fn(&Location, &OpenOptions) -> Result<Arc<dyn Source>>;
/// Opens the folder at a location, or gives `None` if the folder holds another format.
pub type OpenFolder = fn(&Location, &OpenOptions) -> Result<Option<Arc<dyn Source>>>;

/// How to recognise and open one format. [`register`](Self::register) makes `Volume::open` use it.
#[derive(Clone, Copy, Debug)]
pub struct Format(Opener);

#[derive(Clone, Copy, Debug)]
enum Opener {
    File(&'static [&'static str], OpenFile),
    Folder(OpenFolder),
}

impl Format {
    /// A format whose files end in one of `extensions`, in any case. Give them without the first dot, as `"nii.gz"`.
    pub const fn file(extensions: &'static [&'static str], open: OpenFile) -> Self {
        Self(Opener::File(extensions, open))
    }

    /// A format that is known by what a folder holds. `open` is tried on every local folder, and on
    /// every URL that has no known extension.
    pub const fn folder(open: OpenFolder) -> Self {
        Self(Opener::Folder(open))
    }

    /// Lets this process open the format from now on. It is tried before all earlier and built-in formats.
    pub fn register(self) {
        REGISTERED.write().unwrap_or_else(PoisonError::into_inner).insert(0, self);
    }
}

/// Opens what is at `location`. A file is known by its extension, and a folder by what it holds.
pub(crate) fn open(location: &Location, options: &OpenOptions) -> Result<Arc<dyn Source>> {
    let registered = REGISTERED.read().unwrap_or_else(PoisonError::into_inner).clone();
    let openers = || registered.iter().chain(&BUILT_IN).map(|format| format.0);
    let (name, path) = (location.name(), location.as_path());
    let is_local_folder = path.is_some_and(Path::is_dir);
    for opener in openers().filter(|_| !is_local_folder) {
        if let Opener::File(extensions, open) = opener
            && has_extension(&name, extensions)
        {
            return open(location, options);
        }
    }
    for opener in openers().filter(|_| is_local_folder || location.is_remote()) {
        if let Opener::Folder(open) = opener
            && let Some(source) = open(location, options)?
        {
            return Ok(source);
        }
    }
    Err(match path {
        None => {
            Error::not_found("not found: there is no zarr.json, .zarray or .zattrs under this URL")
        }
        Some(_) if is_local_folder => Error::unsupported(
            "not a Zarr array or a folder of slices: it holds no zarr.json, .zarray or TIFF",
        ),
        Some(path) if !path.exists() => Error::not_found("there is no such folder"),
        Some(_) => unknown_extension(openers()),
    })
}

fn has_extension(name: &str, extensions: &[&str]) -> bool {
    let name = name.to_lowercase();
    extensions.iter().any(|extension| {
        name.strip_suffix(&extension.to_lowercase()).is_some_and(|stem| stem.ends_with('.'))
    })
}

fn unknown_extension(openers: impl Iterator<Item = Opener>) -> Error {
    let usual = |opener| match opener {
        Opener::File(extensions, _) => extensions.first().map(|it| format!(".{it}")),
        Opener::Folder(_) => None,
    };
    let mut known = openers.filter_map(usual).unique().collect_vec();
    let last = known.pop().unwrap_or_default();
    Error::unsupported(format!(
        "unknown format: expected a folder, or a {} or {last} file",
        known.join(", ")
    ))
}
