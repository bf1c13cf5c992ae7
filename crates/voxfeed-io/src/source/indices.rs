//! The tables that say where chunks lie in their files, such as the indices of Zarr's shards.

use std::hash::Hash;

use bytes::Bytes;
use futures::FutureExt;
use quick_cache::{
    DefaultHashBuilder, OptionsBuilder, Weighter,
    sync::{Cache, DefaultLifecycle},
};

use crate::Result;

/// A crop may touch this many shards, so this many indices are kept however large they are.
const LEAST_INDICES: u64 = 8;
/// The memory of an entry and its name.
const ENTRY_BYTES: u64 = 256;
/// The share of a cache for entries that were used again. The rest gives a new entry time for that.
/// A larger entry is turned away.
const HOT_SHARE: f64 = 0.91;

/// A volume's id, whether the index is its mask's, and the index's name.
type IndexKey = (u64, bool, String);
/// A failure is stored for a moment, so that those who wait share it and do not each try again.
type Outcome = Result<Option<Bytes>>;

/// The indices of all volumes that one reader reads.
pub(crate) struct IndexCache(Cache<IndexKey, Outcome, ByBytes>);

#[derive(Clone)]
struct ByBytes {
    most: u64,
}

impl Weighter<IndexKey, Outcome> for ByBytes {
    fn weight(&self, _: &IndexKey, index: &Outcome) -> u64 {
        let bytes = index.iter().flatten().map(Bytes::len).sum::<usize>();
        self.most.min(ENTRY_BYTES + bytes as u64)
    }
}

impl IndexCache {
    pub fn new(bytes: usize) -> Self {
        Self(weighted_cache(bytes, ByBytes { most: bytes as u64 / LEAST_INDICES }))
    }

    pub fn of_volume(&self, volume: u64) -> Indices<'_> {
        Indices { cache: self, volume, is_mask: false }
    }
}

/// A cache of `bytes` in one shard, because no entry may be larger than a shard's share of the budget.
pub(crate) fn weighted_cache<K: Eq + Hash, V: Clone, W: Weighter<K, V> + Clone>(
    bytes: usize,
    weighter: W,
) -> Cache<K, V, W> {
    let options = OptionsBuilder::new()
        .shards(1)
        .estimated_items_capacity(1024)
        .weight_capacity(bytes as u64)
        .hot_allocation(HOT_SHARE)
        .build()
        .expect("both capacities are set");
    Cache::with_options(
        options,
        weighter,
        DefaultHashBuilder::default(),
        DefaultLifecycle::default(),
    )
}

/// Where a [`Source`](super::Source) keeps its tables of chunks, within the budget of the reader.
#[derive(Clone, Copy)]
pub struct Indices<'a> {
    cache: &'a IndexCache,
    volume: u64,
    is_mask: bool,
}

impl Indices<'_> {
    /// The indices of the array's mask, which may have the same names as the array's own.
    pub(super) fn of_mask(self) -> Self {
        Self { is_mask: true, ..self }
    }

    /// The array's index called `name`. If the cache lacks it, `fetch` runs once for all who wait for it.
    /// `None` stands for an index that does not exist, and is kept too.
    ///
    /// # Errors
    ///
    /// If `fetch` fails. The failure is not kept.
    pub async fn get_or_fetch(
        self,
        name: &str,
        fetch: impl Future<Output = Result<Option<Bytes>>>,
    ) -> Result<Option<Bytes>> {
        let (cache, key) = (&self.cache.0, (self.volume, self.is_mask, name.to_owned()));
        let Ok(index) = cache.get_or_insert_async(&key, fetch.never_error()).await;
        index.inspect_err(|_| _ = cache.remove(&key))
    }
}

#[cfg(test)]
mod tests {
    use futures::{executor::block_on, future};

    use super::*;

    #[test]
    fn the_indices_of_all_volumes_share_one_budget() {
        let cache = IndexCache::new(1 << 20);
        for volume in 0..1000 {
            let fetch = future::ok(Some(vec![0; 8 << 10].into()));
            block_on(cache.of_volume(volume).get_or_fetch("c/0/0", fetch)).unwrap();
        }
        assert!((100..=128).contains(&cache.0.len()), "{} are kept", cache.0.len());
    }

    #[test]
    fn a_mask_has_indices_of_its_own() {
        let cache = IndexCache::new(1 << 20);
        for (indices, index) in
            [(cache.of_volume(0), "array"), (cache.of_volume(0).of_mask(), "mask")]
        {
            let found = block_on(indices.get_or_fetch("index", future::ok(Some(index.into()))));
            assert_eq!(found.unwrap().unwrap(), index);
        }
    }
}
