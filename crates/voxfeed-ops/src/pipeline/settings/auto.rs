use toml::Value;

use super::{DrawParameter, PerAxis, PerChannel, RecipeValue, Setting};
use crate::pipeline::Parameter;

/// A setting that the step takes from the data, unless it is given.
#[derive(Clone, Debug, PartialEq)]
pub struct Auto<T>(Option<T>);

impl<T> Auto<T> {
    /// No value is given, so the step takes it from the data.
    pub const UNSET: Self = Self(None);
}

impl<T: Setting> Setting for Auto<T> {
    type Drawn = Option<T::Drawn>;

    fn draw(&self, source: &mut DrawParameter) -> Self::Drawn {
        self.0.as_ref().map(|setting| setting.draw(source))
    }

    fn listed_axes(&self) -> Option<usize> {
        self.0.as_ref().and_then(T::listed_axes)
    }

    fn listed_channels(&self) -> Option<usize> {
        self.0.as_ref().and_then(T::listed_channels)
    }
}

impl<T: Setting> RecipeValue for Auto<T> {
    fn kind() -> String {
        T::kind()
    }

    fn read(value: &Value) -> Result<Self, String> {
        T::read(value).map(Some).map(Self)
    }

    fn write(&self) -> Value {
        self.0.as_ref().map_or_else(|| None::<f64>.write(), T::write)
    }
}

impl<T: Into<Parameter>> From<T> for Auto<Parameter> {
    fn from(value: T) -> Self {
        Self(Some(value.into()))
    }
}

impl<T: Into<PerChannel>> From<T> for Auto<PerChannel> {
    fn from(value: T) -> Self {
        Self(Some(value.into()))
    }
}

impl<T: Into<PerAxis>> From<T> for Auto<PerAxis> {
    fn from(value: T) -> Self {
        Self(Some(value.into()))
    }
}
