use voxfeed_kernels::{Rank, morphology};

use crate::pipeline::{custom::*, graph::Objects, steps::shared::components::connectivity};

step! {
    /// `scipy.ndimage.binary_fill_holes`: adds the background that does not reach the edge.
    pub struct FillHoles as "fill_holes" {
        optional {
            /// A background voxel's neighbours: 4 or 8 in 2D, and 6, 18 or 26 in 3D. By default,
            /// the fewest.
            connectivity: Option<usize> = None,
        }
    }
}

impl Operation for FillHoles {
    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        step.analyse_masks(draws, Objects::MustLieApart, Role::Mask, |step, x| {
            let rank = Rank::new(step.spec(x).rank())?;
            let connectivity = connectivity(self.connectivity, rank.get())?;
            step.mask("components", &[x], move |x| {
                morphology::fill_holes(&x[0], connectivity, rank)
            })
        })
    }
}
