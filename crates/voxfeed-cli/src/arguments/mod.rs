//! The flags and the kinds of values that several commands share.

mod cases;
mod input;
mod list;
mod size;

pub use cases::Cases;
pub use input::{Input, InputWithNodata, Nodata, SampledInput};
pub use list::List;
pub use size::parse_size;
