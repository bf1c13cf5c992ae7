use voxfeed_kernels::warp::Regrid;

use crate::pipeline::{custom::*, graph::blend_at, steps::shared::checks::check_fixed};

step! {
    /// Blurs by the mean of trilinear zooms about one point, with evenly spaced factors from 1 to
    /// `1 + strength`.
    pub struct ZoomBlur as "zoom_blur" {
        required {
            /// By what share the last zoom enlarges.
            strength: Parameter [0.0..=10.0],
        }
        optional {
            /// The number of zooms, the same for every sample.
            samples: Count [2.0..=64.0] = 9,
            /// The point that stays, from 0 at the first voxel to 1 at the last.
            center: EachAxis [0.0..=1.0] = 0.5,
        }
    }
}

impl Operation for ZoomBlur {
    fn check(&self) -> Result<(), String> {
        check_fixed(self, "samples", |draw| draw.samples)
    }

    fn offset(&self) -> Offset {
        Offset::Carried
    }

    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        let zooms = self.least().samples as usize;
        step.each_image(|step, x| {
            let lengths = step.spec(x).lengths();
            let blend = |draw: &Self::Drawn, zoom: usize, axis: usize, index: usize| {
                let factor = 1.0 + draw.strength * zoom as f64 / (zooms - 1) as f64;
                let centre = draw.center[axis] * (lengths[axis] - 1) as f64;
                blend_at(centre + (index as f64 - centre) / factor)
            };
            let regrid = Regrid::mean(step.table(), [lengths; 2], zooms, draws, blend);
            step.filter("regrid", x, move |x| regrid.launch(x))
        })
    }
}
