use std::{mem, sync::Arc};

use itertools::Itertools;
use rand::RngExt;

use super::{
    Parameter,
    graph::{Offset, StepInfo},
    operation::{Configured, Operation},
    settings::SettingError,
};
use crate::Seed;

pub(super) const ONE_OF: &str = "one_of";
pub(super) const PER_CHANNEL: &str = "per_channel";
pub(super) const P_PER_CHANNEL: &str = "p_per_channel";
pub(super) const MAX_WEIGHT: f64 = 1e9;

/// A transform, the chance that it fires for a sample, and the arrays that it acts on.
#[derive(Clone, Debug)]
#[must_use]
pub struct Step {
    pub(super) action: Action,
    pub(super) chance: Parameter,
    /// If each channel has its own draws: the chance that it fires when its sample does.
    pub(super) channel_chance: Option<Parameter>,
    pub(super) inputs: Vec<String>,
    pub(super) outputs: Vec<String>,
}

#[derive(Clone, Debug)]
pub(super) enum Action {
    Operation(Arc<Configured>),
    OneOf(OneOf),
}

/// Fires one of several steps for each sample. The chosen step's own `p` then still counts.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct OneOf(pub(super) Vec<(Parameter, Step)>);

impl OneOf {
    /// A choice that has no step yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a step with a weight of 1.
    pub fn or(self, step: impl Into<Step>) -> Self {
        self.weighted(1.0, step)
    }

    /// Adds a step, whose chance is its share of all the weights.
    pub fn weighted(mut self, weight: impl Into<Parameter>, step: impl Into<Step>) -> Self {
        self.0.push((weight.into(), step.into()));
        self
    }

    fn check(&self) -> Result<(), SettingError> {
        for (index, (weight, step)) in self.0.iter().enumerate() {
            let checked = weight.check("weight", &(0.0..=MAX_WEIGHT));
            let checked = checked.map_err(|reason| SettingError::of_key("weight", reason));
            checked.and_then(|()| step.check()).map_err(|error| error.within("of", index))?;
        }
        if !self.0.iter().any(|(weight, _)| weight.bounds()[1] > 0.0) {
            return Err(SettingError::new("it needs a [[step.of]] whose weight is above 0"));
        }
        Ok(())
    }
}

/// An operation in a pipeline, which may lie within a [`OneOf`].
pub(super) struct Leaf<'a> {
    pub operation: &'a Configured,
    pub inputs: &'a [String],
    pub outputs: &'a [String],
    pub always_fires: bool,
    pub channel_chance: Option<&'a Parameter>,
}

impl Leaf<'_> {
    pub fn info(&self) -> StepInfo<'_> {
        let Self { operation, inputs, outputs, always_fires, channel_chance } = *self;
        let Configured { name, offset, ref listed_axes, ref listed_channels, .. } = *operation;
        let always_fires = always_fires && channel_chance.is_none_or(|it| it.fixed() == Some(1.0));
        StepInfo { name, offset, listed_axes, listed_channels, inputs, outputs, always_fires }
    }
}

impl Step {
    fn new(action: Action) -> Self {
        let (channel_chance, inputs, outputs) = Default::default();
        Self { action, chance: 1.0.into(), channel_chance, inputs, outputs }
    }

