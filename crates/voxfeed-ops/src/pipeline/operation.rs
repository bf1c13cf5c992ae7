use std::fmt::Debug;

use toml::Value;
use voxfeed_io::ErrorKind;

use super::{
    Parameter,
    graph::{Offset, Recorder},
    settings::{Draws, SettingError, Settings},
};
use crate::Result;

/// What a kind of step does.
pub trait Operation: Settings {
    /// Words that a recipe may leave out, since another key implies them. Each entry is that other
    /// key, the key that may be left out, and its word.
    const IMPLIED: &'static [[&'static str; 3]] = &[];

    /// Refuses settings that are each within their range, but make no sense.
    ///
    /// # Errors
    ///
    /// A sentence that says what is wrong with the settings.
    fn check(&self) -> Result<(), String> {
        Ok(())
    }

    /// Refuses settings that make sense, but are past a limit of the step's kernels. The pipeline's
    /// error then has the kind [`OverLimit`](voxfeed_io::ErrorKind::OverLimit).
    ///
    /// # Errors
    ///
    /// A sentence that names the limit.
    fn check_limits(&self) -> Result<(), String> {
        Ok(())
    }

    /// Says what becomes of a constant that is added to the step's input. Unless that
    /// [counts](Offset::Counts), an image of a wide type comes relative to one of its values, and
    /// keeps detail that `f32` would round away.
    fn offset(&self) -> Offset {
        Offset::Counts
    }

    /// Says what to launch. Nothing runs yet, so that neighbouring steps can share launches.
    ///
    /// Record the same launches whatever was drawn, and a run stops compiling kernels.
    ///
    /// # Errors
    ///
    /// If the step does not fit the arrays. Return [`Error::Invalid`](crate::Error::Invalid), and
    /// the pipeline adds the step's name.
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
    /// What is wrong with the settings, if anything is.
    pub error: Option<SettingError>,
    pub offset: Offset,
    /// The fields that list a value for each axis, with the number of their values.
    pub listed_axes: Vec<(&'static str, usize)>,
    /// The fields that list a value for each channel, with the number of their values.
    pub listed_channels: Vec<(&'static str, usize)>,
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
        let (mut listed_channels, mut error) = (Vec::new(), None);
        for (declared, field) in O::declarations().into_iter().zip(operation.fields()) {
            let (name, range) = (declared.name, declared.range.unwrap_or(-1e30..=1e30));
            for parameter in field.parameters() {
                if let Err(reason) = parameter.check(name, &range) {
                    error.get_or_insert(SettingError::of_key(name, reason));
                }
                random.extend(parameter.fixed().is_none().then_some((name, parameter)));
            }
            let value =
                Some(field.value()).filter(|value| declared.default.as_ref() != Some(value));
            written.extend(value.map(|value| (name, value)));
            listed_axes.extend(field.axes().map(|count| (name, count)));
            listed_channels.extend(field.channels().map(|count| (name, count)));
            if field.channels() == Some(0) {
                error.get_or_insert(SettingError::of_key(name, format!("{name} lists no channel")));
            }
        }
        let over_limit = |reason| SettingError::new(reason).with_kind(ErrorKind::OverLimit);
        let error = error
            .or_else(|| operation.check().err().map(SettingError::new))
            .or_else(|| operation.check_limits().err().map(over_limit));
        Self {
            name: O::NAME,
            random,
            written,
            error,
            offset: operation.offset(),
            listed_axes,
            listed_channels,
            operation: Box::new(operation),
        }
    }

    /// Records the operation. Each sample that fires has a number for each of `random`.
    pub fn record(&self, numbers: &[Option<&[f64]>], step: &mut Recorder) -> Result<()> {
        self.operation.record_numbers(numbers, step)
    }
}
