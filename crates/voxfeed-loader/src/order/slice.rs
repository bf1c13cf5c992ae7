//! Which of a rank's samples a slice of a loader delivers.
//!
//! Burn cuts `n` samples for `d` devices into slices of `n / d`, and gives the rest to the last.
//! Devices that step together need equally many whole batches, whatever that rest is.

use std::ops::Range;

use super::{Schedule, Tail};

/// A stretch of a rank's samples, counted in a whole epoch.
#[derive(Clone, Debug)]
pub(crate) struct Slice {
    samples: Range<u64>,
    /// The least and the greatest length that the slices of its split can have.
    lengths: [u64; 2],
}

/// What a slice delivers in one epoch: the rank's samples with these numbers, and then padding.
#[derive(Clone, Debug)]
pub(crate) struct Portion {
    pub numbers: Range<u64>,
    pub padding: u64,
}

impl Portion {
    pub fn len(&self) -> u64 {
        self.numbers.end - self.numbers.start + self.padding
    }
}

impl Slice {
    pub fn whole(samples: u64) -> Self {
        Self { samples: 0..samples, lengths: [samples; 2] }
    }

    /// `range` of the samples that this slice delivers.
    ///
    /// Burn does not say into how many slices it cuts, so that is read from the range. Only the
    /// last slice is longer than the step between slices, and it learns the step from the
    /// `previous` range.
    pub fn part(
        &self,
        schedule: Schedule,
        range: Range<u64>,
        previous: Option<Range<u64>>,
    ) -> Self {
        let all = self.portion(schedule).len();
        let [start, end] = [range.start, range.end.max(range.start)].map(|at| at.min(all));
        // The numbers of devices for which Burn's slices have the length `step`.
        let slices_of =
            |step: u64| all / (step + 1) + 1..=all.checked_div(step).unwrap_or(u64::MAX);
        let is_last_of = |step: u64| match step {
            0 => start == 0 && end == all,
            _ => end == all && start % step == 0 && slices_of(step).contains(&(start / step + 1)),
        };
        let neighbour =
            previous.filter(|it| it.end == start).map(|it| it.end.saturating_sub(it.start));
        let step = neighbour.filter(|&step| is_last_of(step)).unwrap_or(end - start);
        let is_of_a_split = step > 0 && start % step == 0 && !slices_of(step).is_empty();
        let longest = match step {
            // More devices than samples.
            0 if schedule.tail == Tail::Pad && start == 0 => all,
            _ if is_of_a_split => all - (slices_of(step).start() - 1) * step,
            _ => step,
        };
        let [start, end] = [start, end].map(|at| (self.samples.start + at).min(self.samples.end));
        Self { samples: start..end, lengths: [step, longest.max(end - start)] }
    }

    /// What the slice delivers under `schedule`. The rest of a resumed epoch is shared among
    /// slices as a whole one is.
    pub fn portion(&self, schedule: Schedule) -> Portion {
        let whole = u128::from(Schedule { start: 0, ..schedule }.samples().max(1));
        let scaled = |number: u64| u128::from(number) * u128::from(schedule.samples());
        let scale = |number: u64| (scaled(number) / whole) as u64;
        let (start, end) = (scale(self.samples.start), scale(self.samples.end));
        let (batch, [shortest, longest]) = (schedule.batch, self.lengths);
        let len = match schedule.tail {
            Tail::Uneven => end - start,
            Tail::Drop => scale(shortest) / batch * batch,
            Tail::Pad => (scaled(longest).div_ceil(whole) as u64).next_multiple_of(batch),
        };
        Portion { numbers: start..end.min(start + len), padding: len.saturating_sub(end - start) }
    }
}

#[cfg(test)]
mod tests {
    use itertools::{Itertools, iproduct};

    use super::*;
    use crate::Shard;

    /// The portions of Burn's `split_dataloader`.
    fn split(schedule: Schedule, devices: u64) -> Vec<Portion> {
        let first = Schedule { start: 0, ..schedule };
        let (all, mut previous) = (first.samples(), None);
        let slice = |device: u64| {
            let start = device * (all / devices);
            let range = start..if device + 1 == devices { all } else { start + all / devices };
            Slice::whole(all).part(first, range.clone(), previous.replace(range)).portion(schedule)
        };
        (0..devices).map(slice).collect()
    }

    #[test]
    fn slices_in_step_have_equally_many_whole_batches_and_share_no_sample() {
        let tails = [Tail::Drop, Tail::Pad];
        for (len, batch, devices, tail, third) in iproduct!(0..130, 1..6, 1..10, tails, 0..3) {
            let schedule =
                Schedule { len, start: len * third / 3, batch, shard: Shard::WHOLE, tail };
            let portions = split(schedule, devices);
            let context = format!("{schedule:?} on {devices}: {portions:?}");
            let each = portions.iter().map(Portion::len).all_equal_value().expect(&context);
            assert_eq!(each % batch, 0, "{context}");
            let numbers = portions.iter().flat_map(|it| it.numbers.clone()).collect_vec();
            match tail {
                Tail::Pad => assert!(numbers.into_iter().eq(0..schedule.samples()), "{context}"),
                _ => assert!(numbers.is_sorted_by(|a, b| a < b), "{context}"),
            }
            if (tail, third) == (Tail::Drop, 0) {
                assert_eq!(each, len / batch / devices * batch, "{context}");
            }
        }
    }

    #[test]
    fn slices_of_unequal_lengths_keep_theirs() {
        let schedule =
            Schedule { len: 100, start: 0, batch: 2, shard: Shard::WHOLE, tail: Tail::Drop };
        let rest = Slice::whole(100).part(schedule, 20..100, Some(0..20));
        assert_eq!(rest.portion(schedule).numbers, 20..100);
    }
}
