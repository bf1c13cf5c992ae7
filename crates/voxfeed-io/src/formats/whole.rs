//! An array that is one uncompressed run of bytes, in memory or in a mapped file.

use std::sync::Arc;

use bytes::Bytes;
use futures::future::{self, BoxFuture};

use super::Opened;
use crate::{
    ArrayInfo, DataType,
    axes::StoredAxes,
    chunk::{Chunk, Layout},
    codec::Encoded,
    source::{ChunkIndex, Source},
    store::Mapping,
};

/// How the run of bytes is arranged.
pub(crate) struct Arrangement<'a> {
    pub shape: &'a [u64],
    pub channel_axis: Option<usize>,
    pub data_type: DataType,
    pub fortran: bool,
    pub big_endian: bool,
}

struct WholeArray {
    info: ArrayInfo,
    chunk: Chunk,
    mapping: Option<Mapping>,
}

/// `bytes` lie in `mapping`, if there is one.
pub(crate) fn open(
    location: String,
    format: &'static str,
    arrangement: &Arrangement,
    bytes: Bytes,
    mapping: Option<Mapping>,
) -> Opened {
    let &Arrangement { shape: stored_shape, data_type, fortran, big_endian, .. } = arrangement;
    let stored = StoredAxes::new(stored_shape.len(), arrangement.channel_axis)?;
    let shape = stored.lengths(stored_shape)?;
    let info = ArrayInfo::new(location, format, stored.axes, shape, shape, data_type);
    if bytes.len() != info.chunk_bytes() {
        let (found, needed) = (bytes.len(), info.chunk_bytes());
        return Err(format!(
            "it holds {found} bytes of voxels, but {stored_shape:?} of {data_type} takes {needed}"
        ));
    }
    let mut order: Vec<usize> = (0..stored_shape.len()).collect();
    if fortran {
        order.reverse();
    }
    let strides = stored.to_czyx(&crate::axes::strides(stored_shape, &order), 0);
    let chunk = Chunk { bytes, layout: Layout { skip: 0, strides, big_endian } };
    Ok(Arc::new(WholeArray { info, chunk, mapping }))
}

impl Source for WholeArray {
    fn info(&self) -> &ArrayInfo {
        &self.info
    }

    fn fetch(&self, _: ChunkIndex) -> BoxFuture<'_, Result<Option<Encoded>, String>> {
        Box::pin(future::ok(Some(Encoded::of(self.chunk.clone()))))
    }

    fn chunk_name(&self, _: ChunkIndex) -> String {
        "0".into()
    }

    fn resident(&self) -> Option<Chunk> {
        Some(self.chunk.clone())
    }

    fn mapping(&self) -> Option<&Mapping> {
        self.mapping.as_ref()
    }
}
