//! Rotation, scale, shear and shift as one map.

use crate::pipeline::custom::*;

pub fn check_angles(angles: [&EachAxis; 2]) -> Result<(), String> {
    if angles.iter().any(|angles| angles.listed_axes() == Some(2)) {
        return Err("angles are one number or three; a range is { uniform = [low, high] }".into());
    }
    Ok(())
}

/// The numbers of an affine transform for one sample.
#[derive(Clone, Copy)]
pub struct Pose {
    pub rotation: [f64; 3],
    pub scale: [f64; 3],
    pub shear: [f64; 3],
    pub shift: [f64; 3],
}

impl Pose {
    pub const AT_REST: Self =
        Self { rotation: [0.0; 3], scale: [1.0; 3], shear: [0.0; 3], shift: [0.0; 3] };

    /// The part of the pose that counts in an array of `rank` axes.
    fn within(mut self, rank: usize) -> Self {
        if rank == 2 {
            (self.scale[0], self.shift[0]) = (1.0, 0.0);
            [&mut self.rotation, &mut self.shear]
                .into_iter()
                .for_each(|angles| angles[1..].fill(0.0));
        }
        self
    }

    /// The map of all but the shift.
    fn linear(&self) -> Map {
        let [z, y, x] = [0, 1, 2].map(|axis| Map::rotation(axis, self.rotation[axis].to_radians()));
        let [yx, zx, zy] = self.shear.map(|angle| angle.to_radians().tan());
        let shear = Map::linear([[1.0, zy, zx], [0.0, 1.0, yx], [0.0, 0.0, 1.0]]);
        z * y * x * shear * Map::scale(self.scale)
    }
}

/// For each sample, where each voxel of `grid` comes from.
pub fn sources<D>(
    step: &Recorder,
    grid: ImageSpec,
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
