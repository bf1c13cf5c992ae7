//! Thresholds and tone curves that come from an image's histogram.

mod bin_counts;
mod clahe;
mod histogram;
mod histogram_kernels;

pub use bin_counts::BinCounts;
pub use clahe::ClaheFilter;
pub use histogram::{Histogram, equalize, match_histogram, otsu};
