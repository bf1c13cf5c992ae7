//! Which arrays the samples of a batch must have.

use std::cmp::Reverse;

use itertools::Itertools;
use voxfeed_ops::Role;

use crate::{Error, Result, Sample};

/// Each array's name, role and shape, in the order of the names.
pub(super) type Signature = Vec<(String, Role, Vec<usize>)>;

fn signature_of<T>(sample: &Sample<T>) -> Signature {
    let arrays = sample.crops.iter().map(|(name, role, crop)| (name.clone(), *role, crop.shape()));
    arrays.sorted_by(|a, b| a.0.cmp(&b.0)).collect()
}

/// The signature that most samples have, and of several the earliest. So the error names the odd
/// sample.
pub(super) fn most_common<'a, T: 'a>(samples: impl Iterator<Item = &'a Sample<T>>) -> Signature {
    let numbers = samples.map(signature_of).zip(0..).into_group_map();
    let most = numbers.into_iter().max_by_key(|(_, numbers)| (numbers.len(), Reverse(numbers[0])));
    most.map(|(signature, _)| signature).unwrap_or_default()
}

/// Puts a sample's crops in the order of `signature`, which it must have.
pub(super) fn arrange<T>(mut sample: Sample<T>, signature: &Signature) -> Result<Sample<T>> {
    sample.crops.sort_by(|a, b| a.0.cmp(&b.0));
    let own = signature_of(&sample);
    if let Some(name) = own.iter().map(|(name, ..)| name).duplicates().next() {
        return Err(Error::Invalid(format!("it has two arrays called `{name}`")));
    }
    if own != *signature {
        let list = |signature: &Signature| {
            signature
                .iter()
                .map(|(name, role, shape)| format!("{role:?} `{name}` of {shape:?}"))
                .join(", ")
        };
        let (own, common) = (list(&own), list(signature));
        return Err(Error::Invalid(format!("it has [{own}], but its batch has [{common}]")));
    }
    Ok(sample)
}
