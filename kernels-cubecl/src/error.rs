use cubecl::{ir::ElemType, server::ServerError};

/// The result of a launcher.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a launch was refused.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages explain the fields")]
pub enum Error {
    /// An array has more elements than kernels index.
    #[error("a batch of shape {shape:?} has more than the limit of 2^31 voxels")]
    TooManyVoxels { shape: [usize; 5] },
    /// A buffer is larger than the device allocates at once.
    #[error(
        "a buffer of {bytes} bytes is larger than the {limit} that the device allocates at once"
    )]
    TooManyBytes { bytes: usize, limit: u64 },
    /// The CPU device could not allocate a buffer.
    #[error("out of memory: there is no room for a buffer of {bytes} bytes")]
    OutOfMemory { bytes: usize },
    /// A kernel was given a type that it does not take.
    #[error("{kernel} does not take an array of {found}")]
    WrongType { kernel: &'static str, found: ElemType },
    /// An argument does not fit the others.
    #[error("{0}")]
    Mismatch(String),
    /// A position on a surface or in a list is not finite, or lies too far.
    #[error(
        "cannot sample at {position:?}: a position must be finite, and within the limit of 2^30 voxels"
    )]
    Position { position: [f64; 3] },
    /// A sampling frame is not finite, or reaches too far.
    #[error("cannot sample at origin {origin:?} with axes {axes:?}: {reason}")]
    Frame { origin: [f64; 3], axes: Box<[[f64; 3]; 3]>, reason: &'static str },
    /// The scratch is too small.
    #[error("the scratch has {given} bytes, but {needed} are needed")]
    Scratch { needed: usize, given: usize },
    /// A sum does not fit its type.
    #[error("the total overflows 32 bits: the limit is 2^32 − 2")]
    Overflow,
    /// There are more results than their array has room for.
    #[error("there are {count} results, but room for only {capacity}")]
    Capacity { count: usize, capacity: usize },
    /// The device failed while a result was read.
    #[error("the device failed: {0}")]
    Device(String),
}

impl From<ServerError> for Error {
    fn from(error: ServerError) -> Self {
        Self::Device(error.to_string())
    }
}
