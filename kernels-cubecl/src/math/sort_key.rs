//! Floats as integers that sort alike. Integers compare in one instruction, and leave no doubt
//! about a NaN: it sorts beyond the infinity of its sign.

use cubecl::prelude::*;

#[cube]
pub(crate) fn to_key<N: Size>(value: Vector<f32, N>) -> Vector<i32, N> {
    reverse_negatives(Vector::<i32, N>::reinterpret(value))
}

#[cube]
pub(crate) fn from_key<N: Size>(key: Vector<i32, N>) -> Vector<f32, N> {
    Vector::<f32, N>::reinterpret(reverse_negatives(key))
}

#[cube]
pub(crate) fn key_of(value: f32) -> i32 {
    to_key::<Const<1>>(Vector::new(value)).extract(0usize)
}

#[cube]
pub(crate) fn value_of(key: i32) -> f32 {
    from_key::<Const<1>>(Vector::new(key)).extract(0usize)
}

#[cube]
fn reverse_negatives<N: Size>(bits: Vector<i32, N>) -> Vector<i32, N> {
    // CubeCL extends the sign when it shifts a scalar, but not a vector. This is right either way.
    let is_negative = (bits >> Vector::new(31i32)) & Vector::new(1i32);
    bits ^ (is_negative * Vector::new(i32::MAX))
}
