//! The ways to get a volume: from a path, from memory, or from another volume of the same file.

use std::{iter, path::Path, sync::Arc};

use super::{Origin, Volume};
use crate::{
    DataType, Decode, Element, Error, ErrorKind, OpenOptions, Result,
    codec::device::{DeviceCodecs, DeviceCompression},
    formats::{self, container, memory},
    parallel,
    source::{Source, view},
    store::Location,
};

/// With its compressed bytes and its unshuffled copy, such a chunk takes 2 GiB of the device.
const MAX_DEVICE_CHUNK_BYTES: usize = 512 << 20;

impl OpenOptions {
    /// Opens a path or URL with these options. Like [`Volume::open`], it reads only metadata.
    ///
    /// # Errors
    ///
    /// If the file cannot be reached, its metadata is damaged or unsupported, or it lacks the level, time
    /// point, series or channel that was asked for.
    pub fn open(&self, name: impl AsRef<Path>) -> Result<Volume> {
        let (name, located) = (name.as_ref(), self.locate(name.as_ref()));
        let whole = |location| Volume::open_at(location, self.clone());
        let Some((file, inner_path)) = container::split(name, &located, self) else {
            return located.and_then(whole);
        };
        match Volume::open_at(file, self.inside(&inner_path)) {
            // A server's folder may be named as a container is.
            Err(error) if error.kind() != ErrorKind::Unreachable && located.is_ok() => {
                located.and_then(whole).map_err(|other| match other.kind() {
                    ErrorKind::NotFound | ErrorKind::Forbidden => error,
                    _ => other,
                })
            }
            outcome => outcome,
        }
    }

    /// Opens many paths or URLs with these options, paths on all cores and URLs 64 at a time. The volumes
    /// have the order of `names`.
    ///
    /// # Errors
    ///
    /// With the error of the first of `names` that cannot be [opened](Self::open).
    pub fn open_all(&self, names: &[impl AsRef<Path> + Sync]) -> Result<Vec<Volume>> {
        parallel::try_map(names, |name| self.open(name))
    }

    /// Opens arrays that go with those that these options open, such as their labels, as [`open_all`](Self::open_all) does.
    ///
    /// Each has all its channels. It is at these options' level or else its coarsest, and at their
    /// time point and series if it has several.
    ///
    /// # Errors
    ///
    /// With the error of the first of `names` that cannot be [opened](Self::open).
    pub fn open_all_beside(&self, names: &[impl AsRef<Path> + Sync]) -> Result<Vec<Volume>> {
        let options = self.for_labels().level(0);
        parallel::try_map(names, |name| {
            let first = options.open(name)?;
            let level = self.level.min(first.info().levels - 1);
            let time = self.time.filter(|_| first.info().time_points > 1).unwrap_or(0);
            let series = self.series.filter(|_| first.info().series > 1).unwrap_or(0);
            match (level, time, series) {
                (0, 0, 0) => Ok(first),
                _ => options.clone().level(level).time(time).series(series).open(name),
            }
        })
    }
}

impl Volume {
    /// Opens a path or URL, reading only metadata: Zarr, OME-Zarr, N5, HDF5, TIFF, a folder of TIFF slices, NIfTI,
    /// NRRD, MetaImage, MRC, `.npy`, PNG, JPEG, or a [registered format](crate::formats::Format::register).
    ///
    /// The name may go on within an HDF5 file or a zip archive, as `cremi.h5/volumes/raw` does.
    ///
    /// # Errors
    ///
    /// If the file is absent, forbidden or unreachable, or its metadata is damaged, unsupported or past a limit.
    pub fn open(name: impl AsRef<Path>) -> Result<Self> {
        OpenOptions::default().open(name)
    }

    /// Wraps voxels in C order. Two, three and four axes mean YX, ZYX and CZYX.
    ///
    /// # Errors
    ///
    /// If `shape` has another number of axes, or does not match the number of voxels.
    pub fn from_vec<T: Element>(shape: &[usize], voxels: Vec<T>) -> Result<Self> {
        Self::in_memory(shape, false, voxels)
    }

    /// Wraps voxels in C order whose first axis holds channels. Three and four axes mean CYX and CZYX.
    ///
    /// # Errors
    ///
    /// If `shape` has another number of axes, or does not match the number of voxels.
    pub fn from_vec_with_channels<T: Element>(shape: &[usize], voxels: Vec<T>) -> Result<Self> {
        Self::in_memory(shape, true, voxels)
    }

    fn in_memory<T: Element>(shape: &[usize], has_channels: bool, voxels: Vec<T>) -> Result<Self> {
        Self::from_bytes(shape, has_channels, T::DATA_TYPE, memory::Voxels(voxels))
    }

