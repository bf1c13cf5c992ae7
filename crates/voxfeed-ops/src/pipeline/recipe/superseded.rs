//! Ready recipes as earlier releases had them. A run that began with one ends with it.

use std::sync::Arc;

use super::{
    ready::{NNUNET, ready},
    write_step,
};
use crate::pipeline::{Pipeline, Step};

/// The text that a ready recipe has, and one that it had.
const SUPERSEDED: [[&str; 2]; 1] =
    [[NNUNET, include_str!("../../../recipes/superseded/nnunet_per_sample.toml")]];

fn texts(steps: &[Step]) -> Vec<String> {
    steps.iter().map(|step| write_step(step, "step", None)).collect()
}

impl Pipeline {
    /// The pipelines that the code which made this one made in earlier releases, if it holds a
    /// ready recipe that has changed since.
    pub(crate) fn earlier_forms(&self) -> impl Iterator<Item = Self> {
        let own = texts(&self.steps);
        SUPERSEDED.into_iter().filter_map(move |[current, earlier]| {
            let current = texts(&ready(current).steps);
            let start = own.windows(current.len()).position(|steps| steps == current)?;
            let mut steps = Vec::clone(&self.steps);
            steps.splice(start..start + current.len(), ready(earlier).steps.iter().cloned());
            Some(Self { steps: Arc::new(steps), ..self.clone() })
        })
    }
}
