//! Morphology that keeps ids apart.

use serde::{Deserialize, Serialize};
use voxfeed_kernels::labels::{IdMorphology, IdOperation};

use super::footprint::Footprint;
use crate::pipeline::custom::*;

/// Each voxel visits its whole footprint.
pub const MAX_ID_RADIUS: f64 = 10.0;

/// An operation of [`Morphology`](crate::pipeline::steps::Morphology).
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

/// Applies each sample's operation, which is one of the `possible`, with its radius.
pub fn morph(
    step: &mut Recorder,
    x: Node,
    footprint: Footprint,
    possible: &[Morph],
    draws: &[Option<(Morph, i32)>],
) -> Result<Node> {
    let (spec, passes) = (step.spec(x), possible.iter().map(|it| it.sweeps().len()).max());
    (0..passes.unwrap_or(0)).try_fold(x, |so_far, pass| {
        let own = |(morph, radius): (Morph, i32)| Some((*morph.sweeps().get(pass)?, radius));
        let sweeps = Vec::from_iter(draws.iter().map(|draw| draw.and_then(own)));
        let spread = IdMorphology::new(step.table(), &sweeps, |&(sweep, radius)| {
            (sweep, footprint.offsets(radius, spec.rank()))
        });
        let radius = sweeps.iter().flatten().map(|&(_, radius)| radius as usize).max().unwrap_or(0);
        step.reaching(Reach::new([radius; 3]))
            .kernel("spread", &[so_far, x], spec, move |it| spread.launch(&it[0], &it[1]))
    })
}
