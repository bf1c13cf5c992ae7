//! Kernels on integer ids.

mod count;

pub use count::{Match, count_matches};
