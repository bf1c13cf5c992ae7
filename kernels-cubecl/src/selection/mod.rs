//! Which elements of an array count, as one bit for each.

mod selector;

use cubecl::prelude::*;
pub(crate) use selector::Selector;
use selector::{SelectorLaunch, pack};

use crate::{
    DeviceArray, Error, Result,
    math::bits::mask_words,
    walk::{is_cpu, spread},
};

/// Which elements of an array count as set, or as foreground. Arrays may be of any type.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Selection {
    /// Every element that is not zero, also NaN.
    NonZero,
    /// Every element that is zero.
    Zero,
    /// The elements above a threshold, which NaN is not. As in NumPy, the threshold is first
    /// rounded to a float array's type, and compared exactly with integers.
    Above(f64),
    /// The elements of an integer array that match.
    Ids(Match),
    /// The elements that are neither zero nor a nodata, which is given as
    /// [`without`](Self::without) takes it.
    NonZeroBut(i64),
    /// The elements above a threshold that are not a nodata, which is given as
    /// [`without`](Self::without) takes it.
    AboveBut(f64, i64),
}

/// A set of integer ids. An id of type `u64` is given by its bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Match {
    /// Just this id.
    Only(i64),
    /// Every id but this one.
    AllBut(i64),
    /// Every id but these two.
    Neither(i64, i64),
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
            Self::Ids(matched @ (Match::Only(id) | Match::AllBut(id) | Match::Neither(id, _))) => {
                let is_negated = !matches!(matched, Match::Only(_));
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

    /// Writes a bit for each of `values` into `mask`, which has [`mask_words`] words.
    pub(crate) fn pack(self, values: &DeviceArray, mask: &DeviceArray) -> Result<()> {
        assert_eq!(mask.len(), mask_words(values.len()));
        let (client, SelectorPlan { arg, width }) = (values.client(), self.plan(values)?);
        let (cubes, units) = spread(client, mask.len());
        // SAFETY: the mask has each word that is written, and the selector reads only values that exist.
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
