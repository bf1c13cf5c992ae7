//! Where a channel's [summary](crate::statistics::summarise) has each statistic.

/// Where a summary has the mean.
pub const MEAN: usize = 0;
/// Where it has the population's standard deviation, or 0 if that was not asked for.
pub const STD: usize = 1;
/// Where it has the least value.
pub const MINIMUM: usize = 2;
/// Where it has the greatest value.
pub const MAXIMUM: usize = 3;
/// The numbers in a summary.
pub const SUMMARY_LEN: usize = 4;
