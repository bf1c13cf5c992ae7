//! A team that shares one item: a plane on a GPU, and a single unit on the CPU.
//!
//! All of a team's lanes must reach each of these calls. CubeCL combines only the lanes that arrive
//! together, so each call first waits for any that a branch has held up.

use cubecl::prelude::*;

use super::{GPU_PLANE_UNITS, is_cpu};

/// The lanes of a team on `client`'s device.
pub fn lanes_on(client: &Client) -> usize {
    if is_cpu(client) { 1 } else { GPU_PLANE_UNITS as usize }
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
