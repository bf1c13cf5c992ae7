//! What lives in a device's memory: arrays, parameters, working memory and counts.

mod array;
mod clear;
mod element;
mod pointer;
mod scratch;
pub(crate) mod table;
mod total;

pub use array::DeviceArray;
pub(crate) use array::{MAX_ELEMENTS, allocate, upload, whole_buffer};
pub use clear::clear;
pub(crate) use element::{F32, F64, U8, U32, U64};
pub use pointer::DevicePointer;
pub(crate) use scratch::Needs;
pub use scratch::Scratch;
pub use table::Table;
pub use total::Total;
pub(crate) use total::{OVERFLOW, saturate, usable};
