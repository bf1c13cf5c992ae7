use std::array::from_fn;

use rand::RngExt;

use crate::{
    SampleRng,
    pipeline::{
        custom::*,
        steps::shared::{
            checks::{check_shape, check_shape_limits},
            resizing::{Region, resize},
        },
    },
};

/// How many boxes are drawn before the central one is taken.
const ATTEMPTS: usize = 10;

step! {
    /// Cuts out a box of a random size and place, and resizes it: torchvision's `RandomResizedCrop`.
    ///
    /// A box that does not fit is drawn again. After ten such boxes, the step takes the largest
    /// central one whose ratio is allowed. No voxel outside the box counts, and the box is resized
    /// as by `resize`.
    ///
    /// In 3D a second ratio r is drawn, and the box has the share `∛(scale·r²)` of the depth. So
    /// thin stacks and cubes are cropped alike.
    pub struct RandomResizedCrop as "random_resized_crop" {
        required {
            /// The ZYX or YX lengths of the result.
            shape: Vec<usize>,
        }
        optional {
            /// The box's share of the area, or in 3D of the volume.
            scale: Parameter [1e-9..=1.0] = 0.08..1.0,
            /// The box's width over its height, both in voxels.
            ratio: Parameter [1e-3..=1e3] = Parameter::log_uniform(0.75..4.0 / 3.0),
        }
    }
}

impl RandomResizedCrop {
    fn region(&self, first: [f64; 2], grid: ImageSpec, rng: &mut SampleRng) -> Region {
        let lengths = grid.lengths();
        let [depth, height, width] = lengths.map(|length| length as f64);
        let [mut scale, mut ratio] = first;
        for _ in 0..ATTEMPTS {
            let of_depth = match lengths[0] {
                1 => 1.0,
                _ => libm::cbrt(scale * self.ratio.sample(rng).powi(2)),
            };
            let area = height * width * scale / of_depth;
            let size = [depth * of_depth, (area / ratio).sqrt(), (area * ratio).sqrt()].map(whole);
            if (0..3).all(|axis| (1..=lengths[axis]).contains(&size[axis])) {
                return [from_fn(|axis| rng.random_range(0..=lengths[axis] - size[axis])), size];
            }
            (scale, ratio) = (self.scale.sample(rng), self.ratio.sample(rng));
        }
        let [least, greatest] = self.ratio.bounds();
        let size = [depth, height.min(width / least), width.min(height * greatest)];
        let size = size.map(|length| whole(length).max(1));
        [from_fn(|axis| (lengths[axis] - size[axis]) / 2), size]
    }
}

fn whole(length: f64) -> usize {
    length.round_ties_even() as usize
}

impl Operation for RandomResizedCrop {
    fn check(&self) -> Result<(), String> {
        check_shape(&self.shape)
    }

    fn check_limits(&self) -> Result<(), String> {
        check_shape_limits(&self.shape)
    }

    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        resize(step, &self.shape, |step, grid| {
            step.draw_more(draws, |draw, rng| self.region([draw.scale, draw.ratio], grid, rng))
        })
    }
}
