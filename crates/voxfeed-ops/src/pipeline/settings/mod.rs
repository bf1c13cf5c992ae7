//! A step's settings: how each kind is written, checked and drawn.

mod auto;
mod axes;
mod constant;
mod declare;
mod draws;
mod error;
mod offsets;
mod parameter;
mod per_axis;
mod per_channel;
mod table;

use std::fmt::Debug;

pub use auto::Auto;
pub use axes::Axes;
pub use constant::Constant;
pub use declare::{Declaration, Declared, SettingDescription, Settings};
pub use draws::{Draws, each_drawn, maps, or_zero};
pub use error::SettingError;
pub(super) use error::spelling;
pub use offsets::Offsets;
pub use parameter::{Count, Parameter};
pub use per_axis::{EachAxis, PerAxis};
pub use per_channel::PerChannel;
pub use table::RecipeTable;
use toml::Value;

/// A function that gives a number to each [`Parameter`] of a setting. It is called in a fixed
/// order.
pub type DrawParameter<'a> = dyn FnMut(&Parameter) -> f64 + 'a;

/// The type of a step's field. For a type of your own, implement [`Constant`].
pub trait Setting: RecipeValue + Clone + Debug + Send + Sync + 'static {
    /// The setting's value for one sample.
    type Drawn: Clone + Debug + PartialEq;

    /// The value that the setting has if `source` gives each of its parameters a number.
    fn draw(&self, source: &mut DrawParameter) -> Self::Drawn;

    /// How many axes the setting lists values for, if it is such a list.
    fn listed_axes(&self) -> Option<usize> {
        None
    }

    /// How many channels the setting lists values for, if it is such a list.
    fn listed_channels(&self) -> Option<usize> {
        None
    }
}

/// How a [`Setting`] is written in a recipe. Other crates cannot name this trait, which keeps the
/// `toml` crate out of the public API.
pub trait RecipeValue: Sized {
    /// The values that a recipe may give, such as "true or false".
    fn kind() -> String;

    /// Reads the setting, or says what `value` must be.
    fn read(value: &Value) -> Result<Self, String>;

    /// The value that [`read`](Self::read) turns into this setting.
    fn write(&self) -> Value;
}

/// A [`Setting`] of any type.
pub trait AnySetting {
    /// The setting as a recipe has it.
    fn value(&self) -> Value;

    /// The setting's parameters, in the order in which they are drawn.
    fn parameters(&self) -> Vec<Parameter>;

    /// How many axes the setting lists values for, if it is such a list.
    fn axes(&self) -> Option<usize>;

    /// How many channels the setting lists values for, if it is such a list.
    fn channels(&self) -> Option<usize>;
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

    fn channels(&self) -> Option<usize> {
        self.listed_channels()
    }
}
