//! The device's side of a [`Selection`](super::Selection).

use cubecl::prelude::*;

use crate::{math::bits::low_bits, walk::items};

/// Tests an array's values, 32 at a time.
#[derive(CubeType, CubeLaunch)]
pub(crate) struct Selector {
    operand: InputScalar,
    nodata: InputScalar,
    flip: u32,
    pub len: u32,
    #[cube(comptime)]
    is_equality: bool,
    #[cube(comptime)]
    has_nodata: bool,
}

#[cube]
impl Selector {
    /// The bits of the 32 values from `32 · word` on. Past the end they are 0.
    pub fn word<T: Numeric, N: Size>(&self, values: &[T], word: u32) -> u32 {
        let mut bits = 0u32;
        if word < self.len / 32 {
            bits = self.whole_word::<T, N>(values, word);
        } else if word == self.len / 32 {
            let operand = self.operand.get::<T>();
            let mut kept = low_bits(self.len % 32);
            for bit in 0..self.len % 32 {
                let value = values[(32 * word + bit) as usize];
                let holds =
                    if comptime!(self.is_equality) { value == operand } else { value > operand };
                bits |= u32::cast_from(holds) << bit;
                if comptime!(self.has_nodata) {
                    kept ^= u32::cast_from(value == self.nodata.get::<T>()) << bit;
                }
            }
            bits = (bits ^ self.flip) & kept;
        }
        bits
    }

    /// The bits of the 32 values from `32 · word` on, all of which must exist.
    pub fn whole_word<T: Numeric, N: Size>(&self, values: &[T], word: u32) -> u32 {
        let width = N::value();
        let vectors = values.as_vectorized().with_vector_size::<N>();
        let operand = Vector::<T, N>::new(self.operand.get::<T>());
        let mut weights = Vector::<u32, N>::new(0u32);
        #[unroll]
        for lane in 0..width {
            weights.insert(lane, comptime!(1u32 << lane));
        }
        let mut bits = Vector::<u32, N>::new(0u32);
        let mut missing = Vector::<u32, N>::new(0u32);
        #[unroll]
        for part in 0..comptime!(32 / width) {
            let vector = vectors[word as usize * comptime!(32 / width) + part];
            let holds = if comptime!(self.is_equality) {
                vector.equal(&operand)
            } else {
                vector.greater_than(&operand)
            };
            let own = weights << Vector::new(comptime!((part * width) as u32));
            bits |= select_many(holds, own, Vector::new(0u32));
            if comptime!(self.has_nodata) {
                let nodata = Vector::<T, N>::new(self.nodata.get::<T>());
                missing |= select_many(vector.equal(&nodata), own, Vector::new(0u32));
            }
        }
        (bits.vector_sum() ^ self.flip) & (missing.vector_sum() ^ u32::MAX)
    }
}

#[cube(launch_unchecked)]
pub(super) fn pack<T: Numeric, N: Size>(
    values: &[T],
    selector: Selector,
    mask: &mut [u32],
    words: u32,
    #[define(T)] _element: ElemType,
) {
    for word in items(words) {
        mask[word as usize] = selector.word::<T, N>(values, word);
    }
}
