//! What lives in a device's memory: arrays, parameters, working memory and counts.

mod array;
mod buffer;
mod clear;
#[cfg(feature = "cuda")]
mod driver;
mod element;
mod expect;
mod gauge;
mod guard;
mod loan;
mod pointer;
mod scratch;
mod strided;
pub(crate) mod table;
mod total;

pub use array::DeviceArray;
pub(crate) use array::MAX_ELEMENTS;
pub(crate) use buffer::Buffer;
pub use clear::clear;
pub(crate) use element::{BF16, F16, F32, F64, U8, U32, U64, expect_supported};
pub use gauge::GpuGauge;
pub use loan::Loan;
pub use pointer::DevicePointer;
pub(crate) use scratch::Needs;
pub use scratch::Scratch;
pub use strided::StridedArray;
pub use table::Table;
pub use total::Total;
pub(crate) use total::{OVERFLOW, saturate, usable};
