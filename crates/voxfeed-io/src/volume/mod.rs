//! The handle through which everything else uses an array.

mod open;
mod overrides;

use std::{
    fmt,
    panic::AssertUnwindSafe,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicU64, Ordering},
    },
    time::SystemTime,
};

use futures::FutureExt;

use self::overrides::Overrides;
use crate::{
    ArrayInfo, Block, Decode, Error, ErrorKind, OpenOptions, Placement, Result,
    array::extra_metadata::ExtraMetadata,
    codec::device::{DeviceCodecs, DeviceCompression},
    source::{ChunkIndex, EncodedChunk, IndexCache, Source, ids, masked, view},
    store::Location,
};

/// A 2D or 3D array, with or without channels, that is read on demand.
///
/// An opened volume is only a description: under 2 KB, with a list of a TIFF's tiles or of a zip archive's files. It holds
/// no voxels and no open file, so a program may open very many. Clones are cheap, and share what caches
/// hold of the array.
#[derive(Clone)]
pub struct Volume(Arc<VolumeDescription>);

struct VolumeDescription {
    id: u64,
    opened: SystemTime,
    source: Arc<dyn Source>,
    /// A copy that no source can change, since workers rely on chunks not to overlap.
    chunk_shape: [usize; 4],
    /// `None` for an array in memory.
    origin: Option<Arc<Origin>>,
    /// What the user has declared, and the source's description with that applied.
    overrides: Option<Box<(Overrides, ArrayInfo)>>,
    /// The floats or scaled numbers that [`Volume::as_ids`] has made this volume from.
    converted_from: Option<Volume>,
    /// The result of [`Volume::with_mask_as_nodata`].
    masked: OnceLock<Volume>,
}

/// What a volume was opened from.
pub(crate) struct Origin {
    pub location: Location,
    pub options: OpenOptions,
}

impl Volume {
    fn new(source: Arc<dyn Source>, origin: Option<Arc<Origin>>) -> Self {
        Self::converted(source, origin, None)
    }

