//! Morphology that keeps ids apart.

use rand::seq::IndexedRandom;
use serde::{Deserialize, Serialize};
use voxfeed_kernels::labels::{IdMorphology, IdOperation};

use super::{Footprint, IDS, channels::only_channels};
use crate::pipeline::custom::*;

/// Each voxel visits its whole footprint.
const MAX_RADIUS: f64 = 10.0;

/// An operation of [`Morphology`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
#[allow(missing_docs, reason = "`Morphology` describes them")]
pub enum Morph {
    Dilate,
    Erode,
    Open,
    Close,
}

impl Constant for Morph {
    const KIND: &'static str = r#""dilate", "erode", "open" or "close""#;
}

impl Constant for Vec<Morph> {
    const KIND: &'static str = r#"a list of "dilate", "erode", "open" and "close""#;
}

impl Morph {
    fn sweeps(self) -> &'static [IdOperation] {
        match self {
            Self::Dilate => &[IdOperation::Grow],
            Self::Erode => &[IdOperation::Shrink],
            Self::Open => &[IdOperation::Shrink, IdOperation::Grow],
            Self::Close => &[IdOperation::Grow, IdOperation::ShrinkGrown],
        }
    }
}

/// Each sample has one of the `possible` operations, and a radius.
fn morph(
    step: &mut Recorder,
    x: Node,
    footprint: Footprint,
    possible: &[Morph],
    draws: &[Option<(Morph, i32)>],
) -> Result<Node> {
    let (form, passes) = (step.form(x), possible.iter().map(|it| it.sweeps().len()).max());
    (0..passes.unwrap_or(0)).try_fold(x, |so_far, pass| {
        let own = |(morph, radius): (Morph, i32)| Some((*morph.sweeps().get(pass)?, radius));
        let sweeps = Vec::from_iter(draws.iter().map(|draw| draw.and_then(own)));
        let spread = IdMorphology::new(step.table(), &sweeps, |&(sweep, radius)| {
            (sweep, footprint.offsets(radius, form.rank()))
        });
        step.kernel("spread", &[so_far, x], form, move |it| spread.launch(&it[0], &it[1]))
    })
}

step! {
    /// Morphology on labels and masks. No id ever takes a voxel from another.
    ///
    /// - `dilate`: a voxel that is 0 takes the greatest other id under the footprint.
    /// - `erode`: a voxel becomes 0 unless all under the footprint have its id.
    /// - `open`: an erosion, then a dilation.
    /// - `close`: a dilation, then an erosion of the voxels that it has added.
    ///
    /// What lies beyond the edge does not count, as in scikit-image.
    pub struct Morphology as "morphology" {
        required {
            /// What it does.
            operation: Morph,
        }
        optional {
            /// The footprint's radius, in voxels.
            radius: Count [0.0..=MAX_RADIUS] = 1,
            /// Its shape.
            footprint: Footprint = Footprint::Ball,
        }
    }
}

impl Operation for Morphology {
    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        let draws = each_drawn(draws, |draw| (draw.operation, draw.radius));
        step.each(IDS, |step, x, role| {
            let morphed = step.sparing_ignored(x, |step, ids| {
                morph(step, ids, self.footprint, &[self.operation], &draws)
            });
            Ok((morphed?, role))
        })
    }
}

step! {
    /// A random operation of `morphology` on the channels of an image that hold masks.
    ///
    /// It roughens an earlier stage's prediction, as in nnU-Net's cascade.
    pub struct RandomBinaryOperator as "random_binary_operator" {
        optional {
            /// Each sample draws one of them.
            operations: Vec<Morph> = [Morph::Dilate, Morph::Erode, Morph::Open, Morph::Close],
            /// The footprint's radius, in voxels.
            radius: Count [0.0..=MAX_RADIUS] = 1,
            /// Its shape.
            footprint: Footprint = Footprint::Ball,
            /// Counted from 0. An empty list means all.
            channels: Vec<usize> = Vec::new(),
        }
    }
}

impl Operation for RandomBinaryOperator {
    fn check(&self) -> Result<(), String> {
        self.operations.first().map(drop).ok_or_else(|| "it needs an operation".into())
    }

    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        let draws = step.draw_more(draws, |draw, rng| {
            (*self.operations.choose(rng).expect("there is an operation"), draw.radius)
        });
        step.each_image(|step, x| {
            let changed = morph(step, x, self.footprint, &self.operations, &draws)?;
            if self.channels.is_empty() {
                return Ok(changed);
            }
            only_channels(step, &draws, &self.channels, [x, changed])
        })
    }
}
