use voxfeed_kernels::skeleton::{self, Thinning};

use crate::pipeline::{custom::*, graph::Objects};

step! {
    /// Thins each z slice on its own by `zhang_suen`, so that a thick sheet becomes a surface.
    pub struct MedialSurface as "medial_surface" {}
}

impl Operation for MedialSurface {
    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        step.analyse_masks(draws, Objects::MustLieApart, Role::Mask, |step, x| {
            let shape @ [samples, channels, depth, height, width] = step.spec(x).axes;
            step.mask("thinning", &[x], move |x| {
                let slices = x[0].prefix([samples, channels * depth, 1, height, width])?;
                skeleton::thin(&slices, &[Thinning::ZhangSuen])?.prefix(shape)
            })
        })
    }
}
