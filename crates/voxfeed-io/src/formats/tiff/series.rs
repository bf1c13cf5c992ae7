//! The separate images of a TIFF, as the tool that wrote it describes them.

use itertools::Itertools;
use tiff::tags::Tag;

use super::{
    arrangement::Arrangement,
    file::{Image, TiffFile},
    imagej,
    meaning::Metadata,
    ome,
    page::Grid,
    shaped,
};
use crate::OpenOptions;

pub(super) struct Series {
    pub format: &'static str,
    pub arrangement: Arrangement,
    pub pages: Pages,
    pub metadata: Metadata,
    /// How many series the file has.
    pub count: usize,
    /// The coarser levels of a single page, from the finest on, unless they are its sub-directories.
    pub overviews: Vec<Image>,
}

/// Which of the file's images are the series' pages.
pub(super) enum Pages {
    /// All from this one on.
    From(usize),
    /// Those that the metadata leaves out are `None`.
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
            metadata: Metadata::default(),
            count: 1,
            overviews: Vec::new(),
        }
    }

    pub fn read(file: &mut TiffFile, options: &OpenOptions) -> Result<Self, String> {
        let chain = file.chain.clone();
        if options.first_page_only {
            return Self::of_slices(vec![0], &file.page(&chain.images[0])?.grid);
        }
        let descriptions = file.descriptions(&chain.images[0])?;
        let [xml, properties] = [ome::is_description, imagej::is_description]
            .map(|is| descriptions.iter().find(|it| is(it)));
        let mut described = match xml {
            Some(xml) => ome::read(file, xml, options)
                .map_err(|reason| format!("cannot use its OME-XML: {reason}"))?,
            None => shaped::read(file, options)?,
        };
        if let (None, Some(properties)) = (&described, properties) {
            described = Some(imagej::read(file, properties, options)?);
        }
        let mut series = match described {
            Some(series) => series,
            None if xml.is_some() && chain.images.len() > 1 => {
                return Err("its OME-XML leaves the order of its pages to another file, which is not supported".into());
            }
            None => Self::by_shape(file, options)?,
        };
        if series.arrangement.pages() == 1 {
            let finest = chain.image(series.image_number(0)?)?;
            let marked = chain.overviews.iter().filter(|image| image.is_reduced_from(finest));
            series.overviews.extend(marked.cloned());
            series.overviews.sort_by_key(|image| std::cmp::Reverse(image.shape));
        }
        Ok(series)
    }

    /// What the description of one slice of a folder says of them all.
    pub fn metadata_of_slice(
        file: &mut TiffFile,
        options: &OpenOptions,
    ) -> Result<Metadata, String> {
        let chain = file.chain.clone();
        let descriptions = file.descriptions(&chain.images[0])?;
        if let Some(metadata) = descriptions.iter().find_map(|xml| ome::first_metadata(xml)) {
            return Ok(metadata);
        }
        let Some(properties) = descriptions.iter().find(|it| imagej::is_description(it)) else {
            return Ok(Metadata::default());
        };
        let mut metadata = imagej::read(file, properties, options)?.metadata;
        // A lone slice says nothing of the distance to the next, unless it has its stack's spacing.
        if !properties.contains("\nspacing=") {
            metadata.sizes[0] = Some(0.0);
        }
        Ok(Metadata { note: Default::default(), ..metadata })
    }

    pub fn of_slices(images: Vec<usize>, grid: &Grid) -> Result<Self, String> {
        let arrangement = Arrangement::of_pages(&[('Z', images.len())], grid)?;
        Ok(Self::new("TIFF", arrangement, Pages::Listed(images.into_iter().map(Some).collect())))
    }

    /// Without a description, pages of one shape and type are the slices of a series, as in tifffile.
    pub fn by_shape(file: &mut TiffFile, options: &OpenOptions) -> Result<Self, String> {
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
    pub fn image_number(&self, page: usize) -> Result<usize, String> {
        match &self.pages {
            Pages::From(first) => Ok(first + page),
            Pages::Unlisted(first) => Ok(*first),
            Pages::Listed(images) => images[page].ok_or_else(|| {
                format!("its metadata lists no page for plane {page}; is it cut short?")
            }),
        }
    }
}
