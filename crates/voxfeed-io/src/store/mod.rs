//! Where bytes come from: local files, web servers, object stores, and zip archives in any of them.
//!
//! A [`Source`](crate::source::Source) reads through a [`Location`], and so works on all of them.

mod archive;
mod local;
mod location;
mod mapping;
pub(crate) mod remote;
mod scratch;
mod span;
mod stored_bytes;
mod stream;
mod windows;

pub use self::location::without_secrets;
pub(crate) use self::{
    local::FileRange,
    location::Entry,
    mapping::{FileMapping, LazyMapping},
    stored_bytes::Storage,
    stream::Stream,
    windows::Windows,
};
pub use self::{
    location::Location,
    span::{FilePart, Span},
    stored_bytes::StoredBytes,
};
