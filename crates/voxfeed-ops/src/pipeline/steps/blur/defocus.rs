use glam::IVec3;

use crate::pipeline::{
    custom::*,
    steps::shared::{
        directions::offsets_within,
        weighted_blur::{MAX_RADIUS, blur},
    },
};

step! {
    /// Blurs by the mean over a ball, or in 2D over a disk.
    pub struct Defocus as "defocus" {
        required {
            /// The ball's radius: a voxel counts if its centre is at most this many voxels away.
            radius: Parameter [0.0..=MAX_RADIUS],
        }
        optional {
            /// How the array is extended beyond its edge. A constant border is 0.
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
