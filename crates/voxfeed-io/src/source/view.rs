//! A source as the options show it: some of its channels, or all with another description.

use std::sync::Arc;

use super::{ChunkIndex, EncodedChunk, Indices, Source, async_trait, options::OpenOptions};
use crate::{ArrayInfo, Axes, Block, Error, Result, codec::Codecs, store::Location};

struct View {
    source: Arc<dyn Source>,
    /// The source's channels that the view has, if they are not simply all.
    picks: Option<Box<[usize]>>,
    info: ArrayInfo,
}

/// Applies the options that mean the same for every format.
pub(crate) fn with_options(
    source: Arc<dyn Source>,
    options: &OpenOptions,
) -> Result<Arc<dyn Source>> {
    let source = if options.rgb { as_rgb(source, false)? } else { source };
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
        info.unused_scaling = info.scaling.take().map(Box::new);
    }
    Ok(Arc::new(View { source, picks: options.channels.clone(), info }))
}

pub(crate) fn with_info(source: Arc<dyn Source>, info: ArrayInfo) -> Arc<dyn Source> {
    Arc::new(View { source, picks: None, info })
}

/// `source` with three channels. Only its format knows whether a second or a fourth channel is alpha, or data.
pub(crate) fn as_rgb(source: Arc<dyn Source>, ends_in_alpha: bool) -> Result<Arc<dyn Source>> {
    let picks = match (source.info().shape[0], ends_in_alpha) {
        (3, _) => return Ok(source),
        (1, _) | (2, true) => [0, 0, 0],
        (4, true) => [0, 1, 2],
        (channels, _) => {
            return Err(Error::invalid_input(format!(
                "its {channels} channels are neither grey nor RGB, with or without alpha; in place \
                 of --rgb, pick three with --channels, or in Rust `OpenOptions::channels`"
            )));
        }
    };
    let info = with_channels(source.info(), &picks)?;
    Ok(Arc::new(View { source, picks: Some(picks.into()), info }))
}

fn with_channels(whole: &ArrayInfo, picks: &[usize]) -> Result<ArrayInfo> {
    let (mut info, channels) = (whole.clone(), whole.shape[0]);
    if picks.is_empty() || picks.iter().any(|&pick| pick >= channels) {
        return Err(Error::invalid_input(format!(
            "cannot take channels {picks:?} of {channels}, counted from 0"
        )));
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

#[async_trait]
impl Source for View {
    fn info(&self) -> &ArrayInfo {
        &self.info
    }

    async fn fetch(&self, index: ChunkIndex, indices: Indices<'_>) -> Result<Option<EncodedChunk>> {
        let (index, channel) = self.locate(index);
        let mut chunk = self.source.fetch(index, indices).await?;
        if let Some(EncodedChunk { layout, .. }) = &mut chunk {
            layout.skip += channel * layout.strides[0] * self.info.data_type.size();
        }
        Ok(chunk)
    }

    fn chunk_name(&self, index: ChunkIndex) -> String {
        self.source.chunk_name(self.locate(index).0)
    }

    fn encoding(&self) -> Option<(&Codecs, usize)> {
        self.source.encoding()
    }

    fn files(&self) -> Option<Box<dyn Iterator<Item = Location> + Send + '_>> {
        self.source.files()
    }

    fn stored_blocks(&self) -> Option<Box<dyn Iterator<Item = Result<Block>> + '_>> {
        self.source.stored_blocks().filter(|_| self.picks.is_none())
    }

    fn mask(&self) -> Option<Arc<dyn Source>> {
        let Some(alpha) = self.source.info().alpha else { return self.source.mask() };
        let info = with_channels(self.source.info(), &[alpha]).expect("the alpha is a channel");
        Some(Arc::new(Self { source: Arc::clone(&self.source), picks: Some([alpha].into()), info }))
    }

    fn at_time(&self, time: usize) -> Option<Result<Arc<dyn Source>>> {
        self.source.at_time(time)
    }
}
