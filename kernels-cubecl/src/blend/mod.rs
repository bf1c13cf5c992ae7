//! Blends a model's outputs for overlapping tiles into boxes of one volume.
//!
//! [`Sums`] collects the weighted outputs of one box, and then resolves them into logits,
//! probabilities or classes, on any grid whose axes run along the box's own.

mod blank;
mod mirror;
mod resolve;
mod sums;

pub use blank::blank_unless;
pub use mirror::MirrorMean;
pub use resolve::{Activation, ResultAxis};
pub use sums::{Overlap, Sums, TileWeights};
