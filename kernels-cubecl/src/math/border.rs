use cubecl::prelude::*;
use serde::{Deserialize, Serialize};

/// What a filter or a warp finds beyond the edge of a row `a b c d`. The names and meanings are
/// SciPy's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Border {
    /// `c b a | a b c d | d c b`
    #[default]
    Reflect,
    /// `d c b | a b c d | c b a`
    Mirror,
    /// `a a a | a b c d | d d d`
    Nearest,
    /// `0 0 0 | a b c d | 0 0 0`
    Constant,
    /// `b c d | a b c d | a b c`
    Wrap,
}

/// The index on an axis of `length` that `index` stands for. A constant border gives the nearest.
#[cube]
pub(crate) fn fold(index: i32, length: u32, #[comptime] border: Border) -> u32 {
    let last = length as i32 - 1;
    let mut folded = index.clamp(0, last);
    if comptime!(!matches!(border, Border::Nearest | Border::Constant)) && folded != index {
        if comptime!(border == Border::Wrap) {
            folded = modulo::<i32>(index, last + 1);
        } else {
            // A reflection repeats the edge, and a mirror does not.
            let repeats = comptime!(i32::from(border == Border::Reflect));
            let period = (2 * (last + repeats)).max(1);
            let phase = modulo::<i32>(index, period);
            folded = select(phase > last, period - repeats - phase, phase);
        }
    }
    folded as u32
}

/// Whether `index` has a voxel, which beyond a constant border it has not.
#[cube]
pub(crate) fn exists(index: i32, length: u32, #[comptime] border: Border) -> bool {
    if comptime!(border == Border::Constant) { (index as u32) < length } else { true.runtime() }
}

/// The remainder of `value / period` that is not negative.
#[cube]
pub(crate) fn modulo<I: Int>(value: I, period: I) -> I {
    let remainder = value % period;
    select(remainder < I::from_int(0), remainder + period, remainder)
}
