//! Smooth random fields. An image's channels share one, and each image has its own.

use crate::pipeline::custom::*;

/// One channel of zeros with so many `points(length)` along each axis that `x` has.
pub fn lattice(step: &mut Recorder, x: Node, points: impl Fn(usize) -> usize) -> Result<Node> {
    let spec = step.spec(x);
    let lengths = spec.lengths().map(|length| if length > 1 { points(length) } else { 1 });
    step.zeros(spec.with_channels(1).with_lengths(lengths))
}

/// Adds normal noise, of its number's standard deviation.
pub struct Octave;

#[cube]
impl Pointwise for Octave {
    fn apply(x: Voxels, site: &Site) -> Voxels {
        x + site.number(0usize) * site.normal(0u32)
    }
}
