use rand::RngExt;

use crate::pipeline::{
    custom::*,
    steps::shared::pose::{Pose, sources},
};

step! {
    /// Turns a strip that runs along x, and lets it wander sideways:
    /// `out(y, x) = turned(y + u(x), x)`.
    ///
    /// u has a knot from `U(−offset, offset)` every `stride` voxels, and goes from each to the next
    /// by `3t² − 2t³`. The slices of a volume all move alike.
    pub struct StripGeometry as "strip_geometry" {
        optional {
            /// The angle about the centre, in degrees. A positive angle turns y towards x.
            rotation: Parameter [-360.0..=360.0] = 0.0,
            /// The largest sideways offset, in voxels.
            offset: Parameter [0.0..=1e4] = 0.0,
            /// The distance between knots, in voxels.
            stride: Parameter [1.0..=1e6] = 16.0,
            /// How the array is extended beyond its edge. A constant border is 0, or a label's fill
            /// id.
            border: Border = Border::Reflect,
            /// How labels and masks are resampled.
            labels: Labels = Labels::Nearest,
        }
    }
}

impl Operation for StripGeometry {
    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        let grid = step.grid()?;
        let (lengths @ [.., width], rank) = (grid.lengths(), grid.rank());
        let offsets = step.draw_more(draws, |draw, rng| {
            let count = (width as f64 / draw.stride) as usize + 2;
            let knots =
                Vec::from_iter((0..count).map(|_| draw.offset * rng.random_range(-1.0..1.0)));
            let offset = |x: usize| {
                let place = x as f64 / draw.stride;
                let (near, far, t) =
                    (knots[place as usize], knots[place as usize + 1], place.fract());
                near + (far - near) * t * t * (3.0 - 2.0 * t)
            };
            Vec::from_iter((0..width).map(offset))
        });
        let field =
            step.constants(grid.with_channels(rank), width.max(1), |sample, component| {
                offsets[sample].iter().flatten().copied().filter(move |_| component + 2 == rank)
            })?;
        let gain = step.constants(grid.with_channels(1), 1, |_, _| [1.0])?;

        let turns = sources(step, grid, draws, |it| Pose {
            rotation: [it.rotation, 0.0, 0.0],
            ..Pose::AT_REST
        })?;
        let turn = Motion::new(Stage::affine(turns, lengths, lengths).border(Some(self.border)));
        let wander = Stage::displacement(or_zero(draws, |draw| draw.offset), lengths);
        let wander = Motion::displacement(wander.border(Some(self.border)), field, gain);
        step.warp_in_turn(&[turn, wander].map(|motion| motion.labels(self.labels)))
    }
}
