use cubecl::prelude::*;

/// The least of a vector's lanes.
#[cube]
pub(crate) fn least<N: Size>(values: Vector<f32, N>) -> f32 {
    let mut least = values.extract(0usize);
    #[unroll]
    for lane in 1..N::value() {
        least = least.min(values.extract(lane));
    }
    least
}
