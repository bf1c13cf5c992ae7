use voxfeed_kernels::warp::Regrid;

use crate::pipeline::{
    custom::*,
    steps::shared::{
        resolution::{nearest, scaled},
        roles::IDS,
    },
};

const MAX_SCALES: usize = 16;

step! {
    /// Adds coarser copies of each label and mask, named `NAME.1`, `NAME.2` and so on.
    ///
    /// An axis of n voxels gets `max(1, round(scale·n))`, with ties to even. Each takes the voxel
    /// that holds its centre, as PyTorch's `nearest-exact` does.
    pub struct DeepSupervision as "deep_supervision" {
        required {
            /// For each copy, one scale for all axes or one for each: `[[0.5], [0.5, 0.25, 0.25]]`.
            scales: Vec<Vec<f64>>,
        }
    }
}

impl Operation for DeepSupervision {
    fn check(&self) -> Result<(), String> {
        let is_scale = |scale: &Vec<f64>| {
            (1..=3).contains(&scale.len()) && scale.iter().all(|&it| it > 0.0 && it <= 1.0)
        };
        if !(1..=MAX_SCALES).contains(&self.scales.len()) || !self.scales.iter().all(is_scale) {
            return Err(format!(
                "scales must be 1 to {MAX_SCALES} lists of 1 to 3 numbers above 0 and up to 1"
            ));
        }
        Ok(())
    }

    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        step.each(IDS, |step, x, role| {
            step.expect_always("adds arrays")?;
            let (spec, rank) = (step.spec(x), step.spec(x).rank());
            for (number, scale) in (1..).zip(&self.scales) {
                if ![1, rank].contains(&scale.len()) {
                    return Err(Error::Invalid(format!("{scale:?} does not suit {rank} axes")));
                }
                let scale = [3, 2, 1].map(|from_end| scale[scale.len().saturating_sub(from_end)]);
                let (from, mut to) = (spec.lengths(), scaled(spec.lengths(), scale));
                (0..3).for_each(|axis| to[axis] = to[axis].min(from[axis]));
                let regrid = Regrid::new(step.table(), [from, to], draws, |_, axis, index| {
                    (nearest(from[axis], to[axis], index), 0, 0.0)
                });
                let coarse = spec.with_lengths(to);
                let coarse = step.minding_missing(|step| {
                    step.kernel("regrid", &[x], coarse, move |x| regrid.launch_near(&x[0]))
                })?;
                step.companions.push((format!("{number}"), role, coarse));
            }
            Ok((x, role))
        })
    }
}
