use crate::{Error, Result, pipeline::graph::Offset};

/// What a recorder knows of the step that it records.
#[derive(Clone, Copy)]
pub(in crate::pipeline) struct StepInfo<'a> {
    pub name: &'static str,
    pub offset: Offset,
    /// The settings that list a value for each axis, with the number of their values.
    pub listed_axes: &'a [(&'static str, usize)],
    /// The settings that list a value for each channel, with the number of their values.
    pub listed_channels: &'a [(&'static str, usize)],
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

    /// Refuses lists that do not have a value for each of the `channels` of `array`.
    pub fn check_channels(&self, array: &str, channels: usize) -> Result<()> {
        match self.listed_channels.iter().find(|(_, count)| *count != channels) {
            Some((name, count)) => Err(Error::Invalid(format!(
                "{name} must list a number for each channel, but it has {count} and `{array}` has \
                 {channels}"
            ))),
            None => Ok(()),
        }
    }
}
