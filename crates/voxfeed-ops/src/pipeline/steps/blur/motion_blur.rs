use glam::{DVec3, IVec3};
use itertools::iproduct;

use crate::pipeline::{
    custom::*,
    steps::shared::{
        directions::unit,
        weighted_blur::{MAX_RADIUS, blur, fixed_along_x},
    },
};

step! {
    /// Blurs by the mean of trilinear samples, evenly spaced on a segment that is centred on each
    /// voxel.
    pub struct MotionBlur as "motion_blur" {
        required {
            /// The distance from the first sample to the last, in voxels.
            length: Parameter [0.0..=2.0 * MAX_RADIUS],
        }
        optional {
            /// The segment's direction, at any length. By default all are about equally likely.
            direction: EachAxis [-1e6..=1e6] = Parameter::normal(0.0, 1.0),
            /// How many points of the segment are averaged.
            samples: Count [2.0..=256.0] = 9,
            /// How the array is extended beyond its edge. A constant border is 0.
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
