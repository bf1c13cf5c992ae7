//! How images of wide types keep their detail in `f32`.
//!
//! Such an image is held as its differences from an offset for each channel. Steps pass the offset
//! on until one cancels it, as a normalisation does. Any step that needs true values gets them.

use cubecl::prelude::*;
use voxfeed_io::DataType;
use voxfeed_kernels::{
    pointwise::{Pointwise, Site, Voxels},
    precision::{OFFSET_LEN, centre},
};

use super::{Extent, Graph, NamedArray, Node, Statistic};
use crate::{Result, pipeline::Border};

pub(super) const OFFSETS: &str = "offsets";

/// What becomes of a constant that is added to each voxel of a step's input.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Offset {
    /// The constant changes the result in some other way, so the step is given true values.
    Counts,
    /// The constant is added to each voxel of the result, as by a blur.
    Carried,
    /// The constant does not change the result, as of a z-score or a derivative.
    Cancelled,
}

impl Offset {
    /// Gives `Counts` if the `border` is constant, since its value does not move with the input,
    /// and else `self`.
    #[must_use]
    pub fn unless_constant(self, border: Border) -> Self {
        if border == Border::Constant { Self::Counts } else { self }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Precision {
    Plain,
    /// The image is still in its wide type.
    Wide,
    /// The image is relative to these offsets.
    Centred(Node),
}

#[derive(PartialEq)]
struct Centring;

/// Adds the offset, which its statistics are.
struct Uncentred;

#[cube]
impl Pointwise for Uncentred {
    fn apply(x: Voxels, site: &Site) -> Voxels {
        x + site.statistic(1usize) + site.statistic(0usize)
    }
}

impl Precision {
    pub fn offsets(self) -> Option<Node> {
        if let Self::Centred(offsets) = self { Some(offsets) } else { None }
    }
}

impl Graph {
    /// `array` as `f32`, if it is still wide.
    pub(super) fn narrowed(&mut self, array: NamedArray) -> Result<NamedArray> {
        if array.precision != Precision::Wide {
            return Ok(array);
        }
        let (x, spec) = (array.node, self.spec(array.node).with_data_type(DataType::F32));
        let [node, offsets] = match self.known(x, &Centring) {
            Some(&[node, offsets]) => [node, offsets],
            _ => {
                let specs = [spec, spec.statistics(OFFSET_LEN)];
                let made =
                    self.launch([OFFSETS, "centring"], &[x], specs, |_, x| Ok(centre(&x[0])?))?;
                self.set_extent(Extent::Statistic(Statistic::Offsets));
                self.nodes[made[1].0].has_missing = false;
                self.shared.push((x, Box::new(Centring), made.into()));
                made
            }
        };
        Ok(NamedArray { node, precision: Precision::Centred(offsets), ..array })
    }

    pub(super) fn with_true_values(&mut self, array: NamedArray) -> Result<NamedArray> {
        let (array, all) = (self.narrowed(array)?, vec![Some(0.0); self.samples]);
        let node = self.uncentred(&array, &all)?;
        Ok(NamedArray { node, precision: Precision::Plain, ..array })
    }

    /// The voxels of `array`, with true values in the samples that have a number.
    pub(super) fn uncentred(
        &mut self,
        array: &NamedArray,
        samples: &[Option<f64>],
    ) -> Result<Node> {
        array.precision.offsets().map_or(Ok(array.node), |offsets| {
            self.pointwise::<Uncentred>(OFFSETS, samples).statistics(offsets).on(array.node)
        })
    }
}
