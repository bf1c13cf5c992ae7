//! TIFF and BigTIFF: single images, stacks in one file, and folders of slices.

mod arrangement;
mod codecs;
mod colours;
mod description;
mod file;
mod geo;
mod grid;
mod metadata;
mod page;
mod series;
mod slices;
mod stack;
mod tags;

use std::{array::from_fn, sync::Arc};

use tiff::tags::Tag;

pub(crate) use self::arrangement::MAX_PAGES;
pub(super) use self::slices::open as open_slices;
use self::{
    arrangement::Arrangement,
    file::{Chain, TiffFile},
    series::{Pages, Series},
    stack::{NamedPage, Stack},
};
use crate::{Error, OpenOptions, Placement, Result, source::Source, store::Location};

pub(super) const EXTENSIONS: [&str; 4] = ["tif", "tiff", "btf", "tf8"];

/// One series of a file, and the options that it was opened with.
struct OpenedSeries {
    location: Location,
    chain: Arc<Chain>,
    series: Series,
    options: OpenOptions,
}

pub(super) fn open(location: &Location, options: &OpenOptions) -> Result<Arc<dyn Source>> {
    let mut file = TiffFile::open(location)?;
    let (series, chain) = (description::series(&mut file, options)?, Arc::clone(&file.chain));
    let opened =
        OpenedSeries { location: location.clone(), chain, series, options: options.clone() };
    Arc::new(opened).open(&mut file, options)
}

impl OpenedSeries {
    fn reopen(self: &Arc<Self>, time: usize) -> Result<Arc<dyn Source>> {
        let mut file = TiffFile::with_chain(&self.location, Arc::clone(&self.chain))?;
        self.open(&mut file, &self.options.clone().time(time))
    }

    fn open(
        self: &Arc<Self>,
        file: &mut TiffFile,
        options: &OpenOptions,
    ) -> Result<Arc<dyn Source>> {
        let Series { format, arrangement, metadata, overviews, count, .. } = &self.series;
        let finest = self.chain.image(self.series.image_number(0)?)?;
        let levels = 1 + match overviews.len() {
            0 => finest.directory.get(Tag::SubIfd).map_or(0, |entry| entry.count() as usize),
            overviews => overviews,
        };
        let (level, time) = (options.level_of(levels)?, options.time_of(arrangement.shape()[0])?);
        let pages = arrangement.pages_at(time).into_iter().map(|page| self.page(file, page, level));
        let pages = pages.collect::<Result<Vec<_>>>()?;

        let grid = pages[0].page.grid;
        let finest_grid = file.page(finest)?.grid;
        let is_alike = [grid.samples, grid.samples_per_tile]
            == [finest_grid.samples, finest_grid.samples_per_tile]
            && (level > 0 || grid.shape == finest_grid.shape);
        let own = match (is_alike, arrangement.pages()) {
            (true, _) => arrangement.resized(&grid),
            (false, 1) => Arrangement::of_pages(&[], &grid)?,
            _ => {
                return Err(Error::corrupt(format!(
                    "its pages are {grid}, but the first of all is {finest_grid}"
                )));
            }
        };
        let mut stack = Stack::new(&self.location, format, own, time, pages)?;
        stack.series = (stack.info.time_points > 1).then(|| Arc::clone(self));

        let info = &mut stack.info;
        (info.levels, info.series) = (levels, *count);
        if let Some(overview) = level.checked_sub(1).and_then(|at| overviews.get(at)) {
            info.is_picked = geo::is_nearest_overview(&mut file.tags(overview))?;
        }
        let step: [f64; 3] =
            from_fn(|axis| arrangement.shape()[axis + 2] as f64 / info.shape[axis + 1] as f64);
        info.in_level_0 = match options.strided_levels {
            true => Placement::upright(step.map(f64::round), [0.0; 3]),
            false => Placement::upright(step, step.map(|step| (step - 1.0) / 2.0)),
        };
        metadata.describe(info, &mut file.tags(finest))?;
        if info.shape[1] == 1 && arrangement.has_plain_pages() {
            stack.mask = self.mask(file, grid.shape)?;
        }

        // GDAL turns to the alpha only where it has neither a mask nor a nodata.
        let info = &mut stack.info;
        let may_have_alpha =
            info.geotransform.is_some() && stack.mask.is_none() && info.nodata.is_none();
        if may_have_alpha
            && grid.samples > 1
            && !info.data_type.is_float()
            && geo::has_alpha(&mut file.tags(finest))?
        {
            info.alpha = Some(grid.samples - 1);
        }
        info.has_mask = stack.mask.is_some() || info.alpha.is_some();
        colours::apply(stack, &mut file.tags(finest), options)
    }

    /// Page `number` of the series at `level`.
    fn page(&self, file: &mut TiffFile, number: usize, level: usize) -> Result<NamedPage> {
        let in_file = self.series.image_number(number)?;
        let image = self.chain.image(in_file)?;
        let is_unlisted = matches!(self.series.pages, Pages::Unlisted(_));
        let name = format!("page {}", if is_unlisted { number } else { in_file });
        let page = match level {
            0 if is_unlisted => file.page(image)?.followed_by(number),
            0 => file.page(image)?,
            _ if let Some(overview) = self.series.overviews.get(level - 1) => {
                file.page(overview)?
            }
            _ => {
                let reduced = file.sub_image(image, level - 1)?.filter(|_| !is_unlisted);
                file.page(
                    &reduced
                        .ok_or_else(|| Error::corrupt(format!("{name} has no level {level}")))?,
                )?
            }
        };
        Ok(NamedPage { number, name, page })
    }

    /// GDAL's mask for the level of this shape, which all bands share.
    fn mask(&self, file: &mut TiffFile, shape: [usize; 2]) -> Result<Option<Arc<dyn Source>>> {
        let fits =
            |mask: &&file::Ifd| mask.shape == shape.map(|len| len as u64) && mask.pixel[0] == 1;
        let Some(mask) =
            self.chain.masks.iter().find(fits).filter(|_| self.chain.images.len() == 1)
        else {
            return Ok(None);
        };
        let page = file.page(mask).map_err(|error| error.context("its mask"))?;
        let arrangement = Arrangement::of_pages(&[], &page.grid)?;
        let pages = vec![NamedPage { number: 0, name: "the mask".into(), page }];
        Ok(Some(Arc::new(Stack::new(&self.location, "TIFF", arrangement, 0, pages)?)))
    }
}
