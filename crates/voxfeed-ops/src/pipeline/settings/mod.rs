//! A step's settings: how each kind is written, checked and drawn.

mod auto;
mod axes;
mod declare;
mod parameter;
mod per_axis;
mod reader;

use std::fmt::Debug;

pub use auto::Auto;
pub use axes::{Axes, Axis};
pub use declare::{Declaration, SettingDescription, Settings};
pub use parameter::{Count, Parameter};
pub use per_axis::{EachAxis, PerAxis};
pub use reader::Reader;
use serde::{Serialize, de::DeserializeOwned};
use toml::Value;

use super::{Border, Fusion, Labels, mistake::spelling};

/// Gives each [`Parameter`] of a setting a value, in a fixed order.
pub type Source<'a> = dyn FnMut(&Parameter) -> f64 + 'a;

/// The type of a step's field. For a type of your own, implement [`Constant`].
pub trait Setting: Clone + Debug + Send + Sync + 'static {
    /// Its value for one sample.
    type Drawn: Clone + Debug + PartialEq;

    #[doc(hidden)]
    fn kind() -> String;

    #[doc(hidden)]
    fn read(value: &Value) -> Result<Self, String>;

    #[doc(hidden)]
    fn write(&self) -> Value;

    #[doc(hidden)]
    fn draw(&self, source: &mut Source) -> Self::Drawn;

    /// How many axes it lists values for.
    #[doc(hidden)]
    fn listed_axes(&self) -> Option<usize> {
        None
    }
}

/// A [`Setting`] that is the same for every sample, and that serde reads and writes.
pub trait Constant:
    Clone + Debug + PartialEq + Serialize + DeserializeOwned + Send + Sync + 'static
{
    /// What a recipe may say, as in "true or false".
    const KIND: &'static str;
}

impl<T: Constant> Setting for T {
    type Drawn = Self;

    fn kind() -> String {
        T::KIND.into()
    }

    // As typed first, so that names keep their letter case.
    fn read(value: &Value) -> Result<Self, String> {
        let read = value.clone().try_into().or_else(|_| respelt(value).try_into());
        read.map_err(|_| format!("must be {}, not {value}", T::KIND))
    }

    fn write(&self) -> Value {
        Value::try_from(self).unwrap_or_else(|_| format!("{self:?}").into())
    }

    fn draw(&self, _: &mut Source) -> Self {
        self.clone()
    }
}

fn respelt(value: &Value) -> Value {
    match value {
        Value::String(word) => spelling(word).into(),
        Value::Array(values) => Value::Array(values.iter().map(respelt).collect()),
        other => other.clone(),
    }
}

impl Constant for bool {
    const KIND: &'static str = "true or false";
}

impl Constant for String {
    const KIND: &'static str = "a name in quotes";
}

impl Constant for Vec<String> {
    const KIND: &'static str = "a name in quotes, or a list of them";
}

impl Constant for Vec<usize> {
    const KIND: &'static str = "a list of whole numbers from 0 on, the same for every sample";
}

impl Constant for Vec<f64> {
    const KIND: &'static str = "a list of numbers, the same for every sample";
}

impl Constant for Vec<i64> {
    const KIND: &'static str = "a list of ids";
}

impl Constant for Vec<Vec<i64>> {
    const KIND: &'static str = "a list of lists of ids";
}

impl Constant for Vec<Vec<f64>> {
    const KIND: &'static str = "a list of lists of numbers, the same for every sample";
}

impl Constant for Option<f64> {
    const KIND: &'static str = "a number, the same for every sample";
}

impl Constant for Option<usize> {
    const KIND: &'static str = "a whole number from 0 on, the same for every sample";
}

impl Constant for Border {
    const KIND: &'static str = r#""reflect", "mirror", "nearest", "constant" or "wrap""#;
}

impl Constant for Labels {
    const KIND: &'static str = r#""nearest" or "coverage""#;
}

impl Constant for Fusion {
    const KIND: &'static str = r#""full", "within_crop" or "off""#;
}

/// A [`Setting`] of any type.
pub trait AnySetting {
    /// As a recipe has it.
    fn value(&self) -> Value;

    /// In the order in which they are drawn.
    fn parameters(&self) -> Vec<Parameter>;

    /// How many axes it lists values for.
    fn axes(&self) -> Option<usize>;
}

impl<T: Setting> AnySetting for T {
    fn value(&self) -> Value {
        self.write()
    }

    fn parameters(&self) -> Vec<Parameter> {
        let mut parameters = Vec::new();
        self.draw(&mut |parameter| {
            parameters.push(parameter.clone());
            0.0
        });
        parameters
    }

    fn axes(&self) -> Option<usize> {
        self.listed_axes()
    }
}
