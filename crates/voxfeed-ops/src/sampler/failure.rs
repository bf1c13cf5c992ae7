use std::collections::BTreeMap;

use crate::Error;

/// Why a plan gave no image.
#[derive(Debug)]
pub enum Failure {
    /// These crops, by their numbers, could not be read. There is at least one; others may fail too.
    Crops(BTreeMap<usize, Error>),
    /// No one crop is the cause.
    Whole(Error),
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
