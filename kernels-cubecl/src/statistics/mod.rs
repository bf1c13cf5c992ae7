//! Statistics of each channel of each sample, which stay on the device, and sums over any number of
//! batches, which the host finishes.

mod counted;
mod moments;
mod quantile_search;
mod quantiles;
mod summary;
mod value_counts;

pub use counted::Counted;
pub use moments::Moments;
pub use quantile_search::QuantileSearch;
pub use quantiles::Quantiles;
pub use summary::{Summary, summarise};
pub use value_counts::{Bins, ValueCounts};

pub use crate::math::summary::{MAXIMUM, MEAN, MINIMUM, STD, SUMMARY_LEN};
