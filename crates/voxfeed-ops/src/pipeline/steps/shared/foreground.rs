//! Drawing foreground voxels on the device.

use rand::RngExt;
use voxfeed_kernels::{Rank, labels::pick_foreground};

use crate::{Seed, pipeline::custom::*};

/// `count` voxels of each sample of `mask` that are not 0, as `[N, rank, 1, 1, count]`.
pub fn pick(
    step: &mut Recorder,
    mask: Node,
    keys: &[u64],
    count: usize,
    rank: usize,
) -> Result<Node> {
    let stream = |&key| Seed::new(key).child(0).rng().random_iter::<u32>().take(count);
    let randoms = Vec::from_iter(keys.iter().flat_map(stream));
    let spec = step.spec(mask).with_channels(rank).statistics(count);
    step.kernel("foreground", &[mask], spec, move |mask| {
        pick_foreground(&mask[0], &randoms, count, Rank::new(rank)?)
    })
}
