use cubecl::{
    ir::{FloatKind, IntKind},
    prelude::*,
};

use crate::{
    DeviceArray, Error, Result,
    math::{
        missing::{is_present, mean_of_present},
        rounding::rounded,
    },
    walk::{Access, Walk, WalkPlan},
};

/// The bits of a cell whose eight corners are all present.
const ALL: u32 = 0xff;

/// How [`downsample`] makes one voxel of the voxels of a cell.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Pooling {
    /// The mean. That of integers is exact, and rounded to the nearest with halves going up. A mean
    /// of floats leaves out NaNs and infinities.
    Mean,
    /// The most frequent value, and the least such. It is only for integers.
    Mode,
}

/// Which voxels of an array are missing, besides its NaNs and infinities.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Gaps<'a> {
    /// No other voxel is missing.
    None,
    /// The voxels with these bytes are missing. A mean that happens to equal them becomes the next
    /// value of its type.
    Nodata(&'a [u8]),
    /// The voxels where this channel is 0 are missing, in all other channels.
    Alpha(usize),
}

/// Halves Z, Y and X, rounding up: each voxel stands for a cell of 2 × 2 × 2, in the same type.
///
/// At an odd edge, and along an axis of length 1, a cell has only the voxels that exist.
///
/// # Errors
///
/// If the mode is asked of floats.
pub fn downsample(input: &DeviceArray, reduction: Pooling) -> Result<DeviceArray> {
    downsample_present(input, reduction, Gaps::None)
}

/// Halves Z, Y and X as [`downsample`] does, but leaves out `gaps`. A cell of nothing but missing
/// voxels gives one of them.
///
/// # Errors
///
/// If the mode is asked of floats, a nodata has not the size of a voxel, or the alpha channel does
/// not exist.
pub fn downsample_present(
    input: &DeviceArray,
    reduction: Pooling,
    gaps: Gaps,
) -> Result<DeviceArray> {
    let (client, element) = (input.client(), input.element());
    let is_float = matches!(element, ElemType::Float(_));
    let arithmetic = match (reduction, is_float) {
        (Pooling::Mean, false) => Arithmetic::IntegerMean,
        (Pooling::Mean, true) => Arithmetic::FloatMean,
        (Pooling::Mode, false) => Arithmetic::Mode,
        (Pooling::Mode, true) => {
            return Err(Error::WrongType { kernel: "the mode", found: element });
        }
    };
    // The types that the means are taken in. Each arithmetic uses at most one.
    let whole = if is_float { ElemType::Int(IntKind::I32) } else { element };
    let real = ElemType::Float(if element.size() < 4 { FloatKind::F32 } else { FloatKind::F64 });

    let [samples, channels, depth, height, width] = input.shape();
    let shape = [samples, channels, depth.div_ceil(2), height.div_ceil(2), width.div_ceil(2)];
    let output = DeviceArray::empty(client, element, shape)?;
    if output.is_empty() {
        return Ok(output);
    }
    let (gap_kind, nodata, alpha) = match gaps {
        Gaps::None => (GapKind::None, &[0; 8][..element.size()], 0),
        Gaps::Nodata(voxel) => (GapKind::Nodata, voxel, 0),
        Gaps::Alpha(channel) if channel < channels => {
            (GapKind::Alpha, &[0; 8][..element.size()], channel)
        }
        Gaps::Alpha(channel) => {
            return Err(Error::Mismatch(format!(
                "the alpha cannot be channel {channel} of {channels}"
            )));
        }
    };
    let marks = DeviceArray::upload(
        client,
        element,
        [1, 1, 1, 1, 2],
        &[nodata, &successor(nodata)].concat(),
    )?;
    let walk = WalkPlan::new(client, Access::Stream, output.len() / shape[4], shape[4]);
    // SAFETY: the walk covers exactly `output`, and each index into `input` is clamped to its axis.
    unsafe {
        halve::launch_unchecked(
            client,
            walk.cube_count(),
            walk.cube_dim(),
            input.arg(),
            output.arg(),
            marks.arg(),
            channels as u32,
            alpha as u32,
            depth as u32,
            height as u32,
            width as u32,
            walk.arg(),
            arithmetic,
            gap_kind,
            [element, whole, real],
        );
    }
    Ok(output)
}

