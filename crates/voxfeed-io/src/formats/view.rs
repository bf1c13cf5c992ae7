//! A source as the options show it: some of its channels, or all with another description.

use std::sync::Arc;

use futures::future::BoxFuture;

use super::{Opened, zarr::OmeImage};
use crate::{
    ArrayInfo, Axes, OpenOptions,
    chunk::Chunk,
    codec::{Codec, Encoded},
    source::{ChunkIndex, Listing, Source},
    store::{Location, Mapping},
};

struct View {
    source: Arc<dyn Source>,
    /// The source's channels that it has, if they are not simply all.
    picks: Option<Vec<usize>>,
    info: ArrayInfo,
}

/// Applies the options that mean the same for every format.
pub(crate) fn choose(source: Arc<dyn Source>, options: &OpenOptions) -> Opened {
    let info = source.info();
    // Formats without levels, time or series have not looked at these options.
    options.level_of(info.levels)?;
    options.time_of(info.time_points)?;
    options.series_of(info.series)?;
    let drops_scaling = options.stored && info.scaling.is_some();
    let mut info = match &options.channels {
        Some(picks) => with_channels(info, picks)?,
        None if drops_scaling || info.alpha.is_some() => info.clone(),
        None => return Ok(source),
    };
    if drops_scaling {
        info.unused_scaling = info.scaling.take();
    }
    Ok(Arc::new(View { source, picks: options.channels.clone(), info }))
}

pub(crate) fn described(source: Arc<dyn Source>, info: ArrayInfo) -> Arc<dyn Source> {
    Arc::new(View { source, picks: None, info })
}

fn with_channels(whole: &ArrayInfo, picks: &[usize]) -> Result<ArrayInfo, String> {
    let (mut info, channels) = (whole.clone(), whole.shape[0]);
    if picks.is_empty() || picks.iter().any(|&pick| pick >= channels) {
        return Err(format!("cannot take channels {picks:?} of {channels}, counted from 0"));
    }
    if picks.len() > 1 {
        info.axes = Axes::of(info.axes.spatial_rank() + 1, true)?;
    }
    (info.shape[0], info.chunk_shape[0]) = (picks.len(), 1);
    info.alpha = picks.iter().position(|&pick| Some(pick) == whole.alpha);
    info.channel_names =
        picks.iter().filter_map(|&pick| whole.channel_names.get(pick).cloned()).collect();
    Ok(info)
}

impl View {
    /// The source's chunk, and the channel within it.
    fn locate(&self, index @ [pick, z, y, x]: ChunkIndex) -> (ChunkIndex, usize) {
        let Some(picks) = &self.picks else { return (index, 0) };
        let (channel, per_chunk) = (picks[pick as usize], self.source.info().chunk_shape[0]);
        ([(channel / per_chunk) as u64, z, y, x], channel % per_chunk)
    }
}

impl Source for View {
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

    fn listing(&self) -> Option<Listing<'_>> {
        self.source.listing().filter(|_| self.picks.is_none())
    }

    fn mask(&self) -> Option<Arc<dyn Source>> {
        let Some(alpha) = self.source.info().alpha else { return self.source.mask() };
        let info = with_channels(self.source.info(), &[alpha]).expect("the alpha is a channel");
        Some(Arc::new(Self { source: Arc::clone(&self.source), picks: Some(vec![alpha]), info }))
    }

    fn ome(&self) -> Option<&OmeImage> {
        self.source.ome()
    }

    fn at_time(&self, time: usize) -> Option<Opened> {
        self.source.at_time(time)
    }

    fn files(&self) -> Option<Box<dyn Iterator<Item = Location> + Send + '_>> {
        self.source.files()
    }

    fn mapping(&self) -> Option<&Mapping> {
        self.source.mapping()
    }

    fn resident(&self) -> Option<Chunk> {
        self.source.resident().filter(|_| self.picks.is_none())
    }
}
