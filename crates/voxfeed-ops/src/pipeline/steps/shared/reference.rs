//! The reference image that a step takes values from.

use crate::pipeline::custom::*;

/// The array called `name` as `f32`, which must have the channels of `x`.
pub fn reference_for(step: &mut Recorder, x: Node, name: &str) -> Result<Node> {
    let reference = step.get(name)?;
    let (own, theirs) = (step.spec(x), step.spec(reference));
    if own.channels() != theirs.channels() || theirs.is_open {
        let (own, theirs) = (own.channels(), theirs.channels());
        return Err(Error::Invalid(format!("`{name}` needs {own} channels, not {theirs}")));
    }
    step.floats(reference)
}
