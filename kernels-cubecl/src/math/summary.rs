//! The layout of a channel's summary, which `statistics::summarise` makes.

/// The index of the mean in a channel's summary.
pub const MEAN: usize = 0;
/// The index of the population's standard deviation in a summary. It is 0 unless it was asked for.
pub const STD: usize = 1;
/// The index of the least value in a channel's summary.
pub const MINIMUM: usize = 2;
/// The index of the greatest value in a channel's summary.
pub const MAXIMUM: usize = 3;
/// The number of statistics in a channel's summary.
pub const SUMMARY_LEN: usize = 4;
