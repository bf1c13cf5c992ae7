use itertools::Itertools;
use toml::Value;

use super::{DrawParameter, RecipeValue, Setting};
use crate::pipeline::Parameter;

/// One number that all channels share, as in `0.5`, or one for each, as in `[0.48, 0.46, 0.41]`.
#[derive(Clone, Debug, PartialEq)]
pub struct PerChannel {
    values: Vec<Parameter>,
    /// A list of one number suits only arrays of one channel.
    is_listed: bool,
}

impl Setting for PerChannel {
    /// One value for all channels, or one for each.
    type Drawn = Vec<f64>;

    fn draw(&self, source: &mut DrawParameter) -> Vec<f64> {
        self.values.iter().map(source).collect()
    }

    fn listed_channels(&self) -> Option<usize> {
        self.is_listed.then_some(self.values.len())
    }
}

impl RecipeValue for PerChannel {
    fn kind() -> String {
        "a number, or a list with one for each channel".into()
    }

    fn read(value: &Value) -> Result<Self, String> {
        match value.as_array() {
            None => Parameter::read(value).map(Self::from),
            Some(values) => {
                values.iter().map(Parameter::read).try_collect::<_, Vec<_>, _>().map(Self::from)
            }
        }
    }

    fn write(&self) -> Value {
        match &self.values[..] {
            [shared] if !self.is_listed => shared.write(),
            listed => Value::Array(listed.iter().map(Parameter::write).collect()),
        }
    }
}

impl<T: Into<Parameter>> From<T> for PerChannel {
    fn from(value: T) -> Self {
        Self { values: vec![value.into()], is_listed: false }
    }
}

impl<T: Into<Parameter>> From<Vec<T>> for PerChannel {
    fn from(values: Vec<T>) -> Self {
        Self { values: values.into_iter().map_into().collect(), is_listed: true }
    }
}

impl<T: Into<Parameter>, const CHANNELS: usize> From<[T; CHANNELS]> for PerChannel {
    fn from(values: [T; CHANNELS]) -> Self {
        Vec::from(values).into()
    }
}

impl From<&[f64]> for PerChannel {
    fn from(values: &[f64]) -> Self {
        values.to_vec().into()
    }
}
