//! The mean, the least and the greatest value in a box.

use voxfeed_kernels::filter::Algebra;

use crate::pipeline::{
    custom::*,
    steps::shared::{
        roles::IMAGES,
        separable::{Cuboid, Filters},
    },
};

macro_rules! box_filters {
    ($(#[doc = $doc:literal] $step:ident as $name:literal: $algebra:ident,)*) => {$(
        step! {
            #[doc = $doc]
            pub struct $step as $name {
                optional {
                    /// The window's length, in voxels.
                    size: PerAxis<Count> [1.0..=2047.0] = 3,
                    /// How the array is extended beyond its edge. A constant border is 0.
                    border: Border = Border::Reflect,
                }
            }
        }

        impl Operation for $step {
            fn offset(&self) -> Offset {
                Offset::Carried.unless_constant(self.border)
            }

            fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
                let boxes = Filters::new(self, draws, self.border, |draw| Cuboid(draw.size));
                let boxes = boxes.algebra(Algebra::$algebra);
                step.analyse(draws, IMAGES, None, |step, x| match Algebra::$algebra {
                    Algebra::Sum => boxes.on(step, x),
                    _ => step.picking(x, |step, x| boxes.extreme(step, x)),
                })
            }
        }
    )*};
}

box_filters! {
    /// The mean in a window: `scipy.ndimage.uniform_filter`.
    UniformFilter as "uniform_filter": Sum,
    /// The least value in a window: `scipy.ndimage.minimum_filter`.
    MinimumFilter as "minimum_filter": Least,
    /// The greatest value in a window: `scipy.ndimage.maximum_filter`.
    MaximumFilter as "maximum_filter": Greatest,
}
