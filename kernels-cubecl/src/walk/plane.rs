//! Work that the units of a plane (a warp) share. On the CPU a plane has one unit.
//!
//! All of a plane's units must reach each call that combines their values. CubeCL combines only the
//! units that arrive together, so each such call first waits for any that a branch has held up.

use cubecl::prelude::*;

use super::list::kernel_range;

/// Enough to fill a large GPU.
const GPU_PLANES: usize = 4096;

/// The units of a plane on `client`'s device.
pub fn size_on(client: &Client) -> u32 {
    client.properties().hardware.plane_size_max
}

/// The cube count and cube size for a kernel that walks so many [`tasks`]. On a GPU each plane is a
/// cube, so that even a few spread over its processors.
pub fn geometry(client: &Client, tasks: usize) -> (CubeCount, CubeDim) {
    let gpu = (tasks.clamp(1, GPU_PLANES) as u32, size_on(client));
    let (cubes, units) = client.properties().hardware.num_cpu_cores.map_or(gpu, |cores| (1, cores));
    (CubeCount::Static(cubes, 1, 1), CubeDim::new_1d(units))
}

/// The units of a plane.
#[cube]
pub fn size() -> comptime_type!(u32) {
    let hardware = comptime::hardware_properties();
    comptime!(hardware.plane_size_max)
}

/// This unit's position in its plane.
#[cube]
pub fn unit() -> u32 {
    UNIT_POS_X % size()
}

kernel_range! {
    /// This plane's share of `0..len`.
    pub tasks = planes_share
}

kernel_range! {
    /// This unit's share of `0..len`.
    pub share = units_share
}

#[cube]
fn planes_share(len: u32) -> (u32, u32, u32) {
    let per_cube = CUBE_DIM_X / size();
    (CUBE_POS_X * per_cube + UNIT_POS_X / size(), len, CUBE_COUNT_X * per_cube)
}

#[cube]
fn units_share(len: u32) -> (u32, u32, u32) {
    let size = size();
    (unit(), len, size.runtime())
}

/// Waits for the plane's other units, and makes their writes visible.
#[cube]
pub fn sync() {
    let size = size();
    if comptime!(size > 1) {
        sync_plane();
    }
}

#[cube]
pub fn sum(value: u64) -> u64 {
    let size = size();
    if comptime!(size == 1) {
        value
    } else {
        sync_plane();
        plane_sum(value)
    }
}

#[cube]
pub fn least(value: u32) -> u32 {
    let size = size();
    if comptime!(size == 1) {
        value
    } else {
        sync_plane();
        plane_min(value)
    }
}

#[cube]
pub fn any(condition: bool) -> bool {
    let size = size();
    if comptime!(size == 1) {
        condition
    } else {
        sync_plane();
        plane_any(condition)
    }
}

/// `carry` plus the `value`s of the units before this one. It then adds all the plane's values to
/// `carry`.
#[cube]
pub fn advance(carry: &mut u32, value: u32) -> u32 {
    let size = size();
    let before = *carry;
    if comptime!(size == 1) {
        *carry = before + value;
        before
    } else {
        sync_plane();
        let through = before + plane_inclusive_sum(value);
        *carry = plane_shuffle(through, comptime!(size - 1));
        through - value
    }
}
