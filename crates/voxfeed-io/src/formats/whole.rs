//! An array that is one uncompressed run of bytes, in memory or in a local file.

use std::sync::Arc;

use bytes::Bytes;
use futures::future::BoxFuture;

use super::Opened;
use crate::{
    ArrayInfo, DataType,
    axes::StoredAxes,
    chunk::{Chunk, Layout},
    codec::Encoded,
    source::{ChunkIndex, Source},
    store::{Location, Span},
};

/// How the run of bytes is arranged.
pub(crate) struct Arrangement<'a> {
    pub shape: &'a [u64],
    pub channel_axis: Option<usize>,
    pub data_type: DataType,
    pub fortran: bool,
    pub big_endian: bool,
}

/// Where the run of bytes lies.
pub(crate) enum Run {
    InMemory(Bytes),
    /// From `start` to the end of a local file, which had `file_len` bytes when it was opened.
    InFile {
        file: Location,
        start: u64,
        file_len: u64,
    },
}

struct WholeArray {
    info: ArrayInfo,
    run: Run,
    layout: Layout,
}

pub(crate) fn open(
    location: String,
    format: &'static str,
    arrangement: &Arrangement,
    run: Run,
) -> Opened {
    let &Arrangement { shape: stored_shape, data_type, fortran, big_endian, .. } = arrangement;
    let stored = StoredAxes::new(stored_shape.len(), arrangement.channel_axis)?;
    let shape = stored.lengths(stored_shape)?;
    let info = ArrayInfo::new(location, format, stored.axes, shape, shape, data_type);
    let found = match &run {
        Run::InMemory(bytes) => bytes.len(),
        Run::InFile { start, file_len, .. } => file_len.saturating_sub(*start) as usize,
    };
    if found != info.chunk_bytes() {
        let needed = info.chunk_bytes();
        return Err(format!(
            "it holds {found} bytes of voxels, but {stored_shape:?} of {data_type} takes {needed}"
        ));
    }
    let mut order: Vec<usize> = (0..stored_shape.len()).collect();
    if fortran {
        order.reverse();
    }
    let strides = stored.to_czyx(&crate::axes::strides(stored_shape, &order), 0);
    Ok(Arc::new(WholeArray { info, run, layout: Layout { skip: 0, strides, big_endian } }))
}

impl Source for WholeArray {
    fn info(&self) -> &ArrayInfo {
        &self.info
    }

    fn fetch(&self, _: ChunkIndex) -> BoxFuture<'_, Result<Option<Encoded>, String>> {
        Box::pin(async {
            let Run::InFile { file, start, file_len } = &self.run else {
                return Ok(self.resident().map(Encoded::of));
            };
            // One byte more shows a file that has grown, and so is no longer this array.
            let bytes = file.fetch(Span::Range(*start..file_len + 1)).await?;
            let (bytes, len) = (bytes.ok_or("its file has disappeared")?, self.info.chunk_bytes());
            if bytes.len() != len {
                return Err("its file was cut short or replaced while it was in use".into());
            }
            let empty = Encoded::of(Chunk { bytes: Bytes::new(), layout: self.layout });
            Ok(Some(Encoded { bytes, decoded_len: len..=len, ..empty }))
        })
    }

    fn chunk_name(&self, _: ChunkIndex) -> String {
        "0".into()
    }

    fn resident(&self) -> Option<Chunk> {
        let Run::InMemory(bytes) = &self.run else { return None };
        Some(Chunk { bytes: bytes.clone(), layout: self.layout })
    }
}
