use cubecl::{
    ir::ElemType,
    server::{IoError, LaunchError, ServerError},
};

/// The result of a launcher.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a launch was refused, or why its result could not be read.
///
/// | Kind of failure | Variants |
/// |---|---|
/// | An invalid argument | `Mismatch`, `Position`, `Frame`, `Scratch` |
/// | Not supported | `WrongType`, `Unsupported` |
/// | Over a limit | `TooManyVoxels`, `TooManyBytes`, `Overflow`, `Capacity`, `Limit` |
/// | Out of memory | `OutOfMemory` |
/// | The device failed | `Device` |
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages explain the fields")]
pub enum Error {
    /// An argument is invalid, or does not fit the others.
    #[error("{0}")]
    Mismatch(String),
    /// A position on a surface or in a list is not finite.
    #[error(
        "cannot sample at {position:?}: a position must be finite, and within the limit of 2^30 voxels"
    )]
    Position { position: [f64; 3] },
    /// The origin or an axis of a sampling frame is not finite.
    #[error("cannot sample at origin {origin:?} with axes {axes:?}: {reason}")]
    Frame { origin: [f64; 3], axes: Box<[[f64; 3]; 3]>, reason: &'static str },
    /// A [`Scratch`](crate::Scratch) is too small.
    #[error("the scratch has {given} bytes, but {needed} are needed")]
    Scratch { needed: usize, given: usize },
    /// A kernel was given a type of element that it does not take.
    #[error("{kernel} does not take an array of {found}")]
    WrongType { kernel: &'static str, found: ElemType },
    /// This build cannot do what was asked.
    #[error("{0}")]
    Unsupported(String),
    /// An array has more elements than kernels can index.
    #[error("a batch of shape {shape:?} has more than the limit of 2^31 voxels")]
    TooManyVoxels { shape: [usize; 5] },
    /// A buffer is larger than the device allocates at once.
    #[error(
        "a buffer of {bytes} bytes is larger than the {limit} that the device allocates at once"
    )]
    TooManyBytes { bytes: usize, limit: u64 },
    /// A sum does not fit 32 bits.
    #[error("the total overflows 32 bits: the limit is 2^32 − 2")]
    Overflow,
    /// There are more results than their array has room for.
    #[error("there are {count} results, but room for only {capacity}")]
    Capacity { count: usize, capacity: usize },
    /// An argument or a result is past another limit, which the message names.
    #[error("{0}")]
    Limit(String),
    /// The device has no room for a buffer of so many `bytes`, or else for a launch.
    ///
    /// A GPU reports this only when a result that needed the memory is awaited.
    #[error(
        "out of memory: there is no room for {}",
        .bytes.map_or("a launch".into(), |bytes| format!("a buffer of {bytes} bytes"))
    )]
    OutOfMemory { bytes: Option<u64>, source: ServerError },
    /// The device failed in any other way, such as in compiling a kernel.
    #[error("the device failed: {0}")]
    Device(#[source] ServerError),
    /// CUDA's driver has refused a call that did not go through CubeCL.
    #[error("the device failed: {0}")]
    Driver(String),
}

impl Error {
    /// Keeps the message of an error about coordinates, but files finite ones under `Limit`.
    pub(crate) fn limit_if_finite<'a>(self, numbers: impl IntoIterator<Item = &'a f64>) -> Self {
        let are_finite = numbers.into_iter().all(|number| number.is_finite());
        if are_finite { Self::Limit(self.to_string()) } else { self }
    }
}

impl From<ServerError> for Error {
    fn from(source: ServerError) -> Self {
        let bytes = match first_cause(&source) {
            // The CPU calls any buffer too big that it cannot allocate.
            ServerError::Io(
                IoError::OutOfMemory { size, .. } | IoError::BufferTooBig { size, .. },
            ) => Some(*size),
            ServerError::Launch(LaunchError::OutOfMemory { .. }) => None,
            _ => return Self::Device(source),
        };
        Self::OutOfMemory { bytes, source }
    }
}

/// A failure spreads to every buffer that depends on it, and is wrapped on the way.
fn first_cause(error: &ServerError) -> &ServerError {
    match error {
        ServerError::Unwritten { root, .. } => first_cause(root),
        ServerError::Several { errors, .. } => errors.first().map_or(error, first_cause),
        _ => error,
    }
}

#[cfg(test)]
mod tests {
    use std::error::Error as _;

    use super::*;

    fn unwritten(root: ServerError) -> Error {
        let (root, chain, backtrace) = (Box::new(root), Vec::new(), Default::default());
        ServerError::Unwritten { failure: 0, claimed: 1, chain, root, backtrace }.into()
    }

    #[test]
    fn a_failed_allocation_is_out_of_memory_also_in_a_later_result() {
        let error =
            unwritten(IoError::OutOfMemory { size: 7, backtrace: Default::default() }.into());
        assert_eq!(error.to_string(), "out of memory: there is no room for a buffer of 7 bytes");
        assert!(error.source().unwrap().is::<ServerError>());
    }

    #[test]
    fn any_other_failure_is_the_devices_and_keeps_its_cause() {
        let error = unwritten(ServerError::TornDown);
        assert!(matches!(error, Error::Device(_)));
        assert!(error.source().unwrap().is::<ServerError>());
    }
}
