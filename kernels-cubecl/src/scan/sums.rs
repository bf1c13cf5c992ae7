use cubecl::prelude::*;

use super::{
    needs,
    tile_status::{ScanPlan, TILE, TileStatus, first_item, worker_units},
};
use crate::{
    DeviceArray, Error, Result, Scratch, Total, math::bits::RankedBitsLaunch, walk::plane,
};

type Quad = Vector<u32, Const<4>>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum ScanKind {
    Exclusive,
    Inclusive,
    /// Exclusive, over the number of set bits in each word.
    Bits,
}

/// An exclusive scan: `output[i]` becomes the sum of `input[..i]`. Both may be the same array.
///
/// # Errors
///
/// If the arrays are not `u32` of one length, or the scratch is too small.
pub fn exclusive(
    input: &DeviceArray,
    output: &DeviceArray,
    scratch: &mut Scratch,
) -> Result<Total> {
    checked(ScanKind::Exclusive, input, output, input.len(), scratch)
}

/// An inclusive scan: `output[i]` becomes the sum of `input[..=i]`. Both may be the same array.
///
/// # Errors
///
/// If the arrays are not `u32` of one length, or the scratch is too small.
pub fn inclusive(
    input: &DeviceArray,
    output: &DeviceArray,
    scratch: &mut Scratch,
) -> Result<Total> {
    checked(ScanKind::Inclusive, input, output, input.len(), scratch)
}

/// An exclusive scan of `counts` into a `table` that is one longer, and so ends in the total.
///
/// # Errors
///
/// If the arrays are not `u32`, `table` has another length, or the scratch is too small.
pub fn offsets(counts: &DeviceArray, table: &DeviceArray, scratch: &mut Scratch) -> Result<Total> {
    checked(ScanKind::Exclusive, counts, table, counts.len() + 1, scratch)
}

/// An exclusive scan in place, with a scratch that is already split.
pub(crate) fn exclusive_in_split(list: &DeviceArray, scratch: &mut Scratch) -> Result<Total> {
    launch(ScanKind::Exclusive, list, list, scratch)
}

/// An exclusive scan in place, with a scratch of its own.
pub(crate) fn exclusive_alone(counts: &DeviceArray) -> Result<Total> {
    let mut scratch = Scratch::new(counts.client(), super::scratch_bytes(counts.len()))?;
    exclusive(counts, counts, &mut scratch)
}

/// Fills `before` with the set bits before each of `words`. The scratch is already split.
pub(crate) fn rank_bits(
    words: &DeviceArray,
    before: &DeviceArray,
    scratch: &mut Scratch,
) -> Result<(impl Fn() -> RankedBitsLaunch + use<>, Total)> {
    let total = launch(ScanKind::Bits, words, before, scratch)?;
    let (words, before) = (words.clone(), before.clone());
    Ok((move || RankedBitsLaunch::new(words.arg(), before.arg()), total))
}

fn checked(
    kind: ScanKind,
    input: &DeviceArray,
    output: &DeviceArray,
    places: usize,
    scratch: &mut Scratch,
) -> Result<Total> {
    input.expect_u32("a scan")?;
    output.expect_u32("a scan")?;
    if !output.buffer().starts_with(input.buffer()) {
        output.expect_apart("a scan", input)?;
    }
    if output.len() != places {
        return Err(Error::Mismatch(format!("the scan has {places} results, not {output:?}")));
    }
    scratch.split(input.client(), needs(input.len()))?;
    launch(kind, input, output, scratch)
}

fn launch(
    kind: ScanKind,
    input: &DeviceArray,
    output: &DeviceArray,
    scratch: &mut Scratch,
) -> Result<Total> {
    let (client, len, places) = (input.client(), input.len(), output.len());
    assert!(len <= places);
    let ScanPlan { cubes, units, arg, total } = ScanPlan::new(client, places, TILE, scratch)?;
    let (source, target) = match output.buffer().starts_with(input.buffer()) {
        true => (output.arg(), BufferArg::alias(0, places)),
        false => (input.arg(), output.arg()),
    };
    // SAFETY: only whole tiles go unchecked, and those lie in both arrays. Each tile has a status.
    unsafe {
        add_up::launch_unchecked(
            client,
            cubes,
            units,
            source,
            target,
            len as u32,
            places as u32,
            arg,
            kind,
        );
    }
    Ok(total)
}

#[cube(launch_unchecked)]
fn add_up(
    input: &[u32],
    output: &mut [u32],
    len: u32,
    places: u32,
    status: &mut TileStatus,
    #[comptime] kind: ScanKind,
) {
    loop {
        let tile = status.next_tile();
        if tile >= status.tiles {
            break;
        }
        if tile < len / TILE {
            add_up_tile(input, output, len, places, status, tile, kind, true);
        } else {
            add_up_tile(input, output, len, places, status, tile, kind, false);
        }
        if status.is_single_round() {
            break;
        }
    }
}

#[cube]
#[allow(clippy::too_many_arguments, reason = "they are the kernel's")]
fn add_up_tile(
    input: &[u32],
    output: &mut [u32],
    len: u32,
    places: u32,
    status: &mut TileStatus,
    tile: u32,
    #[comptime] kind: ScanKind,
    #[comptime] is_whole: bool,
) {
    let (plane_size, units) = (plane::size(), worker_units());
    let rounds = comptime!(TILE / 4 / units);
    let first = tile * comptime!(TILE / 4) + first_item(rounds);

    let mut held = Array::<Quad>::new(comptime!(rounds as usize));
    let mut own = 0u64;
    #[unroll(plane_size > 1)]
    for round in 0..rounds {
        let mut terms = load(input, first + round * plane_size, len, is_whole);
        if comptime!(kind == ScanKind::Bits) {
            terms = terms.count_ones();
        }
        held[round as usize] = terms;
        own += Vector::<u64, Const<4>>::cast_from(terms).vector_sum();
    }

    let mut carry = status.before(tile, own);
    #[unroll(plane_size > 1)]
    for round in 0..rounds {
        let terms = held[round as usize];
        let mut sum = plane::advance(&mut carry, terms.vector_sum());
        let mut sums = Quad::new(0u32);
        #[unroll]
        for lane in 0..4usize {
            sums.insert(lane, sum);
            sum += terms.extract(lane);
        }
        if comptime!(kind == ScanKind::Inclusive) {
            sums += terms;
        }
        store(output, first + round * plane_size, places, sums, is_whole);
    }
}

#[cube]
fn load(input: &[u32], quad: u32, len: u32, #[comptime] is_whole: bool) -> Quad {
    if is_whole {
        input.as_vectorized().with_vector_size::<Const<4>>()[quad as usize]
    } else {
        let mut terms = Quad::new(0u32);
        #[unroll]
        for lane in 0..4usize {
            let at = 4 * quad + lane as u32;
            if at < len {
                terms.insert(lane, input[at as usize]);
            }
        }
        terms
    }
}

#[cube]
fn store(output: &mut [u32], quad: u32, places: u32, sums: Quad, #[comptime] is_whole: bool) {
    if is_whole {
        output.as_vectorized_mut().with_vector_size_mut::<Const<4>>()[quad as usize] = sums;
    } else {
        #[unroll]
        for lane in 0..4usize {
            let at = 4 * quad + lane as u32;
            if at < places {
                output[at as usize] = sums.extract(lane);
            }
        }
    }
}
