//! The dialects in which a TIFF's description says what its pages are.

mod imagej;
mod ome;
mod shaped;

use super::{file::TiffFile, metadata::PageMetadata, series::Series};
use crate::{Error, OpenOptions, Result};

/// The series that `options` ask for, as the tool that wrote the file describes it.
pub(super) fn series(file: &mut TiffFile, options: &OpenOptions) -> Result<Series> {
    let chain = file.chain.clone();
    if options.first_page_only {
        return Series::of_slices(vec![0], &file.page(&chain.images[0])?.grid);
    }
    let descriptions = file.descriptions(&chain.images[0])?;
    let [xml, properties] = [ome::is_description, imagej::is_description]
        .map(|is| descriptions.iter().find(|it| is(it)));
    let mut described = match xml {
        Some(xml) => ome::read(file, xml, options)
            .map_err(|error| error.context("cannot use its OME-XML"))?,
        None => shaped::read(file, options)?,
    };
    if let (None, Some(properties)) = (&described, properties) {
        described = Some(imagej::read(file, properties, options)?);
    }
    let mut series = match described {
        Some(series) => series,
        None if xml.is_some() && chain.images.len() > 1 => {
            return Err(Error::unsupported(
                "its OME-XML leaves the order of its pages to another file, which is not supported",
            ));
        }
        None => Series::by_shape(file, options)?,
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
pub(super) fn metadata_of_slice(
    file: &mut TiffFile,
    options: &OpenOptions,
) -> Result<PageMetadata> {
    let chain = file.chain.clone();
    let descriptions = file.descriptions(&chain.images[0])?;
    if let Some(metadata) = descriptions.iter().find_map(|xml| ome::first_metadata(xml)) {
        return Ok(metadata);
    }
    let Some(properties) = descriptions.iter().find(|it| imagej::is_description(it)) else {
        return Ok(PageMetadata::default());
    };
    let mut metadata = imagej::read(file, properties, options)?.metadata;
    // A lone slice says nothing of the distance to the next, unless it has its stack's spacing.
    if !properties.contains("\nspacing=") {
        metadata.sizes[0] = Some(0.0);
    }
    Ok(PageMetadata { extra: Default::default(), ..metadata })
}
