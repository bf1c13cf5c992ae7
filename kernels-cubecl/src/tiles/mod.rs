//! Parts of an array that is too large for a device, and copies between them.

mod copy;
mod part;

pub(crate) use copy::InnerBox;
pub use copy::{copy_box, cut_box};
pub(crate) use part::DevicePart;
pub use part::Part;
