//! Tests of a whole array of ids, whose results the host waits for.

use cubecl::prelude::*;

use crate::{
    DeviceArray, Error, Rank, Result,
    walk::{VoxelGrid, items, spread},
};

/// Whether the magnitude of any id is above `2^bits`. It waits for the device.
///
/// # Errors
///
/// If `bits` is more than 62, or the device has failed.
pub fn exceed_bits(ids: &DeviceArray, bits: u32) -> Result<bool> {
    if bits > 62 {
        return Err(Error::Mismatch(format!("ids can be compared with up to 2^62, not 2^{bits}")));
    }
    holds_anywhere(ids, IdTest::Above(bits))
}

/// Whether two different ids, neither of them 0, share a face, an edge or a corner. It waits for
/// the device.
///
/// # Errors
///
/// If the device has failed.
pub fn ids_touch(ids: &DeviceArray) -> Result<bool> {
    holds_anywhere(ids, IdTest::Contact)
}

/// Whether there are two different ids, neither of them 0. It waits for the device.
///
/// # Errors
///
/// If the device has failed.
pub fn has_several_ids(ids: &DeviceArray) -> Result<bool> {
    let (client, bits) = (ids.client(), DeviceArray::upload_list(ids.client(), &[0; 4])?);
    let (cubes, units) = spread(client, ids.len());
    // SAFETY: the kernel stays within `ids`, and `bits` has its four words.
    unsafe {
        gather_bits::launch_unchecked(client, cubes, units, ids.arg(), bits.arg(), ids.element())
    };
    Ok(bits.to_vec::<u32>()?.chunks(2).any(|seen| seen[0] & seen[1] != 0))
}

/// For each half of the ids: the bits that any has set, and those that any has clear.
#[cube(launch_unchecked)]
#[allow(clippy::needless_range_loop, reason = "a kernel unrolls only a range")]
fn gather_bits<T: Numeric>(ids: &[T], bits: &mut [Atomic<u32>], #[define(T)] _element: ElemType) {
    let mut previous = T::from_int(0);
    for at in items(ids.len() as u32) {
        let id = ids[at as usize];
        if id != T::from_int(0) && id != previous {
            previous = id;
            #[unroll]
            for word in 0..4usize {
                let half = (i64::cast_from(id) >> comptime!(32 * (word as i64 / 2))) as u32;
                let own = half ^ comptime!(if word % 2 == 0 { 0u32 } else { u32::MAX });
                if bits[word].load() & own != own {
                    bits[word].fetch_or(own);
                }
            }
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum IdTest {
    Above(u32),
    Contact,
}

fn holds_anywhere(ids: &DeviceArray, test: IdTest) -> Result<bool> {
    let (client, found) = (ids.client(), DeviceArray::upload_list(ids.client(), &[0])?);
    let ((cubes, units), grid) =
        (spread(client, ids.len()), VoxelGrid::arg(ids.shape(), Rank::Three));
    // SAFETY: the grid is that of `ids`, and a neighbour is read only if it exists.
    unsafe {
        test_ids::launch_unchecked(
            client,
            cubes,
            units,
            ids.arg(),
            found.arg(),
            grid,
            test,
            ids.element(),
        );
    }
    Ok(found.to_vec::<u32>()? == [1])
}

#[cube(launch_unchecked)]
fn test_ids<T: Numeric>(
    ids: &[T],
    found: &mut [Atomic<u32>],
    grid: VoxelGrid,
    #[comptime] test: IdTest,
    #[define(T)] _element: ElemType,
) {
    let zero = T::from_int(0);
    for at in items(grid.len) {
        let id = ids[at as usize];
        let mut holds = false;
        if comptime!(test != IdTest::Contact) {
            let limit = comptime!(if let IdTest::Above(bits) = test { 1i64 << bits } else { 0 });
            let wide = i64::cast_from(id);
            // A `u64` past 2^63 has turned negative.
            holds = wide > limit || wide < -limit || (wide < 0 && id > zero);
        } else if id != zero {
            let place = grid.locate(at);
            // The 13 neighbours that come later. The others find this voxel.
            for neighbour in 14..27i32 {
                let (dz, dy, dx) = (neighbour / 9 - 1, neighbour / 3 % 3 - 1, neighbour % 3 - 1);
                let from = select(grid.has(&place, dz, dy, dx), grid.moved(at, dz, dy, dx), at);
                holds = holds || (ids[from as usize] != id && ids[from as usize] != zero);
            }
        }
        if holds {
            found[0].store(1);
        }
    }
}
