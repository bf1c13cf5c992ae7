use voxfeed_kernels::{Rank, skeleton};

use crate::pipeline::{custom::*, graph::Objects};

step! {
    /// A list of a skeleton's lines between ends and junctions: sample, channel, first point,
    /// points.
    ///
    /// The points are in `NAME.points`, in order along each line. A loop repeats its first.
    pub struct Polylines as "polylines" {}
}

impl Operation for Polylines {
    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        step.analyse_masks(draws, Objects::MustLieApart, Role::List, |step, x| {
            let rank = Rank::new(step.spec(x).rank())?;
            let paths = step.paths("polylines", x, move |x| skeleton::polylines(x, rank))?;
            Ok(step.with_points(paths))
        })
    }
}
