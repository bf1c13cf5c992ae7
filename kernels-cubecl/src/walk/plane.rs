//! A team that shares one item: a plane on a GPU, and a single unit on the CPU.
//!
//! All of a team's size must reach each of these calls. CubeCL combines only the size that arrive
//! together, so each call first waits for any that a branch has held up.

use cubecl::prelude::*;

use super::list::kernel_range;

/// Enough to fill a large GPU.
const GPU_PLANES: usize = 4096;

/// The units of a plane on `client`'s device.
pub fn size_on(client: &Client) -> u32 {
    client.properties().hardware.plane_size_max
}

/// The launch geometry of a kernel that walks so many [`tasks`]. On a GPU each team is a cube, so
/// that even a few spread over its processors.
pub fn geometry(client: &Client, tasks: usize) -> (CubeCount, CubeDim) {
    let gpu = (tasks.clamp(1, GPU_PLANES) as u32, size_on(client));
    let (cubes, units) = client.properties().hardware.num_cpu_cores.map_or(gpu, |cores| (1, cores));
    (CubeCount::Static(cubes, 1, 1), CubeDim::new_1d(units))
}

#[cube]
pub fn size() -> comptime_type!(u32) {
    let hardware = comptime::hardware_properties();
    comptime!(hardware.plane_size_max)
}

#[cube]
pub fn unit() -> u32 {
    UNIT_POS_X % size()
}

kernel_range! {
    /// This team's share of `0..len`.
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

/// After it, each unit sees what the others have written.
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

/// `carry` plus the `value`s of the size before this one. It then adds all of them to `carry`.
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
