use std::{fmt::Debug, sync::Arc};

use rand::RngExt;
use serde::{Serialize, de::DeserializeOwned};
use toml::Table;

use crate::{Arrays, Error, Result, SampleRng, Seed};

/// What a kind of step does. Drawing is pure and on the host; applying only launches kernels.
pub(super) trait Operation:
    Debug + Serialize + DeserializeOwned + Send + Sync + 'static
{
    /// The name in recipes and in errors.
    const NAME: &'static str;

    /// What is drawn for one sample. The default leaves the sample as it is.
    type Draw: Default;

    fn check(&self) -> Result<(), String> {
        Ok(())
    }

    fn draw(&self, rng: &mut SampleRng) -> Self::Draw;

    fn apply(&self, arrays: &mut Arrays, draws: &[Self::Draw]) -> Result<()>;
}

/// An [`Operation`] with its draw's type erased.
trait AnyOperation: Debug + Send + Sync {
    fn describe(&self) -> (&'static str, Table);
    fn check(&self, chance: f64) -> Result<()>;
    fn run(&self, chance: f64, arrays: &mut Arrays, seeds: &[Seed]) -> Result<()>;
}

impl<O: Operation> AnyOperation for O {
    fn describe(&self) -> (&'static str, Table) {
        (O::NAME, Table::try_from(self).expect("an operation is a struct of plain values"))
    }

    fn check(&self, chance: f64) -> Result<()> {
        let checked = if (0.0..=1.0).contains(&chance) {
            Operation::check(self)
        } else {
            Err(format!("p must be between 0 and 1, not {chance}"))
        };
        checked.map_err(|reason| Error::Step { step: O::NAME, reason })
    }

    fn run(&self, chance: f64, arrays: &mut Arrays, seeds: &[Seed]) -> Result<()> {
        let draw = |seed: &Seed| {
            let mut rng = seed.rng();
            if rng.random::<f64>() < chance { self.draw(&mut rng) } else { O::Draw::default() }
        };
        let draws: Vec<O::Draw> = seeds.iter().map(draw).collect();
        self.apply(arrays, &draws)
            .map_err(|error| Error::Step { step: O::NAME, reason: error.to_string() })
    }
}

/// A transform, and the chance that it fires for a sample.
#[derive(Clone, Debug)]
pub struct Step {
    operation: Arc<dyn AnyOperation>,
    chance: f64,
}

impl Step {
    pub(super) fn to_toml(&self) -> String {
        let (name, mut parameters) = self.operation.describe();
        if self.chance != 1.0 {
            parameters.insert("p".into(), self.chance.into());
        }
        let lines: String =
            parameters.iter().map(|(key, value)| format!("{key} = {value}\n")).collect();
        format!("[[step]]\nop = \"{name}\"\n{lines}")
    }

    pub(super) fn check(&self) -> Result<()> {
        self.operation.check(self.chance)
    }

    pub(super) fn run(&self, arrays: &mut Arrays, seeds: &[Seed]) -> Result<()> {
        self.operation.run(self.chance, arrays, seeds)
    }
}

impl<O: Operation> From<O> for Step {
    fn from(operation: O) -> Self {
        Self { operation: Arc::new(operation), chance: 1.0 }
    }
}

/// Anything that can be a step of a [`Pipeline`](super::Pipeline).
pub trait Transform: Into<Step> {
    /// Fires for each sample with this chance, instead of always.
    fn p(self, chance: f64) -> Step {
        Step { chance, ..self.into() }
    }
}

impl<T: Into<Step>> Transform for T {}
