use voxfeed_kernels::combine::Formula;

use crate::pipeline::{
    custom::*,
    steps::shared::{
        checks::MAX_VALUE,
        gaussian::{Gaussian, MAX_SIGMA},
        ridges::{half_gaussian, hessian, sign},
        roles::IMAGES,
        separable::Filters,
    },
};

/// The curvature that `ridge_trace` asks for by default, as a share of the channel's range.
const FAINTEST_RIDGE: f64 = 0.05;

step! {
    /// A mask of the voxels that a ridge's crest runs through, by Steger's test.
    ///
    /// Across the ridge is the direction of the strongest curvature of `hessian`. The voxel is set
    /// if the parabola along it peaks within 0.6 voxels. In 3D the crest of a sheet is a surface.
    pub struct RidgeTrace as "ridge_trace" {
        optional {
            /// The Gaussian's standard deviation, in voxels.
            sigma: Parameter [0.1..=MAX_SIGMA] = 1.0,
            /// What the curvature times `sigma²` must be above, in the image's units. By default,
            /// 5% of the channel's range.
            threshold: Auto<Parameter> [0.0..=MAX_VALUE] = Auto::<Parameter>::UNSET,
            /// Whether ridges are darker than their surroundings.
            black_ridges: bool = false,
        }
    }
}

impl Operation for RidgeTrace {
    fn offset(&self) -> Offset {
        Offset::Cancelled
    }

    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        let whole =
            Filters::new(self, draws, Border::Reflect, |it| Gaussian::new([it.sigma; 3], 4.0));
        let halves = Filters::new(self, draws, Border::Reflect, |draw| half_gaussian(draw.sigma));
        let numbers = |it: &Self::Drawn| {
            let [fixed, share] = it.threshold.map_or([0.0, FAINTEST_RIDGE], |fixed| [fixed, 0.0]);
            [sign(it.black_ridges), fixed / it.sigma.powi(2), share / it.sigma.powi(2)]
        };
        step.analyse(draws, IMAGES, Role::Mask, |step, x| {
            let gradient = whole.along_each(step, x, |gaussian, axis| gaussian.derivative(axis))?;
            let inputs = [gradient, hessian(step, x, &halves)?].concat();
            let extremes = step.floats(x).and_then(|x| step.extremes(x))?;
            let range =
                step.pointwise(&Range, draws, |_| [1.0]).statistics(extremes).on(extremes)?;
            step.combine(Formula::Crest, &inputs).numbers(draws, numbers).statistics(range).mask()
        })
    }
}

/// Gives the distance from the least to the greatest value. A constant channel gets a range that no
/// rounding error reaches.
struct Range;

#[cube]
impl Pointwise for Range {
    fn apply(_x: Voxels, site: &Site) -> Voxels {
        let range = site.maximum() - site.minimum();
        select_many(range.equal(&all(0.0f32)), site.maximum().abs(), range)
    }
}
