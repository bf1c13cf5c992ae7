//! A team that shares one item: a plane on a GPU, and a single unit on the CPU.
//!
//! All of a team's lanes must reach each of these calls. CubeCL combines only the lanes that arrive
//! together, so each call first waits for any that a branch has held up.

use cubecl::prelude::*;

use super::{GPU_PLANE_UNITS, is_cpu, list::kernel_range};

/// Enough to fill a large GPU.
const GPU_TEAMS: usize = 4096;

/// The lanes of a team on `client`'s device.
pub fn lanes_on(client: &Client) -> usize {
    if is_cpu(client) { 1 } else { GPU_PLANE_UNITS as usize }
}

/// The launch geometry of a kernel that walks so many [`tasks`]. On a GPU each team is a cube, so
/// that even a few spread over its processors.
pub fn muster(client: &Client, tasks: usize) -> (CubeCount, CubeDim) {
    let gpu = (tasks.clamp(1, GPU_TEAMS) as u32, GPU_PLANE_UNITS);
    let (cubes, units) = client.properties().hardware.num_cpu_cores.map_or(gpu, |cores| (1, cores));
    (CubeCount::Static(cubes, 1, 1), CubeDim::new_1d(units))
}

#[cube]
pub fn lanes() -> comptime_type!(u32) {
    let hardware = comptime::hardware_properties();
    comptime!(hardware.num_cpu_cores.map_or(GPU_PLANE_UNITS, |_| 1))
}

#[cube]
pub fn lane() -> u32 {
    UNIT_POS_X % lanes()
}

kernel_range! {
    /// This team's share of `0..len`.
    pub tasks = teams_share
}

kernel_range! {
    /// This lane's share of `0..len`.
    pub share = lanes_share
}

#[cube]
fn teams_share(len: u32) -> (u32, u32, u32) {
    let per_cube = CUBE_DIM_X / lanes();
    (CUBE_POS_X * per_cube + UNIT_POS_X / lanes(), len, CUBE_COUNT_X * per_cube)
}

#[cube]
fn lanes_share(len: u32) -> (u32, u32, u32) {
    let lanes = lanes();
    (lane(), len, lanes.runtime())
}

/// After it, each lane sees what the others have written.
#[cube]
pub fn sync() {
    let lanes = lanes();
    if comptime!(lanes > 1) {
        sync_plane();
    }
}

#[cube]
pub fn sum(value: u64) -> u64 {
    let lanes = lanes();
    if comptime!(lanes == 1) {
        value
    } else {
        sync_plane();
        plane_sum(value)
    }
}

#[cube]
pub fn least(value: u32) -> u32 {
    let lanes = lanes();
    if comptime!(lanes == 1) {
        value
    } else {
        sync_plane();
        plane_min(value)
    }
}

#[cube]
pub fn any(condition: bool) -> bool {
    let lanes = lanes();
    if comptime!(lanes == 1) {
        condition
    } else {
        sync_plane();
        plane_any(condition)
    }
}

/// `carry` plus the `value`s of the lanes before this one. It then adds all of them to `carry`.
#[cube]
pub fn advance(carry: &mut u32, value: u32) -> u32 {
    let lanes = lanes();
    let before = *carry;
    if comptime!(lanes == 1) {
        *carry = before + value;
        before
    } else {
        sync_plane();
        let through = before + plane_inclusive_sum(value);
        *carry = plane_shuffle(through, comptime!(lanes - 1));
        through - value
    }
}
