//! Blurs that are not separable.

use glam::{DVec3, IVec3};
use itertools::iproduct;
use voxfeed_kernels::filter::{Algebra, FootprintFilter};

use super::{offsets_within, unit};
use crate::pipeline::custom::*;

/// A kernel keeps a row of the taps in registers.
const MAX_RADIUS: f64 = 16.0;
/// Where an oriented blur ends, in standard deviations.
const TRUNCATE: f64 = 3.0;

type Taps = Vec<([i32; 3], f64)>;

/// Replaces each image with its weighted mean under `taps(draw, rank)`, which lie within
/// `reach(rank)` along x.
fn blur<D: PartialEq>(
    step: &mut Recorder,
    draws: &[Option<D>],
    border: Border,
    reach: impl Fn(usize) -> f64,
    taps: impl Fn(&D, usize) -> Taps,
) -> Result<()> {
    step.each_image(|step, x| {
        let rank = step.form(x).rank();
        let shares = |draw: &D| {
            let taps = taps(draw, rank).into_iter().filter(|&(_, weight)| weight > 0.0);
            let sum: f64 = taps.clone().map(|(_, weight)| weight).sum();
            taps.map(|(offset, weight)| (offset, weight / sum)).collect()
        };
        let reach = reach(rank).ceil() as usize;
        let filter = FootprintFilter::weighted(step.table(), reach, border, draws, shares);
        step.filter("stencil", x, move |x| filter.launch(x, Algebra::Sum))
    })
}

/// The x component of a direction, if all samples have the same one.
fn fixed_along_x<S: Settings>(
    settings: &S,
    direction: fn(&S::Drawn) -> [f64; 3],
    rank: usize,
) -> Option<f64> {
    let [least, greatest] = [settings.least(), settings.greatest()].map(|it| direction(&it));
    (least == greatest).then(|| unit(least, rank).to_array()[2].abs())
}

step! {
    /// The mean over a ball, or in 2D over a disk.
    pub struct Defocus as "defocus" {
        required {
            /// A voxel counts if its centre is at most this many voxels away.
            radius: Parameter [0.0..=MAX_RADIUS],
        }
        optional {
            /// What lies beyond the edge. A constant border is 0.
            border: Border = Border::Reflect,
        }
    }
}

impl Operation for Defocus {
    fn offset(&self) -> Offset {
        Offset::Carried.unless_constant(self.border)
    }

    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        let taps = |draw: &Self::Drawn, rank| {
            let is_within = |at| IVec3::from(at).as_dvec3().length() <= draw.radius;
            offsets_within(draw.radius as i32, rank).map(|at| (at, is_within(at).into())).collect()
        };
        blur(step, draws, self.border, |_| self.greatest().radius.floor(), taps)
    }
}

step! {
    /// The mean of trilinear samples, evenly spaced on a segment that is centred on each voxel.
    pub struct MotionBlur as "motion_blur" {
        required {
            /// From the first sample to the last, in voxels.
            length: Parameter [0.0..=2.0 * MAX_RADIUS],
        }
        optional {
            /// The segment's direction, at any length. By default all are about equally likely.
            direction: EachAxis [-1e6..=1e6] = Parameter::normal(0.0, 1.0),
            /// How many samples there are.
            samples: Count [2.0..=256.0] = 9,
            /// What lies beyond the edge. A constant border is 0.
            border: Border = Border::Reflect,
        }
    }
}

impl Operation for MotionBlur {
    fn offset(&self) -> Offset {
        Offset::Carried.unless_constant(self.border)
    }

    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        let taps = |draw: &Self::Drawn, rank| {
            let segment = draw.length * unit(draw.direction, rank);
            let tap = |(sample, z, y, x): (i32, i32, i32, i32)| {
                let place = segment * (f64::from(sample) / f64::from(draw.samples - 1) - 0.5);
                let corner = place.floor() + IVec3::new(z, y, x).as_dvec3();
                let weight = (DVec3::ONE - (corner - place).abs()).element_product();
                (corner.as_ivec3().to_array(), weight)
            };
            iproduct!(0..draw.samples, 0..2, 0..2, 0..2).map(tap).collect()
        };
        let share = |rank| fixed_along_x(self, |draw| draw.direction, rank).unwrap_or(1.0);
        blur(step, draws, self.border, |rank| share(rank) * self.greatest().length / 2.0, taps)
    }
}

step! {
    /// A Gaussian blur with one width along a direction, and another across it.
    ///
    /// A voxel's weight is `exp(−d²/2)`, with `d² = (a / along)² + (b / across)²` for its offsets a
    /// along the direction and b across it. The filter ends at `d = 3`. With `across` under 0.3 an
    /// oblique line misses most voxels' centres, and `motion_blur` suits better.
    pub struct OrientedBlur as "oriented_blur" {
        required {
            /// The standard deviation along the direction, in voxels.
            along: Parameter [0.1..=5.0],
            /// That across it.
            across: Parameter [0.1..=5.0],
        }
        optional {
            /// At any length. By default all directions are about equally likely.
            direction: EachAxis [-1e6..=1e6] = Parameter::normal(0.0, 1.0),
            /// What lies beyond the edge. A constant border is 0.
            border: Border = Border::Reflect,
        }
    }
}

impl Operation for OrientedBlur {
    fn offset(&self) -> Offset {
        Offset::Carried.unless_constant(self.border)
    }

    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        let taps = |draw: &Self::Drawn, rank| {
            let direction = unit(draw.direction, rank);
            let tap = |at: [i32; 3]| {
                let offset = IVec3::from(at).as_dvec3();
                let across = offset.reject_from_normalized(direction).length() / draw.across;
                let distance = (offset.dot(direction) / draw.along).hypot(across);
                (distance <= TRUNCATE).then(|| (at, libm::exp(-0.5 * distance * distance)))
            };
            let radius = TRUNCATE * draw.along.max(draw.across);
            offsets_within(radius as i32, rank).filter_map(tap).collect()
        };
        let widest = self.greatest();
        let sigma = |rank| match fixed_along_x(self, |draw| draw.direction, rank) {
            Some(x) => (widest.along * x).hypot(widest.across * (1.0 - x * x).max(0.0).sqrt()),
            None => widest.along.max(widest.across),
        };
        blur(step, draws, self.border, |rank| TRUNCATE * sigma(rank), taps)
    }
}
