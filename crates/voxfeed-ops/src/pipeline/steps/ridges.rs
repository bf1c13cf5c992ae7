use std::f64::consts::FRAC_1_SQRT_2;

use voxfeed_kernels::{combine::Formula, warp::Direction};

use super::{
    IMAGES, MAX_VALUE,
    gaussian_blur::{Bell, MAX_SIGMA},
    separable::Filters,
};
use crate::pipeline::custom::*;

const SIGMAS: [f64; 5] = [1.0, 3.0, 5.0, 7.0, 9.0];
const MAX_SCALES: usize = 64;
/// The curvature that `ridge_trace` asks for by default, as a share of the channel's range.
const FAINTEST_RIDGE: f64 = 0.05;

/// Each of the two derivatives does half of the blur.
fn half_bell(sigma: f64) -> Bell {
    let half = FRAC_1_SQRT_2 * sigma;
    // A narrow bell has so few taps that the last of 8 deviations still counts.
    Bell::new([half; 3], if sigma > 1.0 { 8.0 } else { 8.0 + 0.5 / half })
}

/// The upper triangle.
fn hessian(step: &mut Recorder, x: Node, halves: &Filters<Bell>) -> Result<Vec<Node>> {
    let gradient = halves.along_each(step, x, |bell, axis| bell.derivative(axis))?;
    let mut entries = Vec::new();
    for (row, &part) in (3 - gradient.len()..).zip(&gradient) {
        for column in row..3 {
            entries.push(halves.map(|bell| bell.derivative(column)).on(step, part)?);
        }
    }
    Ok(entries)
}

fn check_scales(sigmas: &[f64]) -> Result<(), String> {
    if (1..=MAX_SCALES).contains(&sigmas.len())
        && sigmas.iter().all(|it| (0.1..=MAX_SIGMA).contains(it))
    {
        return Ok(());
    }
    Err(format!("sigmas must be 1 to {MAX_SCALES} numbers from 0.1 to {MAX_SIGMA}"))
}

/// Ridges are sought where the curvature is positive.
fn sign(is_dark: bool) -> f64 {
    if is_dark { 1.0 } else { -1.0 }
}

step! {
    /// scikit-image's `hessian_matrix` by Gaussian derivatives, with the channels of `structure_tensor`.
    pub struct Hessian as "hessian" {
        optional {
            /// The standard deviation, in voxels.
            sigma: Parameter [0.1..=MAX_SIGMA] = 1.0,
            /// What lies beyond the edge. A constant border is 0.
            border: Border = Border::Constant,
        }
    }
}

impl Operation for Hessian {
    fn offset(&self) -> Offset {
        Offset::Cancelled.unless_constant(self.border)
    }

    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        let halves = Filters::new(self, draws, self.border, |draw| half_bell(draw.sigma));
        step.analyse(draws, IMAGES, Role::ScalarField, |step, x| {
            let entries = hessian(step, x, &halves)?;
            step.set_direction(Some(Direction::Tensor));
            step.mix(Formula::Stack, &entries).floats()
        })
    }
}

step! {
    /// scikit-image's `frangi`: how much a voxel looks like a tube, at the best of several scales.
    pub struct Frangi as "frangi" {
        optional {
            /// The scales, in voxels.
            sigmas: Vec<f64> = SIGMAS,
            /// The higher, the more sheets are suppressed.
            alpha: Parameter [1e-3..=1e3] = 0.5,
            /// The lower, the more blobs are suppressed.
            beta: Parameter [1e-3..=1e3] = 0.5,
            /// The curvature that counts as structure. 0 stands for half the greatest at the first scale.
            gamma: Parameter [0.0..=MAX_VALUE] = 0.0,
            /// Whether ridges are darker than their surroundings.
            black_ridges: bool = true,
            /// What lies beyond the edge. A constant border is 0.
            border: Border = Border::Reflect,
        }
    }
}

impl Operation for Frangi {
    fn check(&self) -> Result<(), String> {
        check_scales(&self.sigmas)
    }

