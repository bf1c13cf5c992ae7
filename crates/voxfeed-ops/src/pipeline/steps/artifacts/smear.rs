use voxfeed_kernels::filter::Recurrence;

use crate::pipeline::custom::*;

step! {
    /// Drags each slice into the next: `out[i] = (1 − alpha)·x[i] + alpha·roll(out[i − 1], shift)`.
    ///
    /// The first slice stays as it is, and the roll wraps around.
    pub struct Smear as "smear" {
        required {
            /// The earlier slices' share.
            alpha: Parameter [0.0..=1.0],
            /// The roll from one slice to the next, in voxels. The entry for `axis` does not count.
            shift: PerAxis<Count> [-1e6..=1e6],
        }
        optional {
            /// The axis to work along. By default it is the first spatial one.
            axis: Option<Axis> = None,
        }
    }
}

impl Operation for Smear {
    fn offset(&self) -> Offset {
        Offset::Carried
    }

    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        step.each_image(|step, x| {
            let (spec, terms) =
                (step.spec(x), |it: &Self::Drawn| (1.0 - it.alpha, it.alpha, it.shift));
            let axis = Axis::or_first(self.axis, spec.rank())?;
            let smear = Recurrence::new(step.table(), spec.lengths(), axis, draws, terms);
            step.filter("recurrence", x, move |x| smear.launch(x))
        })
    }
}
