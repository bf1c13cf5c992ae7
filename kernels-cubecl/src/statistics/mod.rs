//! Statistics of each channel of each sample. They stay on the device.

mod quantiles;
mod summary;

pub use quantiles::Quantiles;
pub use summary::{Summary, summarise};

pub use crate::math::summary::{MAXIMUM, MEAN, MINIMUM, STD, SUMMARY_LEN};
