//! Small functions and types that the kernels of several families share. None launches anything.

pub(crate) mod bits;
pub(crate) mod border;
pub(crate) mod missing;
pub(crate) mod rank;
pub(crate) mod rounding;
pub(crate) mod search;
pub(crate) mod sort_key;
pub(crate) mod summary;
pub(crate) mod symmetric;
pub(crate) mod vector;
