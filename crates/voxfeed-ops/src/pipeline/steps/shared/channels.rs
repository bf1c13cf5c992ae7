//! For steps that change only some channels.

use crate::pipeline::custom::*;

/// `changed` in the `channels` of the samples that fire, and else `x`. No channel means all.
pub fn only_channels<D: PartialEq>(
    step: &mut Recorder,
    draws: &[Option<D>],
    channels: &[usize],
    [x, changed]: [Node; 2],
) -> Result<Node> {
    let spec = step.spec(x);
    if let Some(missing) = channels.iter().find(|&&channel| channel >= spec.channels()) {
        let count = spec.channels();
        return Err(Error::Invalid(format!(
            "there is no channel {missing}: the array has {count}, counted from 0"
        )));
    }
    let is_chosen = |channel| channels.is_empty() || channels.contains(&channel);
    let flags = step.constants(spec, 1, |_, channel| [is_chosen(channel).into()])?;
    step.pointwise(&Chosen, draws, |_| [1.0]).statistics(flags).field(changed).fills_missing().on(x)
}

struct Chosen;

#[cube]
impl Pointwise for Chosen {
    fn apply(x: Voxels, site: &Site) -> Voxels {
        select_many(site.statistic(0usize).equal(&all(0.0f32)), x, site.field(0usize))
    }
}
