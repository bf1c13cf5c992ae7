use voxfeed_kernels::{
    Rank,
    skeleton::{self, Thinning},
};

use super::check_fixed;
use crate::pipeline::{custom::*, graph::Objects};

impl Constant for Vec<Thinning> {
    const KIND: &'static str = r#"a list of "zhang_suen", "guo_hall" and "topological""#;
}

step! {
    /// Thins a mask to lines of one voxel. All beyond its edge is background.
    ///
    /// `zhang_suen` and `guo_hall` are OpenCV's `ximgproc.thinning`, for 2D. `topological` also works
    /// in 3D, and keeps components, cavities and tunnels.
    pub struct Thin as "thin" {
        optional {
            /// Each runs to its end, in turn. An empty list means `zhang_suen` in 2D, and `topological` in 3D.
            methods: Vec<Thinning> = Vec::new(),
        }
    }
}

impl Operation for Thin {
    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        step.analyse_masks(draws, Objects::MustLieApart, Role::Mask, |step, x| {
            let usual =
                if step.form(x).rank() == 2 { Thinning::ZhangSuen } else { Thinning::Topological };
            let methods = if self.methods.is_empty() { vec![usual] } else { self.methods.clone() };
            step.mask("thinning", &[x], move |x| skeleton::thin(&x[0], &methods))
        })
    }
}

step! {
    /// Thins each z slice on its own by `zhang_suen`, so that a thick sheet becomes a surface.
    pub struct MedialSurface as "medial_surface" {}
}

impl Operation for MedialSurface {
    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        step.analyse_masks(draws, Objects::MustLieApart, Role::Mask, |step, x| {
            let shape @ [samples, channels, depth, height, width] = step.form(x).axes;
            step.mask("thinning", &[x], move |x| {
                let slices = x[0].prefix([samples, channels * depth, 1, height, width])?;
                skeleton::thin(&slices, &[Thinning::ZhangSuen])?.prefix(shape)
            })
        })
    }
}

step! {
    /// Removes a skeleton's short lines that lead from a free end to a junction.
    pub struct PruneSpurs as "prune_spurs" {
        required {
            /// The most voxels that such a line has, without the junction.
            length: Count [0.0..=10_000.0],
        }
    }
}

impl Operation for PruneSpurs {
    fn check(&self) -> Result<(), String> {
        check_fixed(self, "length", |draw| draw.length)
    }

    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        step.analyse_masks(draws, Objects::MustLieApart, Role::Mask, |step, x| {
            let (length, rank) = (self.least().length as usize, Rank::new(step.form(x).rank())?);
            step.mask("pruning", &[x], move |x| skeleton::prune_spurs(&x[0], length, rank))
        })
    }
}

step! {
    /// A list of a skeleton's lines between ends and junctions: sample, channel, first point, points.
    ///
    /// The points are in `NAME.points`, in order along each line. A loop repeats its first.
    pub struct Polylines as "polylines" {}
}

impl Operation for Polylines {
    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        step.analyse_masks(draws, Objects::MustLieApart, Role::List, |step, x| {
            let rank = Rank::new(step.form(x).rank())?;
            let paths = step.paths("polylines", x, move |x| skeleton::polylines(x, rank))?;
            Ok(step.with_points(paths))
        })
    }
}
