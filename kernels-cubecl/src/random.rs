//! Random numbers that are a pure function of a key and an index, so no unit holds any state.
//!
//! The bits come from Philox 2×32-10, with the key's high half as the counter's second word. It
//! gives two words, so indices `2n` and `2n + 1` share the counter `n`.

#![allow(missing_docs, reason = "CubeCL's macros add undocumented public items")]

use cubecl::prelude::*;

const PHILOX_MULTIPLIER: u64 = 0xD256_D193;
const PHILOX_KEY_STEP: u32 = 0x9E37_79B9;
/// One over the number of values that 23 bits take.
const UNIFORM_STEP: f32 = 1.0 / (1 << 23) as f32;

/// Standard normal numbers for the indices `first`, `first + 1` and so on, under a 64-bit key.
///
/// `first` must be a multiple of `N`.
#[cube]
pub fn normal<N: Size>(first: u32, key_low: u32, key_high: u32) -> Vector<f32, N> {
    let lanes = N::value();
    let size!(Pairs) = comptime!(lanes.div_ceil(2));
    let (left, right) = philox::<Pairs>(first / 2, key_low, key_high);
    // Box and Muller. An approximate logarithm may be just above 0 near 1, hence the `abs`.
    let radius = (fraction::<Pairs>(left).ln() * Vector::new(2.0f32)).abs().sqrt();
    let (cos, sin) = on_circle::<Pairs>(fraction::<Pairs>(right));
    interleave::<Pairs, N>(first, radius * cos, radius * sin)
}

/// Uniform numbers strictly between 0 and 1 for the indices `first`, `first + 1` and so on, under a
/// 64-bit key.
///
/// `first` must be a multiple of `N`.
#[cube]
pub fn uniform<N: Size>(first: u32, key_low: u32, key_high: u32) -> Vector<f32, N> {
    let lanes = N::value();
    let size!(Pairs) = comptime!(lanes.div_ceil(2));
    let (left, right) = philox::<Pairs>(first / 2, key_low, key_high);
    interleave::<Pairs, N>(first, fraction::<Pairs>(left), fraction::<Pairs>(right))
}

#[cube]
pub(crate) fn uniform_at(index: u32, key_low: u32, key_high: u32) -> f32 {
    uniform::<Const<1>>(index, key_low, key_high).extract(0usize)
}

/// The values for the indices from `first` on, out of those for the even and the odd ones.
#[cube]
fn interleave<Pairs: Size, N: Size>(
    first: u32,
    even: Vector<f32, Pairs>,
    odd: Vector<f32, Pairs>,
) -> Vector<f32, N> {
    let lanes = N::value();
    let alone = select(first & 1 == 0, even.extract(0usize), odd.extract(0usize));
    let mut values = Vector::<f32, N>::new(alone);
    #[unroll]
    for pair in 0..comptime!(lanes / 2) {
        values.insert(comptime!(2 * pair), even.extract(pair));
        values.insert(comptime!(2 * pair + 1), odd.extract(pair));
    }
    values
}

#[cube]
fn philox<N: Size>(first: u32, key_low: u32, key_high: u32) -> (Vector<u32, N>, Vector<u32, N>) {
    let mut left = Vector::<u32, N>::new(first);
    #[unroll]
    for lane in 0..N::value() {
        left.insert(lane, first + lane as u32);
    }
    let mut right = Vector::<u32, N>::new(key_high);
    let mut key = key_low;
    let multiplier = Vector::<u64, N>::new(PHILOX_MULTIPLIER);
    #[unroll]
    for _ in 0..10 {
        // One instruction on a GPU, where CubeCL's `mul_hi` takes a dozen.
        let product = Vector::<u64, N>::cast_from(left) * multiplier;
        left =
            Vector::<u32, N>::cast_from(product >> Vector::new(32u64)) ^ Vector::new(key) ^ right;
        right = Vector::<u32, N>::cast_from(product);
        key += PHILOX_KEY_STEP;
    }
    (left, right)
}

/// The cosine and the sine of 0 to 1 `turns`, to 10⁻⁶. The library's, which serve any angle, take
/// three times as long.
#[cube]
fn on_circle<N: Size>(turns: Vector<f32, N>) -> (Vector<f32, N>, Vector<f32, N>) {
    // Taylor's series, for half of the angle from the half turn.
    let half = (turns - Vector::new(0.5f32)) * Vector::new(core::f32::consts::PI);
    let square = half * half;
    let mut cos = Vector::<f32, N>::new(comptime!(taylor_coefficient(12)));
    let mut sin = Vector::<f32, N>::new(comptime!(taylor_coefficient(13)));
    #[unroll]
    for term in 0..6usize {
        cos = cos * square + Vector::new(comptime!(taylor_coefficient(10 - 2 * term)));
        sin = sin * square + Vector::new(comptime!(taylor_coefficient(11 - 2 * term)));
    }
    sin *= half;
    (sin * sin - cos * cos, sin * cos * Vector::new(-2.0f32))
}

/// The coefficient of that `power` in the series of the cosine, or if it is odd of the sine.
fn taylor_coefficient(power: usize) -> f32 {
    let factorial: f64 = (1..=power).map(|factor| factor as f64).product();
    ([1.0, -1.0][power / 2 % 2] / factorial) as f32
}

/// Random `bits` as a number strictly between 0 and 1.
#[cube]
fn fraction<N: Size>(bits: Vector<u32, N>) -> Vector<f32, N> {
    (Vector::<f32, N>::cast_from(bits >> Vector::new(9u32)) + Vector::new(0.5f32))
        * Vector::new(UNIFORM_STEP)
}
