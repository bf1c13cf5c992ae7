//! Running sums, compaction and expansion. Each takes a whole batch as one list in C order, and a
//! new list is `[1, 1, 1, len]` of `uint32`.

use voxfeed_io::DataType;
use voxfeed_kernels::{Error, Scratch, Selection, histopyramid::HistoPyramid, scan};

use super::table;
use crate::{Image, Result, image::ImageSpec};

/// The inclusive running sum of the `uint32` `values`, in their shape.
///
/// # Errors
///
/// If `values` is not `uint32`, or the total is above 2^32 − 2.
pub fn cumulative_sum(values: &Image) -> Result<Image> {
    let sums = Image::allocate(values.array.client(), values.spec())?;
    scan::inclusive(&values.array, &sums.array, &mut scan_scratch(values)?)?.read()?;
    Ok(sums)
}

/// The exclusive running sum of the `uint32` `counts`, followed by their total.
///
/// # Errors
///
/// If `counts` is not `uint32`, or the total is above 2^32 − 2.
pub fn offsets(counts: &Image) -> Result<Image> {
    let offsets = list(counts, counts.array.len() + 1)?;
    scan::offsets(&counts.array, &offsets.array, &mut scan_scratch(counts)?)?.read()?;
    Ok(offsets)
}

/// The indices of the selected `values`, in ascending order.
///
/// # Errors
///
/// If the samples differ in their nodata, or `selection` does not suit the type of `values`.
pub fn indices_of(values: &Image, selection: Selection) -> Result<Image> {
    let selection = super::nodata(values)?.map_or(selection, |nodata| selection.without(nodata));
    // A scan is faster than a pyramid, but needs its room first. Most selections fit this guess.
    let (mut room, mut scratch) = (values.array.len().div_ceil(16), scan_scratch(values)?);
    loop {
        let indices = list(values, room)?.array;
        match scan::compact(&values.array, selection, &indices, &mut scratch)?.read() {
            Err(Error::Capacity { count, .. }) => room = count,
            count => {
                let spec = ImageSpec::new(&[1, 1, 1, count?], DataType::U32)?;
                return Image::from_array(indices.prefix(spec.axes)?, spec);
            }
        }
    }
}

/// Repeats the index of each `uint32` of `counts` as often as it says. A second list counts those
/// repeats from 0.
///
/// # Errors
///
/// If `counts` is not `uint32`, or the total is above 2^31.
pub fn expand(counts: &Image) -> Result<(Image, Image)> {
    let bytes = HistoPyramid::counts_scratch_bytes(counts.array.len());
    let mut scratch = Scratch::new(counts.array.client(), bytes)?;
    let pyramid = HistoPyramid::of_counts(&counts.array, &mut scratch)?;
    let len = pyramid.total().read()?;
    let (sources, ranks) = (list(counts, len)?, list(counts, len)?);
    let _ = pyramid.emit(&sources.array, Some(&ranks.array))?;
    sources.wait()?;
    Ok((sources, ranks))
}

fn list(beside: &Image, len: usize) -> Result<Image> {
    table(beside.array.client(), 1, len, DataType::U32)
}

fn scan_scratch(values: &Image) -> Result<Scratch> {
    Ok(Scratch::new(values.array.client(), scan::scratch_bytes(values.array.len()))?)
}
