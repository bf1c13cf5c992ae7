//! Compares what a rank holds with what rank 0 holds.

use anyhow::{Result, ensure};
use serde::Serialize;
use voxfeed::ProcessGroup;

use super::Weights;

/// Fails on a rank whose `value` is not that of rank 0, as with a stale copy of the data.
pub fn ensure_same<T: Serialize>(
    what: &str,
    value: impl FnOnce() -> T,
    group: &ProcessGroup,
) -> Result<()> {
    if group.shard().world() > 1 {
        ensure!(is_same(serde_json::to_vec(&value())?, group)?, "rank 0 has other {what}");
    }
    Ok(())
}

/// How many ranks have the same bits in `weights` as rank 0.
pub fn count_equal([one, other]: [&Weights; 2], group: &ProcessGroup) -> Result<u32> {
    let own = [&*one.to_bytes()?, &*other.to_bytes()?].concat();
    let [count] = group.sum([f64::from(is_same(own, group)?)])?;
    Ok(count as u32)
}

fn is_same(own: Vec<u8>, group: &ProcessGroup) -> Result<bool> {
    Ok(group.broadcast_bytes(own.clone())? == own)
}
