use std::f64::consts::PI;

use crate::pipeline::{
    custom::*,
    steps::shared::separable::{Filters, Separable},
};

step! {
    /// A windowed sinc along each axis, which rings at edges as a resampled image does.
    ///
    /// The tap at offset k is `sinc(cutoff·k)·sinc(k / (radius + 1))`, with
    /// `sinc(t) = sin(πt) / πt`. The taps are scaled to a sum of 1.
    pub struct RingingOvershoot as "ringing_overshoot" {
        required {
            /// The highest frequency that passes, in half cycles per voxel.
            cutoff: Parameter [0.05..=1.0],
        }
        optional {
            /// The last offset, in voxels.
            radius: Count [0.0..=64.0] = 4,
            /// How the array is extended beyond its edge. A constant border is 0.
            border: Border = Border::Reflect,
        }
    }
}

impl Operation for RingingOvershoot {
    fn offset(&self) -> Offset {
        Offset::Carried.unless_constant(self.border)
    }

    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        let sinc = |draw: &Self::Drawn| Sinc { cutoff: draw.cutoff, radius: draw.radius };
        let filters = Filters::new(self, draws, self.border, sinc);
        step.each_image(|step, x| filters.on(step, x))
    }
}

#[derive(Clone, PartialEq)]
struct Sinc {
    cutoff: f64,
    radius: i32,
}

impl Separable for Sinc {
    fn radius(&self, _: usize) -> usize {
        self.radius as usize
    }

    fn taps(&self, _: usize) -> Vec<f64> {
        let sinc = |at: f64| if at == 0.0 { 1.0 } else { libm::sin(PI * at) / (PI * at) };
        let tap = |at: f64| sinc(self.cutoff * at) * sinc(at / f64::from(self.radius + 1));
        let taps = (-self.radius..=self.radius).map(f64::from).map(tap);
        let sum: f64 = taps.clone().sum();
        taps.map(|tap| tap / sum).collect()
    }
}
