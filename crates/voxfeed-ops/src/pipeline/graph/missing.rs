//! How steps keep clear of missing voxels, which are NaN while a pipeline runs.
//!
//! Statistics and blends leave them out. Any other kernel is given a stand-in for each, and its
//! result is made missing there again. Arrays that cannot have any get none of these launches.

use cubecl::prelude::*;
use voxfeed_kernels::{
    combine::Formula,
    missing,
    pointwise::{Pointwise, Site, Voxels, all, are_present},
};

use super::{Graph, Meaning, Named, Node, Recorder};
use crate::{DataType, Result, Role};

/// What launches are named after, where no step has asked for them.
const WHAT: &str = "missing voxels";

/// Its number in place of a missing voxel.
struct Filled;

#[cube]
impl Pointwise for Filled {
    fn apply(x: Voxels, site: &Site) -> Voxels {
        select_many(are_present(x), x, site.number(0usize))
    }
}

/// 1 where a voxel is present, and else 0.
struct Presence;

#[cube]
impl Pointwise for Presence {
    fn apply(x: Voxels, _site: &Site) -> Voxels {
        select_many(are_present(x), all(1.0f32), all(0.0f32))
    }
}

impl Graph {
    fn zero_missing(&mut self, x: Node) -> Result<Node> {
        if !self.has_missing(x) {
            return Ok(x);
        }
        let zeros = vec![Some(0.0); self.samples];
        self.pointwise::<Filled>(WHAT, &zeros).fills_missing().on(x)
    }

    /// Makes missing voxels 0, as a batch has them. Each array of floats may get a mask, `NAME.valid`.
    pub fn fill_missing(&mut self, adds_masks: bool) -> Result<()> {
        for array in self.named.clone() {
            let has_voxels = !matches!(array.role, Role::Points | Role::List);
            if !has_voxels || self.form(array.node).data_type != DataType::F32 {
                continue;
            }
            if adds_masks {
                let node = self.mix(WHAT, Formula::Present, &[array.node]).mask()?;
                let mask =
                    Named { node, role: Role::Mask, meaning: Meaning::default(), ..array.clone() };
                self.name(&format!("{}.valid", array.name), mask);
            }
            let node = self.zero_missing(array.node)?;
            self.name(&array.name.clone(), Named { node, ..array });
        }
        Ok(())
    }
}

impl Recorder<'_> {
    /// Whether any voxel of `x` may be missing.
    pub fn has_missing(&self, x: Node) -> bool {
        self.graph.has_missing(x)
    }

    /// Within `record`, launches are given missing voxels as they are: NaNs or infinities. Their
    /// floats may be missing too.
    pub fn minding_missing<T>(&mut self, record: impl FnOnce(&mut Self) -> T) -> T {
        let before = std::mem::replace(&mut self.minds_missing, true);
        let made = record(self);
        self.minds_missing = before;
        made
    }

    /// `x` with the value of the nearest voxel that is present in place of each missing one.
    pub(in crate::pipeline) fn stand_in(&mut self, x: Node) -> Result<Node> {
        if !self.has_missing(x) || self.form(x).data_type != DataType::F32 {
            return Ok(x);
        }
        if let Some(known) = self.graph.nodes[x.0].stand_in {
            return Ok(known);
        }
        let filled = self.stand_in_at(x, x)?;
        self.graph.nodes[x.0].stand_in = Some(filled);
        Ok(filled)
    }

    /// As [`stand_in`](Self::stand_in), for `x` of any type, which is missing where `holes` is.
    pub(super) fn stand_in_at(&mut self, x: Node, holes: Node) -> Result<Node> {
        let (names, form) = ([self.name(), "stand-ins"], self.form(x));
        let [filled] = self.graph.launch(names, &[x, holes], [form], |_, it| {
            Ok([missing::stand_in_at(&it[0], &it[1])?])
        })?;
        self.graph.nodes[filled.0].has_missing = false;
        Ok(filled)
    }

    /// `made`, but missing wherever `source` is, if they have the same lengths. Integers are 0 there.
    pub(in crate::pipeline) fn restore_missing(
        &mut self,
        made: Node,
        source: Node,
    ) -> Result<Node> {
        let (form, own) = (self.form(made), self.form(source));
        let is_alike =
            form.lengths() == own.lengths() && form.samples() == own.samples() && !form.is_open;
        if !self.has_missing(source) || own.data_type != DataType::F32 || !is_alike {
            return Ok(made);
        }
        // The earliest such array serves, so that the steps in between need not be made missing.
        let holes = self.graph.nodes[source.0].holes.unwrap_or(source);
        let [restored] =
            self.graph.launch([self.name(), WHAT], &[made, holes], [form], |_, it| {
                Ok([missing::restore(&it[0], &it[1])?])
            })?;
        let stand_in = Some(made).filter(|&made| !self.has_missing(made));
        let entry = &mut self.graph.nodes[restored.0];
        (entry.stand_in, entry.holes) = (stand_in, stand_in.map(|_| holes));
        Ok(restored)
    }

    /// `x` as `f32` with 0 for each missing voxel, or `x` itself if it has none.
    pub(in crate::pipeline) fn zero_missing(&mut self, x: Node) -> Result<Node> {
        let x = if self.has_missing(x) { self.floats(x)? } else { x };
        self.graph.zero_missing(x)
    }

    /// The mean of `x` under weights, as the mean of a summary. `weigh` multiplies an array by the
    /// weights, whose own mean is 1. If no voxel that is present has a weight, the mean is 0.
    pub(in crate::pipeline) fn weighted_mean(
        &mut self,
        x: Node,
        weigh: impl Fn(&mut Self, Node) -> Result<Node>,
    ) -> Result<Node> {
        let mean =
            |step: &mut Self, x| weigh(step, x).and_then(|it| step.summary(it, Default::default()));
        let filled = self.zero_missing(x)?;
        let sum = mean(self, filled)?;
        if !self.has_missing(x) {
            return Ok(sum);
        }
        let all = vec![Some(0.0); self.graph.samples];
        let presence = self.graph.pointwise::<Presence>(WHAT, &all).fills_missing().on(x)?;
        let (weight, presence) = (mean(self, presence)?, self.extremes(presence)?);
        self.graph.pointwise::<PerWeight>(WHAT, &all).statistics(presence).field(weight).on(sum)
    }
}

/// Divides by its field. A channel in which all voxels are present keeps its bits.
struct PerWeight;

#[cube]
impl Pointwise for PerWeight {
    fn apply(x: Voxels, site: &Site) -> Voxels {
        let (zero, weight) = (all(0.0f32), site.field(0usize));
        let mean = select_many(weight.greater_than(&all(1e-30f32)), x / weight, zero);
        select_many(site.minimum().equal(&zero), mean, x)
    }
}
