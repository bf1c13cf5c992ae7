use voxfeed_kernels::skeleton::{self, Thinning};

use crate::pipeline::{custom::*, graph::Objects};

impl Constant for Vec<Thinning> {
    const KIND: &'static str = r#"a list of "zhang_suen", "guo_hall" and "topological""#;
}

step! {
    /// Thins a mask to lines of one voxel. All beyond its edge is background.
    ///
    /// `zhang_suen` and `guo_hall` are OpenCV's `ximgproc.thinning`, for 2D. `topological` also
    /// works in 3D, and keeps components, cavities and tunnels.
    pub struct Thin as "thin" {
        optional {
            /// The methods, each of which runs to its end in turn. An empty list means `zhang_suen`
            /// in 2D, and `topological` in 3D.
            methods: Vec<Thinning> = Vec::new(),
        }
    }
}

impl Operation for Thin {
    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        step.analyse_masks(draws, Objects::MustLieApart, Role::Mask, |step, x| {
            let usual =
                if step.spec(x).rank() == 2 { Thinning::ZhangSuen } else { Thinning::Topological };
            let methods = if self.methods.is_empty() { vec![usual] } else { self.methods.clone() };
            step.mask("thinning", &[x], move |x| skeleton::thin(&x[0], &methods))
        })
    }
}
