use std::{error::Error as StdError, fmt};

use cubecl::server::ServerError;
use voxfeed_io::ErrorKind;
use voxfeed_kernels::Error as KernelError;

/// The result of an operation on a device.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why an image could not be sampled or transformed.
///
/// The message is complete. To handle a failure in code, match its [`kind`](Self::kind).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Error {
    /// A volume, a recipe or a saved plan could not be read, or an output could not be written.
    Io(voxfeed_io::Error),
    /// A kernel refused its arguments, or the device failed or ran out of memory.
    Kernel(KernelError),
    /// The device that was asked for cannot be used.
    NoDevice {
        /// The device, such as `cuda:1`.
        name: String,
        /// Why it cannot be used.
        reason: String,
    },
    /// The device has stopped taking work.
    Device(String),
    /// A request or a setting is wrong, or does not fit the data.
    Invalid(String),
    /// A request or a setting is past a documented limit.
    OverLimit(String),
    /// A pipeline step has a bad parameter, does not fit its input, or has failed on the device.
    Step {
        /// The step's name in recipes.
        step: &'static str,
        /// What went wrong in the step.
        reason: Box<Error>,
    },
}

impl Error {
    /// What kind of failure this is. A step's error has the kind of its reason.
    pub fn kind(&self) -> ErrorKind {
        match self {
            Self::Io(error) => error.kind(),
            Self::Kernel(error) => kind_of(error),
            Self::NoDevice { .. } | Self::Device(_) => ErrorKind::Device,
            Self::Invalid(_) => ErrorKind::InvalidInput,
            Self::OverLimit(_) => ErrorKind::OverLimit,
            Self::Step { reason, .. } => reason.kind(),
        }
    }

    /// The path or URL that has failed, if one has. A URL lacks its password and query.
    pub fn path(&self) -> Option<&str> {
        self.io()?.path()
    }

    /// The chunk that could not be read, as its format names it.
    pub fn chunk(&self) -> Option<&str> {
        self.io()?.chunk()
    }

    fn io(&self) -> Option<&voxfeed_io::Error> {
        match self {
            Self::Io(error) => Some(error),
            Self::Step { reason, .. } => reason.io(),
            _ => None,
        }
    }

    pub(crate) fn new(kind: ErrorKind, message: String) -> Self {
        match kind {
            ErrorKind::InvalidInput => Self::Invalid(message),
            ErrorKind::OverLimit => Self::OverLimit(message),
            _ => Self::Io(voxfeed_io::Error::new(kind, message)),
        }
    }

    pub(crate) fn in_step(self, step: &'static str) -> Self {
        Self::Step { step, reason: Box::new(self) }
    }

    /// The user's `progress` has broken off the work on `path`.
    pub(crate) fn interrupted(path: impl fmt::Display) -> Self {
        voxfeed_io::Error::new(ErrorKind::Cancelled, "interrupted").at(path).into()
    }

    pub(crate) fn reader_stopped() -> Self {
        voxfeed_io::Error::new(ErrorKind::Cancelled, "the reader has stopped").into()
    }

    pub(crate) fn uploads_stuck() -> Self {
        Self::Device("it did not finish earlier uploads".into())
    }

    pub(crate) fn no_z_axis() -> Self {
        Self::Invalid("a 2D image has no z axis".into())
    }
}

fn kind_of(error: &KernelError) -> ErrorKind {
    use KernelError as E;

    match error {
        E::Mismatch(_) | E::Position { .. } | E::Frame { .. } | E::Scratch { .. } => {
            ErrorKind::InvalidInput
        }
        E::WrongType { .. } | E::Unsupported(_) => ErrorKind::Unsupported,
        E::TooManyVoxels { .. }
        | E::TooManyBytes { .. }
        | E::Overflow
        | E::Capacity { .. }
        | E::Limit(_) => ErrorKind::OverLimit,
        E::OutOfMemory { .. } => ErrorKind::OutOfMemory,
        E::Device(_) | E::Driver(_) => ErrorKind::Device,
        _ => ErrorKind::Other,
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Io(error) => error.fmt(f),
            Self::Kernel(error) => error.fmt(f),
            Self::NoDevice { name, reason } => write!(f, "cannot use device `{name}`: {reason}"),
            Self::Device(reason) => write!(f, "the device failed: {reason}"),
            Self::Invalid(reason) | Self::OverLimit(reason) => f.write_str(reason),
            Self::Step { step, reason } => write!(f, "{step}: {reason}"),
        }
    }
}

impl StdError for Error {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        match self {
            Self::Io(error) => error.source(),
            Self::Kernel(error) => error.source(),
            Self::Step { reason, .. } => reason.source(),
            _ => None,
        }
    }
}

impl From<voxfeed_io::Error> for Error {
    fn from(error: voxfeed_io::Error) -> Self {
        Self::Io(error)
    }
}

impl From<KernelError> for Error {
    fn from(error: KernelError) -> Self {
        Self::Kernel(error)
    }
}

impl From<ServerError> for Error {
    fn from(error: ServerError) -> Self {
        Self::Kernel(error.into())
    }
}
