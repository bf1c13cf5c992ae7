//! Edges, peaks, contours and regions.
//!
//! A *list* is `[1, 1, 1, rows, columns]` of `f64`, for a whole batch. Its length depends on the
//! data, so a function that makes one waits for the device to learn it.

mod canny;
mod contours;
mod paths;
mod peaks;
mod ranking;
mod render;

pub use canny::CannyDetector;
pub use contours::contours;
pub use paths::Paths;
pub use peaks::PeakFinder;
pub use render::{colorize, draw_paths};
