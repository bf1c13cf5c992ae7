//! The device's side of a [`Route`](super::Route).
//!
//! A position is three fixed-point numbers with 32 bits after the point, so its precision does not
//! depend on an array's size. Every lookup clamps it, so no position can read out of bounds.

use cubecl::prelude::*;

use super::{cell::BlendCell, parameters::StageParameters};
use crate::{
    Border,
    math::{border::modulo, missing::is_present, rounding::rounded},
    memory::table::{id_at, record_of},
};

pub(crate) const ONE: i64 = 1 << 32;
const HALF: i64 = ONE / 2;
pub(super) const FRACTION_STEP: f32 = 1.0 / ONE as f32;
/// A record is a fill value, and then a reach or an affine map's four columns.
pub(super) const AFFINE_WORDS: usize = 24;
/// Inverting a field whose slope is at most 0.8 leaves an error of 0.8 to this power.
const INVERSE_ROUNDS: u32 = 64;
const INVERSE_TOLERANCE: i64 = ONE >> 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum StageKind {
    Exact,
    Shift,
    Affine,
    Displace,
    Undisplace,
}

/// A route in a kernel. Its stages run from the output back to the input.
#[derive(CubeType, CubeLaunch)]
pub(crate) struct DeviceRoute {
    pub words: Box<[u32]>,
    pub stages: Sequence<DeviceStage>,
    /// The records of each sample's id beyond a constant border, if there are any.
    fill_ids: Sequence<u32>,
}

/// A stage in a kernel.
#[derive(CubeType, CubeLaunch)]
pub(crate) struct DeviceStage {
    pub records: u32,
    /// The lengths of the stage's input.
    pub lengths: Sequence<u32>,
    /// The records of each sample's margins around that input, if it has any.
    pub margins: Sequence<u32>,
    /// One field for a displacement, or else none.
    pub fields: Sequence<DisplacementField>,
    #[cube(comptime)]
    pub kind: StageKind,
    #[cube(comptime)]
    border: Option<Border>,
    #[cube(comptime)]
    flat_axes: [bool; 3],
}

#[derive(CubeType, CubeLaunch)]
pub(crate) struct DisplacementField {
    values: Box<[f32]>,
    gains: Box<[f32]>,
    pub lengths: Sequence<u32>,
    #[cube(comptime)]
    components: usize,
}

/// What constant borders on the way have done to a voxel.
#[derive(CubeType)]
pub(crate) struct BorderFill {
    /// The share of a blend that comes from the input.
    pub coverage: f32,
    /// The rest of that blend.
    pub filled: f32,
    /// Whether the nearest voxel is a fill value, and which.
    pub is_outside: bool,
    pub fill: f32,
}

#[cube]
pub(super) fn to_fixed(value: f32) -> i64 {
    (value * comptime!(ONE as f32)) as i64
}

#[cube]
pub(super) fn to_float(fixed: i64) -> f32 {
    fixed as f32 * FRACTION_STEP
}

#[cube]
pub(super) fn on_voxel(index: u32) -> i64 {
    (index as i64) << 32
}

#[cube]
pub(crate) fn position_of(z: u32, y: u32, x: u32) -> Array<i64> {
    let mut position = Array::<i64>::new(3usize);
    position[0usize] = on_voxel(z);
    position[1usize] = on_voxel(y);
    position[2usize] = on_voxel(x);
    position
}

#[cube]
pub(super) fn copy_of(position: &Array<i64>) -> Array<i64> {
    let mut copy = Array::<i64>::new(3usize);
    #[unroll]
    for axis in 0..3usize {
        copy[axis] = position[axis];
    }
    copy
}

