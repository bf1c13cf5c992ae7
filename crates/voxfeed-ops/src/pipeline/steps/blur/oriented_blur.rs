use glam::IVec3;

use crate::pipeline::{
    custom::*,
    steps::shared::{
        directions::{offsets_within, unit},
        weighted_blur::{blur, fixed_along_x},
    },
};

/// Where an oriented blur ends, in standard deviations.
const TRUNCATE: f64 = 3.0;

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
            /// The standard deviation across the direction, in voxels.
            across: Parameter [0.1..=5.0],
        }
        optional {
            /// The direction, as a vector of any length. By default all directions are about
            /// equally likely.
            direction: EachAxis [-1e6..=1e6] = Parameter::normal(0.0, 1.0),
            /// How the array is extended beyond its edge. A constant border is 0.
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
