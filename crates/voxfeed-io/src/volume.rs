use std::{
    fmt,
    path::Path,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicU64, Ordering},
    },
};

use bytes::Bytes;

use crate::{
    ArrayInfo, Decode, Element, Error, OpenOptions, Placement, Result,
    declared::Declared,
    formats::{
        self, Opened,
        whole::{self, Arrangement},
    },
    note::Note,
    packed::Packing,
    source::Source,
    store::Location,
};

/// The largest that was measured.
const MAX_GPU_TILE_SIDE: usize = 512;
const IN_MEMORY: &str = "array in memory";

/// A 2D or 3D array, with or without channels, that is read on demand.
///
/// Clones are cheap, and share what caches hold of the array.
#[derive(Clone)]
pub struct Volume {
    id: u64,
    pub(crate) source: Arc<dyn Source>,
    /// What it was opened from, unless it is in memory.
    pub(crate) origin: Option<Arc<(Location, OpenOptions)>>,
    /// What the user has declared, and the source's description with that.
    pub(crate) declared: Option<Arc<(Declared, ArrayInfo)>>,
    /// See [`with_mask_as_nodata`](Self::with_mask_as_nodata).
    pub(crate) marked: Arc<OnceLock<Self>>,
    decodes_on_device: bool,
    /// Kept, since finding it out looks at every page of a stack.
    prefers_gpu: bool,
}

impl Volume {
    /// Opens a path or URL: Zarr, OME-Zarr, TIFF, a folder of TIFF slices, `.npy` or PNG.
    pub fn open(name: impl AsRef<Path>) -> Result<Self> {
        OpenOptions::default().open(name)
    }

    pub(crate) fn open_at(location: Location, options: OpenOptions) -> Result<Self> {
        Self::of_opened(formats::open(&location, &options), location, options)
    }

    fn of_opened(source: Opened, location: Location, options: OpenOptions) -> Result<Self> {
        let invalid = |reason| Error::invalid(&location, reason);
        let source = source.and_then(|it| formats::choose(it, &options)).map_err(invalid)?;
        let decodes_on_device = options.decode == Decode::Device
            && Packing::is_compressed(&*source).map_err(invalid)?;
        let prefers_gpu = options.decode == Decode::Auto && Packing::is_faster_on_gpu(&*source);
        let origin = Some(Arc::new((location, options)));
        Ok(Self { decodes_on_device, prefers_gpu, ..Self::new(source, origin) })
    }

    /// Wraps voxels in C order. Two, three and four axes mean YX, ZYX and CZYX.
    pub fn from_vec<T: Element>(shape: &[usize], voxels: Vec<T>) -> Result<Self> {
        Self::in_memory(shape, None, voxels)
    }

    /// The same, where the first axis holds channels: three axes mean CYX.
    pub fn from_vec_with_channels<T: Element>(shape: &[usize], voxels: Vec<T>) -> Result<Self> {
        Self::in_memory(shape, Some(0), voxels)
    }

    fn in_memory<T: Element>(
        shape: &[usize],
        channel_axis: Option<usize>,
        voxels: Vec<T>,
    ) -> Result<Self> {
        let shape: Vec<u64> = shape.iter().map(|&length| length as u64).collect();
        let arrangement = Arrangement {
            shape: &shape,
            channel_axis,
            data_type: T::DATA_TYPE,
            fortran: false,
            big_endian: false,
        };
        let source = whole::open(
            IN_MEMORY.into(),
            "memory",
            &arrangement,
            Bytes::from_owner(Voxels(voxels)),
            None,
        );
        Ok(Self::new(source.map_err(|reason| Error::invalid(IN_MEMORY, reason))?, None))
    }