    pub(super) fn name(&self) -> &'static str {
        match &self.action {
            Action::Operation(operation) => operation.name,
            Action::OneOf(_) => ONE_OF,
        }
    }

    pub(super) fn check(&self) -> Result<(), SettingError> {
        let checked = self.check_own().and_then(|()| match &self.action {
            Action::Operation(operation) => operation.error.clone().map_or(Ok(()), Err),
            Action::OneOf(one_of) => one_of.check().and_then(|()| self.check_names(one_of)),
        });
        checked.map_err(|error| error.in_step(self.name()))
    }

    fn check_own(&self) -> Result<(), SettingError> {
        let check_chance = |key, chance: &Parameter| {
            chance.check(key, &(0.0..=1.0)).map_err(|reason| SettingError::of_key(key, reason))
        };
        check_chance("p", &self.chance)?;
        if let Some(chance) = &self.channel_chance {
            check_chance(P_PER_CHANNEL, chance)?;
            if matches!(self.action, Action::OneOf(_)) {
                let reason = "it chooses for a whole sample; give `per_channel` to its steps";
                return Err(SettingError::of_key(PER_CHANNEL, reason));
            }
        }
        for (key, names) in [("on", &self.inputs), ("into", &self.outputs)] {
            if let Some(name) = names.iter().duplicates().next() {
                return Err(SettingError::of_key(key, format!("`{key}` names `{name}` twice")));
            }
        }
        Ok(())
    }

    /// Whether any of its operations gives the same result if a constant is added to its input.
    pub(super) fn cancels_offset(&self) -> bool {
        match &self.action {
            Action::Operation(operation) => operation.offset == Offset::Cancelled,
            Action::OneOf(OneOf(steps)) => steps.iter().any(|(_, step)| step.cancels_offset()),
        }
    }

    fn names_arrays(&self) -> bool {
        self.inputs.len() + self.outputs.len() > 0
    }

    /// Checks the `on` and `into` of a `one_of`. An alternative that is not chosen still writes its
    /// `into`, so no two may share one.
    fn check_names(&self, OneOf(steps): &OneOf) -> Result<(), SettingError> {
        let leaves = steps.iter().flat_map(|(_, step)| step.leaves()).collect_vec();
        if self.names_arrays() && leaves.iter().any(|it| it.inputs.len() + it.outputs.len() > 0) {
            return Err(SettingError::new(
                "give `on` and `into` to it or to its steps, not to both",
            ));
        }
        match leaves.iter().flat_map(|leaf| leaf.outputs).duplicates().next() {
            Some(name) => Err(SettingError::new(format!(
                "two of its steps write `{name}`; give `into` to the one_of itself"
            ))),
            None => Ok(()),
        }
    }

    pub(super) fn leaves(&self) -> Vec<Leaf<'_>> {
        let mut leaves = match &self.action {
            Action::Operation(operation) => {
                let always_fires = self.chance.fixed() == Some(1.0);
                let channel_chance = self.channel_chance.as_ref();
                vec![Leaf { operation, inputs: &[], outputs: &[], always_fires, channel_chance }]
            }
            Action::OneOf(OneOf(steps)) => {
                let leaves = steps.iter().flat_map(|(_, step)| step.leaves());
                leaves.map(|leaf| Leaf { always_fires: false, ..leaf }).collect()
            }
        };
        if self.names_arrays() {
            // The first leaf makes the named results, and the others work on those.
            let (mut inputs, mut outputs) = (&self.inputs[..], &self.outputs[..]);
            for leaf in &mut leaves {
                (leaf.inputs, leaf.outputs) = (inputs, outputs);
                if !outputs.is_empty() {
                    inputs = mem::take(&mut outputs);
                }
            }
        }
        leaves
    }

    /// Adds the numbers of each of its leaves, or `None` for one that does not fire.
    pub(super) fn draw(&self, seed: Seed, is_chosen: bool, numbers: &mut Vec<Option<Vec<f64>>>) {
        let mut rng = seed.rng();
        let fires = is_chosen && rng.random::<f64>() < self.chance.sample(&mut rng);
        match &self.action {
            Action::Operation(operation) => {
                let drawn =
                    operation.random.iter().map(|(_, parameter)| parameter.sample(&mut rng));
                numbers.push(fires.then(|| drawn.collect()));
            }
            Action::OneOf(OneOf(steps)) => {
                let weights = steps.iter().map(|(weight, _)| weight.sample(&mut rng)).collect_vec();
                let mut uniform = weights.iter().sum::<f64>() * rng.random::<f64>();
                for ((number, (_, step)), weight) in (0..).zip(steps).zip(weights) {
                    step.draw(
                        seed.child(number),
                        fires && (0.0..weight).contains(&uniform),
                        numbers,
                    );
                    uniform -= weight;
                }
            }
        }
    }
}

impl<O: Operation> From<O> for Step {
    fn from(operation: O) -> Self {
        Self::new(Action::Operation(Arc::new(Configured::new(operation))))
    }
}

impl From<OneOf> for Step {
    fn from(one_of: OneOf) -> Self {
        Self::new(Action::OneOf(one_of))
    }
}

/// Anything that can be a step of a [`Pipeline`](super::Pipeline).
pub trait Transform: Into<Step> {
    /// Makes the step fire for each sample with this chance, instead of always.
    fn p(self, chance: impl Into<Parameter>) -> Step {
        Step { chance: chance.into(), ..self.into() }
    }

    /// Makes each channel draw the step's numbers for itself, as if it were a sample of its own.
    ///
    /// The step then acts on images, unless it [names](Self::on) its arrays. It may change only
    /// their values, and use no other array.
    fn per_channel(self) -> Step {
        let step = self.into();
        Step { channel_chance: step.channel_chance.or(Some(1.0.into())), ..step }
    }

    /// Makes the step draw [for each channel](Self::per_channel), and fire for each with this chance
    /// once it fires for the sample.
    fn p_per_channel(self, chance: impl Into<Parameter>) -> Step {
        Step { channel_chance: Some(chance.into()), ..self.into() }
    }

    /// Makes the step act on the arrays with these names, instead of on all whose role suits it.
    fn on(self, names: impl IntoIterator<Item: Into<String>>) -> Step {
        Step { inputs: names.into_iter().map(Into::into).collect(), ..self.into() }
    }

    /// Makes the step leave its arrays as they are, and give their results these names. A recipe
    /// calls it `into`.
    ///
    /// A new name that starts with `_` is for later steps alone, and is not part of the batch.
    fn named(self, names: impl IntoIterator<Item: Into<String>>) -> Step {
        Step { outputs: names.into_iter().map(Into::into).collect(), ..self.into() }
    }
}

impl<T: Into<Step>> Transform for T {}
