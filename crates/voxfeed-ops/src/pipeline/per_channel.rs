//! Steps that draw for each channel.
//!
//! A plan is drawn before its arrays are known, so it holds the numbers of the first channel alone.
//! The other channels' numbers, and which channels fire, follow from the sample's seed.

use std::borrow::Cow;

use itertools::Itertools;
use rand::RngExt;

use super::{Parameter, graph::Recorder, operation::Configured};
use crate::{Result, Seed};

/// The child of a channel's seed that its numbers come from. No other channel's seed is this child.
const NUMBERS_SEED: u64 = 0;

/// Records `operation` for each channel that fires, with `chance`, in a sample that has `numbers`.
pub(super) fn record(
    operation: &Configured,
    chance: &Parameter,
    numbers: &[Option<&[f64]>],
    step: &mut Recorder,
) -> Result<()> {
    let draw = |sample: usize, channel: usize, seed: Seed| {
        let of_sample = numbers[sample]?;
        let mut rng = seed.child(NUMBERS_SEED).rng();
        (rng.random::<f64>() < chance.sample(&mut rng)).then(|| match channel {
            0 => Cow::Borrowed(of_sample),
            _ => operation.random.iter().map(|(_, parameter)| parameter.sample(&mut rng)).collect(),
        })
    };
    step.each_channel(draw, |numbers, step| {
        operation.record(&numbers.iter().map(Option::as_deref).collect_vec(), step)
    })
}
