use voxfeed_kernels::filter;

use crate::pipeline::custom::*;

step! {
    /// Sharpens by the Laplacian: `x + strength·(2·rank·x − the sum of the face neighbours)`, with
    /// a `nearest` border.
    pub struct Sharpen as "sharpen" {
        required {
            /// How much of the negated Laplacian is added.
            strength: Parameter [0.0..=100.0],
        }
    }
}

impl Operation for Sharpen {
    fn offset(&self) -> Offset {
        Offset::Carried
    }

    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        step.each_image(|step, x| {
            let sharpen =
                filter::SharpenFilter::new(step.table(), &each_drawn(draws, |it| it.strength));
            step.reaching(Reach::new([1; 3])).filter("stencil", x, move |x| sharpen.launch(x))
        })
    }
}
