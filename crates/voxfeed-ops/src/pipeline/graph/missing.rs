//! How steps keep clear of missing voxels, which are NaN while a pipeline runs.
//!
//! Statistics and blends leave them out. Any other kernel is given a stand-in for each, and its
//! result is made missing there again. Arrays that cannot have any get none of these launches.

use cubecl::prelude::*;
use voxfeed_io::DataType;
use voxfeed_kernels::{
    combine::Formula,
    pointwise::{Pointwise, Site, Voxels, are_present},
};

use super::{Graph, NamedArray, Node};
use crate::{Result, Role, image::ImageMetadata};

/// The name of these launches in `explain`, where no step has asked for them.
pub(super) const MISSING_VOXELS: &str = "missing voxels";

/// Puts its number in place of a missing voxel.
struct Filled;

#[cube]
impl Pointwise for Filled {
    fn apply(x: Voxels, site: &Site) -> Voxels {
        select_many(are_present(x), x, site.number(0usize))
    }
}

impl Graph {
    pub(super) fn zero_missing(&mut self, x: Node) -> Result<Node> {
        if !self.has_missing(x) {
            return Ok(x);
        }
        let zeros = vec![Some(0.0); self.samples];
        self.pointwise::<Filled>(MISSING_VOXELS, &zeros).fills_missing().on(x)
    }

    /// Makes missing voxels 0, as a batch has them. Each array of floats may get a mask,
    /// `NAME.valid`.
    pub fn fill_missing(&mut self, adds_masks: bool) -> Result<()> {
        for array in self.named.clone() {
            let has_voxels = !matches!(array.role, Role::Points | Role::List);
            if !has_voxels || self.spec(array.node).data_type != DataType::F32 {
                continue;
            }
            if adds_masks {
                let node = self.combine(MISSING_VOXELS, Formula::Present, &[array.node]).mask()?;
                let mask = NamedArray {
                    node,
                    role: Role::Mask,
                    metadata: ImageMetadata::default(),
                    ..array.clone()
                };
                self.name(&format!("{}.valid", array.name), mask);
            }
            let node = self.zero_missing(array.node)?;
            self.name(&array.name.clone(), NamedArray { node, ..array });
        }
        Ok(())
    }
}