    pub(crate) fn new(
        source: Arc<dyn Source>,
        origin: Option<Arc<(Location, OpenOptions)>>,
    ) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let id = NEXT_ID.fetch_add(1, Ordering::Relaxed);
        let (declared, marked, decodes_on_device, prefers_gpu) = Default::default();
        Self { id, source, origin, declared, marked, decodes_on_device, prefers_gpu }
    }

    /// Opens another level of the same pyramid. Level 0 is the finest.
    pub fn level(&self, level: usize) -> Result<Self> {
        let (location, options) = self.origin()?;
        Self::open_at(location.clone(), options.clone().level(level))?.declared_as(self)
    }

    /// Opens another time point of the same level.
    pub fn time(&self, time: usize) -> Result<Self> {
        let (location, options) = self.origin()?;
        let options = options.clone().time(time);
        let source = self.source.at_time(time).unwrap_or_else(|| formats::open(location, &options));
        Self::of_opened(source, location.clone(), options)?.declared_as(self)
    }

    /// How many time points a conversion keeps: all of the file's, unless one was chosen.
    pub fn open_time_points(&self) -> usize {
        let is_chosen = self.origin.as_ref().is_some_and(|origin| origin.1.time.is_some());
        if is_chosen { 1 } else { self.info().time_points }
    }

    /// Each of the [open time points](Self::open_time_points), in order.
    pub fn each_time_point(&self) -> impl Iterator<Item = Result<Self>> {
        let later = (1..self.open_time_points()).map(|time| self.time(time));
        std::iter::once(Ok(self.clone())).chain(later)
    }

    /// Opens the labels called `name` of an OME-Zarr image, at the same level and time point.
    /// Labels with a single time point hold for all.
    pub fn labels(&self, name: &str) -> Result<Self> {
        self.labels_at(name, self.origin()?.1.level)
    }

    pub(crate) fn labels_at(&self, name: &str, level: usize) -> Result<Self> {
        let (location, options) = self.origin()?;
        let group = self.source.ome().map_or(location, |image| &image.group);
        let first =
            Self::open_at(group.join("labels").join(name), options.for_labels().level(level))?;
        match options.time {
            Some(time) if first.info().time_points > 1 => first.time(time),
            _ => Ok(first),
        }
    }

    /// Whether its voxels stay in its files, and were not copied into memory when it was opened.
    pub(crate) fn reads_its_files(&self) -> bool {
        self.source.resident().is_none() || self.source.mapping().is_some()
    }

    /// The volume as its files are now, with nothing that this one remembers of them.
    #[doc(hidden)]
    pub fn reopened(&self) -> Result<Self> {
        match &self.origin {
            Some(origin) if self.reads_its_files() => self.level(origin.1.level),
            _ => Ok(self.clone()),
        }
    }

    /// The same voxels with the place of `source`, among whose voxels `frame` puts them.
    #[doc(hidden)]
    pub fn placed_in(&self, source: &Self, frame: Placement) -> Self {
        let mut info = self.source.info().clone();
        Note::of(source.info()).of_frame(Some(frame)).give_place(&mut info);
        Self::new(formats::described(Arc::clone(&self.source), info), None)
    }

    fn origin(&self) -> Result<&(Location, OpenOptions)> {
        self.origin
            .as_deref()
            .ok_or_else(|| Error::invalid(IN_MEMORY, "it has no levels or labels"))
    }

    pub(crate) fn is_remote(&self) -> bool {
        matches!(self.origin.as_deref(), Some((Location::Remote(..), _)))
            && self.source.resident().is_none()
    }

    /// Whether its chunks always go to a device compressed. See [`Decode`].
    pub fn decodes_on_device(&self) -> bool {
        self.decodes_on_device
    }

    /// Whether it is left to us where its chunks are decompressed, and a GPU is faster on a large box.
    #[doc(hidden)]
    pub fn boxes_prefer_gpu(&self) -> bool {
        self.prefers_gpu
    }

    /// The same for bricks. Each costs its whole chunk there, which must be small and near.
    /// A brick of a stack would cost a chunk of each of its slices.
    #[doc(hidden)]
    pub fn bricks_prefer_gpu(&self) -> bool {
        let ArrayInfo { shape: [_, depth, ..], chunk_shape: [.., height, width], .. } =
            *self.info();
        self.prefers_gpu
            && depth == 1
            && height.max(width) <= MAX_GPU_TILE_SIDE
            && !self.is_remote()
    }

    /// The array's shape, type and storage, its place, and its missing voxels.
    pub fn info(&self) -> &ArrayInfo {
        self.declared.as_ref().map_or_else(|| self.source.info(), |declared| &declared.1)
    }

    /// Tells this volume and its clones from every other in the process. Caches key on it.
    pub fn id(&self) -> u64 {
        self.id
    }
}

impl fmt::Debug for Volume {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Volume").field(&self.info().location).finish()
    }
}

struct Voxels<T>(Vec<T>);

impl<T: Element> AsRef<[u8]> for Voxels<T> {
    fn as_ref(&self) -> &[u8] {
        bytemuck::cast_slice(&self.0)
    }
}
