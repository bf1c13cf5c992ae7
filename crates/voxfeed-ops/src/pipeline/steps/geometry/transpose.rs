use std::array::from_fn;

use crate::pipeline::custom::*;

step! {
    /// Swaps or reorders axes.
    ///
    /// If that changes the shape, the step must fire for every sample.
    pub struct Transpose as "transpose" {
        required {
            /// Two axes are swapped. Three are the new order, as for `numpy.transpose`.
            axes: Axes,
        }
    }
}

impl Operation for Transpose {
    fn check(&self) -> Result<(), String> {
        self.axes.check(&[2, 3])
    }

    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        let mut order = [0, 1, 2];
        match self.axes.numbers(step.grid()?.rank())?[..] {
            [first, second] => order.swap(first, second),
            ref all => order.copy_from_slice(all),
        }
        let source = Map::linear(from_fn(|row| order.map(|axis| f64::from(axis == row))));
        step.rearrange(|input| {
            Ok(Stage::exact(maps(draws, |_| source), input, order.map(|axis| input[axis])))
        })
    }
}
