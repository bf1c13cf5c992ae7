//! The pages of one level and time point, as an array.

use std::{array::from_fn, sync::Arc};

use itertools::Itertools;

use super::{OpenedSeries, arrangement::Arrangement, page::Page};
use crate::{
    ArrayInfo, Error, Result,
    codec::{Codecs, device::DeviceCodecs},
    source::{ChunkIndex, EncodedChunk, Indices, Source, async_trait},
    store::Location,
};

pub(super) struct NamedPage {
    /// Within the series.
    pub number: usize,
    /// For messages.
    pub name: String,
    pub page: Page,
}

pub(super) struct Stack {
    pub info: ArrayInfo,
    pub mask: Option<Arc<dyn Source>>,
    /// Kept if there are other time points, so that opening one need not read every directory again.
    pub series: Option<Arc<OpenedSeries>>,
    arrangement: Arrangement,
    time: usize,
    /// In the order of their numbers.
    pages: Box<[NamedPage]>,
    /// The index of the page that is the hardest for a device to decode, and so decides for all.
    hardest: usize,
}

impl Stack {
    /// `pages` are those that `arrangement` has at `time`.
    pub fn new(
        location: &Location,
        format: &'static str,
        arrangement: Arrangement,
        time: usize,
        mut pages: Vec<NamedPage>,
    ) -> Result<Self> {
        pages.sort_by_key(|page| page.number);
        let NamedPage { name: first_name, page: first, .. } = &pages[0];
        let grid = first.grid;
        if let Some(NamedPage { name, page, .. }) = pages.iter().find(|it| it.page.grid != grid) {
            return Err(Error::unsupported(format!(
                "{name} does not stack with {first_name}: it is {}, not {grid}",
                page.grid
            )));
        }
        let [time_points, shape @ ..] = arrangement.shape();
        let (axes, chunk_shape) = (arrangement.axes, arrangement.chunk_shape(&grid));
        let info = ArrayInfo {
            codecs: first.codecs.iter().map(|codec| codec.name().into()).collect(),
            time_points,
            ..ArrayInfo::new(location, format, axes, shape, chunk_shape, grid.data_type)
        };
        let hardness = |codecs: &Codecs| (DeviceCodecs::of(codecs).is_err(), codecs.len());
        let hardest = pages.iter().position_max_by_key(|it| hardness(&it.page.codecs)).unwrap_or(0);
        Ok(Self { info, mask: None, series: None, arrangement, time, pages: pages.into(), hardest })
    }

    /// The page of a chunk, its tile there, and the voxels of that tile before its first.
    fn locate(&self, index: ChunkIndex) -> (&NamedPage, [usize; 3], usize) {
        let [c, z, y, x] = from_fn(|axis| index[axis] as usize * self.info.chunk_shape[axis]);
        let [page, plane, row, column, sample] = self.arrangement.address([self.time, c, z, y, x]);
        let named = &self.pages[self.pages.partition_point(|it| it.number < page)];
        let ([height, width], samples) =
            (named.page.grid.tile_shape, named.page.grid.samples_per_tile);
        let before = (row % height * width + column % width) * samples + sample;
        (named, [plane, row / height, column / width], before)
    }
}

#[async_trait]
impl Source for Stack {
    fn info(&self) -> &ArrayInfo {
        &self.info
    }

    async fn fetch(&self, index: ChunkIndex, _: Indices<'_>) -> Result<Option<EncodedChunk>> {
        let (NamedPage { page, .. }, tile, before) = self.locate(index);
        let skip = before * self.info.data_type.size();
        page.fetch(&self.info, tile, skip, self.arrangement.strides(&page.grid)).await
    }

    fn encoding(&self) -> Option<(&Codecs, usize)> {
        let page = &self.pages[self.hardest].page;
        Some((&page.codecs, page.grid.row_bytes().saturating_mul(page.grid.tile_shape[0])))
    }

    fn chunk_name(&self, index: ChunkIndex) -> String {
        let (NamedPage { name, page, .. }, tile, _) = self.locate(index);
        format!("{} of {name}", page.tile_number(tile))
    }

    fn mask(&self) -> Option<Arc<dyn Source>> {
        self.mask.clone()
    }

    fn at_time(&self, time: usize) -> Option<Result<Arc<dyn Source>>> {
        self.series.as_ref().map(|series| series.reopen(time))
    }
}
