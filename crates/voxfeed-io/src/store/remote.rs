//! A bucket or a server.
//!
//! A chunk's fetch joins an equal one that is under way, or else tries the disk cache and asks whether that is still current, or else
//! waits briefly for neighbours to share a request with.

use std::{
    collections::HashMap,
    ops::Range,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use futures::{
    FutureExt, StreamExt,
    future::{BoxFuture, Shared},
    stream::FuturesUnordered,
};
use quick_cache::sync::Cache;
use tokio::{
    sync::{Semaphore, oneshot},
    task::spawn_blocking,
};
use xxhash_rust::xxh3::xxh3_128;

use super::{
    Answer, DiskCache, Failure, RemoteOptions, Span, Stamp,
    address::Address,
    connect::connect,
    disk_cache::Entry,
    merge::{Want, merge},
    network::Network,
    server::{Server, Stamped},
};

const MAX_CONCURRENCY: usize = 4096;
/// Long enough for a reader to ask for all chunks of a box, and short beside a round trip.
const MERGE_WINDOW: Duration = Duration::from_millis(1);
/// The files whose stamps a volume remembers, at about 100 bytes each. It asks again for others.
const STAMPS: usize = 1 << 20;

type Fetch = Shared<BoxFuture<'static, Answer>>;

pub(crate) struct Remote {
    pub(super) address: Address,
    server: Server,
    /// Tells stores apart that share an origin: buckets of one name, or servers steered by a query.
    identity: String,
    /// By the hash of their keys, the stamps that files have now. `None` if a disk cache need not be checked.
    stamps: Option<Cache<u128, Stamp>>,
    /// Stands in where the server gives no stamp, so that what is kept then serves this volume alone.
    own_stamp: Stamp,
    requests: Semaphore,
    under_way: Mutex<HashMap<(String, Span), Fetch>>,
    /// By key, the ranges that have not been requested yet.
    wanted: Mutex<HashMap<String, Vec<Want>>>,
    disk_cache: Option<DiskCache>,
    /// False if "absent" may stand for a 403, which other credentials might not get.
    caches_absence: bool,
    network: Arc<Network>,
}

impl Remote {
    /// The store that `url` lies in, and its key there.
    pub(super) fn open(url: &str, options: &RemoteOptions) -> Result<(Self, String), String> {
        if !(1..=MAX_CONCURRENCY).contains(&options.concurrency) {
            return Err(format!(
                "concurrency: {} is not between 1 and {MAX_CONCURRENCY}",
                options.concurrency
            ));
        }
        let (address, key) = Address::parse(url)?;
        let (store, place) =
            connect(&address.root, options).map_err(|error| Failure::at_root_of(&error))?;
        let checks_cache = options.disk_cache.is_some() && !options.immutable;
        let remote = Self {
            server: Server::new(store, &address),
            identity: format!("{} {place:?}", address.root),
            address,
            stamps: checks_cache
                .then(|| Cache::with_weighter(1024, STAMPS as u64, quick_cache::UnitWeighter)),
            own_stamp: Stamp(rand::random()),
            requests: Semaphore::new(options.concurrency),
            under_way: Mutex::default(),
            wanted: Mutex::default(),
            disk_cache: options.disk_cache.clone(),
            caches_absence: !options.forbidden_is_absent,
            network: Network::shared().map_err(|error| error.to_string())?,
        };
        Ok((remote, key))
    }

    /// Gets metadata, in a request of its own. It may be awaited on any executor.
    pub(super) async fn read(self: &Arc<Self>, key: &str, span: Span) -> Answer {
        let (remote, key) = (Arc::clone(self), key.to_owned());
        let task = self.network.spawn(async move { remote.request_in_turn(&key, span).await });
        Ok(task.await.map_err(Failure::other)??.0)
    }

    /// The stamp that a file has now, if the server gives one. It may be awaited on any executor.
    pub(crate) async fn ask_stamp(self: &Arc<Self>, key: &str) -> Result<Option<Stamp>, Failure> {
        let (remote, key) = (Arc::clone(self), key.to_owned());
        let task = self.network.spawn(async move {
            let _turn = remote.requests.acquire().await;
            Ok(remote.server.head(&remote.address, &key).await?.1)
        });
        task.await.map_err(Failure::other)?
    }

    /// Gets chunk data. It may be awaited on any executor.
    pub(super) fn fetch(self: &Arc<Self>, key: &str, span: Span) -> Fetch {
        let start = |id: &(String, Span)| {
            let (remote, id) = (Arc::clone(self), id.clone());
            let task = self.network.spawn(async move {
                let answer = remote.fetch_through_cache(&id.0, &id.1).await;
                lock(&remote.under_way).remove(&id);
                answer
            });
            task.map(|answer| answer.map_err(Failure::other)?).boxed().shared()
        };
        lock(&self.under_way).entry((key.into(), span)).or_insert_with_key(start).clone()
    }

    pub(super) fn cache_entry(&self, key: &str, span: &Span) -> Option<Entry> {
        let (cache, key) = (self.disk_cache.as_ref()?, self.address.cache_key(key));
        Some(cache.entry(&format!("{} {key:?} {span:?}", self.identity)))
    }

    /// Whether a file still has the stamp that it had when a part of it was kept.
    async fn is_current(self: &Arc<Self>, key: &str, kept: Option<Stamp>) -> bool {
        let Some(stamps) = &self.stamps else { return true };
        let Some(kept) = kept else { return false };
        // A server may refuse HEAD, as for a signed URL. The download that follows then brings the stamp.
        let ask = async { self.ask_stamp(key).await.ok().flatten().unwrap_or(self.own_stamp) };
        stamps.get_or_insert_async(&xxh3_128(key.as_bytes()), ask.never_error()).await == Ok(kept)
    }

    async fn fetch_through_cache(self: &Arc<Self>, key: &str, span: &Span) -> Answer {
        let Some(entry) = self.cache_entry(key, span) else {
            return Ok(self.download(key, span).await?.0);
        };
        let lookup = entry.clone();
        if let Ok(Some((cached, stamp))) = spawn_blocking(move || lookup.load()).await
            && self.is_current(key, stamp).await
        {
            entry.count(true);
            return Ok(cached);
        }
        entry.count(false);
        let (part, stamp) = self.download(key, span).await?;
        let is_lasting = match (&part, span) {
            (None, _) => self.caches_absence,
            // A file that is cut short may still be on its way up.
            (Some(part), Span::Range(range)) => range.end <= part.file_len,
            (Some(_), _) => true,
        };
        if is_lasting {
            let (part, stamp) = (part.clone(), stamp.unwrap_or(self.own_stamp));
            spawn_blocking(move || entry.store(part.as_ref(), stamp))
                .await
                .map_err(Failure::other)?;
        }
        Ok(part)
    }

    async fn download(self: &Arc<Self>, key: &str, span: &Span) -> Stamped {
        match span {
            Span::Range(range) => self.want(key, range.clone()).await.map_err(Failure::other)?,
            _ => self.request_in_turn(key, span.clone()).await,
        }
    }

    fn want(self: &Arc<Self>, key: &str, range: Range<u64>) -> oneshot::Receiver<Stamped> {
        let (reply, answer) = oneshot::channel();
        let mut wanted = lock(&self.wanted);
        let wants = wanted.entry(key.into()).or_default();
        if wants.is_empty() {
            self.network.spawn(Arc::clone(self).request_wanted(key.into()));
        }
        wants.push((range, reply));
        answer
    }

    async fn request_wanted(self: Arc<Self>, key: String) {
        tokio::time::sleep(MERGE_WINDOW).await;
        // While no request can start anyway, the window stays open.
        let mut turn = Some(self.requests.acquire().await);
        let wants = lock(&self.wanted).remove(&key).unwrap_or_default();
        let requests = merge(wants).into_iter().map(|merged| {
            let (remote, key, turn) = (&self, &key, turn.take());
            async move {
                let _turn = match turn {
                    Some(turn) => turn,
                    None => remote.requests.acquire().await,
                };
                let answer = remote.request(key, Span::Range(merged.range.clone())).await;
                merged.deliver(&answer);
            }
        });
        let requests: FuturesUnordered<_> = requests.collect();
        requests.collect::<()>().await;
    }

    async fn request_in_turn(&self, key: &str, span: Span) -> Stamped {
        let _turn = self.requests.acquire().await;
        self.request(key, span).await
    }

    async fn request(&self, key: &str, span: Span) -> Stamped {
        let (part, stamp) = self.server.get(&self.address, key, &span).await?;
        if let Some(stamps) = &self.stamps {
            stamps.insert(xxh3_128(key.as_bytes()), stamp.unwrap_or(self.own_stamp));
        }
        Ok((part, stamp))
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
