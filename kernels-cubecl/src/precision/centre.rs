//! Wide types as `f32`, without losing their detail: values near 10⁹ are 64 apart in `f32`, but
//! their differences from one of them are not.

use cubecl::prelude::*;

use crate::{
    DeviceArray, Result,
    math::missing::is_present,
    memory::F32,
    walk::{Access, Walk, WalkPlan, items, spread},
};

/// The number of `f32` whose sum is a channel's offset in [`centre`]. The greater comes first.
pub const OFFSET_LEN: usize = 2;
/// The number of voxels that stand for a channel.
pub const PROBES: usize = 15;
/// The most voxels that are looked at to find those.
const MAX_TRIES: u32 = 4096;
/// Steps of the golden ratio spread the probes evenly.
const GOLDEN_STEP: u32 = 0x9E37_79B9;
/// Values that differ by more than this share keep 16 bits of that difference in `f32` anyway.
const NEAR: f64 = 1.0 / 256.0;

/// `voxels` of any type as `f32`, less an offset for each channel, and those offsets as `[N, C, 1, 1, 2]`.
///
/// An offset is the median of a few voxels that are neither 0 nor missing, if most of them lie near
/// it. Otherwise it is 0.
///
/// # Errors
///
/// If the device has no room for the `f32` copy.
pub fn centre(voxels: &DeviceArray) -> Result<[DeviceArray; 2]> {
    let offsets = offsets(voxels, false)?;
    Ok([subtract_offsets(voxels, &offsets)?, offsets])
}

/// The indices within a channel of `len` voxels at which [`centre`] looks, in its order. It stops
/// once it has found [`PROBES`] that are neither 0 nor missing.
pub fn probe_places(len: usize) -> impl Iterator<Item = usize> {
    let place = move |attempt: u32| u128::from(attempt.wrapping_mul(GOLDEN_STEP)) * len as u128;
    (0..MAX_TRIES).map(move |attempt| (place(attempt) >> 32) as usize)
}

/// The offsets that [`centre`] would find in an array, of which `probes` has the voxels at the
/// [`probe_places`].
///
/// # Errors
///
/// If the device has no room.
pub fn offsets_of_probes(probes: &DeviceArray) -> Result<DeviceArray> {
    offsets(probes, true)
}

fn offsets(voxels: &DeviceArray, are_probes: bool) -> Result<DeviceArray> {
    let (client, [samples, channels, ..]) = (voxels.client(), voxels.shape());
    let offsets = DeviceArray::empty(client, F32, [samples, channels, 1, 1, OFFSET_LEN])?;
    if voxels.is_empty() {
        return Ok(offsets);
    }
    let (cubes, units) = spread(client, voxels.channels());
    // SAFETY: each channel has an offset and so many voxels.
    unsafe {
        find_offsets::launch_unchecked(
            client,
            cubes,
            units,
            voxels.arg(),
            offsets.arg(),
            (voxels.len() / voxels.channels()) as u32,
            are_probes,
            voxels.element(),
        );
    }
    Ok(offsets)
}

/// `voxels` of any type as `f32`, less each channel's offset.
///
/// # Errors
///
/// Unless `offsets` is `[N, C, 1, 1, 2]` of `f32`.
pub fn subtract_offsets(voxels: &DeviceArray, offsets: &DeviceArray) -> Result<DeviceArray> {
    let (client, [samples, channels, ..]) = (voxels.client(), voxels.shape());
    offsets.expect_exactly("centring", client, F32, [samples, channels, 1, 1, OFFSET_LEN])?;
    let (centred, rows) = (voxels.empty_of(F32)?, voxels.channels());
    if voxels.is_empty() {
        return Ok(centred);
    }
    let walk = WalkPlan::new(client, Access::Stream, rows, voxels.len() / rows);
    // SAFETY: each channel has an offset, and the walk covers both large arrays.
    unsafe {
        subtract::launch_unchecked(
            client,
            walk.cube_count(),
            walk.cube_dim(),
            voxels.arg(),
            offsets.arg(),
            centred.arg(),
            walk.arg(),
            voxels.element(),
        );
    }
    Ok(centred)
}

/// The offset of `channel`, which is counted through the batch.
#[cube]
pub(crate) fn offset_of(offsets: &[f32], channel: u32) -> f64 {
    let first = channel as usize * OFFSET_LEN;
    offsets[first] as f64 + offsets[first + 1] as f64
}

#[cube(launch_unchecked)]
fn find_offsets<T: Numeric>(
    voxels: &[T],
    offsets: &mut [f32],
    len: u32,
    #[comptime] are_probes: bool,
    #[define(T)] _element: ElemType,
) {
    for channel in items((offsets.len() / OFFSET_LEN) as u32) {
        let mut sorted = Array::<f64>::new(PROBES);
        let mut count = 0usize;
        let tries = if comptime!(are_probes) { len } else { MAX_TRIES.runtime() };
        for attempt in 0..tries {
            let spread = (((attempt * GOLDEN_STEP) as u64 * len as u64) >> 32) as u32;
            let at = if comptime!(are_probes) { attempt } else { spread };
            let value = f64::cast_from(voxels[(channel * len + at) as usize]);
            if value != 0.0 && is_present::<f32>(value as f32) {
                let mut place = count;
                while place > 0 {
                    if sorted[place - 1] <= value {
                        break;
                    }
                    sorted[place] = sorted[place - 1];
                    place -= 1;
                }
                sorted[place] = value;
                count += 1;
            }
            if count == PROBES {
                break;
            }
        }
        let mut offset = 0.0f64;
        if count > 0 {
            let median = sorted[count / 2];
            let mut near = 0usize;
            for probe in 0..count {
                near += usize::cast_from((sorted[probe] - median).abs() <= median.abs() * NEAR);
            }
            offset = select(2 * near > count, median, 0.0f64);
        }
        let greater = offset as f32;
        offsets[channel as usize * OFFSET_LEN] = greater;
        offsets[channel as usize * OFFSET_LEN + 1] = (offset - greater as f64) as f32;
    }
}

#[cube(launch_unchecked)]
fn subtract<T: Numeric>(
    voxels: &[T],
    offsets: &[f32],
    centred: &mut [f32],
    walk: Walk,
    #[define(T)] _element: ElemType,
) {
    for index in walk.first_run()..walk.end_run() {
        let run = walk.run(index);
        let offset = offset_of(offsets, run.row);
        for column in range_stepped(run.first, run.end, walk.lanes()) {
            let at = (run.offset + column) as usize;
            centred[at] = (f64::cast_from(voxels[at]) - offset) as f32;
        }
    }
}