    fn converted(source: Arc<dyn Source>, origin: Option<Arc<Origin>>, from: Option<Self>) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        let id = NEXT_ID.fetch_add(1, Ordering::Relaxed);
        Self(Arc::new(VolumeDescription {
            id,
            opened: from.as_ref().map_or_else(SystemTime::now, Self::opened),
            chunk_shape: source.info().chunk_shape,
            source,
            origin,
            overrides: None,
            converted_from: from,
            masked: OnceLock::new(),
        }))
    }

    /// The array's shape, type and storage, its place, and its missing voxels.
    pub fn info(&self) -> &ArrayInfo {
        self.0.overrides.as_ref().map_or_else(|| self.0.source.info(), |overrides| &overrides.1)
    }

    /// A number that tells this volume and its clones from every other in the process. Caches key on it.
    pub fn id(&self) -> u64 {
        self.0.id
    }

    /// Whether this volume was opened from a URL.
    pub fn is_remote(&self) -> bool {
        self.origin().is_some_and(|origin| origin.location.is_remote())
    }

    /// Whether this volume's chunks are known to need decoding, so that a part costs as much as a whole.
    pub fn is_compressed(&self) -> bool {
        self.0.source.encoding().is_some_and(|(codecs, _)| !codecs.is_empty())
    }

    /// The bytes of this volume's voxels if it was not opened from a path or a URL, and else 0.
    pub fn resident_bytes(&self) -> usize {
        let info = self.info();
        let bytes = info.bounds().voxels().saturating_mul(info.data_type.size());
        if self.origin().is_none() { bytes } else { 0 }
    }

    /// Where [`OpenOptions::decode`] has asked for this volume's chunks to be decompressed.
    pub fn decode(&self) -> Decode {
        self.origin().map_or(Decode::Auto, |origin| origin.options.decode)
    }

    /// The codecs of this volume's chunks if a device can decode them, and the most bytes that one chunk decodes to.
    pub fn device_codecs(&self) -> Option<(DeviceCodecs, usize)> {
        let (codecs, chunk_bytes) = self.0.source.encoding()?;
        Some((DeviceCodecs::of(codecs).ok()?, chunk_bytes))
    }

    /// Whether this volume's chunks always go to a device compressed, because of [`Decode::Device`].
    pub fn decodes_on_device(&self) -> bool {
        self.decode() == Decode::Device
            && self
                .device_codecs()
                .is_some_and(|(it, _)| it.compression != DeviceCompression::Plain)
    }

    /// This volume with a nodata in every voxel that its mask leaves out. Without a mask it is unchanged.
    ///
    /// The nodata is the volume's own, or else NaN, or else a value of the next wider integer type.
    pub fn with_mask_as_nodata(&self) -> &Self {
        if !self.info().has_mask && !self.info().is_nodata_rounded {
            return self;
        }
        self.0.masked.get_or_init(|| {
            Self::new(masked::with_nodata(&self.0.source, self.info()), self.0.origin.clone())
        })
    }

    /// These labels as integer ids. A volume of plain integers is unchanged.
    ///
    /// Floats, and numbers with a scale or an offset, come as `int32`. Reading a value that is no whole
    /// number then fails with an error that names it. A NaN is missing, and so has the labels' fill id.
    ///
    /// ```
    /// # mod voxfeed { pub use voxfeed_io::*; }
    /// use voxfeed::{DataType, Volume};
    ///
    /// let labels = Volume::from_vec(&[1, 3], vec![0.0f32, 2.0, f32::NAN])?.as_ids();
    /// assert_eq!(labels.info().data_type, DataType::I32);
    /// # Ok::<(), voxfeed_io::Error>(())
    /// ```
    #[must_use]
    pub fn as_ids(&self) -> Self {
        if self.info().check_holds_ids().is_ok() {
            return self.clone();
        }
        let source = ids::of(&self.0.source, self.info());
        Self::converted(source, self.0.origin.clone(), Some(self.clone()))
    }

    /// This array in memory as a part of `source`, so that a file that is written from it has its place in the world.
    ///
    /// `frame` says where its voxels lie among those of `source`.
    #[must_use]
    pub fn placed_in(&self, source: &Self, frame: Placement) -> Self {
        let mut info = self.0.source.info().clone();
        ExtraMetadata::of(source.info()).of_frame(Some(frame)).give_place(&mut info);
        Self::new(view::with_info(Arc::clone(&self.0.source), info), None)
    }

    /// The file's mask as a volume, which is 0 where this one's voxels are missing.
    pub(crate) fn mask(&self) -> Option<Self> {
        Some(Self::new(self.0.source.mask()?, self.0.origin.clone()))
    }

    /// Whether this is a local file that can only be inflated as a whole, such as a `.nii.gz`.
    pub(crate) fn is_local_stream(&self) -> bool {
        let info = self.info();
        let is_one_chunk = info.chunk_shape[1..] == info.shape[1..] && !info.shape.contains(&0);
        info.is_contiguous && is_one_chunk && !info.codecs.is_empty() && !self.is_remote()
    }

    /// The inflated size of a [local stream](Self::is_local_stream), with all its channels and times.
    pub(crate) fn stream_bytes(&self) -> usize {
        self.0.source.encoding().map_or(self.info().chunk_bytes(), |(_, bytes)| bytes)
    }

    pub(crate) fn opened(&self) -> SystemTime {
        self.0.opened
    }

    pub(crate) fn chunk_shape(&self) -> [usize; 4] {
        self.0.chunk_shape
    }

    pub(crate) fn source(&self) -> &dyn Source {
        &*self.0.source
    }

    pub(crate) fn origin(&self) -> Option<&Origin> {
        self.0.origin.as_deref()
    }

    /// Fetches a chunk. The format may be a user's, so its panic or its wrong layout fails only that chunk.
    pub(crate) async fn fetch(
        &self,
        index: ChunkIndex,
        indices: &IndexCache,
    ) -> Result<Option<EncodedChunk>> {
        let fetch = AssertUnwindSafe(self.0.source.fetch(index, indices.of_volume(self.id())));
        let panicked = |_| Error::new(ErrorKind::Other, "its format panicked");
        let (chunk, info) = (fetch.catch_unwind().await.map_err(panicked)??, self.info());
        if let Some(chunk) = chunk.as_ref().filter(|chunk| chunk.after_decoding.is_none())
            && let Some(inside) = Block::cell(index, info.chunk_shape).intersect(&info.bounds())
        {
            chunk.check_layout(inside.shape, info.data_type.size())?;
        }
        Ok(chunk)
    }

    /// `error` with this volume's path and the name of its chunk at `index`.
    pub(crate) fn chunk_error(&self, index: ChunkIndex, error: Error) -> Error {
        error.at(&self.info().location).in_chunk(self.0.source.chunk_name(index))
    }
}

impl fmt::Debug for Volume {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Volume").field(&self.info().location).finish()
    }
}
