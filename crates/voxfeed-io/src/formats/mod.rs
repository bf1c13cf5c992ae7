//! The formats that voxfeed opens, and the way to add one.
//!
//! Each format is a file or a folder here. It has an `open` function that reads only metadata and gives
//! a [`Source`], and a [`Format`] that says which paths are its own.

mod chunk_files;
pub(crate) mod container;
mod dense;
mod dicom;
mod hdf5;
mod jpeg;
pub(crate) mod memory;
mod metaimage;
mod mrc;
mod n5;
pub(crate) mod nifti;
mod npy;
mod nrrd;
mod picture;
mod png;
mod raw;
mod tiff;
pub(crate) mod zarr;
mod zip;

use std::{
    path::Path,
    sync::{Arc, PoisonError, RwLock},
};

use itertools::Itertools;

pub use self::raw::RawArray;
pub(crate) use self::tiff::MAX_PAGES as MAX_TIFF_PAGES;
use crate::{Error, ErrorKind, OpenOptions, Result, source::Source, store::Location};

const BUILT_IN: [Format; 14] = [
    Format::folder(zarr::open),
    Format::folder(tiff::open_slices),
    Format::folder(n5::open),
    Format::file(&tiff::EXTENSIONS, tiff::open),
    Format::file(&["npy"], npy::open),
    Format::file(&["png"], png::open),
    Format::file(&jpeg::EXTENSIONS, jpeg::open),
    Format::file(&nifti::EXTENSIONS, nifti::open),
    Format::file(&nifti::PAIR_EXTENSIONS, nifti::open_pair),
    Format::file(&nrrd::EXTENSIONS, nrrd::open),
    Format::file(&metaimage::EXTENSIONS, metaimage::open),
    Format::file(&mrc::EXTENSIONS, mrc::open),
    Format::file(&hdf5::EXTENSIONS, hdf5::open),
    Format::file(&zip::EXTENSIONS, zip::open),
];

/// The usual extensions of folders that are arrays.
pub(crate) const ARRAY_FOLDERS: [&str; 2] = ["zarr", "n5"];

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
    let registered = match options.inner_path {
        // Only the built-in containers know a path within a file.
        Some(_) => Vec::new(),
        None => REGISTERED.read().unwrap_or_else(PoisonError::into_inner).clone(),
    };
    let openers = || registered.iter().chain(&BUILT_IN).map(|format| format.0);
    let (name, path) = (location.name(), location.as_path());
    let is_local_folder = path.is_some_and(Path::is_dir);
    let file_opener = openers().filter(|_| !is_local_folder).find_map(|opener| match opener {
        Opener::File(extensions, open) if has_extension(&name, extensions) => Some(open),
        _ => None,
    });
    let may_be_folder = (is_local_folder || path.is_none()) && options.inner_path.is_none();

    // Behind a URL, a folder may be named as a file is. And a bucket that cannot be listed answers 403
    // for a file that is not there. So such failures count only if no other format is found.
    let mut failure = None;
    match file_opener.map(|open| open(location, options)) {
        Some(Err(error)) if may_be_folder && is_no_file(&error) => failure = Some(error),
        Some(outcome) => return outcome,
        None => {}
    }
    for opener in openers().filter(|_| may_be_folder) {
        let Opener::Folder(open) = opener else { continue };
        match open(location, options) {
            Ok(Some(source)) => return Ok(source),
            Ok(None) => {}
            Err(error) if failure.is_some() || is_no_file(&error) && path.is_none() => {
                failure.get_or_insert(error);
            }
            Err(error) => return Err(error),
        }
    }
    Err(failure.or_else(|| dicom::refusal(location)).unwrap_or_else(|| match path {
        None => Error::not_found(
            "not found: there is no zarr.json, .zarray or .zattrs under this URL, and no N5 dataset",
        ),
        Some(_) if is_local_folder => Error::unsupported(
            "not a Zarr array or a folder of slices: it holds no zarr.json, .zarray, N5 dataset or TIFF; \
             if each of its files is a case, give a pattern such as 'images/*.nii.gz'",
        ),
        Some(path) if !path.exists() => Error::not_found("there is no such folder"),
        Some(_) => unknown_extension(openers()),
    }))
}

/// Whether a server may answer so for a file that does not exist. Some send a listing of the folder.
fn is_no_file(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::Forbidden | ErrorKind::Corrupt)
}

pub(crate) fn has_extension(name: &str, extensions: &[&str]) -> bool {
    without_extension(name, extensions).is_some()
}

fn without_extension<'a>(name: &'a str, extensions: &[&str]) -> Option<&'a str> {
    extensions.iter().find_map(|extension| {
        let (stem, end) = name.split_at_checked(name.len().checked_sub(extension.len())?)?;
        stem.strip_suffix('.').filter(|_| end.eq_ignore_ascii_case(extension))
    })
}

/// The name of a file or folder without the extension of its format, such as `.nii.gz` or `.ome.zarr`.
/// Any other dot is part of the name.
pub fn stem(name: &str) -> &str {
    let registered = REGISTERED.read().unwrap_or_else(PoisonError::into_inner);
    let stem = registered.iter().chain(&BUILT_IN).find_map(|format| match format.0 {
        Opener::File(extensions, _) => without_extension(name, extensions),
        Opener::Folder(_) => None,
    });
    // A zipped Zarr has two extensions.
    let stem = without_extension(stem.unwrap_or(name), &ARRAY_FOLDERS).or(stem);
    stem.map_or(name, |stem| without_extension(stem, &["ome"]).unwrap_or(stem))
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
