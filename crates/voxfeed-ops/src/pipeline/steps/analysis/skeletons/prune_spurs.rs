use voxfeed_kernels::{Rank, skeleton};

use crate::pipeline::{custom::*, graph::Objects, steps::shared::checks::check_fixed};

step! {
    /// Removes a skeleton's short lines that lead from a free end to a junction.
    pub struct PruneSpurs as "prune_spurs" {
        required {
            /// The most voxels that a removed line has, without the junction.
            length: Count [0.0..=10_000.0],
        }
    }
}

impl Operation for PruneSpurs {
    fn check(&self) -> Result<(), String> {
        check_fixed(self, "length", |draw| draw.length)
    }

    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        step.analyse_masks(draws, Objects::MustLieApart, Role::Mask, |step, x| {
            let (length, rank) = (self.least().length as usize, Rank::new(step.spec(x).rank())?);
            step.mask("pruning", &[x], move |x| skeleton::prune_spurs(&x[0], length, rank))
        })
    }
}
