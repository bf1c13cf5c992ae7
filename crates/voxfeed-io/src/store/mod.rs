//! Where bytes come from: local files, web servers and object stores.
//!
//! A [`Source`](crate::source::Source) reads through a [`Location`], and so works on all of them.

mod local;
mod location;
mod mapping;
pub(crate) mod remote;
mod span;
mod stored_bytes;

pub(crate) use self::{
    local::FileRange,
    mapping::{FileMapping, LazyMapping},
    stored_bytes::Storage,
};
pub use self::{
    location::Location,
    span::{FilePart, Span},
    stored_bytes::StoredBytes,
};
