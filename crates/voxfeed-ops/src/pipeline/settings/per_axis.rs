use std::ops::{Range, RangeInclusive};

use itertools::Itertools;
use toml::Value;

use super::{Count, DrawParameter, RecipeValue, Setting};
use crate::pipeline::Parameter;

/// One value that all axes share, as in `0.5..1.0`, or a ZYX or YX list, as in `[0.0, 1.0, 1.0]`.
#[derive(Clone, Debug, PartialEq)]
pub struct PerAxis<T = Parameter>(Vec<T>);

/// A ZYX or YX list, or one distribution that is drawn anew for each axis. With a [`PerAxis`], the
/// axes would share one draw.
#[derive(Clone, Debug, PartialEq)]
pub struct EachAxis(PerAxis);

impl<T: Setting> Setting for PerAxis<T> {
    /// The ZYX values. With a YX list, z has y's value.
    type Drawn = [T::Drawn; 3];

    fn draw(&self, source: &mut DrawParameter) -> Self::Drawn {
        let drawn = self.0.iter().map(|value| value.draw(source)).collect_vec();
        [0, 1, 2].map(|axis: usize| drawn[(axis + drawn.len()).saturating_sub(3)].clone())
    }

    fn listed_axes(&self) -> Option<usize> {
        Some(self.0.len()).filter(|&count| count > 1)
    }
}

impl<T: Setting> RecipeValue for PerAxis<T> {
    fn kind() -> String {
        format!("{}, or one for each axis", T::kind())
    }

    fn read(value: &Value) -> Result<Self, String> {
        match value.as_array() {
            None => Ok(Self(vec![T::read(value)?])),
            Some(values) if (1..=3).contains(&values.len()) => {
                values.iter().map(T::read).try_collect().map(Self)
            }
            Some(_) => Err(format!("must list 2 or 3 axes, not {value}")),
        }
    }

    fn write(&self) -> Value {
        match &self.0[..] {
            [shared] => shared.write(),
            listed => Value::Array(listed.iter().map(T::write).collect()),
        }
    }
}

impl Setting for EachAxis {
    type Drawn = [f64; 3];

    fn draw(&self, source: &mut DrawParameter) -> [f64; 3] {
        match &self.0.0[..] {
            [shared] => [(); 3].map(|()| source(shared)),
            _ => self.0.draw(source),
        }
    }

    fn listed_axes(&self) -> Option<usize> {
        self.0.listed_axes()
    }
}

impl RecipeValue for EachAxis {
    fn kind() -> String {
        "a number that is drawn for each axis, or a list of them".into()
    }

    fn read(value: &Value) -> Result<Self, String> {
        PerAxis::read(value).map(Self)
    }

    fn write(&self) -> Value {
        self.0.write()
    }
}

impl<T, U: Into<T>, const D: usize> From<[U; D]> for PerAxis<T> {
    fn from(values: [U; D]) -> Self {
        const { assert!(D == 2 || D == 3, "a list is YX or ZYX") };
        Self(values.map(Into::into).into())
    }
}

impl<T: Into<PerAxis>> From<T> for EachAxis {
    fn from(value: T) -> Self {
        Self(value.into())
    }
}

macro_rules! shared_by_axes {
    ($($from:ty => $to:ty),*) => {$(
        impl From<$from> for PerAxis<$to> {
            fn from(value: $from) -> Self {
                Self(vec![<$to>::from(value)])
            }
        }
    )*};
}

shared_by_axes!(f64 => Parameter, Range<f64> => Parameter, Parameter => Parameter);
shared_by_axes!(i32 => Count, RangeInclusive<i32> => Count, Count => Count);
