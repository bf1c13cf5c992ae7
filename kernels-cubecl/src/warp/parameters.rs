//! One sample's records of a stage, in registers.

use cubecl::prelude::*;

use super::trace::{DeviceRoute, DeviceRouteExpand, DeviceStage, StageKind, on_voxel};
use crate::{
    memory::table::{float_at, id_at, record_of},
    walk::plane,
};

#[derive(CubeType, Clone)]
#[expand(derive(Clone))]
pub(crate) struct StageParameters {
    /// An image's value beyond a constant border.
    pub fill: f32,
    /// The most that a displacement moves along any axis.
    pub reach: f32,
    /// An affine map's four columns, in fixed point.
    columns: Sequence<i64>,
    /// For each axis, the margin before the grid.
    pub leads: Sequence<i64>,
    /// For each axis, the way from the start of that margin to the last voxel within the border.
    pub spans: Sequence<i64>,
}

#[cube]
impl StageParameters {
    pub fn of(stage: &DeviceStage, words: &[u32], sample: u32) -> StageParameters {
        let record = record_of(words, stage.records, sample);
        let mut columns = Sequence::<i64>::new();
        if comptime!(!matches!(stage.kind, StageKind::Displace | StageKind::Undisplace)) {
            #[unroll]
            for place in 0..12usize {
                columns.push(id_at(words, record + comptime!(1 + 2 * place)));
            }
        }
        let mut leads = Sequence::<i64>::new();
        let mut spans = Sequence::<i64>::new();
        #[unroll]
        for axis in 0..3usize {
            let mut before = 0u32;
            let mut after = 0u32;
            #[unroll]
            for only in 0..stage.margins.len() {
                let margins = record_of(words, stage.margins[only], sample);
                before = words[margins + axis];
                after = words[margins + comptime!(3 + axis)];
            }
            leads.push(on_voxel(before));
            spans.push(on_voxel(before + stage.lengths[axis] - 1 + after));
        }
        StageParameters {
            fill: float_at(words, record),
            reach: float_at(words, record + 1),
            columns,
            leads,
            spans,
        }
    }

    /// Entry `[row, column]` of an affine map. Column 3 is its origin.
    pub fn entry(&self, #[comptime] row: usize, #[comptime] column: usize) -> i64 {
        self.columns[comptime!(3 * column + row)]
    }
}

#[cube]
impl DeviceRoute {
    /// What to load before a run of voxels. The CPU's compiler would load it again after each store.
    /// A GPU's unit has few voxels and few registers, so it loads nothing ahead.
    pub fn preload(&self, sample: u32) -> Sequence<StageParameters> {
        let mut loaded = Sequence::<StageParameters>::new();
        let plane_size = plane::size();
        if comptime!(plane_size == 1) {
            #[unroll]
            for number in 0..self.stages.len() {
                loaded.push(StageParameters::of(&self.stages[number], &self.words, sample));
            }
        }
        loaded
    }
}
