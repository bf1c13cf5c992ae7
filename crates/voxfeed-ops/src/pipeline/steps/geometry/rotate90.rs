use itertools::Itertools;

use crate::pipeline::custom::*;

step! {
    /// Rotates by quarter turns, as `numpy.rot90`.
    ///
    /// Unless the plane is square, the turns must be all odd or all even, and odd ones must fire
    /// for every sample.
    pub struct Rotate90 as "rotate90" {
        optional {
            /// The plane of the rotation. A turn goes from the first axis towards the second.
            axes: Axes = [Axis::Y, Axis::X],
            /// The number of quarter turns.
            turns: Count [-4.0..=4.0] = 0..=3,
        }
    }
}

impl Operation for Rotate90 {
    fn check(&self) -> Result<(), String> {
        self.axes.check(&[2])
    }

    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        let axes = self.axes.numbers(step.grid()?.rank())?;
        let (first, second) = (axes[0], axes[1]);
        let mut rows = [[0.0; 3]; 3];
        let pivot = 3 - first - second;
        (rows[first][second], rows[second][first], rows[pivot][pivot]) = (1.0, -1.0, 1.0);
        let turned = |turns: i32| {
            (0..turns.rem_euclid(4)).fold(Map::IDENTITY, |map, _| map * Map::linear(rows))
        };

        let is_odd = self.turns.values().map(|turns| turns % 2 != 0).all_equal_value();
        step.rearrange(|input| {
            let mut output = input;
            if is_odd != Ok(false) {
                output.swap(first, second);
            }
            if is_odd.is_err() && output != input {
                let reason = format!("odd and even turns of {input:?} cannot share a batch");
                return Err(Error::Invalid(reason));
            }
            Ok(Stage::exact(
                maps(draws, |it| turned(it.turns).centred(output, input)),
                input,
                output,
            ))
        })
    }
}
