//! Where a draft lies, and how it becomes the output.

use std::path::Path;

use bytes::Bytes;
use xxhash_rust::xxh3::xxh3_64;

use super::{bucket::BucketStore, folder::FolderStore};
use crate::{RemoteOptions, Result};

/// The part of a draft that becomes the output.
pub(super) const OUTPUT: &str = "output";
/// Names the rank that publishes the draft.
pub(super) const CLAIM: &str = "claim/rank";

/// The files of one draft, by their keys. Any number of processes may use it at once.
pub(super) trait DraftStore: Send + Sync {
    /// Makes the draft if there is none.
    fn start(&self) -> Result<()>;

    /// Whether another job has a draft of the same output.
    fn has_rival(&self) -> bool;

    /// All keys, in no particular order.
    fn list(&self) -> Result<Vec<String>>;

    fn get(&self, key: &str) -> Result<Option<Bytes>>;

    /// Stores `parts` as one file, whole or not at all.
    fn put(&self, key: &str, parts: Vec<Vec<u8>>) -> Result<()>;

    /// Stores `text` as the [`CLAIM`], unless there is one.
    fn claim(&self, text: String) -> Result<()>;

    fn drop_claim(&self) -> Result<()>;

    /// Makes the draft the output, with the keys of its `shards` and these keys and texts of `metadata`,
    /// and removes all drafts of that output. `goes_on` is asked now and then.
    fn publish(
        &self,
        shards: Vec<String>,
        metadata: Vec<(String, String)>,
        goes_on: &mut dyn FnMut() -> bool,
    ) -> Result<()>;
}

/// Whether `path` is a URL, and so names a bucket if it can be written at all.
pub fn is_url(path: &Path) -> bool {
    path.to_str().is_some_and(|path| path.contains("://"))
}

/// Checks that the output at `path` may be replaced, and gives the store of its draft for `job`.
pub(super) fn open(path: &Path, job: u128, options: &RemoteOptions) -> Result<Box<dyn DraftStore>> {
    Ok(match is_url(path) {
        true => Box::new(BucketStore::open(&path.to_string_lossy(), job, options)?),
        false => Box::new(FolderStore::open(path, job)?),
    })
}

/// What the names of all drafts of the output called `name` start with.
pub(super) fn prefix_of_drafts(name: &[u8]) -> String {
    format!(".voxfeed-{:016x}-draft-", xxh3_64(name))
}
