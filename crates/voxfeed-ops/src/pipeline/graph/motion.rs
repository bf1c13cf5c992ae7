use std::array::from_fn;

use serde::{Deserialize, Serialize};
use voxfeed_kernels::warp::{AffineMap, Stage, Window};

use super::Node;
use crate::{image::ImageSpec, pipeline::settings::Constant};

/// How labels and masks are resampled. Neither way ever blends two ids.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Labels {
    /// The id of the nearest voxel.
    #[default]
    Nearest,
    /// The id that covers most of the voxel: it has the largest sum of trilinear weights.
    Coverage,
}

/// What a geometric step does to the grid of each sample.
#[derive(Clone, Debug)]
#[must_use]
pub struct Motion {
    pub(super) stage: Stage,
    pub(super) fields: Vec<Node>,
    pub(super) labels: Labels,
    pub(super) keeps_border: bool,
    /// Each sample's window, if voxels are resized under a tent and not resampled along the stage.
    pub(super) windows: Option<Vec<Window>>,
}

impl Motion {
    /// The motion of an affine or exact stage.
    pub fn new(stage: Stage) -> Self {
        let (fields, labels, keeps_border, windows) = Default::default();
        Self { stage, fields, labels, keeps_border, windows }
    }

    /// The motion that stretches each sample's window, between grids of these ZYX lengths.
    pub(in crate::pipeline) fn resize(
        windows: Vec<Window>,
        [input, output]: [[usize; 3]; 2],
    ) -> Self {
        let stage = Stage::affine(windows.iter().map(|it| it.source()).collect(), input, output);
        Self { windows: Some(windows), ..Self::new(stage) }
    }

    /// The motion of a displacement, with its field and gain. Since launches make those, a step
    /// can take its positions from the voxels.
    pub fn displacement(stage: Stage, field: Node, gain: Node) -> Self {
        Self { fields: vec![field, gain], ..Self::new(stage) }
    }

    /// Sets how the motion resamples labels and masks.
    pub fn labels(self, labels: Labels) -> Self {
        Self { labels, ..self }
    }

    /// Sets whether the stage's border counts even where a loader could read the volume's own
    /// voxels instead.
    pub fn keeps_border(self, keeps_border: bool) -> Self {
        Self { keeps_border, ..self }
    }

    pub(super) fn inverse(&self) -> Self {
        let windows = self.windows.as_ref().map(|all| all.iter().map(|it| it.inverse()).collect());
        Self { stage: self.stage.inverse(), windows, ..self.clone() }
    }

    /// The motion's stages for an array of another `spec`, which covers the same space as the grid
    /// of `rank` axes. The first has the border.
    pub(super) fn stages(&self, spec: ImageSpec, rank: usize) -> Vec<Stage> {
        let (input, output, lengths) = (self.stage.input(), self.stage.output(), spec.lengths());
        // Along an axis that it lacks, as a 2D label lacks its stack's z, an array stays as it is.
        let is_flat: [bool; 3] = from_fn(|axis| {
            axis + spec.rank() < 3 && rank == 3 || lengths[axis] == 1 && input[axis] > 1
        });
        if lengths == input && is_flat == [false; 3] {
            return vec![self.stage.clone()];
        }
        let ratios: [f64; 3] = from_fn(|axis| lengths[axis] as f64 / input[axis] as f64);
        let scaled = |axis: usize| (output[axis] as f64 * ratios[axis]).round().max(1.0) as usize;
        let own_output = from_fn(|axis| if is_flat[axis] { 1 } else { scaled(axis) });
        let output_ratios =
            from_fn(|axis| if is_flat[axis] { 1.0 / output[axis] as f64 } else { ratios[axis] });
        let corner = AffineMap::shift([0.5; 3]);
        let to_own = |ratios| corner.inverse() * AffineMap::scale(ratios) * corner;
        let each = |map| vec![map; spec.samples()];
        vec![
            Stage::affine(each(to_own(ratios)), lengths, input).flat(is_flat).edge_of(&self.stage),
            self.stage.clone().border(None),
            Stage::affine(each(to_own(output_ratios).inverse()), output, own_output),
        ]
    }
}

impl Constant for Labels {
    const KIND: &'static str = r#""nearest" or "coverage""#;
}
