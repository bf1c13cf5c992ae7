//! Some of another source's channels.

use std::sync::Arc;

use futures::future::BoxFuture;

use super::Opened;
use crate::{
    ArrayInfo,
    codec::{Codec, Encoded},
    source::{ChunkIndex, Source},
};

struct Picked {
    source: Arc<dyn Source>,
    picks: Vec<usize>,
    info: ArrayInfo,
}

pub(super) fn pick(source: Arc<dyn Source>, picks: &[usize]) -> Opened {
    let mut info = source.info().clone();
    let channels = info.shape[0];
    if picks.is_empty() || picks.iter().any(|&pick| pick >= channels) {
        return Err(format!("cannot take channels {picks:?} of {channels}, counted from 0"));
    }
    if picks.len() > 1 {
        info.axes = crate::Axes::of(info.axes.spatial_rank() + 1, true)?;
    }
    (info.shape[0], info.chunk_shape[0]) = (picks.len(), 1);
    Ok(Arc::new(Picked { source, picks: picks.into(), info }))
}

impl Picked {
    /// The source's chunk, and the channel within it.
    fn locate(&self, [pick, z, y, x]: ChunkIndex) -> (ChunkIndex, usize) {
        let (channel, per_chunk) = (self.picks[pick as usize], self.source.info().chunk_shape[0]);
        ([(channel / per_chunk) as u64, z, y, x], channel % per_chunk)
    }
}

impl Source for Picked {
    fn info(&self) -> &ArrayInfo {
        &self.info
    }

    fn fetch(&self, index: ChunkIndex) -> BoxFuture<'_, Result<Option<Encoded>, String>> {
        let (index, channel) = self.locate(index);
        let skip_channels = move |chunk: Encoded| Encoded {
            skip: chunk.skip + channel * chunk.strides[0] * self.info.data_type.size(),
            ..chunk
        };
        Box::pin(async move { Ok(self.source.fetch(index).await?.map(skip_channels)) })
    }

    fn encoding(&self) -> Option<(&[Codec], usize)> {
        self.source.encoding()
    }

    fn chunk_name(&self, index: ChunkIndex) -> String {
        self.source.chunk_name(self.locate(index).0)
    }
}
