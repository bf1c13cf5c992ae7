use std::{
    error::Error as StdError,
    fmt::{self, Display},
    io, iter,
    sync::Arc,
};

/// The result of an operation on a stored array.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What kind of failure an error is, for a program that handles some kinds itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A file, folder or URL does not exist.
    NotFound,
    /// The operating system or a server denies access.
    Forbidden,
    /// A server gave no usable answer before the deadline. A later attempt may succeed.
    Unreachable,
    /// Stored data is damaged or cut short, or contradicts its own metadata.
    Corrupt,
    /// The data may be sound, but it needs a format, a codec or a feature that voxfeed lacks.
    Unsupported,
    /// The input is past a documented limit, or the system has run out of disk space or open files.
    OverLimit,
    /// The host or the device has no room for a buffer.
    OutOfMemory,
    /// An argument or a setting is wrong, or does not fit the data.
    InvalidInput,
    /// The work was stopped on request, or because its reader or loader was dropped.
    Cancelled,
    /// A GPU is absent or has failed.
    Device,
    /// Any other failure, such as an error of the user's own code.
    Other,
}

/// Why an array could not be opened, read or written.
///
/// The message is complete: it names the path, the chunk and the cause. A program matches the
/// [`kind`](Self::kind), and finds the error of the system or of a library as the
/// [`source`](StdError::source).
///
/// ```
/// # mod voxfeed { pub use voxfeed_io::{ErrorKind, Volume}; }
/// let error = voxfeed::Volume::open("absent.zarr").unwrap_err();
/// assert_eq!(error.kind(), voxfeed::ErrorKind::NotFound);
/// assert_eq!(error.path(), Some("absent.zarr"));
/// ```
#[derive(Clone, Debug)]
pub struct Error(Box<Details>);

/// Errors can be cloned because one failed chunk fails every request that waits for it.
#[derive(Clone, Debug)]
struct Details {
    kind: ErrorKind,
    path: Option<String>,
    chunk: Option<String>,
    message: String,
    source: Option<Arc<dyn StdError + Send + Sync>>,
}

impl Error {
    /// An error of any kind. voxfeed adds the path and the chunk to one that a format returns.
    pub fn new(kind: ErrorKind, message: impl Display) -> Self {
        let message = message.to_string();
        Self(Box::new(Details { kind, path: None, chunk: None, message, source: None }))
    }

    /// An error that has the message of `source`, and keeps it as its [`source`](StdError::source).
    pub fn caused_by(kind: ErrorKind, source: impl Into<Box<dyn StdError + Send + Sync>>) -> Self {
        let source = source.into();
        let mut error = Self::new(kind, &source);
        error.0.source = Some(source.into());
        error
    }

    /// An error of the kind [`ErrorKind::NotFound`].
    pub fn not_found(message: impl Display) -> Self {
        Self::new(ErrorKind::NotFound, message)
    }

    /// An error of the kind [`ErrorKind::Corrupt`].
    pub fn corrupt(message: impl Display) -> Self {
        Self::new(ErrorKind::Corrupt, message)
    }

    /// An error of the kind [`ErrorKind::Unsupported`].
    pub fn unsupported(message: impl Display) -> Self {
        Self::new(ErrorKind::Unsupported, message)
    }

    /// An error of the kind [`ErrorKind::OverLimit`].
    pub fn over_limit(message: impl Display) -> Self {
        Self::new(ErrorKind::OverLimit, message)
    }

    /// An error of the kind [`ErrorKind::InvalidInput`].
    pub fn invalid_input(message: impl Display) -> Self {
        Self::new(ErrorKind::InvalidInput, message)
    }

    /// Puts `context` and a colon before the message, to say which part of a file has failed.
    #[must_use]
    pub fn context(mut self, context: impl Display) -> Self {
        self.0.message = format!("{context}: {}", self.0.message);
        self
    }

    /// Names the path or URL that has failed, unless the error names one already.
    #[must_use]
    pub fn at(mut self, path: impl Display) -> Self {
        self.0.path.get_or_insert_with(|| path.to_string());
        self
    }

    pub(crate) fn in_chunk(mut self, chunk: String) -> Self {
        self.0.chunk = Some(chunk);
        self
    }

    /// Replaces the message, and keeps the kind and the source.
    pub(crate) fn with_message(mut self, message: impl Display) -> Self {
        self.0.message = message.to_string();
        self
    }

    pub(crate) fn io(path: &std::path::Path, cause: io::Error) -> Self {
        Self::from(cause).at(path.display())
    }

    /// What kind of failure this is.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The path or URL of the array or file that has failed. A URL lacks its password and query.
    pub fn path(&self) -> Option<&str> {
        self.0.path.as_deref()
    }

    /// The chunk that could not be read, as its format names it: `c/0/3/1`, or `7 of page 2`.
    pub fn chunk(&self) -> Option<&str> {
        self.0.chunk.as_deref()
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(path) = self.path() {
            write!(f, "{path}: ")?;
        }
        if let Some(chunk) = self.chunk() {
            write!(f, "cannot read chunk {chunk}: ")?;
        }
        f.write_str(&self.0.message)
    }
}

impl StdError for Error {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        Some(&**self.0.source.as_ref()?)
    }
}

/// One line with the messages of `error` and all its sources, for a program to print.
///
/// An error of voxfeed has its source's message in its own. Unlike anyhow's `{:#}`, this does not repeat it.
pub fn full_message(error: &(dyn StdError + 'static)) -> String {
    let messages =
        iter::successors(error.source(), |&error| error.source()).map(ToString::to_string);
    messages.fold(error.to_string(), |line, next| {
        if line.contains(&next) { line } else { format!("{line}: {next}") }
    })
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        // An error of ours comes back wrapped from a library that reads through `io::Read`.
        error.downcast().unwrap_or_else(|error| Self::caused_by(kind_of(&error), error))
    }
}

fn kind_of(error: &io::Error) -> ErrorKind {
    use io::ErrorKind as Io;

    match error.kind() {
        Io::NotFound | Io::NotADirectory => ErrorKind::NotFound,
        Io::PermissionDenied | Io::ReadOnlyFilesystem => ErrorKind::Forbidden,
        Io::TimedOut
        | Io::HostUnreachable
        | Io::NetworkUnreachable
        | Io::NetworkDown
        | Io::NotConnected
        | Io::StaleNetworkFileHandle => ErrorKind::Unreachable,
        Io::InvalidData | Io::UnexpectedEof => ErrorKind::Corrupt,
        Io::Unsupported => ErrorKind::Unsupported,
        Io::StorageFull | Io::QuotaExceeded | Io::FileTooLarge => ErrorKind::OverLimit,
        Io::OutOfMemory => ErrorKind::OutOfMemory,
        Io::InvalidInput | Io::InvalidFilename | Io::IsADirectory => ErrorKind::InvalidInput,
        Io::Interrupted => ErrorKind::Cancelled,
        _ if matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE)) => {
            ErrorKind::OverLimit
        }
        _ => ErrorKind::Other,
    }
}
