//! Divides the room for caches among those of this process, such as a training and a validation loader's.

use std::sync::{
    Arc, Mutex, Weak,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use voxfeed_ops::sampler::Queue;

use super::{Memory, Room};
use crate::lock;

/// Caches grow and shrink by this much, and keep at least one such step.
const STEP_BYTES: usize = Queue::STEP_BYTES;

/// The bytes that each cache holds, with the index of its GPU.
static CLAIMS: Mutex<Vec<(Option<usize>, Weak<AtomicUsize>)>> = Mutex::new(Vec::new());

/// One cache's claim on some memory, which ends when it is dropped.
pub(super) struct Claim {
    memory: Memory,
    held: Arc<AtomicUsize>,
}

impl Claim {
    pub fn new(memory: Memory) -> Self {
        let (held, mut claims) = (Arc::default(), lock(&CLAIMS));
        claims.retain(|(_, held)| held.strong_count() > 0);
        claims.push((memory.gpu_index(), Arc::downgrade(&held)));
        Self { memory, held }
    }

    /// The most that the cache may hold now, in whole steps, given that it has `held` bytes.
    pub fn allowance(&self, held: usize) -> usize {
        self.held.store(held, Relaxed);
        let is_rival = |(gpu, held): &&(_, Weak<_>)| {
            *gpu == self.memory.gpu_index() && held.as_ptr() != Arc::as_ptr(&self.held)
        };
        let load = |(_, held): &(_, Weak<AtomicUsize>)| Some(held.upgrade()?.load(Relaxed));
        let others = Vec::from_iter(lock(&CLAIMS).iter().filter(is_rival).filter_map(load));
        let room = self.memory.room(held + others.iter().sum::<usize>());
        (divide(room, held, &others) / STEP_BYTES).max(1) * STEP_BYTES
    }
}

/// The part of `room` for a cache that has `held` bytes, beside the `others`.
fn divide(Room { share, spare }: Room, held: usize, others: &[usize]) -> usize {
    let equal_part = share / (others.len() + 1);
    // Each other cache is left room for its next step, until it has an equal part.
    let owed: usize = others.iter().map(|other| (other + STEP_BYTES).min(equal_part)).sum();
    // A cache grows only into memory that the others have already given up.
    let vacant = share.saturating_sub(others.iter().sum()).max(held);
    (share - owed).min(vacant).min(held.saturating_add_signed(spare))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Counts in steps, of which the caches share 40.
    fn steps(spare: isize, held: usize, others: &[usize]) -> usize {
        let room = Room { share: 40 * STEP_BYTES, spare: spare * STEP_BYTES as isize };
        let others = Vec::from_iter(others.iter().map(|steps| steps * STEP_BYTES));
        divide(room, held * STEP_BYTES, &others) / STEP_BYTES
    }

    #[test]
    fn a_cache_keeps_to_the_share_and_to_what_is_spare() {
        assert_eq!([500, 5, -3, -99].map(|spare| steps(spare, 10, &[])), [40, 15, 7, 0]);
    }

    #[test]
    fn two_hungry_caches_end_with_equal_parts_and_never_exceed_the_share() {
        let (mut first, mut second) = (40, 0);
        for _ in 0..40 {
            second = steps(500, second, &[first]);
            assert!(first + second <= 40);
            first = steps(500, first, &[second]);
        }
        assert_eq!((first, second), (20, 20));
    }

    #[test]
    fn a_cache_may_use_what_another_does_not_need() {
        assert_eq!(steps(500, 1, &[2]), 37);
    }
}
