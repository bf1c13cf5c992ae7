use std::sync::{Arc, PoisonError, RwLock};

use serde_json::Value;

use super::Codec;
use crate::Result;

/// How a file's metadata names a codec.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum CodecId<'a> {
    /// The `id` of a Zarr v2 compressor or filter, or the `name` of a Zarr v3 codec. Leave out
    /// the prefix `numcodecs.`, which a file may add.
    Zarr(&'a str),
    /// The value of a TIFF's `Compression` tag.
    Tiff(u64),
}

type Factory = fn(&Value) -> Result<Arc<dyn Codec>>;

static REGISTERED: RwLock<Vec<(CodecId, Factory)>> = RwLock::new(Vec::new());

/// Lets every Zarr array or TIFF that this process opens from now on use the codec called `id`.
///
/// `create` makes the codec from its settings in the Zarr metadata. A TIFF has no settings, and
/// gives `null`. A registered codec replaces an earlier or a built-in compression of that name.
pub fn register(id: CodecId<'static>, create: fn(&Value) -> Result<Arc<dyn Codec>>) {
    REGISTERED.write().unwrap_or_else(PoisonError::into_inner).push((id, create));
}

/// The codec that was last registered as `id`, if there is one.
pub(crate) fn registered(id: CodecId, settings: &Value) -> Result<Option<Arc<dyn Codec>>> {
    let codecs = REGISTERED.read().unwrap_or_else(PoisonError::into_inner).clone();
    codecs.into_iter().rfind(|(own, _)| *own == id).map(|(_, create)| create(settings)).transpose()
}
