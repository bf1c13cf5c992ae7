//! An array that the user holds in memory.

use std::sync::Arc;

use bytes::Bytes;

use crate::{
    ArrayInfo, DataType, Element, ErrorKind, Result,
    array::axes::StoredAxes,
    source::{ChunkIndex, EncodedChunk, Indices, Source, async_trait},
    store::{Storage, StoredBytes},
};

/// What messages call such an array.
pub(crate) const LOCATION: &str = "array in memory";

struct InMemory {
    info: ArrayInfo,
    voxels: Bytes,
}

/// `voxels` are in C order. `has_channels` says that the first axis holds channels.
pub(crate) fn open(
    shape: &[usize],
    has_channels: bool,
    data_type: DataType,
    voxels: Bytes,
) -> Result<Arc<dyn Source>> {
    let stored = StoredAxes::new(shape.len(), has_channels.then_some(0))?;
    let czyx = stored.lengths(&Vec::from_iter(shape.iter().map(|&length| length as u64)))?;
    let info = ArrayInfo::new(LOCATION, "memory", stored.axes, czyx, czyx, data_type);
    info.check_len(voxels.len() as u64, ErrorKind::InvalidInput)?;
    Ok(Arc::new(InMemory { info, voxels }))
}

#[async_trait]
impl Source for InMemory {
    fn info(&self) -> &ArrayInfo {
        &self.info
    }

    async fn fetch(&self, _: ChunkIndex, _: Indices<'_>) -> Result<Option<EncodedChunk>> {
        let bytes = StoredBytes(Storage::Resident(self.voxels.clone()));
        Ok(Some(EncodedChunk::new(bytes, &self.info)))
    }
}

/// Typed voxels as the owner of their bytes.
pub(crate) struct Voxels<T>(pub Vec<T>);

impl<T: Element> AsRef<[u8]> for Voxels<T> {
    fn as_ref(&self) -> &[u8] {
        bytemuck::cast_slice(&self.0)
    }
}
