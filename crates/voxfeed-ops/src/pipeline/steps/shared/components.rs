//! Finding and choosing connected components.

use voxfeed_io::DataType;
use voxfeed_kernels::components::{Connectivity, Labelling, RandomSubset};

use crate::pipeline::custom::*;

/// The connectivity with so many `neighbours`. By default, neighbours share a face.
pub fn connectivity(neighbours: Option<usize>, rank: usize) -> Result<Connectivity> {
    Ok(Connectivity::with_neighbours(neighbours.unwrap_or(2 * rank), rank)?)
}

/// The labels, and the number of components before each channel.
pub fn label(step: &mut Recorder, x: Node, neighbours: Option<usize>) -> Result<[Node; 2]> {
    let spec = step.spec(x);
    let offsets = ImageSpec::new(&[1, 1, 1, spec.samples() * spec.channels() + 1], DataType::U32)?;
    let recipe = (connectivity(neighbours, spec.rank())?, step.is_at_label());
    step.shared(x, recipe, |step, &(connectivity, is_label)| {
        step.launch(
            "components",
            &[x],
            [spec.with_data_type(DataType::U32), offsets],
            move |_, x| {
                let found =
                    Labelling::new(connectivity).multi_label(is_label).launch_alone(&x[0])?;
                Ok([found.labels().clone(), found.offsets().clone()])
            },
        )
    })
}

/// 1 on the components of `ids` that a draw's `terms` choose, and else 0.
pub fn choose_components<D: PartialEq>(
    step: &mut Recorder,
    ids: Node,
    neighbours: Option<usize>,
    keys: &[u64],
    draws: &[Option<D>],
    terms: impl Fn(&D) -> (f64, usize),
) -> Result<Node> {
    let (ids, spec) = (step.objects(ids)?, step.spec(ids).with_data_type(DataType::F32));
    let labelling = Labelling::new(connectivity(neighbours, spec.rank())?).multi_label(true);
    let subset = RandomSubset::new(step.table(), labelling, keys, draws, terms);
    step.kernel("components", &[ids], spec, move |ids| subset.launch(&ids[0]))
}
