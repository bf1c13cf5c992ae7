//! A draft in a bucket, under a hidden prefix beside its output.
//!
//! A bucket cannot rename, so the server copies a finished draft into place. The output has no
//! metadata meanwhile, and the draft stays until the copy is whole.

use std::io;

use bytes::Bytes;
use itertools::Itertools;

use super::store::{CLAIM, DraftStore, OUTPUT, prefix_of_drafts};
use crate::{
    Error, RemoteOptions, Result, json,
    store::remote::Bucket,
    write::{ome, replacing::is_part_of_array, zarr},
};

const COPIES_AT_ONCE: usize = 64;

pub(super) struct BucketStore {
    bucket: Bucket,
    /// The folders of the output, of the one that holds it, and of the draft. Each ends in a slash, or is empty.
    target: String,
    parent: String,
    draft: String,
    prefix: String,
}

impl BucketStore {
    pub fn open(url: &str, job: u128, options: &RemoteOptions) -> Result<Self> {
        let (bucket, key) = Bucket::open(url, options)?;
        if key.is_empty() {
            return Err(Error::invalid_input("it names a whole bucket, and no array in it"));
        }
        let (parent, name) = key.split_at(key.rfind('/').map_or(0, |at| at + 1));
        let prefix = format!("{parent}{}", prefix_of_drafts(name.as_bytes()));
        let (target, draft) = (format!("{key}/"), format!("{prefix}{job:032x}/"));
        let store = Self { bucket, target, parent: parent.into(), draft, prefix };
        store.replaceable_keys().map(|_| store)
    }

    /// The keys of the earlier output. One that holds anything else than an array or our own image is refused.
    fn replaceable_keys(&self) -> Result<Vec<String>> {
        let refuse = |what: String| {
            Error::invalid_input(format!("this folder also holds {what}, so it is not replaced"))
        };
        let keys = self.bucket.list(&self.target)?;
        for key in &keys {
            let name = key.strip_prefix(&self.target).unwrap_or_default();
            if !name.split('/').all(|part| part.is_empty() || is_part_of_array(part)) {
                return Err(refuse(name.into()));
            }
            if !name.ends_with(zarr::METADATA) && !name.ends_with(".zattrs") {
                continue;
            }
            let node = json::parse(&self.bucket.get(key)?.unwrap_or_default()).unwrap_or_default();
            let attributes =
                if name.ends_with(zarr::METADATA) { &node["attributes"] } else { &node };
            if node["node_type"] == "group" {
                ome::Written::of(attributes)
                    .ok_or_else(|| refuse(format!("the group of {name}")))?;
            } else if let Some(added) = zarr::added_attribute(attributes) {
                return Err(refuse(format!("the attribute `{added}` of {name}")));
            }
        }
        Ok(keys)
    }

    /// The drafts of this output. A folder that cannot be listed shows none.
    fn drafts(&self) -> impl Iterator<Item = String> {
        let folders = self.bucket.folders(&self.parent).unwrap_or_default().into_iter();
        folders.filter(|folder| folder.starts_with(&self.prefix)).map(|folder| folder + "/")
    }

    /// Deletes in an order that leaves no draft which lacks its notes, or seems whole and unclaimed.
    fn remove(&self, draft: &str) -> Result<()> {
        let turn = |key: &String| (!key[draft.len()..].contains("/c/"), key.ends_with(CLAIM));
        let turns = self.bucket.list(draft)?.into_iter().sorted_by_key(turn).chunk_by(turn);
        turns.into_iter().try_for_each(|(_, keys)| self.bucket.delete(keys))
    }
}

impl DraftStore for BucketStore {
    fn start(&self) -> Result<()> {
        Ok(())
    }

    fn has_rival(&self) -> bool {
        self.drafts().any(|draft| draft != self.draft)
    }

    fn list(&self) -> Result<Vec<String>> {
        let keys = self.bucket.list(&self.draft)?;
        Ok(keys.iter().filter_map(|key| key.strip_prefix(&self.draft)).map_into().collect())
    }

    fn get(&self, key: &str) -> Result<Option<Bytes>> {
        self.bucket.get(&format!("{}{key}", self.draft))
    }

    fn put(&self, key: &str, parts: Vec<Vec<u8>>) -> Result<()> {
        self.bucket.put(&format!("{}{key}", self.draft), parts)
    }

    fn claim(&self, text: String) -> Result<()> {
        self.bucket.put_if_absent(&format!("{}{CLAIM}", self.draft), text.into())
    }

    fn drop_claim(&self) -> Result<()> {
        self.bucket.delete([format!("{}{CLAIM}", self.draft)])
    }

    fn publish(
        &self,
        shards: Vec<String>,
        metadata: Vec<(String, String)>,
        goes_on: &mut dyn FnMut() -> bool,
    ) -> Result<()> {
        let is_metadata =
            |key: &String| key.rsplit('/').next().is_some_and(|it| it.starts_with(['z', '.']));
        let (old_metadata, old_chunks): (Vec<_>, Vec<_>) =
            self.replaceable_keys()?.into_iter().partition(is_metadata);
        let pair = |key| [format!("{}{OUTPUT}/{key}", self.draft), format!("{}{key}", self.target)];
        let mut check =
            || goes_on().then_some(()).ok_or(io::Error::from(io::ErrorKind::Interrupted));

        check()?;
        self.bucket.delete(old_metadata).and_then(|()| self.bucket.delete(old_chunks))?;
        for shards in shards.chunks(COPIES_AT_ONCE) {
            check()?;
            self.bucket.copy(&shards.iter().map(pair).collect_vec())?;
        }
        for (key, text) in metadata {
            self.bucket.put(&format!("{}{key}", self.target), vec![text.into()])?;
        }
        // The output is in place, and what cannot be removed now is tried again with the next.
        self.drafts()
            .chain([self.draft.clone()])
            .unique()
            .for_each(|draft| drop(self.remove(&draft)));
        Ok(())
    }
}
