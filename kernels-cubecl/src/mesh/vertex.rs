//! Where on its edge a vertex lies, and which way the surface faces there.

use cubecl::prelude::*;

use super::cells::Crossing;
use crate::walk::RowPieces;

/// The lists of positions and normals, as ZYX triples.
#[derive(CubeType, CubeLaunch)]
pub(super) struct VertexWriter {
    positions: Box<[f32]>,
    normals: Box<[f32]>,
    iso: f64,
}

#[cube]
impl VertexWriter {
    /// Writes the vertex on `crossing` as `number`. It works in `f64`, so that small steps between
    /// large values survive.
    pub fn write<T: Numeric>(
        &mut self,
        values: &[T],
        pieces: &RowPieces,
        crossing: &Crossing,
        number: u32,
    ) {
        let piece = pieces.locate(crossing.piece);
        let mut axes = Sequence::<AxisPosition>::new();
        axes.push(AxisPosition {
            at: piece.z,
            len: pieces.depth,
            stride: pieces.height * pieces.width,
        });
        axes.push(AxisPosition { at: piece.y, len: pieces.height, stride: pieces.width });
        axes.push(AxisPosition {
            at: piece.x + crossing.bit,
            len: pieces.width,
            stride: 1u32.runtime(),
        });

        let start = piece.at + crossing.bit;
        let rows = select(crossing.axis == 1, 1, pieces.height);
        let end = start + select(crossing.axis == 0, 1, rows * pieces.width);
        let (first, last) =
            (f64::cast_from(values[start as usize]), f64::cast_from(values[end as usize]));
        let rise = last - first;
        // An end that is not finite gives no hint.
        let share = ((self.iso - first) / rise).clamp(0.0, 1.0);
        let share = select(rise.is_nan() || rise.is_inf(), 0.5f64, share);

        let mut downhill = Array::<f64>::new(3usize);
        let mut squares = 0.0f64;
        #[unroll]
        for number in 0..3usize {
            let step = u32::cast_from(crossing.axis == comptime!(2 - number as u32));
            let axis = axes.index(number);
            let (here, there) =
                (axis.slope::<T>(values, start, 0u32), axis.slope::<T>(values, end, step));
            downhill[number] = -(here + share * (there - here));
            squares += downhill[number] * downhill[number];
        }

        // Without a gradient, the edge itself leads from inside to outside.
        let has_gradient = squares > 0.0 && !squares.is_inf();
        let outwards = select(first > last || last.is_nan(), 1.0f64, -1.0f64);
        #[unroll]
        for axis in 0..3usize {
            let is_along = crossing.axis == comptime!(2 - axis as u32);
            let at = 3 * number as usize + axis;
            self.positions[at] = (axes.index(axis).at as f64 + select(is_along, share, 0.0)) as f32;
            let fallback = select(is_along, outwards, 0.0);
            self.normals[at] =
                select(has_gradient, downhill[axis] / squares.sqrt(), fallback) as f32;
        }
    }
}

/// A voxel's place along one axis.
#[derive(CubeType)]
struct AxisPosition {
    at: u32,
    len: u32,
    stride: u32,
}

#[cube]
impl AxisPosition {
    /// NumPy's `gradient` at `voxel`, which lies `step` further along this axis.
    fn slope<T: Numeric>(&self, values: &[T], voxel: u32, step: u32) -> f64 {
        let (back, on) =
            (u32::cast_from(self.at + step > 0), u32::cast_from(self.at + step + 1 < self.len));
        let before = f64::cast_from(values[(voxel - back * self.stride) as usize]);
        let after = f64::cast_from(values[(voxel + on * self.stride) as usize]);
        (after - before) * select(back == on, 0.5f64, 1.0f64)
    }
}
