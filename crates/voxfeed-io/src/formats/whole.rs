//! An array that is one uncompressed run of bytes, in memory or in a mapped file.

use bytes::Bytes;
use futures::future::{self, BoxFuture};

use crate::{
    ArrayInfo, DataType, Result,
    chunk::Chunk,
    info::StoredAxes,
    source::{ChunkIndex, Source},
};

/// How the run of bytes is arranged.
pub(crate) struct Arrangement<'a> {
    pub shape: &'a [u64],
    pub channel_axis: Option<usize>,
    pub data_type: DataType,
    pub fortran: bool,
    pub big_endian: bool,
}

pub(crate) struct WholeArray {
    info: ArrayInfo,
    chunk: Chunk,
}

impl WholeArray {
    pub fn new(
        location: String,
        format: &'static str,
        arrangement: &Arrangement,
        bytes: Bytes,
    ) -> Result<Self, String> {
        let &Arrangement { shape: stored_shape, data_type, fortran, big_endian, .. } = arrangement;
        let stored = StoredAxes::new(stored_shape.len(), arrangement.channel_axis)?;
        let shape = stored.lengths(stored_shape)?;
        let info = ArrayInfo {
            location,
            format,
            axes: stored.axes,
            shape,
            chunk_shape: shape,
            data_type,
            fill: vec![0; data_type.size()],
            codecs: Vec::new(),
        };
        if bytes.len() != info.chunk_bytes() {
            return Err(format!(
                "it holds {} bytes of voxels, but {stored_shape:?} of {data_type} takes {}",
                bytes.len(),
                info.chunk_bytes()
            ));
        }
        Ok(Self {
            info,
            chunk: Chunk { bytes, strides: stored.strides(shape, fortran), big_endian },
        })
    }
}

impl Source for WholeArray {
    fn info(&self) -> &ArrayInfo {
        &self.info
    }

    fn fetch(&self, _: ChunkIndex) -> BoxFuture<'_, Result<Option<Bytes>>> {
        Box::pin(future::ok(Some(self.chunk.bytes.clone())))
    }

    fn decode(&self, bytes: Bytes) -> Result<Chunk, String> {
        Ok(Chunk { bytes, ..self.chunk })
    }

    fn chunk_name(&self, _: ChunkIndex) -> String {
        "0".into()
    }
}
