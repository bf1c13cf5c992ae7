//! What the volumes of one bucket or server share: a client, a limit on requests, and bounded caches.

use std::{
    collections::HashMap,
    ops::Range,
    sync::{Arc, Mutex},
    time::Duration,
};

use futures::{
    FutureExt, StreamExt,
    future::{BoxFuture, Shared},
    stream::FuturesUnordered,
};
use quick_cache::{UnitWeighter, sync::Cache};
use tokio::sync::{Semaphore, oneshot};

use super::{
    Stamp,
    address::{Address, FileId, RemoteFile},
    connect::{Endpoint, connect},
    merge::{PendingRange, merge},
    network::Network,
    options::ConnectionOptions,
    response::Response,
    server::Server,
};
use crate::{
    Error, ErrorKind, Result,
    store::{Entry, FilePart, Span},
    sync::lock,
};

const MAX_CONCURRENCY: usize = 4096;
/// Long enough for a reader to ask for all chunks of a box, and short beside a round trip.
const MERGE_WINDOW: Duration = Duration::from_millis(1);
/// The files whose stamps are remembered, at about 100 bytes each. The server is asked again for others.
const STAMPS: u64 = 1 << 20;

pub(super) type Fetch = Shared<BoxFuture<'static, Result<Option<FilePart>>>>;

pub(super) struct Connection {
    pub server: Server,
    pub endpoint: Endpoint,
    pub network: Arc<Network>,
    /// The stamps that files have now, against which the disk cache is checked.
    pub stamps: Cache<FileId, Stamp>,
    permits: Semaphore,
    in_flight: Mutex<HashMap<(FileId, Span), Fetch>>,
    /// The ranges that wait for neighbours to share a request with.
    pending: Mutex<HashMap<FileId, Vec<PendingRange>>>,
}

impl Connection {
    pub fn open(address: &Address, options: &ConnectionOptions) -> Result<Self> {
        if !(1..=MAX_CONCURRENCY).contains(&options.concurrency) {
            return Err(Error::invalid_input(format!(
                "concurrency: {} is not between 1 and {MAX_CONCURRENCY}",
                options.concurrency
            )));
        }
        let (store, endpoint) = connect(&address.store(), options)?;
        Ok(Self {
            server: Server::new(store, address),
            endpoint,
            network: Network::shared()?,
            stamps: Cache::with_weighter(1024, STAMPS, UnitWeighter),
            permits: Semaphore::new(options.concurrency),
            in_flight: Mutex::default(),
            pending: Mutex::default(),
        })
    }

    /// The stamp that `file` has now, if the server gives one.
    pub async fn head(&self, file: &RemoteFile) -> Result<Option<Stamp>> {
        let _permit = self.permits.acquire().await;
        Ok(self.server.head(file).await?.1)
    }

    pub async fn list(&self, folder: &RemoteFile) -> Result<Vec<Entry>> {
        let _permit = self.permits.acquire().await;
        self.server.list(folder).await
    }

    /// Gets `span` in a request of its own.
    pub async fn get(&self, file: &RemoteFile, span: &Span) -> Result<Response> {
        let _permit = self.permits.acquire().await;
        self.server.get(file, span).await
    }

    /// Joins the fetch of this span of `file` that is under way, or else starts `fetch` as that.
    pub fn join_or_start(
        self: &Arc<Self>,
        file: FileId,
        span: Span,
        fetch: impl Future<Output = Result<Option<FilePart>>> + Send + 'static,
    ) -> Fetch {
        let start = |key: &(FileId, Span)| {
            let (connection, key) = (Arc::clone(self), key.clone());
            let task = self.network.run(async move {
                let part = fetch.await;
                lock(&connection.in_flight).remove(&key);
                part
            });
            task.boxed().shared()
        };
        lock(&self.in_flight).entry((file, span)).or_insert_with_key(start).clone()
    }

    /// Gets `range` in one request with the nearby ranges of `file` that are asked for at about the same time.
    pub async fn get_merged(
        self: &Arc<Self>,
        file: &RemoteFile,
        range: Range<u64>,
    ) -> Result<Response> {
        let (reply, response) = oneshot::channel();
        {
            let mut pending = lock(&self.pending);
            let ranges = pending.entry(file.id).or_default();
            if ranges.is_empty() {
                tokio::spawn(Arc::clone(self).request_pending(file.clone()));
            }
            ranges.push((range, reply));
        }
        response.await.map_err(|error| Error::caused_by(ErrorKind::Cancelled, error))?
    }

    async fn request_pending(self: Arc<Self>, file: RemoteFile) {
        tokio::time::sleep(MERGE_WINDOW).await;
        // While no request can start anyway, the window stays open.
        let mut first_permit = Some(self.permits.acquire().await);
        let ranges = lock(&self.pending).remove(&file.id).unwrap_or_default();
        let requests = merge(ranges).into_iter().map(|merged| {
            let (connection, file, permit) = (&self, &file, first_permit.take());
            async move {
                let _permit = match permit {
                    Some(permit) => permit,
                    None => connection.permits.acquire().await,
                };
                let response =
                    connection.server.get(file, &Span::Range(merged.range.clone())).await;
                merged.deliver(&response);
            }
        });
        requests.collect::<FuturesUnordered<_>>().collect::<()>().await;
    }
}
