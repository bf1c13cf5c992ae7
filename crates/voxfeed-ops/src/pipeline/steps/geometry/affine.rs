use crate::pipeline::{
    custom::*,
    steps::shared::{
        checks::{MAX_VALUE, check_fill, is_set},
        pose::{Pose, check_angles, sources},
    },
};

step! {
    /// Scales, shears, rotates and shifts the content about the centre, in that order.
    ///
    /// Images and fields are trilinear. Angles come in threes, about z, y and x. In 2D there is
    /// one, about z. They are angles in the world, so a ball stays a ball whatever the voxel size.
    pub struct Affine as "affine" {
        optional {
            /// The angles, in degrees. About z, a positive angle turns y towards x; x comes first
            /// and z last.
            rotation: EachAxis [-360.0..=360.0] = 0.0,
            /// The zoom factor. Above 1 the content grows.
            scale: PerAxis [0.02..=50.0] = 1.0,
            /// The angles, in degrees. About z, a shear adds `tan(angle)·x` to y; about y, x to z;
            /// about x, y to z.
            shear: EachAxis [-75.0..=75.0] = 0.0,
            /// The translation, in voxels.
            shift: EachAxis [-1e5..=1e5] = 0.0,
            /// How the array is extended beyond its edge.
            border: Border = Border::Reflect,
            /// An image's value beyond a constant border. A label has its fill id, and other arrays
            /// have 0.
            fill: Parameter [-MAX_VALUE..=MAX_VALUE] = 0.0,
            /// How labels and masks are resampled.
            labels: Labels = Labels::Nearest,
        }
    }
}

impl Operation for Affine {
    fn check(&self) -> Result<(), String> {
        check_angles([&self.rotation, &self.shear])?;
        check_fill(self.border, &self.fill)
    }

    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        let grid = step.grid()?;
        let pose = |it: &Self::Drawn| Pose {
            rotation: it.rotation,
            scale: it.scale,
            shear: it.shear,
            shift: it.shift,
        };
        let stage =
            Stage::affine(sources(step, grid, draws, pose)?, grid.lengths(), grid.lengths());
        let stage = stage.border(Some(self.border)).fills(or_zero(draws, |draw| draw.fill));
        step.warp(Motion::new(stage).labels(self.labels).keeps_border(is_set(&self.fill)))
    }
}
