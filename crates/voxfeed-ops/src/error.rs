use cubecl::server::ServerError;
use voxfeed_io::ErrorKind;

/// The result of an operation on a device.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why an image could not be sampled or transformed.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages explain the fields")]
pub enum Error {
    /// A volume could not be read.
    #[error(transparent)]
    Io(#[from] voxfeed_io::Error),
    /// A kernel refused its arguments, or the device failed or ran out of memory.
    #[error(transparent)]
    Kernel(#[from] voxfeed_kernels::Error),
    /// The device that was asked for cannot be used.
    #[error("cannot use device `{name}`: {reason}")]
    NoDevice { name: String, reason: String },
    /// The device has stopped taking work.
    #[error("the device failed: {0}")]
    Device(String),
    /// A request or a setting contradicts itself, or is past a limit.
    #[error("{0}")]
    Invalid(String),
    /// A pipeline step has a bad parameter, or does not fit its input.
    #[error("{step}: {reason}")]
    Step { step: &'static str, reason: String },
}

impl Error {
    pub(crate) fn reader_stopped() -> Self {
        voxfeed_io::Error::new(ErrorKind::Cancelled, "the reader has stopped").into()
    }
}

impl From<ServerError> for Error {
    fn from(error: ServerError) -> Self {
        Self::Kernel(error.into())
    }
}
