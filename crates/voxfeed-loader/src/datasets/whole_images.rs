use std::array::from_fn;

use rayon::prelude::*;

use super::{Case, Place};
use crate::{BoxError, Context, Dataset, Error, Fingerprint, Result, Sample, error::ensure};

/// How [`WholeImages`] brings a case to the common shape.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fit {
    /// Resizes each axis to the shape's, as Pillow's antialiased bilinear filter does.
    Stretch,
    /// Resizes all axes by one factor until the case just fits, and pads the rest.
    Contain,
    /// Pads the case, which must not be larger than the shape.
    Pad,
}

/// One sample for each [`Case`], which is all of it in one common shape, as for classification.
///
/// Padding centres the case between fill values. A sample's data is its [`Place`], or the case's
/// [value](Self::with_values).
#[derive(Clone, Debug)]
#[must_use]
pub struct WholeImages<T = Place> {
    cases: Vec<Case>,
    shape: [usize; 3],
    values: Vec<T>,
}

impl WholeImages {
    /// A dataset of `cases`, each of which is brought to `shape` as part of its read.
    ///
    /// # Errors
    ///
    /// If there is no case, a case is empty or too large to be padded, `shape` lacks a side from 1
    /// to 2^24 for each axis, or a level of a pyramid cannot be opened.
    pub fn new(
        cases: impl IntoIterator<Item = Case>,
        shape: impl AsRef<[usize]>,
        fit: Fit,
    ) -> Result<Self> {
        let (cases, given) = (Case::of_dataset(cases), shape.as_ref());
        let shape = Case::common_shape(&cases, given)?;
        let fitted = |case: Case| {
            let ratio = |axis: usize| shape[axis] as f64 / case.shape[axis] as f64;
            let factor = (3 - case.rank()..3).map(ratio).fold(f64::INFINITY, f64::min);
            let scaled = |axis: usize| (case.shape[axis] as f64 * factor).round() as usize;
            let contained = from_fn(|axis| scaled(axis).clamp(1, shape[axis]));
            match fit {
                Fit::Stretch => case.resized(shape),
                Fit::Contain => case.resized(contained),
                Fit::Pad if factor >= 1.0 => Ok(case),
                Fit::Pad => Err(Error::Invalid(format!(
                    "{}: it is {:?}, and so cannot be padded to {given:?}",
                    case.grid().location,
                    case.shape()
                ))),
            }
        };
        let cases: Vec<_> = cases.into_par_iter().map(fitted).collect();
        let cases = cases.into_iter().collect::<Result<Vec<_>>>()?;
        let values = cases.iter().enumerate().map(|it| centred(it, shape)).collect();
        Ok(Self { cases, shape, values })
    }
}

fn centred((number, case): (usize, &Case), shape: [usize; 3]) -> Place {
    let before = |axis: usize| ((shape[axis] - case.shape[axis]) / 2) as i64;
    Place { case: number, origin: from_fn(|axis| case.origin[axis] - before(axis)) }
}

impl<T> WholeImages<T> {
    /// Gives each case's sample a value as its data, such as a class or an age.
    ///
    /// # Errors
    ///
    /// If there is not one value for each case.
    pub fn with_values<U>(self, values: impl IntoIterator<Item = U>) -> Result<WholeImages<U>> {
        let (Self { cases, shape, .. }, values) = (self, Vec::from_iter(values));
        ensure(values.len() == cases.len(), || {
            format!("{} cases cannot have {} values", cases.len(), values.len())
        })?;
        Ok(WholeImages { cases, shape, values })
    }
}

impl<T: Clone + Send + Sync + 'static> Dataset for WholeImages<T> {
    type Data = T;

    fn len(&self) -> u64 {
        self.cases.len() as u64
    }

    async fn sample(&self, index: u64, context: &mut Context) -> Result<Sample<T>, BoxError> {
        let number = index as usize;
        let case =
            self.cases.get(number).ok_or_else(|| Error::Invalid("there is no such case".into()))?;
        let sample = case.sample(centred((number, case), self.shape), self.shape, context).await?;
        Ok(sample.map(|_| self.values[number].clone()))
    }

    fn fingerprint(&self, fingerprint: &mut Fingerprint) {
        fingerprint.bytes("whole images").floats(self.shape.map(|side| side as f64));
        self.cases.iter().for_each(|case| case.fingerprint(fingerprint));
    }
}
