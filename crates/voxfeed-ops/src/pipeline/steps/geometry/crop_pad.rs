use std::array::from_fn;

use crate::pipeline::{
    custom::*,
    steps::shared::checks::{
        MAX_VALUE, check_fill, check_shape, check_shape_limits, is_set, lengths_of,
    },
};

step! {
    /// Crops or pads each axis to a given length.
    ///
    /// If that changes the shape, the step must fire for every sample.
    pub struct CropPad as "crop_pad" {
        required {
            /// The ZYX or YX lengths of the result.
            shape: Vec<usize>,
        }
        optional {
            /// Where the shorter of input and output lies in the longer: 0 is the start and 1 the
            /// end. A uniform draw from 0 to 1 makes every place equally likely.
            position: EachAxis [0.0..=1.0] = 0.5,
            /// How the array is padded.
            border: Border = Border::Constant,
            /// An image's value beyond a constant border. A label has its fill id, and other arrays
            /// have 0.
            fill: Parameter [-MAX_VALUE..=MAX_VALUE] = 0.0,
        }
    }
}

impl Operation for CropPad {
    fn check(&self) -> Result<(), String> {
        check_shape(&self.shape)?;
        check_fill(self.border, &self.fill)
    }

    fn check_limits(&self) -> Result<(), String> {
        check_shape_limits(&self.shape)
    }

    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        let grid = step.grid()?;
        let (input, output) = (grid.lengths(), lengths_of(&self.shape, grid.rank())?);
        let source = |draw: &Self::Drawn| {
            Map::shift(from_fn(|axis| {
                let spare = input[axis] as f64 - output[axis] as f64;
                let offset = (draw.position[axis] * (spare.abs() + 1.0)).ceil() - 1.0;
                offset.max(0.0).copysign(spare)
            }))
        };
        let stage = Stage::exact(maps(draws, source), input, output);
        let stage = stage.border(Some(self.border)).fills(or_zero(draws, |draw| draw.fill));
        step.warp(Motion::new(stage).keeps_border(is_set(&self.fill)))
    }
}
