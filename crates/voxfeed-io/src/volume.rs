use std::{
    fmt,
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use bytes::Bytes;

use crate::{
    ArrayInfo, Element, Error, Result,
    formats::{
        npy,
        whole::{Arrangement, WholeArray},
        zarr::ZarrArray,
    },
    source::Source,
};

/// A 2D or 3D array, with or without channels, that is read on demand.
///
/// Clones are cheap, and share what caches hold of the array.
#[derive(Clone)]
pub struct Volume {
    id: u64,
    pub(crate) source: Arc<dyn Source>,
}

impl Volume {
    /// Opens a local Zarr v2 or v3 array, or a `.npy` file. Only metadata is read.
    ///
    /// Uncompressed data is memory-mapped, so files must not be changed in place while in use.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        OpenOptions::default().open(path)
    }

    /// Wraps voxels in C order. Two, three and four axes mean YX, ZYX and CZYX.
    pub fn from_vec<T: Element>(shape: &[usize], voxels: Vec<T>) -> Result<Self> {
        const LOCATION: &str = "array in memory";
        let shape: Vec<u64> = shape.iter().map(|&length| length as u64).collect();
        let arrangement = Arrangement {
            shape: &shape,
            channel_axis: None,
            data_type: T::DATA_TYPE,
            fortran: false,
            big_endian: false,
        };
        WholeArray::new(LOCATION.into(), "memory", &arrangement, Bytes::from_owner(Voxels(voxels)))
            .map(Self::new)
            .map_err(|reason| Error::invalid(LOCATION, reason))
    }

    fn new(source: impl Source + 'static) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        Self { id: NEXT_ID.fetch_add(1, Ordering::Relaxed), source: Arc::new(source) }
    }

    /// The array's shape, type and storage.
    pub fn info(&self) -> &ArrayInfo {
        self.source.info()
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

/// Says what a file's metadata leaves open.
///
/// ```no_run
/// let rgb = voxfeed_io::OpenOptions::default().channels_at(2).open("photo.npy")?;
/// # Ok::<(), voxfeed_io::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct OpenOptions {
    channel_axis: Option<usize>,
}

impl OpenOptions {
    /// Takes the stored axis `axis` as channels, so that three axes mean an image, not a volume.
    #[must_use]
    pub fn channels_at(mut self, axis: usize) -> Self {
        self.channel_axis = Some(axis);
        self
    }

    /// As [`Volume::open`].
    pub fn open(&self, path: impl AsRef<Path>) -> Result<Volume> {
        let path = path.as_ref();
        if path.metadata().map_err(|cause| Error::io(path, cause))?.is_dir() {
            ZarrArray::open(path, self).map(Volume::new)
        } else if has_extension(path, "npy") {
            npy::open(path, self).map(Volume::new)
        } else {
            Err(Error::invalid(
                path.display(),
                "unknown format: expected a Zarr folder or a .npy file",
            ))
        }
    }

    /// The user's choice, or else the axis that the metadata names.
    pub(crate) fn channel_axis(
        &self,
        rank: usize,
        named: Option<usize>,
    ) -> Result<Option<usize>, String> {
        match self.channel_axis.or(named) {
            Some(axis) if axis >= rank => {
                Err(format!("channels cannot be axis {axis} of {rank} axes"))
            }
            axis => Ok(axis),
        }
    }
}

pub(crate) fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|it| it.eq_ignore_ascii_case(extension))
}
