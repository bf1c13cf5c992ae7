use std::array::from_fn;

use serde::{Deserialize, Serialize};
use voxfeed_kernels::warp::{Affine, Stage};

use super::Node;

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
}

impl Motion {
    /// The motion of an affine or exact stage.
    pub fn new(stage: Stage) -> Self {
        Self { stage, fields: Vec::new(), labels: Labels::default(), keeps_border: false }
    }

    /// The motion of a displacement, with its field and gain. Since launches make those, a step
    /// can take its positions from the voxels.
    pub fn displacement(stage: Stage, field: Node, gain: Node) -> Self {
        Self { fields: vec![field, gain], ..Self::new(stage) }
    }

    /// How it resamples labels and masks.
    pub fn labels(self, labels: Labels) -> Self {
        Self { labels, ..self }
    }

    /// Whether its border counts even where a loader could read the volume's own voxels instead.
    pub fn keeps_border(self, keeps_border: bool) -> Self {
        Self { keeps_border, ..self }
    }

    pub(super) fn inverse(&self) -> Self {
        Self { stage: self.stage.inverse(), ..self.clone() }
    }

    /// Its stages for an array of other `lengths`, which covers the same space as the grid.
    pub(super) fn stages(&self, lengths: [usize; 3], samples: usize) -> Vec<Stage> {
        let (input, output) = (self.stage.input(), self.stage.output());
        if lengths == input {
            return vec![self.stage.clone()];
        }
        let ratios: [f64; 3] = from_fn(|axis| lengths[axis] as f64 / input[axis] as f64);
        let own_output = from_fn(|axis| match lengths[axis] {
            // A 2D array beside a volume stays 2D.
            1 => 1,
            _ => (output[axis] as f64 * ratios[axis]).round().max(1.0) as usize,
        });
        let corner = Affine::shift([0.5; 3]);
        let to_own = corner.inverse() * Affine::scale(ratios) * corner;
        vec![
            Stage::affine(vec![to_own; samples], lengths, input).edge_of(&self.stage),
            self.stage.clone().border(None),
            Stage::affine(vec![to_own.inverse(); samples], output, own_output),
        ]
    }
}
