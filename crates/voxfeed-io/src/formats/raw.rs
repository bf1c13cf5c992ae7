//! Uncompressed voxels that follow a header and fill the rest of their file.

use std::array::from_fn;

use itertools::Itertools;

use crate::{
    ArrayInfo, Block, Error, ErrorKind, Result,
    source::{ChunkIndex, ChunkLayout, EncodedChunk, Indices, Source, async_trait},
    store::{LazyMapping, Location, Storage, StoredBytes},
};

/// The rows of a larger local file lie too far apart for reads to keep up, so it is mapped.
const MAX_UNMAPPED_BYTES: u64 = 256 << 10;
/// The size of a remote file's chunks. Neighbours that are needed together share a request.
const BAND_BYTES: usize = 1 << 20;

/// The [`Source`] for any format that is a header and then uncompressed voxels, as `.npy` is.
///
/// A large local file is memory-mapped when it is first read. A remote file is fetched in bands of about 1 MiB.
pub struct RawArray {
    info: ArrayInfo,
    location: Location,
    file_len: u64,
    /// The layout of the whole file.
    layout: ChunkLayout,
    access: Access,
}

enum Access {
    /// The file is one chunk.
    Whole,
    Mapped(LazyMapping),
    /// Each chunk is one range of the file.
    Banded,
}

impl RawArray {
    /// The array `info` in the file at `location`, whose header was just read and which has `file_len` bytes.
    ///
    /// `layout` covers the whole array, with the header as its `skip`. This chooses the chunk shape itself.
    ///
    /// # Errors
    ///
    /// If the file does not end where the voxels do, or the strides leave gaps between them.
    pub fn new(
        location: &Location,
        file_len: u64,
        mut info: ArrayInfo,
        layout: ChunkLayout,
    ) -> Result<Self> {
        (info.chunk_shape, info.is_contiguous) = (info.shape, true);
        info.check_len(file_len.saturating_sub(layout.skip as u64), ErrorKind::Corrupt)?;
        check_dense(&info, layout.strides)?;
        Ok(Self::within(location, file_len, info, layout))
    }

    /// An array among other bytes of its file, such as other time points. The file must hold all its voxels.
    pub(super) fn within(
        location: &Location,
        file_len: u64,
        mut info: ArrayInfo,
        layout: ChunkLayout,
    ) -> Self {
        (info.chunk_shape, info.is_contiguous) = (info.shape, true);
        let band = band_shape(&info, layout.strides);
        let is_small = band == info.shape && file_len <= 2 * BAND_BYTES as u64;
        let access = match location.as_path() {
            Some(_) if file_len > MAX_UNMAPPED_BYTES => Access::Mapped(LazyMapping::new()),
            None if !is_small && location.serves_ranges() => {
                info.chunk_shape = band;
                Access::Banded
            }
            _ => Access::Whole,
        };
        Self { info, location: location.clone(), file_len, layout, access }
    }

    async fn fetch_band(&self, index: ChunkIndex) -> Result<EncodedChunk> {
        let (bounds, size) = (self.info.bounds(), self.info.data_type.size());
        let band = Block::cell(index, self.info.chunk_shape).intersect(&bounds);
        let band = band.expect("a chunk lies in its array");
        let start = self.layout.skip + bounds.index_of(band.origin, self.layout.strides) * size;
        let layout = ChunkLayout { skip: 0, ..self.layout };
        let len = layout.len_for(band.shape, size);
        let bytes = self.location.fetch_exact(start as u64, len as u64).await?;
        Ok(EncodedChunk::new(bytes, &self.info).decoded_len(len..=len).layout(layout))
    }
}

fn check_dense(info: &ArrayInfo, strides: [usize; 4]) -> Result<()> {
    let long_axes = (0..4).filter(|&axis| info.shape[axis] > 1 && !info.shape.contains(&0));
    let mut dense_stride = 1;
    for axis in long_axes.sorted_by_key(|&axis| strides[axis]) {
        if strides[axis] != dense_stride {
            let message = format!("the strides {strides:?} do not fill the shape {:?}", info.shape);
            return Err(Error::invalid_input(message));
        }
        dense_stride *= info.shape[axis];
    }
    Ok(())
}

/// The largest box that lies within [`BAND_BYTES`] of the file.
fn band_shape(info: &ArrayInfo, strides: [usize; 4]) -> [usize; 4] {
    let voxels = BAND_BYTES / info.data_type.size();
    from_fn(|axis| (voxels / strides[axis].max(1)).max(1).min(info.shape[axis]))
}

#[async_trait]
impl Source for RawArray {
    fn info(&self) -> &ArrayInfo {
        &self.info
    }

    async fn fetch(&self, index: ChunkIndex, _: Indices<'_>) -> Result<Option<EncodedChunk>> {
        let file = match (&self.access, self.location.as_path()) {
            (Access::Banded, _) => return self.fetch_band(index).await.map(Some),
            (Access::Mapped(mapping), Some(path)) => {
                StoredBytes(Storage::Mapped(mapping.get(path, self.file_len)?))
            }
            _ => self.location.fetch_unchanged(self.file_len).await?,
        };
        let len = self.file_len as usize;
        Ok(Some(EncodedChunk::new(file, &self.info).decoded_len(len..=len).layout(self.layout)))
    }

    fn chunk_name(&self, index: ChunkIndex) -> String {
        match self.access {
            Access::Banded => index.iter().join("."),
            _ => "0".into(),
        }
    }
}
