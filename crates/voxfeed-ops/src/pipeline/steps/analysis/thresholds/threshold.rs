use voxfeed_kernels::{combine::Formula, labels::ExactOp};

use crate::pipeline::{custom::*, steps::shared::roles::GREY};

step! {
    /// The mask `x > value`.
    pub struct Threshold as "threshold" {
        required {
            /// The threshold, in the array's units. For an array of `float32`, it is rounded to
            /// that type.
            value: Parameter [-1e30..=1e30],
        }
    }
}

impl Operation for Threshold {
    fn offset(&self) -> Offset {
        Offset::Cancelled
    }

    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        step.analyse(draws, GREY, Role::Mask, |step, x| {
            let (is_wide, x) = (step.has_wide_ids(x), step.without_ignored(x)?);
            if is_wide && !step.spec(x).data_type().is_float() {
                let ids = step.spec(x).data_type().integers();
                let bar = |draw: &Self::Drawn| {
                    let bar = draw.value.floor() as i128;
                    [bar.clamp(*ids.start(), *ids.end()) as i64, (bar < *ids.start()).into()]
                };
                return step.exact(ExactOp::Above, [x; 2], &each_drawn(draws, bar));
            }
            let (Some(offsets), Some(bars)) =
                (step.offsets(), step.less_offsets(draws, |draw| draw.value)?)
            else {
                return step
                    .combine(Formula::Above, &[x])
                    .numbers(draws, |draw| [draw.value])
                    .mask();
            };
            let bars = step.pointwise(&Raised, draws, |_| [1.0]).statistics(offsets).on(bars)?;
            step.combine(Formula::Above, &[x]).statistics(bars).mask()
        })
    }
}

/// Raises a threshold by as much as subtracting the offset may round, so that an equal voxel is not
/// above it.
struct Raised;

#[cube]
impl Pointwise for Raised {
    fn apply(x: Voxels, site: &Site) -> Voxels {
        let (offset, epsilon) = (site.statistic(0usize).abs(), all(f32::EPSILON));
        x + (offset * epsilon + offset.min(x.abs())) * epsilon
    }
}
