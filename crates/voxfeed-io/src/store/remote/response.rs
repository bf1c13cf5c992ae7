use super::Stamp;
use crate::store::FilePart;

/// What a server, or the disk cache in its place, has for a span of a file.
#[derive(Clone, Debug)]
pub(super) struct Response {
    /// `None` if the file does not exist.
    pub part: Option<FilePart>,
    /// `None` if the server gives none.
    pub stamp: Option<Stamp>,
}

impl Response {
    pub const ABSENT: Self = Self { part: None, stamp: Some(Stamp::ABSENT) };
}
