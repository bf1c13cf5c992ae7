use std::array::from_fn;

use crate::pipeline::custom::*;

step! {
    /// Reverses axes.
    pub struct Flip as "flip" {
        required {
            /// The axes that are reversed together. To flip them independently, use a step for
            /// each.
            axes: Axes,
        }
    }
}

impl Operation for Flip {
    fn check(&self) -> Result<(), String> {
        self.axes.check(&[1, 2, 3])
    }

    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        let axes = self.axes.numbers(step.grid()?.rank())?;
        let mirror = Map::scale(from_fn(|axis| if axes.contains(&axis) { -1.0 } else { 1.0 }));
        step.rearrange(|lengths| {
            Ok(Stage::exact(maps(draws, |_| mirror.centred(lengths, lengths)), lengths, lengths))
        })
    }
}
