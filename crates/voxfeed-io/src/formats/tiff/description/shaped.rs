//! tifffile's description: the shape of the array that it was given, and perhaps its axes.

use itertools::Itertools;
use serde_json::Value;

use crate::{
    Error, OpenOptions, Result,
    array::extra_metadata::{self, ExtraMetadata},
    formats::tiff::{
        arrangement::{Arrangement, page_axes},
        file::{Ifd, TiffFile},
        grid::TileGrid,
        series::{Pages, Series},
    },
    json,
};

/// One array, as it was written.
struct Written {
    first: usize,
    description: Value,
    shape: Vec<usize>,
    is_truncated: bool,
}

/// `None` unless every array in the file is described, and has its pages.
pub(super) fn read(file: &mut TiffFile, options: &OpenOptions) -> Result<Option<Series>> {
    let (chain, mut arrays, mut first) = (file.chain.clone(), Vec::new(), 0);
    while let Some(image) = chain.images.get(first) {
        let Some((description, shape)) = file.descriptions(image)?.iter().find_map(|it| parse(it))
        else {
            return Ok(None);
        };
        let is_truncated = description["truncated"] == true;
        let pages = pages_of(&shape, image).map(|pages| if is_truncated { 1 } else { pages });
        let Some(pages) = pages.filter(|&pages| pages <= chain.images.len() - first) else {
            return Ok(None);
        };
        arrays.push(Written { first, description, shape, is_truncated });
        first += pages;
    }

    let Written { first, description, shape, is_truncated } =
        &arrays[options.series_of(arrays.len())?];
    let grid = file.page(&chain.images[*first])?.grid;
    let axes = match named_axes(description, shape) {
        Some(axes) => axes,
        None if let Some(axes) = unnamed_axes(shape, &grid)? => axes,
        None => return Ok(None),
    };
    // A tool that rearranges the pixels, as GDAL does, may keep the description.
    let Ok(arrangement) = Arrangement::new(&axes, &grid) else { return Ok(None) };
    if arrays.len() == chain.images.len()
        && arrays.len() > 1
        && options.series.is_none()
        && arrays.iter().map(|it| &it.shape).all_equal()
    {
        let (location, count) = (&file.location, arrays.len());
        tracing::warn!(
            "{location}: its {count} pages were written as separate series, of which only the first is opened"
        );
    }
    let pages = if *is_truncated { Pages::Unlisted(*first) } else { Pages::From(*first) };
    let mut series = Series::new("TIFF", arrangement, pages);
    series.metadata.extra = ExtraMetadata::from_json(&description[extra_metadata::KEY])?;
    Ok(Some(Series { count: arrays.len(), ..series }))
}

fn parse(text: &str) -> Option<(Value, Vec<usize>)> {
    let description = json::parse(text.as_bytes()).ok()?;
    let shape = serde_json::from_value(description["shape"].clone()).ok()?;
    Some((description, shape))
}

/// How many pages like `image` an array fills.
fn pages_of(shape: &[usize], image: &Ifd) -> Option<usize> {
    let page = image.shape.into_iter().try_fold(image.pixel[0], u64::checked_mul)? as usize;
    let voxels = shape.iter().copied().try_fold(1, usize::checked_mul)?;
    voxels.checked_div(page).filter(|&pages| pages > 0 && pages * page == voxels)
}

fn named_axes(description: &Value, shape: &[usize]) -> Option<Vec<(char, usize)>> {
    let letters = description["axes"].as_str()?.to_uppercase();
    let is_usable = letters.chars().count() == shape.len()
        && letters.contains('Y')
        && letters.contains('X')
        && letters.chars().filter(|&letter| "TZYX".contains(letter)).all_unique();
    is_usable.then(|| letters.chars().zip(shape.iter().copied()).collect())
}

/// The axes before a page's own are Z, or C and Z. Those after it have length 1, and are dropped.
fn unnamed_axes(shape: &[usize], grid: &TileGrid) -> Result<Option<Vec<(char, usize)>>> {
    let inner = page_axes(grid);
    let lengths = inner.iter().map(|&(_, len)| len).collect_vec();
    let ones = shape.iter().rev().take_while(|&&len| len == 1).count();
    let Some(outer) =
        (0..=ones).find_map(|ones| shape[..shape.len() - ones].strip_suffix(&lengths[..]))
    else {
        return Ok(None);
    };
    let outer = outer.iter().filter(|&&len| len > 1 || outer.len() <= 2).collect_vec();
    if outer.len() > 2 {
        return Err(Error::unsupported(format!(
            "the shape {shape:?} needs axes, to tell which of them are T, C and Z"
        )));
    }
    Ok(Some(outer.into_iter().map(|&len| ('Q', len)).chain(inner).collect()))
}