#[cube]
impl BorderFill {
    /// The blend of the input's `value` with the borders. The input is relative to `offset`.
    pub fn blend<F: Float>(&self, value: F, offset: F) -> F {
        let coverage = F::cast_from(self.coverage);
        let covered = select(self.coverage == 0.0, F::new(0.0f32), coverage * value);
        let filled = F::cast_from(self.filled) - (F::new(1.0f32) - coverage) * offset;
        // As between voxels, the nearest side decides whether the blend is missing.
        let is_filled = self.is_outside && !is_present::<F>(value);
        let blend = select(is_filled, F::cast_from(self.fill) - offset, covered + filled);
        select(self.coverage == 1.0, value, blend)
    }
}

#[cube]
impl DeviceRoute {
    /// What a voxel that is not blended gets beyond the constant border of `edge`.
    pub fn fill<T: Numeric>(&self, sample: u32, edge: &BorderFill, offset: f32) -> T {
        let mut fill = rounded::<f32, T>(edge.fill - offset);
        #[unroll]
        for only in 0..self.fill_ids.len() {
            fill = rounded::<i64, T>(id_at(
                &self.words,
                record_of(&self.words, self.fill_ids[only], sample),
            ));
        }
        fill
    }

    /// Takes `position` from a voxel of the output to the input, through every border. `loaded` is
    /// the sample's [`preload`](Self::preload).
    pub fn trace(
        &self,
        sample: u32,
        loaded: &Sequence<StageParameters>,
        position: &mut Array<i64>,
    ) -> BorderFill {
        let mut coverage = 1.0f32;
        let mut filled = 0.0f32;
        let mut is_outside = false;
        let mut fill = 0.0f32;
        let count = loaded.len();
        let is_on_voxel = comptime!(std::cell::Cell::new(true));
        #[unroll]
        for number in 0..self.stages.len() {
            let stage = &self.stages[number];
            let parameters = if comptime!(count == 0) {
                StageParameters::of(stage, &self.words, sample)
            } else {
                loaded[number].clone()
            };
            stage.follow(&parameters, sample, position, comptime!(is_on_voxel.get()));
            comptime!(is_on_voxel.set(is_on_voxel.get() && stage.kind == StageKind::Exact));

            let mut share = 1.0f32;
            let mut leaves = false;
            #[unroll]
            for axis in 0..3usize {
                if comptime!(stage.border == Some(Border::Constant)) {
                    let (place, last) =
                        (position[axis] + parameters.leads[axis], parameters.spans[axis]);
                    let beyond = (-place).max(place - last).clamp(0, ONE);
                    share *= 1.0 - to_float(beyond);
                    leaves = leaves || place < -HALF || place >= last + HALF;
                }
                stage.cross_border(&parameters, position, axis);
            }
            if comptime!(stage.border == Some(Border::Constant)) {
                let own_fill = parameters.fill;
                filled += coverage * (1.0 - share) * own_fill;
                coverage *= share;
                fill = select(is_outside, fill, own_fill);
                is_outside = is_outside || leaves;
            }
        }
        BorderFill { coverage, filled, is_outside, fill }
    }
}

/// Where `place` lies on the way there and back between two mirrors, and the length of one way.
#[cube]
fn round_trip(place: i64, last: i64, #[comptime] overhang: i64) -> (i64, i64) {
    let span = (last + 2 * overhang).max(1);
    (modulo::<i64>(place + overhang, 2 * span), span)
}

/// How far beyond the outermost voxel centres a border's mirror stands, if it has one.
fn overhang_of(border: Option<Border>) -> Option<i64> {
    match border? {
        Border::Reflect => Some(HALF),
        Border::Mirror => Some(0),
        _ => None,
    }
}

/// Takes `place` through a border. Blending at the folded position equals folding each of the
/// blended voxels.
#[cube]
fn fold(place: i64, last: i64, #[comptime] border: Border) -> i64 {
    let mut folded = place.clamp(0, last);
    if comptime!(!matches!(border, Border::Nearest | Border::Constant)) && folded != place {
        if comptime!(border == Border::Wrap) {
            folded = modulo::<i64>(place, last + ONE);
        } else {
            let overhang = comptime!(overhang_of(Some(border)).unwrap_or(0));
            let (phase, span) = round_trip(place, last, overhang);
            folded = (phase.min(2 * span - phase) - overhang).clamp(0, last);
        }
    }
    folded
}

