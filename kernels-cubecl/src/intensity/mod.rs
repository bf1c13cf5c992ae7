//! Thresholds and tone curves that come from an image's histogram.

mod clahe;
mod histogram;

pub use clahe::ClaheFilter;
pub use histogram::{equalize, match_histogram, otsu};
