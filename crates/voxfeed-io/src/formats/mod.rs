//! One [`Source`](crate::source::Source) per format.

pub(crate) mod npy;
pub(crate) mod whole;
pub(crate) mod zarr;
