//! The lines of an array along one axis, for kernels in which a unit sweeps a whole line.

use cubecl::prelude::*;

#[derive(CubeType, CubeLaunch)]
pub(crate) struct Lines {
    pub count: u32,
    pub length: u32,
    pub stride: u32,
}

impl Lines {
    /// The lines along z, y or x of an array that is not empty, and their number.
    pub fn arg(shape: [usize; 5], axis: usize) -> (LinesLaunch, usize) {
        let (length, stride) = (shape[2 + axis], shape[3 + axis..].iter().product::<usize>());
        let count = shape.iter().product::<usize>() / length;
        (LinesLaunch::new(count as u32, length as u32, stride as u32), count)
    }
}

#[cube]
impl Lines {
    /// The index of a line's first voxel.
    pub fn first(&self, line: u32) -> u32 {
        line / self.stride * self.stride * self.length + line % self.stride
    }
}