/// The voxel whose bits are 1 more.
fn successor(voxel: &[u8]) -> Vec<u8> {
    let bits = voxel.iter().rev().fold(0u64, |bits, &byte| bits << 8 | u64::from(byte));
    bits.wrapping_add(1).to_le_bytes().into_iter().take(voxel.len()).collect()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum GapKind {
    None,
    Nodata,
    Alpha,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Arithmetic {
    IntegerMean,
    FloatMean,
    Mode,
}

/// A cell past an edge repeats the last voxel. That counts every voxel of the cell equally often,
/// so it changes neither the mean nor the mode. `marks` holds the nodata and its successor.
#[cube(launch_unchecked)]
fn halve<T: Numeric, Whole: Int, Real: Float>(
    input: &[T],
    output: &mut [T],
    marks: &[T],
    channels: u32,
    alpha: u32,
    depth: u32,
    height: u32,
    width: u32,
    walk: Walk,
    #[comptime] arithmetic: Arithmetic,
    #[comptime] gap_kind: GapKind,
    #[define(T, Whole, Real)] _types: [ElemType; 3],
) {
    let (half_depth, half_height) = (depth - depth / 2, height - height / 2);
    for index in walk.first_run()..walk.end_run() {
        let run = walk.run(index);
        let slice = run.row / half_height;
        let (z, y) = (2 * (slice % half_depth), 2 * (run.row % half_height));
        let row = ((slice / half_depth * depth + z) * height + y) * width;
        let dz = select(z + 1 < depth, height * width, 0u32);
        let dy = select(y + 1 < height, width, 0u32);
        let channel = slice / half_depth % channels;
        let alpha_row = row - channel * depth * height * width + alpha * depth * height * width;
        for column in range_stepped(run.first, run.end, walk.lanes()) {
            let x = 2 * column;
            let dx = u32::cast_from(x + 1 < width);
            let mut cell = Array::<T>::new(8usize);
            // A bit for each corner that is present.
            let mut present = 0u32;
            #[unroll]
            for corner in 0..8u32 {
                let offset = (corner >> 2) * dz + ((corner >> 1) & 1) * dy + (corner & 1) * dx;
                let voxel = input[(row + x + offset) as usize];
                cell[corner as usize] = voxel;
                let counts = match gap_kind {
                    GapKind::None => true.runtime(),
                    GapKind::Nodata => voxel != marks[0],
                    GapKind::Alpha => {
                        channel == alpha || input[(alpha_row + x + offset) as usize] != marks[0]
                    }
                };
                present |= u32::cast_from(counts) << corner;
            }
            let mut value = cell[0];
            if present != 0 {
                value = match arithmetic {
                    Arithmetic::IntegerMean => integer_mean::<T, Whole>(&cell, present),
                    Arithmetic::FloatMean => float_mean::<T, Real>(&cell, present),
                    Arithmetic::Mode => mode::<T>(&cell, present),
                };
                if comptime!(gap_kind == GapKind::Nodata) {
                    value = select(value == marks[0], marks[1], value);
                }
            }
            output[(run.offset + column) as usize] = value;
        }
    }
}

#[cube]
fn has(present: u32, #[comptime] corner: usize) -> bool {
    present & comptime!(1u32 << corner) != 0
}

#[cube]
fn integer_mean<T: Numeric, Whole: Int>(cell: &Array<T>, present: u32) -> T {
    let mut mean = mean_of_eight::<T, Whole>(cell);
    if present != ALL {
        // Distances from the least voxel fit 64 bits, and so do their quotients and remainders.
        let count = u64::cast_from(present.count_ones());
        let mut least = Whole::cast_from(cell[0]);
        #[unroll]
        for corner in 1..8usize {
            least = least.min(Whole::cast_from(cell[corner]));
        }
        let mut quotients = u64::cast_from(least);
        let mut remainders = 0u64;
        #[unroll]
        for corner in 0..8usize {
            let distance = u64::cast_from(Whole::cast_from(cell[corner])) - u64::cast_from(least);
            quotients += select(has(present, corner), distance / count, 0u64);
            remainders += select(has(present, corner), distance % count, 0u64);
        }
        mean = T::cast_from(quotients + (2 * remainders + count) / (2 * count));
    }
    mean
}

/// Sums eighths and remainders apart, so that no type overflows and none needs a wider one.
#[cube]
fn mean_of_eight<T: Numeric, Whole: Int>(cell: &Array<T>) -> T {
    let (three, seven) = (Whole::from_int(3), Whole::from_int(7));
    let mut eighths = Whole::from_int(0);
    let mut remainders = Whole::from_int(4);
    #[unroll]
    for corner in 0..8usize {
        let voxel = Whole::cast_from(cell[corner]);
        eighths += voxel >> three;
        remainders += voxel & seven;
    }
    T::cast_from(eighths + (remainders >> three))
}

/// The mean by midpoints, which cannot overflow, and leave a constant as it is.
#[cube]
fn float_mean<T: Numeric, Real: Float>(cell: &Array<T>, present: u32) -> T {
    let near = midpoint::<Real>(pair::<T, Real>(cell, 0usize), pair::<T, Real>(cell, 2usize));
    let far = midpoint::<Real>(pair::<T, Real>(cell, 4usize), pair::<T, Real>(cell, 6usize));
    let mut mean = midpoint::<Real>(near, far);
    if present != ALL || !is_present::<Real>(mean) {
        let mut any = Real::new(0.0f32);
        let mut corners = Array::<Real>::new(8usize);
        #[unroll]
        for step in 0..8usize {
            let corner = comptime!(7 - step);
            let voxel = Real::cast_from(cell[corner]);
            corners[corner] = select(has(present, corner), voxel, Real::new(f32::NAN));
            any = select(has(present, corner), voxel, any);
        }
        let mut middle = Sequence::<f32>::new();
        #[unroll]
        for _ in 0..3usize {
            middle.push(0.5f32.runtime());
        }
        let of_present = mean_of_present::<Real>(&corners, &middle);
        // A cell of nothing but the fill value keeps it, also if that is infinite.
        mean = select(is_present::<Real>(of_present), of_present, any);
    }
    rounded::<Real, T>(mean)
}

#[cube]
fn pair<T: Numeric, Real: Float>(cell: &Array<T>, first: usize) -> Real {
    midpoint::<Real>(Real::cast_from(cell[first]), Real::cast_from(cell[first + 1]))
}

#[cube]
fn midpoint<Real: Float>(a: Real, b: Real) -> Real {
    a * Real::new(0.5f32) + b * Real::new(0.5f32)
}

#[cube]
fn mode<T: Numeric>(cell: &Array<T>, present: u32) -> T {
    let mut best = cell[0];
    let mut most = 0u32;
    #[unroll]
    for corner in 0..8usize {
        let voxel = cell[corner];
        // Only later voxels are counted: a value's first corner sees them all.
        let mut count = 0u32;
        #[unroll]
        for other in corner..8usize {
            count += u32::cast_from(cell[other] == voxel && has(present, other));
        }
        let wins = count > most || (count == most && voxel < best);
        best = select(wins, voxel, best);
        most = select(wins, count, most);
    }
    best
}
