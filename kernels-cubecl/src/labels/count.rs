use cubecl::prelude::*;

use crate::{
    DeviceArray, Error, Match, Result,
    memory::{Buffer, U32},
    walk::{Access, Walk, WalkPlan},
};

/// One plane makes each count, which would be slow for a larger sample.
const MAX_VOXELS: usize = 1 << 24;

/// Two ids, and then 1 if all others count in their place.
fn words_of(matched: &Match) -> [i64; 3] {
    match *matched {
        Match::Only(id) => [id, id, 0],
        Match::AllBut(id) => [id, id, 1],
        Match::Neither(first, second) => [first, second, 1],
    }
}

/// Counts each sample's voxels under each of `matches`, as `[N, 1, 1, 1, matches]` of `u32`. It is
/// for many small samples.
///
/// # Errors
///
/// If `ids` are not integers, or a sample has more than 2^24 of them.
pub fn count_matches(ids: &DeviceArray, matches: &[Match]) -> Result<DeviceArray> {
    let (client, [samples, lengths @ ..]) = (ids.client(), ids.shape());
    let len: usize = lengths.iter().product();
    if !matches!(ids.element(), ElemType::Int(_) | ElemType::UInt(_)) {
        return Err(Error::WrongType { kernel: "counting ids", found: ids.element() });
    }
    if len > MAX_VOXELS {
        return Err(Error::Limit(format!("{ids:?} is not samples of at most 2^24 integers")));
    }
    let shape = [samples, 1, 1, 1, matches.len()];
    let counts = DeviceArray::empty(client, U32, shape)?;
    if counts.is_empty() {
        return Ok(counts);
    }
    let words = Buffer::upload(client, matches.iter().flat_map(words_of).collect());
    // One column, so that one plane makes each count.
    let walk = WalkPlan::new(client, Access::Reduce, counts.len(), 1);
    // SAFETY: the walk has a row for each count, which belongs to a sample of `len` ids and to
    // three words.
    unsafe {
        count::launch_unchecked(
            client,
            walk.cube_count(),
            walk.cube_dim(),
            ids.arg(),
            words.arg(size_of::<i64>()),
            counts.arg(),
            len as u32,
            matches.len() as u32,
            walk.arg(),
            ids.element(),
        );
    }
    Ok(counts)
}

#[cube(launch_unchecked)]
fn count<T: Numeric>(
    ids: &[T],
    words: &[i64],
    counts: &mut [u32],
    len: u32,
    matches: u32,
    walk: Walk,
    #[define(T)] _element: ElemType,
) {
    for row in walk.first_run()..walk.end_run() {
        let (lane, first) = (walk.run(row).first, row / matches * len);
        let own = 3 * (row % matches) as usize;
        let (one, other) = (words[own], words[own + 1]);
        let mut equal = 0u32;
        for at in range_stepped(lane, len, walk.lanes()) {
            let id = i64::cast_from(ids[(first + at) as usize]);
            equal += u32::cast_from(id == one || id == other);
        }
        let equal = walk.plane_sum::<u32>(equal);
        if lane == 0 {
            counts[row as usize] = select(words[own + 2] == 0, equal, len - equal);
        }
    }
}