    fn offset(&self) -> Offset {
        Offset::Cancelled.unless_constant(self.border)
    }

    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        let halves = |sigma| Filters::new(self, draws, self.border, |_| half_bell(sigma));
        let numbers = |it: &Self::Drawn| [sign(it.black_ridges), it.alpha, it.beta, it.gamma];
        step.analyse(draws, IMAGES, None, |step, x| {
            let first = hessian(step, x, &halves(self.sigmas[0]))?;
            let strength = step.mix(Formula::Frobenius, &first).floats()?;
            let (extremes, mut best) = (step.extremes(strength)?, None);
            for &sigma in &self.sigmas {
                let inputs = [hessian(step, x, &halves(sigma))?, Vec::from_iter(best)].concat();
                let measure = step.mix(Formula::Frangi, &inputs).numbers(draws, numbers);
                best = Some(measure.statistics(extremes).floats()?);
            }
            Ok(best.expect("there is a scale"))
        })
    }
}

step! {
    /// A mask of the voxels that a ridge's crest runs through, by Steger's test.
    ///
    /// Across the ridge is the direction of the strongest curvature of `hessian`. The voxel is set if
    /// the parabola along it peaks within 0.6 voxels. In 3D the crest of a sheet is a surface.
    pub struct RidgeTrace as "ridge_trace" {
        optional {
            /// The standard deviation, in voxels.
            sigma: Parameter [0.1..=MAX_SIGMA] = 1.0,
            /// What the curvature times `sigma²` must be above, in the image's units. Without it, 5% of the channel's range.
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
        let whole = Filters::new(self, draws, Border::Reflect, |it| Bell::new([it.sigma; 3], 4.0));
        let halves = Filters::new(self, draws, Border::Reflect, |draw| half_bell(draw.sigma));
        let numbers = |it: &Self::Drawn| {
            let [fixed, share] = it.threshold.map_or([0.0, FAINTEST_RIDGE], |fixed| [fixed, 0.0]);
            [sign(it.black_ridges), fixed / it.sigma.powi(2), share / it.sigma.powi(2)]
        };
        step.analyse(draws, IMAGES, Role::Mask, |step, x| {
            let gradient = whole.along_each(step, x, |bell, axis| bell.derivative(axis))?;
            let inputs = [gradient, hessian(step, x, &halves)?].concat();
            let extremes = step.floats(x).and_then(|x| step.extremes(x))?;
            let range =
                step.pointwise(&Range, draws, |_| [1.0]).statistics(extremes).on(extremes)?;
            step.mix(Formula::Crest, &inputs).numbers(draws, numbers).statistics(range).mask()
        })
    }
}

/// From the least to the greatest value. A constant channel gets a range that no rounding error reaches.
struct Range;

#[cube]
impl Pointwise for Range {
    fn apply(_x: Voxels, site: &Site) -> Voxels {
        let range = site.maximum() - site.minimum();
        select_many(range.equal(&all(0.0f32)), site.maximum().abs(), range)
    }
}

step! {
    /// scikit-image's `sato`: the curvature across a tube, at the best of several scales.
    pub struct Sato as "sato" {
        optional {
            /// The scales, in voxels.
            sigmas: Vec<f64> = SIGMAS,
            /// Whether ridges are darker than their surroundings.
            black_ridges: bool = true,
            /// What lies beyond the edge. A constant border is 0.
            border: Border = Border::Reflect,
        }
    }
}

impl Operation for Sato {
    fn check(&self) -> Result<(), String> {
        check_scales(&self.sigmas)
    }

    fn offset(&self) -> Offset {
        Offset::Cancelled.unless_constant(self.border)
    }

    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        step.analyse(draws, IMAGES, None, |step, x| {
            let mut best = None;
            for &sigma in &self.sigmas {
                let halves = Filters::new(self, draws, self.border, |_| half_bell(sigma));
                let inputs = [hessian(step, x, &halves)?, Vec::from_iter(best)].concat();
                let numbers = |draw: &Self::Drawn| [sign(draw.black_ridges), sigma];
                best = Some(step.mix(Formula::Sato, &inputs).numbers(draws, numbers).floats()?);
            }
            Ok(best.expect("there is a scale"))
        })
    }
}
