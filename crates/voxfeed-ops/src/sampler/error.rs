use std::collections::BTreeMap;

use crate::{Crop, Error, Result};

/// Why a [`ReadPlan`](super::ReadPlan) gave no image. A loader can skip the samples of crops that
/// failed.
#[derive(Debug)]
pub enum SamplingError {
    /// These crops, by their numbers, could not be read. There is at least one; others may fail
    /// too.
    Crops(BTreeMap<usize, Error>),
    /// No one crop is the cause.
    Whole(Error),
}

impl SamplingError {
    /// Makes `attempt` on all of `crops`. If it fails, the error names the crops for which it also
    /// fails alone.
    pub(crate) fn attributing<T>(
        crops: &[Crop],
        attempt: impl Fn(&[Crop]) -> Result<T>,
    ) -> Result<T, Self> {
        attempt(crops).map_err(|error| {
            let fails_alone = |(number, crop)| Some((number, attempt(crop).err()?));
            let failures: BTreeMap<_, _> =
                crops.chunks(1).enumerate().filter_map(fails_alone).collect();
            if failures.is_empty() { Self::Whole(error) } else { Self::Crops(failures) }
        })
    }
}

impl From<Error> for SamplingError {
    fn from(error: Error) -> Self {
        Self::Whole(error)
    }
}

impl From<SamplingError> for Error {
    fn from(failure: SamplingError) -> Self {
        match failure {
            SamplingError::Crops(mut crops) => crops.pop_first().expect("some crop has failed").1,
            SamplingError::Whole(error) => error,
        }
    }
}
