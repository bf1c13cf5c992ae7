use std::array::from_fn;

use voxfeed_kernels::DeviceArray;

use super::{
    MAX_VALUE,
    affine::{check_fill, is_set},
};
use crate::pipeline::custom::*;

const MAX_LENGTH: usize = 1 << 24;

step! {
    /// Crops or pads each axis to a given length.
    ///
    /// If that changes the shape, it must fire for every sample.
    pub struct CropPad as "crop_pad" {
        required {
            /// The ZYX or YX lengths of the result.
            shape: Vec<usize>,
        }
        optional {
            /// Where the shorter lies in the longer: 0 is the start and 1 the end. A uniform draw
            /// from 0 to 1 makes every place equally likely.
            position: EachAxis [0.0..=1.0] = 0.5,
            /// What the padding is.
            border: Border = Border::Constant,
            /// An image's value beyond a constant border. A label has its fill id, and other arrays have 0.
            fill: Parameter [-MAX_VALUE..=MAX_VALUE] = 0.0,
        }
    }
}

impl Operation for CropPad {
    fn check(&self) -> Result<(), String> {
        check_shape(&self.shape)?;
        check_fill(self.border, &self.fill)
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

pub(super) fn check_shape(shape: &[usize]) -> Result<(), String> {
    if !(2..=3).contains(&shape.len()) || !shape.iter().all(|it| (1..=MAX_LENGTH).contains(it)) {
        return Err(format!("shape must be 2 or 3 lengths from 1 to 2^24, not {shape:?}"));
    }
    let len = DeviceArray::checked_len(from_fn(|axis| shape.get(axis).copied().unwrap_or(1)));
    len.map(drop).map_err(|_| format!("{shape:?} is past the limit of 2^31 voxels"))
}

/// `shape` as ZYX, if it suits an array of that `rank`.
pub(super) fn lengths_of(shape: &[usize], rank: usize) -> Result<[usize; 3]> {
    if shape.len() != rank {
        return Err(Error::Invalid(format!("a {rank}D array cannot become {shape:?}")));
    }
    let mut lengths = [1; 3];
    lengths[3 - rank..].copy_from_slice(shape);
    Ok(lengths)
}
