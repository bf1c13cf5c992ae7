//! A bucket or a server.
//!
//! A chunk's fetch joins an equal one that is under way, or else tries the disk cache, or else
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
use object_store::{GetOptions, GetRange, ObjectStore, ObjectStoreExt, path::Path};
use tokio::{
    sync::{Semaphore, oneshot},
    task::spawn_blocking,
};
use url::{Position, Url};

use super::{
    Answer, DiskCache, Failure, Part, RemoteOptions, Span,
    connect::{AZURE_SCHEMES, connect},
    disk_cache::Entry,
    merge::{Want, merge},
    network::Network,
};

const MAX_CONCURRENCY: usize = 4096;
/// Long enough for a reader to ask for all chunks of a box, and short beside a round trip.
const MERGE_WINDOW: Duration = Duration::from_millis(1);

type Fetch = Shared<BoxFuture<'static, Answer>>;

pub(crate) struct Remote {
    store: Box<dyn ObjectStore>,
    /// The scheme and host, with no password and no query.
    origin: String,
    /// Tells stores apart that share an origin: buckets of one name, or servers steered by a query.
    identity: String,
    is_azure: bool,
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
        let mut root = Url::parse(url).map_err(|error| format!("not a valid URL: {error}"))?;
        let key = Path::from_url_path(root.path()).map_err(|error| error.to_string())?;
        root.set_path("");
        let (store, place) =
            connect(&root, options).map_err(|error| Failure::at_root_of(&error))?;
        let host = &root[Position::BeforeHost..Position::AfterPort];
        let remote = Self {
            store,
            origin: format!("{}://{host}", root.scheme()),
            identity: format!("{root} {place:?}"),
            is_azure: AZURE_SCHEMES.contains(&root.scheme()),
            requests: Semaphore::new(options.concurrency),
            under_way: Mutex::default(),
            wanted: Mutex::default(),
            disk_cache: options.disk_cache.clone(),
            caches_absence: !options.forbidden_is_absent,
            network: Network::shared().map_err(|error| error.to_string())?,
        };
        Ok((remote, key.into()))
    }

    pub(super) fn url_of(&self, key: &str) -> String {
        format!("{}/{}", self.origin, key.trim_start_matches('/'))
    }

    /// Gets metadata, in a request of its own. It may be awaited on any executor.
    pub(super) async fn read(self: &Arc<Self>, key: &str, span: Span) -> Answer {
        let (remote, key) = (Arc::clone(self), key.to_owned());
        let task = self.network.spawn(async move { remote.request_in_turn(&key, span).await });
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
        Some(self.disk_cache.as_ref()?.entry(&format!("{} {key:?} {span:?}", self.identity)))
    }

    async fn fetch_through_cache(self: &Arc<Self>, key: &str, span: &Span) -> Answer {
        let Some(entry) = self.cache_entry(key, span) else {
            return self.download(key, span).await;
        };
        let lookup = entry.clone();
        if let Ok(Some(cached)) = spawn_blocking(move || lookup.load()).await {
            return Ok(cached);
        }
        let part = self.download(key, span).await?;
        let is_lasting = match (&part, span) {
            (None, _) => self.caches_absence,
            // A file that is cut short may still be on its way up.
            (Some(part), Span::Range(range)) => range.end <= part.file_len,
            (Some(_), _) => true,
        };
        if is_lasting {
            let part = part.clone();
            spawn_blocking(move || entry.store(part.as_ref())).await.map_err(Failure::other)?;
        }
        Ok(part)
    }

    async fn download(self: &Arc<Self>, key: &str, span: &Span) -> Answer {
        match span {
            Span::Range(range) => self.want(key, range.clone()).await.map_err(Failure::other)?,
            _ => self.request_in_turn(key, span.clone()).await,
        }
    }

    fn want(self: &Arc<Self>, key: &str, range: Range<u64>) -> oneshot::Receiver<Answer> {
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

    async fn request_in_turn(&self, key: &str, span: Span) -> Answer {
        let _turn = self.requests.acquire().await;
        self.request(key, span).await
    }

    async fn request(&self, key: &str, span: Span) -> Answer {
        let path = Path::parse(key).map_err(Failure::other)?;
        let get = async {
            let range = match span {
                Span::Whole => None,
                Span::Range(range) => Some(GetRange::Bounded(range)),
                // Azure alone serves no suffix, so it alone costs a HEAD, once for each shard.
                Span::Last(len) if self.is_azure => {
                    Some(GetRange::Offset(self.store.head(&path).await?.size.saturating_sub(len)))
                }
                Span::Last(len) => Some(GetRange::Suffix(len)),
            };
            let got =
                self.store.get_opts(&path, GetOptions { range, ..Default::default() }).await?;
            let (promised, file_len) = (got.range.end - got.range.start, got.meta.size);
            Ok((Part { bytes: got.bytes().await?, file_len }, promised))
        };
        match get.await {
            Ok((part, promised)) if part.bytes.len() as u64 == promised => Ok(Some(part)),
            Ok((part, promised)) => Err(Failure::Other(format!(
                "the server sent {} bytes for a range of {promised}",
                part.bytes.len()
            ))),
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            Err(error) => Err(Failure::at_root_of(&error)),
        }
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
