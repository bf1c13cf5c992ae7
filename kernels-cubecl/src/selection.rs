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
    /// `NonZero`, but for a nodata, as [`without`](Self::without) takes it.
    NonZeroBut(i64),
    /// `Above`, but for such a nodata.
    AboveBut(f64, i64),
}

/// The host's side of a [`Selector`].
pub(crate) struct SelectorPlan {
    pub arg: SelectorLaunch,
    /// The `N` of [`Selector::word`].
    pub width: VectorSize,
}

impl Selection {
    /// This selection without the elements that equal `nodata`: an id, or for floats the bits of an `f64`.
    /// A selection of zeros or of given ids stays as it is.
    #[must_use]
    pub fn without(self, nodata: i64) -> Self {
        match self {
            Self::NonZero => Self::NonZeroBut(nodata),
            Self::Above(threshold) => Self::AboveBut(threshold, nodata),
            other => other,
        }
    }

    pub(crate) fn plan(self, values: &DeviceArray) -> Result<SelectorPlan> {
        let element = values.element();
        let bits = 8 * element.size();
        let (least, most) = match element {
            ElemType::Int(_) => (-1i128 << (bits - 1), (1 << (bits - 1)) - 1),
            _ => (0, (1 << bits) - 1),
        };
        let integer = |value: i128| InputScalar::new(value, element);
        let is_float = matches!(element, ElemType::Float(_));
        let held = |id: i64| {
            let id = if most == u64::MAX.into() { (id as u64).into() } else { id.into() };
            (least..=most).contains(&id).then(|| integer(id))
        };
        // Each is an operand, whether to test for equality with it, and whether to negate that.
        let (operand, is_equality, is_negated) = match self {
            Self::NonZero | Self::NonZeroBut(_) => (integer(0), true, true),
            Self::Zero => (integer(0), true, false),
            Self::Above(threshold) | Self::AboveBut(threshold, _) if threshold.is_nan() => {
                return Err(Error::Mismatch("the threshold is NaN".into()));
            }
            Self::Above(threshold) | Self::AboveBut(threshold, _) if is_float => {
                (InputScalar::new(threshold, element), false, false)
            }
            Self::Above(threshold) | Self::AboveBut(threshold, _) => {
                match threshold.floor() as i128 {
                    floor if floor < least => (integer(most), false, true),
                    floor => (integer(floor.min(most)), false, false),
                }
            }
            Self::Ids(_) if is_float => {
                return Err(Error::WrongType { kernel: "a selection of ids", found: element });
            }
            Self::Ids(wanted @ (Match::Only(id) | Match::AllBut(id) | Match::Neither(id, _))) => {
                let is_negated = !matches!(wanted, Match::Only(_));
                held(id).map_or((integer(most), false, is_negated), |id| (id, true, is_negated))
            }
        };
        let nodata = match self {
            Self::NonZeroBut(bits) | Self::AboveBut(_, bits) if is_float => {
                Some(InputScalar::new(f64::from_bits(bits.cast_unsigned()), element))
            }
            Self::NonZeroBut(id) | Self::AboveBut(_, id) | Self::Ids(Match::Neither(_, id)) => {
                held(id)
            }
            _ => None,
        };
        let (has_nodata, nodata) = (nodata.is_some(), nodata.unwrap_or(integer(0)));
        let flip = if is_negated { u32::MAX } else { 0 };
        let load_bytes = if is_cpu(values.client()) { 64 } else { 16 };
        Ok(SelectorPlan {
            arg: SelectorLaunch::new(
                operand,
                nodata,
                flip,
                values.len() as u32,
                is_equality,
                has_nodata,
            ),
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
