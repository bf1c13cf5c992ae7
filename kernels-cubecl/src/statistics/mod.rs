//! Statistics of each channel of each sample. They stay on the device.

mod quantiles;
mod summary;

pub use quantiles::Quantiles;
pub(crate) use summary::least;
pub use summary::{MAXIMUM, MEAN, MINIMUM, STD, SUMMARY_LEN, Summary, summarise};