#[cube]
impl DeviceStage {
    /// Takes `position` through the border along `axis`, and returns -1 if that mirrors it, or else 1.
    pub fn cross_border(
        &self,
        parameters: &StageParameters,
        position: &mut Array<i64>,
        #[comptime] axis: usize,
    ) -> f32 {
        let (lead, last) = (parameters.leads[axis], parameters.spans[axis]);
        let place = position[axis] + lead;
        let mut sign = 1.0f32;
        if comptime!(self.border.is_some()) {
            position[axis] = fold(place, last, comptime!(self.border.unwrap_or_default())) - lead;
        }
        if comptime!(overhang_of(self.border).is_some()) {
            let overhang = comptime!(overhang_of(self.border).unwrap_or(0));
            let (phase, span) = round_trip(place, last, overhang);
            sign = select(phase > span, -1.0f32, 1.0f32);
        }
        sign
    }

    /// Moves `position`, whatever the border.
    pub fn follow(
        &self,
        parameters: &StageParameters,
        sample: u32,
        position: &mut Array<i64>,
        #[comptime] is_on_voxel: bool,
    ) {
        let from = copy_of(&*position);
        if comptime!(self.kind == StageKind::Shift) {
            #[unroll]
            for row in 0..3usize {
                position[row] += parameters.entry(row, 3usize);
            }
        } else if comptime!(matches!(self.kind, StageKind::Exact | StageKind::Affine)) {
            #[unroll]
            for row in 0..3usize {
                let mut sum = parameters.entry(row, 3usize);
                #[unroll]
                for column in 0..3usize {
                    let factor = parameters.entry(row, column);
                    sum += factor * (from[column] >> 32);
                    if comptime!(!is_on_voxel) {
                        sum += ((factor >> 6) * ((from[column] as u32) >> 8) as i64) >> 18;
                    }
                }
                position[row] = if comptime!(self.flat_axes[row]) { 0i64.runtime() } else { sum };
            }
        } else {
            let reach = parameters.reach;
            if reach > 0.0 {
                let field = &self.fields[0usize];
                if comptime!(self.kind == StageKind::Displace) {
                    let shift = field.at(sample, &from, reach, is_on_voxel);
                    #[unroll]
                    for axis in 0..3usize {
                        position[axis] += to_fixed(shift[axis]);
                    }
                } else {
                    for _ in 0..INVERSE_ROUNDS {
                        let shift = field.at(sample, &*position, reach, false);
                        let mut change = 0i64;
                        #[unroll]
                        for axis in 0..3usize {
                            let next = from[axis] - to_fixed(shift[axis]);
                            change = change.max((next - position[axis]).abs());
                            position[axis] = next;
                        }
                        if change < INVERSE_TOLERANCE {
                            break;
                        }
                    }
                }
            }
        }
    }
}

#[cube]
impl DisplacementField {
    /// The ZYX displacement, which is linear between voxels and constant beyond them.
    pub fn at(
        &self,
        sample: u32,
        position: &Array<i64>,
        reach: f32,
        #[comptime] is_on_voxel: bool,
    ) -> Sequence<f32> {
        let cell = BlendCell::new(position, &self.lengths, false);
        let len = self.lengths[0usize] * self.lengths[1usize] * self.lengths[2usize];
        let mut shift = Sequence::<f32>::new();
        if comptime!(self.components == 2) {
            shift.push(0.0f32.runtime());
        }
        #[unroll]
        for component in 0..self.components {
            let base = (sample * comptime!(self.components as u32) + component as u32) * len;
            let value = if is_on_voxel {
                self.values[(base + cell.corner(0usize)) as usize]
            } else {
                cell.blend(&self.values, base)
            };
            // `max` also turns a NaN into a number.
            shift.push((value * self.gains[sample as usize]).max(-reach).min(reach));
        }
        shift
    }
}
