use itertools::{Itertools, chain};
use voxfeed_kernels::mix::{Formula, Mix};

use super::{Node, Recorder};
use crate::{DataType, Result, image::element_type};

/// A formula of several arrays or channels, which is still to be recorded.
#[must_use]
pub(in crate::pipeline) struct Mixing<'a, 'b> {
    step: &'a mut Recorder<'b>,
    formula: Formula,
    inputs: Vec<Node>,
    group: usize,
    numbers: Vec<Option<[f64; 4]>>,
    statistics: Option<Node>,
}

impl<'b> Recorder<'b> {
    pub(in crate::pipeline) fn mix(&mut self, formula: Formula, inputs: &[Node]) -> Mixing<'_, 'b> {
        let numbers = vec![None; self.graph.samples];
        Mixing { step: self, formula, inputs: inputs.into(), group: 1, numbers, statistics: None }
    }
}

impl Mixing<'_, '_> {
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
        let Self { step, formula, inputs, group, numbers, statistics } = self;
        let mix = Mix::new(step.table(), formula, group, &numbers, |&numbers| numbers);
        let (form, count, element) = (step.form(inputs[0]), inputs.len(), element_type(data_type)?);
        let form =
            form.with_channels(mix.channels(count, form.channels())?).with_data_type(data_type);
        step.kernel("mix", &chain(inputs, statistics).collect_vec(), form, move |arrays| {
            mix.launch(&arrays[..count], arrays.get(count), element)
        })
    }
}
