//! Settings that are the same for every sample.

use std::fmt::Debug;

use serde::{Serialize, de::DeserializeOwned};
use toml::Value;

use super::{DrawParameter, RecipeValue, Setting, spelling};
use crate::pipeline::Border;

/// A [`Setting`] that is the same for every sample, and that serde reads and writes.
pub trait Constant:
    Clone + Debug + PartialEq + Serialize + DeserializeOwned + Send + Sync + 'static
{
    /// The values that a recipe may give, for messages, such as "true or false".
    const KIND: &'static str;
}

impl<T: Constant> Setting for T {
    type Drawn = Self;

    fn draw(&self, _: &mut DrawParameter) -> Self {
        self.clone()
    }
}

impl<T: Constant> RecipeValue for T {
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
