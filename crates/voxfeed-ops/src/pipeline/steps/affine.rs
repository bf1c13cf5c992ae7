use super::MAX_VALUE;
use crate::pipeline::custom::*;

step! {
    /// Scales, shears, rotates and shifts the content about the centre, in that order.
    ///
    /// Images and fields are trilinear. Angles come in threes, about z, y and x. In 2D there is
    /// one, about z. They are angles in the world, so a ball stays a ball whatever the voxel size.
    pub struct Affine as "affine" {
        optional {
            /// In degrees. About z, a positive angle turns y towards x; x comes first and z last.
            rotation: EachAxis [-360.0..=360.0] = 0.0,
            /// Above 1 the content grows.
            scale: PerAxis [0.02..=50.0] = 1.0,
            /// In degrees. About z, it adds `tan(angle)·x` to y; about y, x to z; about x, y to z.
            shear: EachAxis [-75.0..=75.0] = 0.0,
            /// In voxels.
            shift: EachAxis [-1e5..=1e5] = 0.0,
            /// What lies beyond the edge.
            border: Border = Border::Reflect,
            /// An image's value beyond a constant border. A label has its fill id, and other arrays have 0.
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

pub(super) fn check_angles(angles: [&EachAxis; 2]) -> Result<(), String> {
    if angles.iter().any(|angles| angles.listed_axes() == Some(2)) {
        return Err("angles are one number or three; a range is { uniform = [low, high] }".into());
    }
    Ok(())
}

/// The numbers of [`Affine`] for one sample.
#[derive(Clone, Copy)]
pub(super) struct Pose {
    pub rotation: [f64; 3],
    pub scale: [f64; 3],
    pub shear: [f64; 3],
    pub shift: [f64; 3],
}

impl Pose {
    pub const AT_REST: Self =
        Self { rotation: [0.0; 3], scale: [1.0; 3], shear: [0.0; 3], shift: [0.0; 3] };

    /// What counts of it in an array of `rank` axes.
    fn within(mut self, rank: usize) -> Self {
        if rank == 2 {
            (self.scale[0], self.shift[0]) = (1.0, 0.0);
            [&mut self.rotation, &mut self.shear]
                .into_iter()
                .for_each(|angles| angles[1..].fill(0.0));
        }
        self
    }

    /// All but the shift.
    fn linear(&self) -> Map {
        let [z, y, x] = [0, 1, 2].map(|axis| Map::rotation(axis, self.rotation[axis].to_radians()));
        let [yx, zx, zy] = self.shear.map(|angle| angle.to_radians().tan());
        let shear = Map::linear([[1.0, zy, zx], [0.0, 1.0, yx], [0.0, 0.0, 1.0]]);
        z * y * x * shear * Map::scale(self.scale)
    }
}

/// For each sample, where each voxel of `grid` comes from.
pub(super) fn sources<D>(
    step: &Recorder,
    grid: Form,
    draws: &[Option<D>],
    pose: impl Fn(&D) -> Pose,
) -> Result<Vec<Map>> {
    let poses = each_drawn(draws, |draw| pose(draw).within(grid.rank()));
    let source = |(pose, linear): (&Option<Pose>, Map)| {
        let forward = pose.map(|pose| Map::shift(pose.shift) * linear);
        forward.map_or(Map::IDENTITY, |it| it.inverse().centred(grid.lengths(), grid.lengths()))
    };
    Ok(poses.iter().zip(step.in_voxels(maps(&poses, Pose::linear))?).map(source).collect())
}

pub(super) fn is_set(fill: &Parameter) -> bool {
    fill.bounds() != [0.0; 2]
}

/// Refuses a fill value that would never be used.
pub(super) fn check_fill(border: Border, fill: &Parameter) -> Result<(), String> {
    if border != Border::Constant && is_set(fill) {
        return Err("fill is for border = \"constant\"".into());
    }
    Ok(())
}
