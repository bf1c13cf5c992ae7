//! The arrays of a batch: which its samples must have, and their plans.

use std::cmp::Reverse;

use itertools::Itertools;
use voxfeed_ops::{
    Role,
    pipeline::{self, Program},
    sampler::{Failure, Plan, Planner},
};

use crate::{BoxError, Sample};

/// Each array's name, role and shape, in the order of the names.
pub(super) type Layout = Vec<(String, Role, Vec<usize>)>;

fn layout_of<T>(sample: &Sample<T>) -> Layout {
    let arrays = sample.crops.iter().map(|(name, role, crop)| (name.clone(), *role, crop.shape()));
    arrays.sorted_by(|a, b| a.0.cmp(&b.0)).collect()
}

/// The layout that most samples have, and of several the earliest. So the odd one takes the blame.
pub(super) fn most_common<'a, T: 'a>(samples: impl Iterator<Item = &'a Sample<T>>) -> Layout {
    let numbers = samples.map(layout_of).zip(0..).into_group_map();
    let most = numbers.into_iter().max_by_key(|(_, numbers)| (numbers.len(), Reverse(numbers[0])));
    most.map(|(layout, _)| layout).unwrap_or_default()
}

/// Puts a sample's crops in the order of `layout`, which it must have.
pub(super) fn arrange<T>(mut sample: Sample<T>, layout: &Layout) -> Result<Sample<T>, BoxError> {
    sample.crops.sort_by(|a, b| a.0.cmp(&b.0));
    let own = layout_of(&sample);
    if let Some(name) = own.iter().map(|(name, ..)| name).duplicates().next() {
        return Err(format!("it has two arrays called `{name}`").into());
    }
    if own != *layout {
        let list = |layout: &Layout| {
            layout
                .iter()
                .map(|(name, role, shape)| format!("{role:?} `{name}` of {shape:?}"))
                .join(", ")
        };
        return Err(format!("it has [{}], but its batch has [{}]", list(&own), list(layout)).into());
    }
    Ok(sample)
}

/// The launches for arranged `samples`, of which there is at least one, and the reads that feed them.
pub(super) fn compile<T>(
    plan: &pipeline::Plan,
    planner: Planner,
    samples: &[&Sample<T>],
    valid_masks: bool,
) -> Result<(Program, Vec<Plan>), Failure> {
    let arrays = samples[0].crops.iter().enumerate().map(|(array, (name, role, _))| {
        (name.as_str(), *role, samples.iter().map(|it| it.crops[array].2.clone()).collect())
    });
    plan.compile_reads(arrays, planner, valid_masks)
}
