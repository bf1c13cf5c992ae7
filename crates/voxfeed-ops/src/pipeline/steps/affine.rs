use super::MAX_VALUE;
use crate::pipeline::custom::*;

step! {
    /// Scales, shears, rotates and shifts the content about the centre, in that order.
    ///
    /// Images and fields are trilinear. Angles come in threes, about z, y and x. In 2D there is
    /// one, about z.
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
            /// An image's value beyond a constant border. Other arrays have 0.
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
        let source = |it: &Self::Drawn| source(grid, it.rotation, it.scale, it.shear, it.shift);
        let stage = Stage::affine(maps(draws, source), grid.lengths(), grid.lengths());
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

/// Where each voxel of `grid` comes from.
pub(super) fn source(
    grid: Form,
    rotation: [f64; 3],
    mut scale: [f64; 3],
    shear: [f64; 3],
    mut shift: [f64; 3],
) -> Map {
    let mut angles = [rotation, shear].map(|it| it.map(f64::to_radians));
    if grid.rank() == 2 {
        (scale[0], shift[0]) = (1.0, 0.0);
        angles.iter_mut().for_each(|angles| angles[1..].fill(0.0));
    }
    let [z, y, x] = [0, 1, 2].map(|axis| Map::rotation(axis, angles[0][axis]));
    let [yx, zx, zy] = angles[1].map(f64::tan);
    let shear = Map::linear([[1.0, zy, zx], [0.0, 1.0, yx], [0.0, 0.0, 1.0]]);
    let forward = Map::shift(shift) * z * y * x * shear * Map::scale(scale);
    forward.inverse().centred(grid.lengths(), grid.lengths())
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
