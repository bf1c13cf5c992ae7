//! Which elements of an array count, as one bit for each.

use cubecl::prelude::*;

use crate::{
    DeviceArray, Error, Result,
    bits::{low_bits, mask_words},
    labels::Match,
    walk::{is_cpu, items, spread},
};

/// The elements that a primitive takes for set. Arrays may be of any type.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Selection {
    /// All but zero. NaN is set.
    NonZero,
    /// All that `NonZero` leaves.
    Zero,
    /// Those above a threshold. NaN is not set. As in NumPy, the threshold is first rounded to a
    /// float array's type, and compared exactly with integers.
    Above(f64),
    /// Those of an integer array that match.
    Ids(Match),
}

/// The host's side of a [`Selector`].
pub(crate) struct SelectorPlan {
    pub arg: SelectorLaunch,
    /// The `N` of [`Selector::word`].
    pub width: VectorSize,
}

impl Selection {
    pub(crate) fn plan(self, values: &DeviceArray) -> Result<SelectorPlan> {
        let element = values.element();
        let bits = 8 * element.size();
        let (least, most) = match element {
            ElemType::Int(_) => (-1i128 << (bits - 1), (1 << (bits - 1)) - 1),
            _ => (0, (1 << bits) - 1),
        };
        let integer = |value: i128| InputScalar::new(value, element);
        let is_float = matches!(element, ElemType::Float(_));
        // Each is an operand, whether to test for equality with it, and whether to negate that.
        let (operand, is_equality, is_negated) = match self {
            Self::NonZero => (integer(0), true, true),
            Self::Zero => (integer(0), true, false),
            Self::Above(threshold) if threshold.is_nan() => {
                return Err(Error::Mismatch("the threshold is NaN".into()));
            }
            Self::Above(threshold) if is_float => {
                (InputScalar::new(threshold, element), false, false)
            }
            Self::Above(threshold) => match threshold.floor() as i128 {
                floor if floor < least => (integer(most), false, true),
                floor => (integer(floor.min(most)), false, false),
            },
            Self::Ids(_) if is_float => {
                return Err(Error::WrongType { kernel: "a selection of ids", found: element });
            }
            Self::Ids(wanted @ (Match::Only(id) | Match::AllBut(id))) => {
                let is_negated = matches!(wanted, Match::AllBut(_));
                match if most == u64::MAX.into() { (id as u64).into() } else { id.into() } {
                    id if (least..=most).contains(&id) => (integer(id), true, is_negated),
                    _ => (integer(most), false, is_negated),
                }
            }
        };
        let flip = if is_negated { u32::MAX } else { 0 };
        let load_bytes = if is_cpu(values.client()) { 64 } else { 16 };
        Ok(SelectorPlan {
            arg: SelectorLaunch::new(operand, flip, values.len() as u32, is_equality),
            width: (load_bytes / element.size()).min(16),
        })
    }

    /// Writes the mask of `values`, which has [`mask_words`].
    pub(crate) fn pack(self, values: &DeviceArray, mask: &DeviceArray) -> Result<()> {
        assert_eq!(mask.len(), mask_words(values.len()));
        let (client, SelectorPlan { arg, width }) = (values.client(), self.plan(values)?);
        let (cubes, units) = spread(client, mask.len());
        // SAFETY: the selector reads only the values that there are.
        unsafe {
            pack::launch_unchecked(
                client,
                cubes,
                units,
                width,
                values.arg(),
                arg,
                mask.arg(),
                mask.len() as u32,
                values.element(),
            );
        }
        Ok(())
    }
}

#[derive(CubeType, CubeLaunch)]
pub(crate) struct Selector {
    operand: InputScalar,
    flip: u32,
    pub len: u32,
    #[cube(comptime)]
    is_equality: bool,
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
            for bit in 0..self.len % 32 {
                let value = values[(32 * word + bit) as usize];
                let holds =
                    if comptime!(self.is_equality) { value == operand } else { value > operand };
                bits |= u32::cast_from(holds) << bit;
            }
            bits = (bits ^ self.flip) & low_bits(self.len % 32);
        }
        bits
    }

    /// The same, where all 32 exist.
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
        }
        bits.vector_sum() ^ self.flip
    }
}

#[cube(launch_unchecked)]
fn pack<T: Numeric, N: Size>(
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
