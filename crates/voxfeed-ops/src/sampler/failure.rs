use std::collections::BTreeMap;

use crate::{Crop, Error, Result};

/// Why a plan gave no image.
#[derive(Debug)]
pub enum Failure {
    /// These crops, by their numbers, could not be read. There is at least one; others may fail too.
    Crops(BTreeMap<usize, Error>),
    /// No one crop is the cause.
    Whole(Error),
}

impl Failure {
    /// Makes `attempt` on all of `crops`. If it fails, those for which it fails alone take the blame.
    pub(crate) fn blaming<T>(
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

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Whole(error)
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Crops(mut crops) => crops.pop_first().expect("some crop has failed").1,
            Failure::Whole(error) => error,
        }
    }
}
