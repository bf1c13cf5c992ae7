//! The separate images of a TIFF.

use itertools::Itertools;
use tiff::tags::Tag;

use super::{
    arrangement::Arrangement,
    file::{Ifd, TiffFile},
    grid::TileGrid,
    metadata::PageMetadata,
};
use crate::{Error, OpenOptions, Result};

pub(super) struct Series {
    pub format: &'static str,
    pub arrangement: Arrangement,
    pub pages: Pages,
    pub metadata: PageMetadata,
    /// How many series the file has.
    pub count: usize,
    /// The coarser levels of a single page, from the finest on, unless they are its sub-directories.
    pub overviews: Vec<Ifd>,
}

/// Which of the file's images are the series' pages.
pub(super) enum Pages {
    /// All images from this one on.
    From(usize),
    /// The image of each page, or `None` for a page that the metadata leaves out.
    Listed(Vec<Option<usize>>),
    /// This image, after whose voxels those of the others follow without directories, as in ImageJ's files past 4 GB.
    Unlisted(usize),
}

impl Series {
    pub fn new(format: &'static str, arrangement: Arrangement, pages: Pages) -> Self {
        Self {
            format,
            arrangement,
            pages,
            metadata: PageMetadata::default(),
            count: 1,
            overviews: Vec::new(),
        }
    }

    pub fn of_slices(images: Vec<usize>, grid: &TileGrid) -> Result<Self> {
        let arrangement = Arrangement::of_pages(&[('Z', images.len())], grid)?;
        Ok(Self::new("TIFF", arrangement, Pages::Listed(images.into_iter().map(Some).collect())))
    }

    /// Without a description, pages of one shape and type are the slices of a series, as in tifffile.
    pub fn by_shape(file: &mut TiffFile, options: &OpenOptions) -> Result<Self> {
        let chain = file.chain.clone();
        let images = &chain.images;
        let groups =
            (0..images.len()).into_group_map_by(|&at| (images[at].shape, images[at].pixel));
        let mut groups = groups.into_values().sorted().collect_vec();

        // A slide's levels are unmarked pages. Unlike its thumbnail, they are tiled.
        let is_tiled_page = |group: &[usize]| {
            group.len() == 1 && images[group[0]].directory.contains(Tag::TileWidth)
        };
        let has_levels = is_tiled_page(&groups[0]);
        let is_level = |group: &mut Vec<usize>| {
            has_levels && is_tiled_page(group) && images[group[0]].is_reduced_from(&images[0])
        };
        let levels =
            groups.extract_if(1.., is_level).map(|group| images[group[0]].clone()).collect();

        let (count, number) = (groups.len(), options.series_of(groups.len())?);
        let grid = file.page(&images[groups[number][0]])?.grid;
        let overviews = if number == 0 { levels } else { Vec::new() };
        Ok(Self { count, overviews, ..Self::of_slices(groups.swap_remove(number), &grid)? })
    }

    /// The number, among the file's images, of the one that describes the series' `page`.
    pub fn image_number(&self, page: usize) -> Result<usize> {
        match &self.pages {
            Pages::From(first) => Ok(first + page),
            Pages::Unlisted(first) => Ok(*first),
            Pages::Listed(images) => images[page].ok_or_else(|| {
                Error::corrupt(format!(
                    "its metadata lists no page for plane {page}; is it cut short?"
                ))
            }),
        }
    }
}
