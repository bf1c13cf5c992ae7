//! Which positions of an epoch's order are this rank's.
//!
//! The order is shared out in rounds, of one batch for each rank. So after any number of rounds the
//! ranks have together consumed a prefix of it, and one number says where to resume.

use super::Shard;

/// What becomes of an epoch's last samples, when they are too few for a full batch on every rank.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Tail {
    /// The last samples are left out.
    Drop,
    /// The epoch's first samples fill the batches up, and are marked as padding.
    Pad,
    /// The last samples are delivered as they are: one batch may be short, and some ranks have a
    /// batch fewer.
    Uneven,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Schedule {
    pub len: u64,
    /// The position at which the first round starts.
    pub start: u64,
    pub batch: u64,
    pub shard: Shard,
    pub tail: Tail,
}

impl Schedule {
    fn round(&self) -> u64 {
        self.batch * u64::from(self.shard.world())
    }

    fn lead(&self) -> u64 {
        self.batch * u64::from(self.shard.rank())
    }

    /// How many samples this rank gets, padding included.
    pub fn samples(&self) -> u64 {
        let left = self.len - self.start;
        let (rounds, tail) = (left / self.round(), left % self.round());
        let from_tail = match self.tail {
            Tail::Pad if tail > 0 => self.batch,
            Tail::Pad | Tail::Drop => 0,
            Tail::Uneven => tail.saturating_sub(self.lead()).min(self.batch),
        };
        rounds * self.batch + from_tail
    }

    /// The position of this rank's sample `number`. Padding lies past the end.
    pub fn position(&self, number: u64) -> u64 {
        self.start + number / self.batch * self.round() + self.lead() + number % self.batch
    }

    /// Where to resume after this rank's first `samples`. `None` if no rank has any left.
    pub fn cursor_after(&self, samples: u64) -> Option<u64> {
        let cursor = self.start + samples.div_ceil(self.batch) * self.round();
        let needed = if self.tail == Tail::Drop { self.round() } else { 1 };
        (cursor + needed <= self.len).then_some(cursor)
    }
}

#[cfg(test)]
mod tests {
    use rand::RngExt;
    use voxfeed_ops::{SampleRng, Seed};

    use super::*;

    fn ranks(len: u64, start: u64, tail: Tail, rng: &mut SampleRng) -> Vec<Schedule> {
        let (batch, world) = (rng.random_range(1..9), rng.random_range(1..7));
        let shard = |rank| Shard::new(rank, world).unwrap();
        (0..world).map(|rank| Schedule { len, start, batch, shard: shard(rank), tail }).collect()
    }

    /// The positions of the first `rounds`, in the order that one process would see them.
    fn positions(ranks: &[Schedule], rounds: u64) -> Vec<u64> {
        let batch = |round: u64, own: Schedule| {
            let numbers = round * own.batch..own.samples().min((round + 1) * own.batch);
            numbers.map(move |number| own.position(number))
        };
        (0..rounds).flat_map(|round| ranks.iter().flat_map(move |&own| batch(round, own))).collect()
    }

    #[test]
    fn the_ranks_together_are_the_one_process_run() {
        let mut rng = Seed::new(1).rng();
        for len in (0..200).cycle().take(2000) {
            for tail in [Tail::Drop, Tail::Pad, Tail::Uneven] {
                let ranks = ranks(len, 0, tail, &mut rng);
                let round = ranks[0].round();
                let end = match tail {
                    Tail::Drop => len - len % round,
                    Tail::Pad => len.next_multiple_of(round),
                    Tail::Uneven => len,
                };
                assert!(positions(&ranks, len).into_iter().eq(0..end), "{ranks:?}");
                let is_even = ranks.iter().all(|own| own.samples() == ranks[0].samples());
                assert!(is_even || tail == Tail::Uneven, "{ranks:?}");
            }
        }
    }

    #[test]
    fn resuming_with_other_batches_and_ranks_repeats_and_skips_nothing() {
        let mut rng = Seed::new(2).rng();
        for len in (1..300).cycle().take(2000) {
            let (mut seen, mut cursor) = (Vec::new(), Some(0));
            while let Some(start) = cursor {
                let (ranks, rounds) =
                    (ranks(len, start, Tail::Uneven, &mut rng), rng.random_range(0..4));
                seen.extend(positions(&ranks, rounds));
                cursor = ranks[0].cursor_after(ranks[0].samples().min(rounds * ranks[0].batch));
            }
            assert!(seen.into_iter().eq(0..len), "length {len}");
        }
    }
}
