//! The walk over a flat list.

use cubecl::prelude::*;

use super::{hardware::GPU_CUBE_UNITS, plane};

/// Beyond this, a unit takes several items. A list that turns out short then leaves few cubes idle.
const GPU_MAX_CUBES: usize = 1 << 14;
/// Several stretches for each core even out lists whose work lies in one part.
const CPU_STRETCHES: u32 = 8;

/// The cube count and cube size for a kernel that walks about `len` [`items`]. Any other number is
/// walked too.
pub fn spread(client: &Client, len: usize) -> (CubeCount, CubeDim) {
    let gpu_cubes = len.div_ceil(GPU_CUBE_UNITS as usize).clamp(1, GPU_MAX_CUBES) as u32;
    let cores = client.properties().hardware.num_cpu_cores;
    let (cubes, units) = cores.map_or((gpu_cubes, GPU_CUBE_UNITS), |cores| (CPU_STRETCHES, cores));
    (CubeCount::Static(cubes, 1, 1), CubeDim::new_1d(units))
}

/// Declares what a kernel's `for` loop can run over, from a function that gives first, end and step.
macro_rules! kernel_range {
    ($(#[$doc:meta])* $visibility:vis $name:ident = $bounds:ident) => {
        $(#[$doc])*
        $visibility fn $name(_len: u32) -> impl Iterator<Item = u32> {
            std::iter::from_fn(|| cubecl::unexpanded!())
        }

        #[doc(hidden)]
        $visibility mod $name {
            use super::*;

            pub fn expand(scope: &Scope, len: NativeExpand<u32>) -> SteppedRangeExpand<u32> {
                let (first, end, step) = $bounds::expand(scope, len);
                range_stepped::expand(scope, first, end, step)
            }
        }
    };
}
pub(super) use kernel_range;

kernel_range! {
    /// In a kernel, this unit's share of `0..len`, for at most 2^31 items.
    ///
    /// On a GPU neighbouring units take neighbouring items, and on the CPU a unit takes a stretch.
    pub items = share
}

#[cube]
fn share(len: u32) -> (u32, u32, u32) {
    let (unit, units) = (CUBE_POS_X * CUBE_DIM_X + UNIT_POS_X, CUBE_COUNT_X * CUBE_DIM_X);
    let plane_size = plane::size();
    if comptime!(plane_size == 1) {
        let stretch = len.div_ceil(units);
        (unit * stretch, ((unit + 1) * stretch).min(len), 1u32.runtime())
    } else {
        (unit, len, units)
    }
}
