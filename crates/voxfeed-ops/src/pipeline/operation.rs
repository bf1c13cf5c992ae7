use std::fmt::Debug;

use toml::Value;
use voxfeed_kernels::warp::AffineMap;

use super::{
    Parameter,
    graph::{Offset, Recorder},
    mistake::Mistake,
    settings::Settings,
};
use crate::{Error, Result};

/// What each sample of a batch has drawn, or `None` where the step does not fire.
pub type Draws<S> = [Option<<S as Settings>::Drawn>];

/// What `make` gives for each sample that fires.
pub fn each_drawn<D, T>(draws: &[Option<D>], mut make: impl FnMut(&D) -> T) -> Vec<Option<T>> {
    draws.iter().map(|draw| draw.as_ref().map(&mut make)).collect()
}

/// A number for each sample, which is 0 where the step does not fire.
pub fn or_zero<D>(draws: &[Option<D>], number: impl Fn(&D) -> f64) -> Vec<f64> {
    draws.iter().map(|draw| draw.as_ref().map_or(0.0, &number)).collect()
}

/// A map for each sample, which moves nothing where the step does not fire.
pub fn maps<D>(draws: &[Option<D>], map: impl Fn(&D) -> AffineMap) -> Vec<AffineMap> {
    draws.iter().map(|draw| draw.as_ref().map_or(AffineMap::IDENTITY, &map)).collect()
}

/// What a kind of step does.
pub trait Operation: Settings {
    /// Refuses settings that are each within their range, but make no sense.
    fn check(&self) -> Result<(), String> {
        Ok(())
    }

    /// What becomes of a constant that is added to its input. Unless that counts, an image of a wide
    /// type comes relative to one of its values, and keeps detail that `f32` would round away.
    fn offset(&self) -> Offset {
        Offset::Counts
    }

    /// Says what to launch. Nothing runs yet, so that neighbouring steps can share launches.
    ///
    /// Record the same launches whatever was drawn, and a run stops compiling kernels.
    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()>;
}

/// An [`Operation`] of any type, with what each batch needs to know of its settings.
#[derive(Debug)]
pub(super) struct Configured {
    pub name: &'static str,
    /// The parameters that a sample draws, in order, with their fields' names.
    pub random: Vec<(&'static str, Parameter)>,
    /// The fields that differ from their defaults. A field that a later release adds therefore
    /// changes no recipe, and no loader's state.
    pub written: Vec<(&'static str, Value)>,
    pub mistake: Option<Mistake>,
    pub offset: Offset,
    listed_axes: Vec<(&'static str, usize)>,
    operation: Box<dyn Record>,
}

trait Record: Debug + Send + Sync {
    fn record_numbers(&self, numbers: &[Option<&[f64]>], step: &mut Recorder) -> Result<()>;
}

impl<O: Operation> Record for O {
    fn record_numbers(&self, numbers: &[Option<&[f64]>], step: &mut Recorder) -> Result<()> {
        let draw = |numbers: &[f64]| {
            let mut numbers = numbers.iter().copied();
            self.draw(&mut |parameter| {
                let number = parameter.fixed().or_else(|| numbers.next());
                number.expect("a plan has a number for each random parameter")
            })
        };
        self.record(&Vec::from_iter(numbers.iter().map(|numbers| numbers.map(draw))), step)
    }
}

impl Configured {
    pub fn new<O: Operation>(operation: O) -> Self {
        let (mut random, mut written, mut listed_axes) = (Vec::new(), Vec::new(), Vec::new());
        let mut mistake = None;
        for (declared, field) in O::declarations().into_iter().zip(operation.fields()) {
            let (name, range) = (declared.name, declared.range.unwrap_or(-1e30..=1e30));
            for parameter in field.parameters() {
                if let Err(reason) = parameter.check(name, &range) {
                    mistake.get_or_insert(Mistake::of_key(name, reason));
                }
                random.extend(parameter.fixed().is_none().then_some((name, parameter)));
            }
            let value =
                Some(field.value()).filter(|value| declared.default.as_ref() != Some(value));
            written.extend(value.map(|value| (name, value)));
            listed_axes.extend(field.axes().map(|count| (name, count)));
        }
        let mistake = mistake.or_else(|| operation.check().err().map(Mistake::new));
        Self {
            name: O::NAME,
            random,
            written,
            mistake,
            offset: operation.offset(),
            listed_axes,
            operation: Box::new(operation),
        }
    }

    /// Each sample that fires has a number for each of `random`.
    pub fn record(&self, numbers: &[Option<&[f64]>], step: &mut Recorder) -> Result<()> {
        self.operation.record_numbers(numbers, step)
    }

    /// Refuses lists that do not have a value for each of `rank` axes.
    pub fn check_rank(&self, rank: usize) -> Result<()> {
        match self.listed_axes.iter().find(|(_, count)| *count != rank) {
            Some((name, count)) => Err(Error::Invalid(format!(
                "{name} lists {count} axes, but the array has {rank}; \
                 a range is written {{ uniform = [low, high] }}"
            ))),
            None => Ok(()),
        }
    }
}
