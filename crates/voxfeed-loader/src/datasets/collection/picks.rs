//! Some of the channels of a case that has several files.

use std::path::PathBuf;

use itertools::Itertools;
use voxfeed_io::{OpenOptions, Volume};

use super::names::listed;
use crate::{Error, Result};

/// Volumes that together have the channels `picks` of `stack`, which `options` have opened from `paths`.
pub(super) fn pick(
    picks: &[usize],
    stack: &[Volume],
    paths: &[PathBuf],
    options: &OpenOptions,
) -> Result<Vec<Volume>> {
    let own_channels = |file: usize| 0..stack[file].info().shape[0];
    let all = (0..stack.len())
        .flat_map(|file| own_channels(file).map(move |it| (file, it)))
        .collect_vec();
    let picked: Option<Vec<_>> = picks.iter().map(|&pick| all.get(pick)).collect();
    let picked = picked.filter(|it| !it.is_empty()).ok_or_else(|| {
        Error::Invalid(format!(
            "cannot take channels {picks:?} of the {} that {} have together, counted from 0",
            all.len(),
            listed(stack.iter().map(|it| &it.info().location))
        ))
    })?;
    let volume = |run: &[&(usize, usize)]| {
        let (file, channels) = (run[0].0, run.iter().map(|it| it.1));
        match channels.clone().eq(own_channels(file)) {
            true => Ok(stack[file].clone()),
            false => Ok(options.clone().channels(channels).open(&paths[file])?),
        }
    };
    picked.chunk_by(|a, b| a.0 == b.0).map(volume).collect()
}
