use cubecl::{
    ir::{FloatKind, IntKind},
    prelude::*,
};

use crate::{
    DeviceArray, Error, Result,
    missing::{is_present, mean_of_present},
    walk::{Access, Walk, WalkPlan},
};

/// How the voxels of a cell become one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Reduction {
    /// Their mean. That of integers is exact, and rounded to the nearest with halves going up.
    /// A mean of floats leaves out NaNs and infinities.
    Mean,
    /// The most frequent of them, and the least such. Only for integers.
    Mode,
}

/// Halves Z, Y and X, rounding up: each voxel stands for a cell of 2 × 2 × 2, in the same type.
///
/// At an odd edge, and along an axis of length 1, a cell has only the voxels that exist.
pub fn downsample(input: &DeviceArray, reduction: Reduction) -> Result<DeviceArray> {
    let (client, element) = (input.client(), input.element());
    let is_float = matches!(element, ElemType::Float(_));
    let arithmetic = match (reduction, is_float) {
        (Reduction::Mean, false) => Arithmetic::IntegerMean,
        (Reduction::Mean, true) => Arithmetic::FloatMean,
        (Reduction::Mode, false) => Arithmetic::Mode,
        (Reduction::Mode, true) => {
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
    let walk = WalkPlan::new(client, Access::Stream, output.len() / shape[4], shape[4]);
    // SAFETY: the walk covers exactly `output`, and each index into `input` is clamped to its axis.
    unsafe {
        halve::launch_unchecked(
            client,
            walk.cube_count(),
            walk.cube_dim(),
            input.arg(),
            output.arg(),
            depth as u32,
            height as u32,
            width as u32,
            walk.arg(),
            arithmetic,
            [element, whole, real],
        );
    }
    Ok(output)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Arithmetic {
    IntegerMean,
    FloatMean,
    Mode,
}

/// A cell past an edge repeats the last voxel. That counts every voxel of the cell equally often,
/// so it changes neither the mean nor the mode.
#[cube(launch_unchecked)]
fn halve<T: Numeric, Whole: Int, Real: Float>(
    input: &[T],
    output: &mut [T],
    depth: u32,
    height: u32,
    width: u32,
    walk: Walk,
    #[comptime] arithmetic: Arithmetic,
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
        for column in range_stepped(run.first, run.end, walk.lanes()) {
            let x = 2 * column;
            let dx = u32::cast_from(x + 1 < width);
            let mut cell = Array::<T>::new(8usize);
            #[unroll]
            for corner in 0..8u32 {
                let offset = (corner >> 2) * dz + ((corner >> 1) & 1) * dy + (corner & 1) * dx;
                cell[corner as usize] = input[(row + x + offset) as usize];
            }
            output[(run.offset + column) as usize] = match arithmetic {
                Arithmetic::IntegerMean => integer_mean::<T, Whole>(&cell),
                Arithmetic::FloatMean => float_mean::<T, Real>(&cell),
                Arithmetic::Mode => mode::<T>(&cell),
            };
        }
    }
}

/// Sums eighths and remainders apart, so that no type overflows and none needs a wider one.
#[cube]
fn integer_mean<T: Numeric, Whole: Int>(cell: &Array<T>) -> T {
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

/// By midpoints, which cannot overflow, and leave a constant as it is.
#[cube]
fn float_mean<T: Numeric, Real: Float>(cell: &Array<T>) -> T {
    let near = midpoint::<Real>(pair::<T, Real>(cell, 0usize), pair::<T, Real>(cell, 2usize));
    let far = midpoint::<Real>(pair::<T, Real>(cell, 4usize), pair::<T, Real>(cell, 6usize));
    let mut mean = midpoint::<Real>(near, far);
    if !is_present::<Real>(mean) {
        let mut corners = Array::<Real>::new(8usize);
        #[unroll]
        for corner in 0..8usize {
            corners[corner] = Real::cast_from(cell[corner]);
        }
        let mut middle = Sequence::<f32>::new();
        #[unroll]
        for _ in 0..3usize {
            middle.push(0.5f32.runtime());
        }
        let of_present = mean_of_present::<Real>(&corners, &middle);
        // A cell of nothing but the fill value keeps it, also if that is infinite.
        mean = select(is_present::<Real>(of_present), of_present, corners[0]);
    }
    T::cast_from(mean)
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
fn mode<T: Numeric>(cell: &Array<T>) -> T {
    let mut best = cell[0];
    let mut most = 0u32;
    #[unroll]
    for corner in 0..8usize {
        let voxel = cell[corner];
        // Only later voxels are counted: a value's first corner sees them all.
        let mut count = 0u32;
        #[unroll]
        for other in corner..8usize {
            count += u32::cast_from(cell[other] == voxel);
        }
        let wins = count > most || (count == most && voxel < best);
        best = select(wins, voxel, best);
        most = select(wins, count, most);
    }
    best
}
