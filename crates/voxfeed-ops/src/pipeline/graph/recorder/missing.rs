//! How a step keeps its launches clear of missing voxels.

use cubecl::prelude::*;
use voxfeed_io::DataType;
use voxfeed_kernels::{
    missing,
    pointwise::{Pointwise, Site, Voxels, all, are_present},
};

use super::Recorder;
use crate::{
    Result,
    pipeline::graph::{Extent, Node, missing::MISSING_VOXELS},
};

/// Gives 1 where a voxel is present, and else 0.
struct Presence;

#[cube]
impl Pointwise for Presence {
    fn apply(x: Voxels, _site: &Site) -> Voxels {
        select_many(are_present(x), all(1.0f32), all(0.0f32))
    }
}

impl Recorder<'_> {
    /// Whether any voxel of `x` may be missing.
    pub fn has_missing(&self, x: Node) -> bool {
        self.graph.has_missing(x)
    }

    /// Runs `record`, whose launches are given missing voxels as they are: NaNs or infinities. The
    /// floats that they make may be missing too.
    pub fn minding_missing<T>(&mut self, record: impl FnOnce(&mut Self) -> T) -> T {
        let before = std::mem::replace(&mut self.minds_missing, true);
        let made = record(self);
        self.minds_missing = before;
        made
    }

    /// `x` with the value of the nearest voxel that is present in place of each missing one.
    pub(in crate::pipeline) fn stand_in(&mut self, x: Node) -> Result<Node> {
        if !self.has_missing(x) || self.spec(x).data_type != DataType::F32 {
            return Ok(x);
        }
        if let Some(known) = self.graph.nodes[x.0].stand_in {
            return Ok(known);
        }
        let filled = self.stand_in_at(x, x)?;
        self.graph.nodes[x.0].stand_in = Some(filled);
        Ok(filled)
    }

    /// `x`, of any type, with the nearest other voxel in place of each that is missing in
    /// `missing_from`.
    pub(super) fn stand_in_at(&mut self, x: Node, missing_from: Node) -> Result<Node> {
        let (names, spec) = ([self.name(), "stand-ins"], self.spec(x));
        let [filled] = self.graph.launch(names, &[x, missing_from], [spec], |_, it| {
            Ok([missing::stand_in_at(&it[0], &it[1])?])
        })?;
        self.graph.set_extent(Extent::StandIn);
        self.graph.nodes[filled.0].has_missing = false;
        Ok(filled)
    }

    /// `made`, but missing wherever `source` is, if they have the same lengths. Integers are 0
    /// there.
    pub(in crate::pipeline) fn restore_missing(
        &mut self,
        made: Node,
        source: Node,
    ) -> Result<Node> {
        let (spec, own) = (self.spec(made), self.spec(source));
        let is_alike =
            spec.lengths() == own.lengths() && spec.samples() == own.samples() && !spec.is_open;
        if !self.has_missing(source) || own.data_type != DataType::F32 || !is_alike {
            return Ok(made);
        }
        // The earliest such array serves, so that the steps in between need not be made missing.
        let missing_from = self.graph.nodes[source.0].missing_from.unwrap_or(source);
        let [restored] = self.graph.launch(
            [self.name(), MISSING_VOXELS],
            &[made, missing_from],
            [spec],
            |_, it| Ok([missing::restore(&it[0], &it[1])?]),
        )?;
        self.graph.set_extent(Extent::Restore);
        let stand_in = Some(made).filter(|&made| !self.has_missing(made));
        let entry = &mut self.graph.nodes[restored.0];
        (entry.stand_in, entry.missing_from) = (stand_in, stand_in.map(|_| missing_from));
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
        let presence =
            self.graph.pointwise::<Presence>(MISSING_VOXELS, &all).fills_missing().on(x)?;
        let (weight, presence) = (mean(self, presence)?, self.extremes(presence)?);
        self.graph
            .pointwise::<PerWeight>(MISSING_VOXELS, &all)
            .statistics(presence)
            .field(weight)
            .on(sum)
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
