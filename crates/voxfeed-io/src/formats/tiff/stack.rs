//! The pages of one level and time point, as an array.

use std::{array::from_fn, collections::BTreeMap, sync::Arc};

use futures::future::BoxFuture;

use super::{Choice, arrangement::Arrangement, page::Page};
use crate::{
    ArrayInfo,
    axes::check_lengths,
    codec::{Codec, Encoded},
    formats::Opened,
    packed::Packing,
    source::{ChunkIndex, Source},
    store::Location,
};

/// Pages with their names, by their numbers within the series.
pub(super) type NamedPages = BTreeMap<usize, (String, Page)>;

pub(super) struct Stack {
    pub info: ArrayInfo,
    pub mask: Option<Arc<dyn Source>>,
    /// Kept if there are other time points, so that opening one need not read every directory again.
    pub choice: Option<Arc<Choice>>,
    arrangement: Arrangement,
    time: usize,
    pages: NamedPages,
}

impl Stack {
    /// `pages` are those that `arrangement` has at `time`.
    pub fn new(
        location: &Location,
        format: &'static str,
        arrangement: Arrangement,
        time: usize,
        pages: NamedPages,
    ) -> Result<Self, String> {
        let (first_name, first) = pages.values().next().expect("an arrangement has a page");
        let grid = first.grid;
        if let Some((name, page)) = pages.values().find(|(_, page)| page.grid != grid) {
            return Err(format!(
                "{name} does not stack with {first_name}: it is {}, not {grid}",
                page.grid
            ));
        }
        let [time_points, shape @ ..] = arrangement.shape();
        check_lengths(&shape.map(|length| length as u64))?;
        let (axes, chunk_shape) = (arrangement.axes, arrangement.chunk_shape(&grid));
        let info = ArrayInfo {
            codecs: first.codecs.iter().map(|codec| codec.name().into()).collect(),
            time_points,
            ..ArrayInfo::new(location.to_string(), format, axes, shape, chunk_shape, grid.data_type)
        };
        Ok(Self { info, mask: None, choice: None, arrangement, time, pages })
    }

    /// The page of a chunk, its tile there, and the voxels of that tile before its first.
    fn locate(&self, index: ChunkIndex) -> (&(String, Page), [usize; 3], usize) {
        let [c, z, y, x] = from_fn(|axis| index[axis] as usize * self.info.chunk_shape[axis]);
        let [page, plane, row, column, sample] = self.arrangement.address([self.time, c, z, y, x]);
        let named = &self.pages[&page];
        let ([height, width], samples) = (named.1.grid.tile_shape, named.1.grid.samples_per_tile);
        let before = (row % height * width + column % width) * samples + sample;
        (named, [plane, row / height, column / width], before)
    }
}

impl Source for Stack {
    fn info(&self) -> &ArrayInfo {
        &self.info
    }

    fn fetch(&self, index: ChunkIndex) -> BoxFuture<'_, Result<Option<Encoded>, String>> {
        let ((_, page), tile, before) = self.locate(index);
        let skip = before * self.info.data_type.size();
        Box::pin(page.fetch(tile, skip, self.arrangement.strides(&page.grid)))
    }

    fn encoding(&self) -> Option<(&[Codec], usize)> {
        // Pages may differ, and one without a kernel decides for all.
        let pages = self.pages.values().map(|(_, page)| page);
        let page =
            pages.max_by_key(|page| (Packing::of(&page.codecs).is_err(), page.codecs.len()))?;
        Some((&page.codecs, page.grid.row_bytes().saturating_mul(page.grid.tile_shape[0])))
    }

    fn chunk_name(&self, index: ChunkIndex) -> String {
        let ((name, page), tile, _) = self.locate(index);
        format!("{} of {name}", page.tile_number(tile))
    }

    fn mask(&self) -> Option<Arc<dyn Source>> {
        self.mask.clone()
    }

    fn at_time(&self, time: usize) -> Option<Opened> {
        self.choice.as_ref().map(|choice| choice.reopen(time))
    }
}
