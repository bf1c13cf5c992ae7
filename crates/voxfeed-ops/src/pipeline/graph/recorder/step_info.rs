use crate::{Error, Result, pipeline::graph::Offset};

/// What a recorder knows of the step that it records.
pub(in crate::pipeline) struct StepInfo<'a> {
    pub name: &'static str,
    pub offset: Offset,
    /// The settings that list a value for each axis, with the number of their values.
    pub listed_axes: &'a [(&'static str, usize)],
    /// The step's `on`.
    pub inputs: &'a [String],
    /// The step's `into`.
    pub outputs: &'a [String],
    pub always_fires: bool,
}

impl StepInfo<'_> {
    /// Refuses lists that do not have a value for each of `rank` axes.
    pub fn check_rank(&self, rank: usize) -> Result<()> {
        match self.listed_axes.iter().find(|(_, count)| *count != rank) {
            Some((name, count)) => Err(Error::Invalid(format!(
                "{name} lists {count} axes, but the array has {rank}; \
                 a range is written {{ uniform = [low, high] }}"
            ))),
            None => Ok(()),
        }
    }
}
