//! Conversions to and from a type that may be a float of 16 bits.
//!
//! Where a processor has no instruction for one, LLVM calls the system's libgcc. That has `f64` to
//! `f16` only from GCC 12 on, and `bf16` from GCC 13 on. Without them a kernel fails to link, and
//! CubeCL skips its launch with no error. So on the CPU these conversions avoid libgcc.

use cubecl::prelude::*;

use crate::memory::{BF16, F16, F64};

/// The bits of the `bf16` that is nearest to the `f32` with these `bits`, ties to even.
#[cube]
pub(crate) fn bf16_bits<N: Size>(bits: Vector<u32, N>) -> Vector<u16, N> {
    let high = bits >> Vector::new(16u32);
    let nearest =
        (bits + Vector::new(0x7fffu32) + (high & Vector::new(1u32))) >> Vector::new(16u32);
    // Rounding would turn some NaNs into infinity or zero.
    let is_nan = (bits & Vector::new(0x7fff_ffffu32)).greater_than(&Vector::new(0x7f80_0000u32));
    Vector::cast_from(select_many(is_nan, high | Vector::new(0x40u32), nearest))
}

/// Whether this kernel cannot leave the conversion from `F` to `T` to LLVM.
#[cube]
fn needs_libgcc<F: Numeric, T: Numeric>() -> comptime_type!(bool) {
    let hardware = comptime::hardware_properties();
    let (from, to) = (elem_type_of::<F>(), elem_type_of::<T>());
    comptime!(
        hardware.num_cpu_cores.is_some() && from != to && (to == BF16 || [from, to] == [F64, F16])
    )
}

/// `values as T`, lane by lane.
#[cube]
pub(crate) fn rounded_lanes<T: Numeric, N: Size>(values: Vector<f32, N>) -> Vector<T, N> {
    let avoids_libgcc = needs_libgcc::<f32, T>();
    if avoids_libgcc {
        Vector::<T, N>::reinterpret(bf16_bits::<N>(Vector::<u32, N>::reinterpret(values)))
    } else {
        Vector::cast_from(values)
    }
}

/// `values as f32`, lane by lane.
///
/// LLVM carries a vector of `bf16` across a branch as `f32`s, and would call libgcc to round it back.
#[cube]
pub(crate) fn widened_lanes<T: Numeric, N: Size>(values: Vector<T, N>) -> Vector<f32, N> {
    let avoids_libgcc = needs_libgcc::<f32, T>();
    if avoids_libgcc {
        let bits = Vector::<u32, N>::cast_from(Vector::<u16, N>::reinterpret(values));
        Vector::<f32, N>::reinterpret(bits << Vector::new(16u32))
    } else {
        Vector::cast_from(values)
    }
}

/// `value as T`.
#[cube]
pub(crate) fn rounded<F: Numeric, T: Numeric>(value: F) -> T {
    let avoids_libgcc = needs_libgcc::<F, T>();
    if avoids_libgcc {
        let odd = to_odd(f64::cast_from(value));
        rounded_lanes::<T, Const<1>>(Vector::new(odd)).extract(0usize)
    } else {
        T::cast_from(value)
    }
}

/// `value`, or its odd neighbour among the `f32`s. Rounding that further is like rounding `value`.
#[cube]
fn to_odd(value: f64) -> f32 {
    let nearest = value as f32;
    let inward = u32::reinterpret(nearest) - u32::cast_from((nearest as f64).abs() > value.abs());
    f32::reinterpret(inward | u32::cast_from(nearest as f64 != value))
}

#[cfg(all(test, feature = "cpu"))]
mod tests {
    use half::{bf16, f16};

    use super::*;
    use crate::{
        DeviceArray,
        walk::{items, spread},
    };

    #[cube(launch)]
    fn convert<T: Numeric>(values: &[f64], output: &mut [T], #[define(T)] _element: ElemType) {
        for at in items(values.len() as u32) {
            output[at as usize] = rounded::<f64, T>(values[at as usize]);
        }
    }

    fn bits_of(values: &[f64], element: ElemType) -> Vec<u16> {
        let (client, shape) = (cubecl::Device::cpu().unwrap().client(), [1, 1, 1, 1, values.len()]);
        let input = DeviceArray::upload(&client, F64, shape, bytemuck::cast_slice(values)).unwrap();
        let (output, (cubes, units)) =
            (input.empty_of(element).unwrap(), spread(&client, input.len()));
        convert::launch(&client, cubes, units, input.arg(), output.arg(), element);
        bytemuck::pod_collect_to_vec(&output.download().unwrap())
    }

    fn check(element: ElemType, infinity: u16, value_of: fn(u16) -> f64) {
        let mut cases =
            vec![(f64::MAX, infinity), (f64::INFINITY, infinity), (f64::MIN_POSITIVE, 0)];
        for below in 0..infinity - 1 {
            let tie = value_of(below).midpoint(value_of(below + 1));
            cases.extend([(value_of(below), below), (tie, below.next_multiple_of(2))]);
            cases.extend([(tie.next_down(), below), (tie.next_up(), below + 1)]);
        }
        let signed =
            cases.into_iter().flat_map(|(value, bits)| [(value, bits), (-value, bits | 0x8000)]);
        let (values, expected): (Vec<_>, Vec<_>) = signed.unzip();
        for ((value, actual), expected) in
            values.iter().zip(bits_of(&values, element)).zip(expected)
        {
            assert_eq!(actual, expected, "{value:e} as {element}");
        }
        assert!(value_of(bits_of(&[f64::NAN], element)[0]).is_nan());
    }

    #[test]
    fn an_f64_is_rounded_once_with_ties_to_even() {
        check(F16, f16::INFINITY.to_bits(), |bits| f16::from_bits(bits).into());
        check(BF16, bf16::INFINITY.to_bits(), |bits| bf16::from_bits(bits).into());
    }
}
