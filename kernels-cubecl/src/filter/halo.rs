//! The voxels to the left and right of a vector, which are the same ones in every row.

use cubecl::prelude::*;

use crate::{
    Border,
    math::border::{exists, fold, modulo},
};

#[derive(CubeType)]
pub(super) struct Halo {
    column: u32,
    /// The indices of the neighbouring voxels, or of the neighbouring vectors if whole ones are
    /// read.
    indices: Sequence<u32>,
    /// Whether each neighbour stands in the row as it is, unchanged by the border.
    are_plain: Sequence<bool>,
    #[cube(comptime)]
    size: usize,
    #[cube(comptime)]
    border: Border,
}

/// The voxels that are read at a time. A mirror shifts the lanes by one, so it splits vectors.
fn unit(size: usize, lanes: usize, border: Border) -> usize {
    if size > 3 && border != Border::Mirror { lanes } else { 1 }
}

#[cube]
impl Halo {
    /// The halo of a window of `size` voxels, of which `size / 2` lie before its centre.
    pub fn new<N: Size>(
        column: u32,
        width: u32,
        #[comptime] size: usize,
        #[comptime] border: Border,
    ) -> Halo {
        let lanes = N::value();
        let unit = comptime!(unit(size, lanes, border));
        let (before, own) = (comptime!((size / 2).div_ceil(unit)), comptime!(lanes / unit));
        let length = width / comptime!(unit as u32);
        let mut indices = Sequence::new();
        let mut are_plain = Sequence::new();
        #[unroll]
        for number in 0..comptime!(before + ((size - 1) / 2).div_ceil(unit)) {
            let skipped = comptime!(if number < before { 0 } else { own });
            let at = (column * comptime!(own as u32)) as i32
                + comptime!((number + skipped) as i32 - before as i32);
            indices.push(fold(at, length, border));
            are_plain.push(if comptime!(unit > 1 && border == Border::Reflect) {
                let mut is_plain = (at as u32) < length;
                if !is_plain {
                    is_plain = modulo::<i32>(at, 2 * length as i32) < length as i32;
                }
                is_plain
            } else if comptime!(unit > 1 && border == Border::Nearest) {
                exists(at, length, comptime!(Border::Constant))
            } else {
                exists(at, length, border)
            });
        }
        Halo { column, indices, are_plain, size, border }
    }

    /// The vector in the row that starts at vector `row`, shifted to each place in the window.
    ///
    /// `vectors` and `voxels` are two views of one buffer.
    pub fn window<N: Size>(
        &self,
        vectors: &[Vector<f32, N>],
        voxels: &[f32],
        row: u32,
    ) -> Sequence<Vector<f32, N>> {
        self.around::<N>(vectors[(row + self.column) as usize], vectors, voxels, row)
    }

    /// The vector `centre`, which was read from the row at `row`, shifted to each place in the
    /// window.
    pub fn around<N: Size>(
        &self,
        centre: Vector<f32, N>,
        vectors: &[Vector<f32, N>],
        voxels: &[f32],
        row: u32,
    ) -> Sequence<Vector<f32, N>> {
        let lanes = N::value();
        let unit = comptime!(unit(self.size, lanes, self.border));
        let before = comptime!((self.size / 2).div_ceil(unit));
        let mut line = Sequence::<f32>::new();
        #[unroll]
        for place in 0..comptime!(self.indices.len() + 1) {
            let number = comptime!(place - usize::from(place > before));
            if comptime!(place == before) {
                push_lanes::<N>(&mut line, centre);
            } else if comptime!(unit == 1) {
                let voxel = voxels[(row * lanes as u32 + self.indices[number]) as usize];
                line.push(select(self.are_plain[number], voxel, 0.0f32));
            } else {
                let vector = vectors[(row + self.indices[number]) as usize];
                let changed = beyond_edge::<N>(vector, comptime!(place < before), self.border);
                push_lanes::<N>(&mut line, select(self.are_plain[number], vector, changed));
            }
        }

        let mut window = Sequence::new();
        #[unroll]
        for shift in 0..self.size {
            let mut shifted = centre;
            #[unroll]
            for lane in 0..lanes {
                shifted.insert(lane, line[comptime!(before * unit - self.size / 2 + shift + lane)]);
            }
            window.push(shifted);
        }
        window
    }
}

#[cube]
fn push_lanes<N: Size>(line: &mut Sequence<f32>, vector: Vector<f32, N>) {
    #[unroll]
    for lane in 0..N::value() {
        line.push(vector.extract(lane));
    }
}

/// What `border` makes of the vector that a place beyond the edge is folded onto.
#[cube]
fn beyond_edge<N: Size>(
    vector: Vector<f32, N>,
    #[comptime] is_left: bool,
    #[comptime] border: Border,
) -> Vector<f32, N> {
    let lanes = N::value();
    let mut changed = Vector::<f32, N>::new(0.0f32);
    if comptime!(border != Border::Constant) {
        #[unroll]
        for lane in 0..lanes {
            let edge = comptime!(if is_left { 0 } else { lanes - 1 });
            let from = comptime!(if border == Border::Reflect { lanes - 1 - lane } else { edge });
            changed.insert(lane, vector.extract(from));
        }
    }
    changed
}
