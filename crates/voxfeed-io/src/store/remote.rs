//! A bucket or a server.

use std::{
    io,
    num::NonZero,
    sync::{Arc, Mutex, PoisonError, Weak},
    thread,
};

use object_store::{GetOptions, GetRange, ObjectStore, ObjectStoreExt, path::Path};
use tokio::{
    runtime::{Builder, Runtime},
    sync::Semaphore,
    task::spawn_blocking,
};
use url::{Position, Url};

use super::{
    DiskCache, Fetched, RemoteOptions, Span,
    connect::{AZURE_SCHEMES, connect},
    retry::root_cause,
};

const MAX_CONCURRENCY: usize = 4096;
const MAX_NETWORK_THREADS: usize = 8;

pub(crate) struct Remote {
    store: Box<dyn ObjectStore>,
    /// The scheme and host, with no password and no query.
    origin: String,
    /// Tells stores apart that share an origin: buckets of one name, or servers steered by a query.
    identity: String,
    is_azure: bool,
    requests: Semaphore,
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
        let (store, endpoint) = connect(&root, options).map_err(|error| root_cause(&error))?;
        let remote = Self {
            store,
            origin: format!(
                "{}://{}",
                root.scheme(),
                &root[Position::BeforeHost..Position::AfterPort]
            ),
            identity: format!("{root} {endpoint:?}"),
            is_azure: AZURE_SCHEMES.contains(&root.scheme()),
            requests: Semaphore::new(options.concurrency),
            disk_cache: options.disk_cache.clone(),
            caches_absence: !options.forbidden_is_absent,
            network: Network::shared().map_err(|error| error.to_string())?,
        };
        Ok((remote, key.into()))
    }

    pub(super) fn url_of(&self, key: &str) -> String {
        format!("{}/{key}", self.origin)
    }

    /// It may be awaited on any executor.
    pub(super) async fn get(self: &Arc<Self>, key: &str, span: Span, may_cache: bool) -> Fetched {
        let (remote, key) = (Arc::clone(self), key.to_owned());
        let task = async move {
            let _permit = remote.requests.acquire().await;
            match remote.disk_cache.as_ref().filter(|_| may_cache) {
                Some(cache) => remote.get_through(cache.clone(), &key, span).await,
                None => remote.request(&key, span).await,
            }
        };
        let runtime =
            self.network.0.as_ref().expect("the runtime lives until the network is dropped");
        runtime.spawn(task).await.map_err(|error| error.to_string())?
    }

    async fn get_through(&self, cache: DiskCache, key: &str, span: Span) -> Fetched {
        let entry = cache.entry(&format!("{} {key:?} {span:?}", self.identity));
        let lookup = entry.clone();
        if let Ok(Some(cached)) = spawn_blocking(move || lookup.load()).await {
            return Ok(cached);
        }
        let fetched = self.request(key, span).await?;
        if fetched.is_some() || self.caches_absence {
            let fetched = fetched.clone();
            spawn_blocking(move || entry.store(fetched.as_deref()))
                .await
                .map_err(|error| error.to_string())?;
        }
        Ok(fetched)
    }

    async fn request(&self, key: &str, span: Span) -> Fetched {
        let path = Path::parse(key).map_err(|error| error.to_string())?;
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
            self.store
                .get_opts(&path, GetOptions { range, ..GetOptions::default() })
                .await?
                .bytes()
                .await
        };
        match get.await {
            Ok(bytes) => Ok(Some(bytes)),
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            Err(error) => Err(root_cause(&error)),
        }
    }
}

/// The threads that connections live on. All remote volumes share them, and they end with the last.
struct Network(Option<Runtime>);

impl Network {
    fn shared() -> io::Result<Arc<Self>> {
        static SHARED: Mutex<Weak<Network>> = Mutex::new(Weak::new());
        let mut shared = SHARED.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(network) = shared.upgrade() {
            return Ok(network);
        }
        let threads =
            thread::available_parallelism().map_or(1, NonZero::get).min(MAX_NETWORK_THREADS);
        let runtime = Builder::new_multi_thread()
            .thread_name("voxfeed-net")
            .worker_threads(threads)
            .enable_all()
            .build()?;
        let network = Arc::new(Self(Some(runtime)));
        *shared = Arc::downgrade(&network);
        Ok(network)
    }
}

impl Drop for Network {
    fn drop(&mut self) {
        // The last owner may be one of this runtime's own tasks, which cannot wait for itself.
        self.0.take().into_iter().for_each(Runtime::shutdown_background);
    }
}