    /// Wraps the `bytes` of voxels of any type, in C order. If the array `has_channels`, they are its
    /// first axis.
    ///
    /// # Errors
    ///
    /// If `shape` has too few or too many axes, or does not match the bytes.
    pub fn from_bytes(
        shape: &[usize],
        has_channels: bool,
        data_type: DataType,
        bytes: impl AsRef<[u8]> + Send + 'static,
    ) -> Result<Self> {
        let source = memory::open(shape, has_channels, data_type, bytes::Bytes::from_owner(bytes));
        Ok(Self::new(source.map_err(|error| error.at(memory::LOCATION))?, None))
    }

    pub(crate) fn open_at(location: Location, options: OpenOptions) -> Result<Self> {
        Self::of_source(formats::open(&location, &options), Origin { location, options })
    }

    fn of_source(source: Result<Arc<dyn Source>>, origin: Origin) -> Result<Self> {
        let checked = source.and_then(|source| {
            source.info().check()?;
            if origin.options.decode == Decode::Device {
                check_device_can_decode(&*source)?;
            }
            view::with_options(source, &origin.options)
        });
        let source = checked
            .map_err(|error| error.at(container::name(&origin.location, &origin.options)))?;
        Ok(Self::new(source, Some(Arc::new(origin))))
    }

    /// Opens another level of this volume's pyramid. Level 0 is the finest.
    ///
    /// # Errors
    ///
    /// If there is no such level, or it cannot be opened.
    pub fn level(&self, level: usize) -> Result<Self> {
        let Origin { location, options } = self.file_origin()?;
        Self::open_at(location.clone(), options.clone().level(level))?.with_overrides_of(self)
    }

    /// Opens another time point of this volume, at the same level.
    ///
    /// # Errors
    ///
    /// If there is no such time point, or it cannot be opened.
    pub fn time(&self, time: usize) -> Result<Self> {
        let Origin { location, options } = self.file_origin()?;
        let (location, options) = (location.clone(), options.clone().time(time));
        let source = self.0.converted_from.as_ref().unwrap_or(self).source().at_time(time);
        let source = source.unwrap_or_else(|| formats::open(&location, &options));
        Self::of_source(source, Origin { location, options })?.with_overrides_of(self)
    }

    /// How many time points a conversion of this volume keeps: all of the file's, unless one was chosen.
    pub fn open_time_points(&self) -> usize {
        let is_chosen = self.origin().is_some_and(|origin| origin.options.time.is_some());
        if is_chosen { 1 } else { self.info().time_points }
    }

    /// Opens each of the [time points that a conversion keeps](Self::open_time_points), in order.
    ///
    /// # Errors
    ///
    /// An item is an error if its time point cannot be opened.
    pub fn each_time_point(&self) -> impl Iterator<Item = Result<Self>> {
        let later = (1..self.open_time_points()).map(|time| self.time(time));
        iter::once(Ok(self.clone())).chain(later)
    }

    /// Opens the labels called `name` of an OME-Zarr image, at the same level and time point.
    /// Labels with a single time point hold for all.
    ///
    /// # Errors
    ///
    /// If the image has no such labels, or they lack this level or time point.
    pub fn labels(&self, name: &str) -> Result<Self> {
        self.labels_at(name, self.file_origin()?.options.level)
    }

    pub(crate) fn labels_at(&self, name: &str, level: usize) -> Result<Self> {
        let Origin { location, options } = self.file_origin()?;
        let group = self.info().ome_group.as_deref().unwrap_or(location);
        let (folder, for_labels) =
            (group.join("labels").join(name), options.for_labels().level(level));
        let first = match folder.in_archive() {
            Some((archive, path)) => Self::open_at(archive.clone(), for_labels.inside(path)),
            None => Self::open_at(folder, for_labels),
        }?;
        match options.time {
            Some(time) if first.info().time_points > 1 => first.time(time),
            _ => Ok(first),
        }
    }

    /// Opens this volume's files again, as they are now. No cache serves the result what it holds of this volume.
    ///
    /// # Errors
    ///
    /// If the files can no longer be opened.
    pub fn reopened(&self) -> Result<Self> {
        let Some(Origin { location, options }) = self.origin() else { return Ok(self.clone()) };
        Self::open_at(location.reopened(), options.clone())?.with_overrides_of(self)
    }

    fn file_origin(&self) -> Result<&Origin> {
        self.origin()
            .ok_or_else(|| Error::invalid_input("it has no levels or labels").at(memory::LOCATION))
    }
}

fn check_device_can_decode(source: &dyn Source) -> Result<()> {
    let Some((codecs, chunk_bytes)) = source.encoding() else { return Ok(()) };
    let is_compressed = DeviceCodecs::of(codecs)?.compression != DeviceCompression::Plain;
    if is_compressed && chunk_bytes > MAX_DEVICE_CHUNK_BYTES {
        return Err(Error::over_limit(format!(
            "a chunk of {chunk_bytes} bytes is past the limit of 512 MiB for decoding on the device"
        )));
    }
    Ok(())
}
