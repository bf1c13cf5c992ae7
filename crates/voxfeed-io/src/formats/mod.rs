//! One [`Source`] per format.

mod npy;
mod png;
mod tiff;
mod view;
pub(crate) mod whole;
pub(crate) mod zarr;

use std::sync::Arc;

pub(crate) use self::{
    tiff::MAX_PAGES as MAX_TIFF_PAGES,
    view::{choose, described},
};
use crate::{OpenOptions, source::Source, store::Location};

pub(crate) type Opened = Result<Arc<dyn Source>, String>;

/// Opens what is at `location`. A file is known by its extension, and a folder by what it holds.
pub(crate) fn open(location: &Location, options: &OpenOptions) -> Opened {
    Ok(match (location, location.extension().as_str()) {
        (Location::Local(path), _) if path.is_dir() => match zarr::open(location, options)? {
            Some(source) => source,
            None => tiff::open_slices(path, options)?.ok_or(
                "not a Zarr array or a folder of slices: it holds no zarr.json, .zarray or TIFF",
            )?,
        },
        (_, "npy") => npy::open(location, options)?,
        (_, "png") => png::open(location)?,
        (_, extension) if tiff::EXTENSIONS.contains(&extension) => tiff::open(location, options)?,
        (Location::Remote(..), _) => zarr::open(location, options)?
            .ok_or("not found: there is no zarr.json, .zarray or .zattrs under this URL")?,
        (Location::Local(path), _) if !path.exists() => {
            return Err("there is no such folder".into());
        }
        (Location::Local(_), _) => {
            return Err("unknown format: expected a folder, or a .tif, .npy or .png file".into());
        }
    })
}
