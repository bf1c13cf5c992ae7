use voxfeed_kernels::filter::{self, Algebra, Pooling};

use super::{
    IMAGES,
    gaussian_blur::{Bell, MAX_SIGMA},
    separable::{Cuboid, Filters},
};
use crate::pipeline::custom::*;

const MAX_TAPS: usize = 20_001;

step! {
    /// `scipy.ndimage.correlate1d` along each axis in turn.
    pub struct SeparableFilter as "separable_filter" {
        optional {
            /// The taps along z. The one at half their number lies on the voxel.
            z: Vec<f64> = [1.0],
            /// Those along y.
            y: Vec<f64> = [1.0],
            /// Those along x.
            x: Vec<f64> = [1.0],
            /// What lies beyond the edge. A constant border is 0.
            border: Border = Border::Reflect,
        }
    }
}

impl Operation for SeparableFilter {
    fn check(&self) -> Result<(), String> {
        let are_taps = |taps: &&Vec<f64>| {
            (1..=MAX_TAPS).contains(&taps.len()) && taps.iter().all(|&tap| (tap as f32).is_finite())
        };
        let reason = || format!("an axis needs from 1 to {MAX_TAPS} finite taps");
        [&self.z, &self.y, &self.x].iter().all(are_taps).then_some(()).ok_or_else(reason)
    }

    fn offset(&self) -> Offset {
        let gain: f64 =
            [&self.z, &self.y, &self.x].map(|taps| taps.iter().sum::<f64>()).iter().product();
        let offset = match gain {
            _ if (gain - 1.0).abs() < 1e-12 => Offset::Carried,
            _ if gain.abs() < 1e-12 => Offset::Cancelled,
            _ => Offset::Counts,
        };
        offset.unless_constant(self.border)
    }

    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        let taps =
            Filters::new(self, draws, self.border, |it| [&it.z, &it.y, &it.x].map(Vec::clone));
        step.analyse(draws, IMAGES, None, |step, x| {
            if step.form(x).rank() == 2 && self.z != [1.0] {
                return Err(Error::Invalid("a 2D image has no z axis".into()));
            }
            taps.on(step, x)
        })
    }
}

step! {
    /// `scipy.ndimage.gaussian_filter` with an `order`.
    pub struct GaussianDerivative as "gaussian_derivative" {
        required {
            /// The standard deviation, in voxels.
            sigma: PerAxis [0.0..=MAX_SIGMA],
            /// How often it differentiates along each axis.
            order: PerAxis<Count> [0.0..=4.0],
        }
        optional {
            /// Where the filter ends, in standard deviations.
            truncate: Parameter [0.0..=10.0] = 4.0,
            /// What lies beyond the edge. A constant border is 0.
            border: Border = Border::Reflect,
        }
    }
}

impl Operation for GaussianDerivative {
    fn offset(&self) -> Offset {
        let first_axis = 3 - self.order.listed_axes().unwrap_or(3).min(3);
        let differentiates =
            |draw: Self::Drawn| draw.order[first_axis..].iter().any(|&order| order > 0);
        let offset = match [self.least(), self.greatest()].map(differentiates) {
            [true, _] => Offset::Cancelled,
            [_, false] => Offset::Carried,
            _ => Offset::Counts,
        };
        offset.unless_constant(self.border)
    }

    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        let bells = Filters::new(self, draws, self.border, |draw| Bell {
            order: draw.order.map(|order| order as usize),
            ..Bell::new(draw.sigma, draw.truncate)
        });
        step.analyse(draws, IMAGES, None, |step, x| bells.on(step, x))
    }
}

macro_rules! box_filters {
    ($(#[doc = $doc:literal] $step:ident as $name:literal: $algebra:ident,)*) => {$(
        step! {
            #[doc = $doc]
            pub struct $step as $name {
                optional {
                    /// The window's length, in voxels.
                    size: PerAxis<Count> [1.0..=2047.0] = 3,
                    /// What lies beyond the edge. A constant border is 0.
                    border: Border = Border::Reflect,
                }
            }
        }

        impl Operation for $step {
            fn offset(&self) -> Offset {
                Offset::Carried.unless_constant(self.border)
            }

            fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
                let boxes = Filters::new(self, draws, self.border, |draw| Cuboid(draw.size));
                let boxes = boxes.algebra(Algebra::$algebra);
                step.analyse(draws, IMAGES, None, |step, x| match Algebra::$algebra {
                    Algebra::Sum => boxes.on(step, x),
                    _ => step.picking(x, |step, x| boxes.extreme(step, x)),
                })
            }
        }
    )*};
}

box_filters! {
    /// `scipy.ndimage.uniform_filter`.
    UniformFilter as "uniform_filter": Sum,
    /// `scipy.ndimage.minimum_filter`.
    MinimumFilter as "minimum_filter": Least,
    /// `scipy.ndimage.maximum_filter`.
    MaximumFilter as "maximum_filter": Greatest,
}

step! {
    /// Halves each axis, rounding up: scikit-image's `downscale_local_mean` by 2.
    ///
    /// At an odd edge the mean is of the voxels that exist, and missing ones are left out. A label or a mask gets their
    /// most frequent value instead.
    pub struct Downsample as "downsample" {}
}

impl Operation for Downsample {
    fn offset(&self) -> Offset {
        Offset::Carried
    }

    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        step.analyse(draws, IMAGES, None, |step, x| {
            let (x, reduction) = if step.holds_ids(x) {
                (x, Pooling::Mode)
            } else {
                (step.floats(x)?, Pooling::Mean)
            };
            let form = step.form(x);
            let halved = form.with_lengths(form.lengths().map(|length| length.div_ceil(2)));
            step.minding_missing(|step| {
                step.kernel("downsample", &[x], halved, move |x| {
                    filter::downsample(&x[0], reduction)
                })
            })
        })
    }
}
