use itertools::{Itertools, chain};
use voxfeed_io::DataType;
use voxfeed_kernels::combine::{Combine, Formula};

use super::{Extent, Graph, Node, Reach};
use crate::{Result, image::element_type};

/// A formula of several arrays or channels, which is still to be recorded. Where any of its
/// values is missing, so are its results.
#[must_use]
pub(in crate::pipeline) struct Combination<'a> {
    graph: &'a mut Graph,
    step: &'static str,
    formula: Formula,
    inputs: Vec<Node>,
    group: usize,
    numbers: Vec<Option<[f64; 4]>>,
    statistics: Option<Node>,
}

impl Graph {
    pub(super) fn combine(
        &mut self,
        step: &'static str,
        formula: Formula,
        inputs: &[Node],
    ) -> Combination<'_> {
        let numbers = vec![None; self.samples];
        Combination {
            graph: self,
            step,
            formula,
            inputs: inputs.into(),
            group: 1,
            numbers,
            statistics: None,
        }
    }
}

impl Combination<'_> {
    /// How many channels of an input the formula takes at a time.
    pub fn group(self, group: usize) -> Self {
        Self { group, ..self }
    }

    pub fn numbers<D, const COUNT: usize>(
        self,
        draws: &[Option<D>],
        numbers: impl Fn(&D) -> [f64; COUNT],
    ) -> Self {
        let padded = |draw| {
            let own = numbers(draw);
            std::array::from_fn(|at| own.get(at).copied().unwrap_or(0.0))
        };
        Self { numbers: draws.iter().map(|draw| draw.as_ref().map(padded)).collect(), ..self }
    }

    pub(super) fn with_numbers(self, numbers: Vec<Option<[f64; 4]>>) -> Self {
        Self { numbers, ..self }
    }

    pub fn statistics(self, statistics: Node) -> Self {
        Self { statistics: Some(statistics), ..self }
    }

    pub fn floats(self) -> Result<Node> {
        self.of_type(DataType::F32)
    }

    pub fn mask(self) -> Result<Node> {
        self.of_type(DataType::U8)
    }

    pub fn of_type(self, data_type: DataType) -> Result<Node> {
        let Self { graph, step, formula, inputs, group, numbers, statistics } = self;
        let has_missing = inputs.iter().any(|&input| graph.has_missing(input));
        let combine = Combine::new(&graph.table, formula, group, &numbers, |&numbers| numbers)
            .keep_missing(has_missing);
        let (spec, count, element) =
            (graph.spec(inputs[0]), inputs.len(), element_type(data_type)?);
        let spec =
            spec.with_channels(combine.channels(count, spec.channels())?).with_data_type(data_type);
        let inputs = chain(inputs, statistics).collect_vec();
        let [combined] = graph.launch([step, "mix"], &inputs, [spec], move |_, arrays| {
            Ok([combine.launch(&arrays[..count], arrays.get(count), element)?])
        })?;
        graph.set_extent(Extent::Local(Reach::VOXEL));
        Ok(combined)
    }
}
