//! What a dataset derives from a whole volume when a sample first needs it, such as where the
//! foreground is. It is computed through the loader's caches, and kept in memory and on disk.

use std::{
    any::Any,
    collections::HashSet,
    env,
    path::PathBuf,
    sync::{Arc, LazyLock, Mutex, Weak},
};

use quick_cache::{Weighter, sync::Cache};
use serde::{Serialize, de::DeserializeOwned};
use voxfeed_io::{DiskCache, Reader, Volume};
use voxfeed_kernels::DeviceArray;
use voxfeed_ops::{Bytes, Crop, sampler::Values};
use xxhash_rust::xxh3::xxh3_128;

use crate::{Engine, Error, Result, engine::Submitter, lock};

const MEMORY_BYTES: u64 = 64 << 20;
const DISK_BYTES: u64 = 1 << 30;
/// The memory of an entry and its key.
const ENTRY_BYTES: usize = 512;
/// It is part of each name on disk, so entries of another version are not found.
const VERSION: u32 = 1;

/// `None` if there is no such folder, so that everything is derived anew in each run.
static ON_DISK: LazyLock<Option<DiskCache>> = LazyLock::new(|| {
    let chosen = env::var_os("VOXFEED_CACHE_DIR").filter(|it| !it.is_empty()).map(PathBuf::from);
    let folder = chosen.or_else(|| Some(dirs::cache_dir()?.join("voxfeed")))?.join("derived");
    let warn =
        |error: &_| tracing::warn!("indices and statistics are not kept for later runs: {error}");
    DiskCache::new(folder, DISK_BYTES).inspect_err(warn).ok()
});

/// A volume's id, and a hash of what is derived from it.
type Key = (u64, u128);
/// A list of any type, and its bytes.
type Entry = (Arc<dyn Any + Send + Sync>, usize);

#[derive(Clone)]
struct ByBytes;

impl Weighter<Key, Entry> for ByBytes {
    fn weight(&self, _: &Key, &(_, bytes): &Entry) -> u64 {
        (ENTRY_BYTES + bytes) as u64
    }
}

/// What the samples of one feed have derived.
pub(crate) struct Derived {
    lists: Cache<Key, Entry, ByBytes>,
    /// Weak, as the engine's own threads hold this.
    engine: Weak<Engine>,
    /// The addresses of the datasets whose scans are being inflated.
    inflated: Mutex<HashSet<usize>>,
}

/// What the code that derives a list from a volume may use. All its methods block.
pub(crate) struct Derivation {
    pub reader: Reader,
    engine: Submitter,
    volume: Volume,
}

impl Derived {
    pub fn new(engine: &Arc<Engine>) -> Self {
        // So few expected items make one shard, which a large index fits in.
        Self {
            lists: Cache::with_weighter(32, MEMORY_BYTES, ByBytes),
            engine: Arc::downgrade(engine),
            inflated: Mutex::default(),
        }
    }

    /// Starts to inflate `volumes` in the background, the first time that `owner` asks.
    pub fn inflate_once<'a>(&self, owner: usize, volumes: impl Iterator<Item = &'a Volume>) {
        if lock(&self.inflated).insert(owner)
            && let Some(engine) = self.engine.upgrade()
        {
            engine.reader.inflate_all(volumes);
        }
    }

    pub async fn get<T: Send + Sync + 'static>(
        &self,
        volume: &Volume,
        what: String,
        derive: impl FnOnce(&Derivation) -> Result<Vec<T>> + Send + 'static,
    ) -> Result<Arc<Vec<T>>> {
        let key = (volume.id(), xxh3_128(format!("{what} {}", declared(volume)).as_bytes()));
        let derived = async {
            let parts = self.engine.upgrade().map(|it| (it.reader.clone(), it.submitter.clone()));
            let (reader, engine) = parts.ok_or(Error::Stopped)?;
            let derivation = Derivation { reader, engine, volume: volume.clone() };
            let list = tokio::task::spawn_blocking(move || derive(&derivation)).await;
            let list = list.map_err(|_| Error::Stopped)??;
            let bytes = size_of_val(&list[..]);
            Ok::<Entry, Error>((Arc::new(list), bytes))
        };
        let (list, _) = self.lists.get_or_insert_async(&key, derived).await?;
        Ok(list.downcast().expect("what is derived decides its type"))
    }
}

/// What decides a volume's values besides its files.
fn declared(volume: &Volume) -> String {
    let info = volume.info();
    format!("{} {:?} {:?} {:?}", info.data_type, info.nodata, info.fill_id, info.scaling)
}

impl Derivation {
    /// What an earlier run has kept as `what` of the volume's files as they are now, or else the
    /// result of `compute`, which is then kept.
    pub fn kept<T: Serialize + DeserializeOwned>(
        &self,
        what: &str,
        compute: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let Some(stamp) = self.volume.stamp()? else { return compute() };
        let Some(cache) = &*ON_DISK else { return compute() };
        let location = &self.volume.info().location;
        let name = format!("{VERSION} {what} {location} {stamp} {}", declared(&self.volume));
        if let Some(kept) = cache.recall(&name).and_then(|it| serde_json::from_slice(&it).ok()) {
            return Ok(kept);
        }
        let result = compute()?;
        if self.volume.stamp()? == Some(stamp)
            && let Ok(json) = serde_json::to_vec(&result)
        {
            cache.keep(&name, json);
        }
        Ok(result)
    }

    /// Samples `crops` on the loader's device, and reads back what `reduce` makes of them.
    pub fn reduce(
        &self,
        crops: &[Crop],
        values: Values,
        reduce: impl FnOnce(&DeviceArray) -> voxfeed_kernels::Result<DeviceArray> + Send + 'static,
    ) -> Result<Bytes> {
        let (reply, outcome) = crossbeam_channel::bounded(1);
        self.engine.submit(vec![self.engine.planner.plan(crops, values)?], move |images| {
            let start =
                || -> voxfeed_ops::Result<_> { Ok(reduce(images?[0].array())?.start_download()) };
            let download = start();
            Some(Box::new(move || drop(reply.send(download.and_then(|finish| Ok(finish()?))))))
        });
        Ok(outcome.recv().map_err(|_| Error::Stopped)??)
    }
}
