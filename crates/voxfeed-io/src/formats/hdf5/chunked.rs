//! A dataset that is not one contiguous run of the file.

use std::sync::Arc;

use bytes::Bytes;
use itertools::Itertools;

use super::index::DatasetIndex;
use crate::{
    ArrayInfo, OpenOptions, Result,
    array::axes::{StoredAxes, c_strides},
    codec::Codecs,
    formats::dense::DenseShape,
    limits::checked_chunk_bytes,
    source::{ChunkIndex, ChunkLayout, EncodedChunk, Indices, Source, async_trait},
};

/// The side of the absent chunks that stand for a dataset that was never written.
const UNWRITTEN_SIDE: u64 = 32;

pub(super) enum Chunks {
    Indexed(Arc<DatasetIndex>),
    /// All voxels, which lie within the dataset's header and so take under 64 KiB.
    Compact(Bytes),
    Unwritten,
}

pub(super) struct ChunkedDataset {
    info: ArrayInfo,
    stored: StoredAxes,
    chunks: Chunks,
    /// The index, along the time axis, of the chunks that hold the chosen time point.
    time_chunk: u64,
    codecs: Codecs,
    chunk_bytes: usize,
    layout: ChunkLayout,
}

impl ChunkedDataset {
    pub fn new(
        chunks: Chunks,
        codecs: Codecs,
        shape: DenseShape,
        mut info: ArrayInfo,
        options: &OpenOptions,
    ) -> Result<Self> {
        let DenseShape { lengths, stored, data_type, big_endian } = shape;
        let chunk_shape = match &chunks {
            Chunks::Indexed(index) => index.chunk_shape.clone(),
            Chunks::Compact(_) => lengths.iter().map(|&len| len.max(1)).collect(),
            Chunks::Unwritten => lengths.iter().map(|&len| len.clamp(1, UNWRITTEN_SIDE)).collect(),
        };
        let chunk_bytes = checked_chunk_bytes(&chunk_shape, data_type)?;
        info.codecs = codecs.iter().map(|codec| codec.name().into()).collect();
        info.chunk_shape = stored.lengths(&chunk_shape)?;
        let (time, times_per_chunk) =
            (options.time_of(info.time_points)?, stored.time_length(&chunk_shape));
        let layout = stored.layout(
            &c_strides(&chunk_shape),
            time % times_per_chunk,
            data_type.size(),
            big_endian,
        );
        let time_chunk = (time / times_per_chunk) as u64;
        Ok(Self { info, stored, chunks, time_chunk, codecs, chunk_bytes, layout })
    }
}

#[async_trait]
impl Source for ChunkedDataset {
    fn info(&self) -> &ArrayInfo {
        &self.info
    }

    async fn fetch(
        &self,
        position: ChunkIndex,
        indices: Indices<'_>,
    ) -> Result<Option<EncodedChunk>> {
        let chunk = match &self.chunks {
            Chunks::Unwritten => return Ok(None),
            Chunks::Compact(voxels) => EncodedChunk::new(voxels.clone(), &self.info),
            Chunks::Indexed(index) => {
                let position = self.stored.to_stored(position, self.time_chunk);
                let Some(entry) = index.find(&position, indices).await? else { return Ok(None) };
                let applied = self
                    .codecs
                    .iter()
                    .zip(0..u32::BITS)
                    .filter(|(_, bit)| entry.skipped >> bit & 1 == 0);
                let bytes = index.file().fetch_exact(entry.start, entry.len.into()).await?;
                EncodedChunk::new(bytes, &self.info)
                    .codecs(applied.map(|(codec, _)| Arc::clone(codec)).collect())
            }
        };
        Ok(Some(chunk.decoded_len(self.chunk_bytes..=self.chunk_bytes).layout(self.layout)))
    }

    fn chunk_name(&self, index: ChunkIndex) -> String {
        self.stored.to_stored(index, self.time_chunk).iter().join(".")
    }

    fn encoding(&self) -> Option<(&Codecs, usize)> {
        Some((&self.codecs, self.chunk_bytes))
    }
}
