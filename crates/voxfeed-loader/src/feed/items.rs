//! Batches of items that ordinary blocking code loads and collates.

use std::sync::Arc;

use futures::future::{BoxFuture, try_join_all};
use tokio::sync::Semaphore;
use voxfeed_io::Reader;

use super::{BatchRequest, BatchSource, Feed};
use crate::{
    BoxError, Error, Fingerprint, Options, Result, Tail,
    error::{ensure, guarded},
    lock,
};

struct Items<Get, Collate> {
    len: u64,
    get: Arc<Get>,
    collate: Arc<Collate>,
    workers: usize,
    idle_workers: Arc<Semaphore>,
}

impl<B: Send + 'static> Feed<B> {
    /// A feed of batches that `collate` makes of the items that `get` loads by index. Both may
    /// block.
    ///
    /// # Errors
    ///
    /// If an option is out of range, or the tail is [`Tail::Pad`].
    pub fn of_items<I: Send + 'static>(
        len: u64,
        get: impl Fn(u64) -> Result<I, BoxError> + Send + Sync + 'static,
        collate: impl Fn(Vec<I>) -> B + Send + Sync + 'static,
        options: &Options,
    ) -> Result<Self> {
        options.check()?;
        ensure(options.tail != Tail::Pad, || {
            "padding cannot be marked in a batcher's output: use `Tail::Drop`".into()
        })?;
        let source = Items {
            len,
            get: Arc::new(get),
            collate: Arc::new(collate),
            workers: options.workers(false),
            idle_workers: Arc::new(Semaphore::new(options.workers(false))),
        };
        let reader = Reader::builder().workers(1).cache_bytes(0).build()?;
        Ok(Self { source: Arc::new(source), reader, engine: None })
    }
}

impl<Get, Collate> Items<Get, Collate> {
    async fn on_worker<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T> {
        let worker = Arc::clone(&self.idle_workers).acquire_owned().await;
        let work = move || {
            let _worker = worker;
            work()
        };
        tokio::task::spawn_blocking(work).await.map_err(|_| Error::Stopped)
    }
}

impl<I, B, Get, Collate> BatchSource<B> for Items<Get, Collate>
where
    I: Send + 'static,
    B: Send + 'static,
    Get: Fn(u64) -> Result<I, BoxError> + Send + Sync + 'static,
    Collate: Fn(Vec<I>) -> B + Send + Sync + 'static,
{
    fn len(&self) -> u64 {
        self.len
    }

    fn fingerprint(&self) -> Fingerprint {
        Fingerprint::new()
    }

    fn recipe(&self) -> String {
        String::new()
    }

    fn produce<'a>(&'a self, request: &'a mut BatchRequest) -> BoxFuture<'a, Result<Option<B>>> {
        Box::pin(async move {
            let started = std::time::Instant::now();
            let requested: Vec<u64> =
                request.positions.iter().map(|&at| request.order.index(at)).collect();
            let shares = requested.chunks(requested.len().div_ceil(self.workers)).map(|share| {
                let (get, share) = (Arc::clone(&self.get), share.to_vec());
                let get = move |index| (index, guarded(|| get(index)).flatten());
                self.on_worker(move || share.into_iter().map(get).collect::<Vec<_>>())
            });
            let shares: Vec<_> = shares.collect();
            let (mut indices, mut items) = (Vec::new(), Vec::new());
            for (index, item) in try_join_all(shares).await?.into_iter().flatten() {
                match item {
                    Ok(item) => {
                        indices.push(index);
                        items.push(item);
                    }
                    Err(cause) => request.skip(index, cause)?,
                }
            }
            if items.is_empty() {
                return Ok(None);
            }
            let collate = Arc::clone(&self.collate);
            let batch = self.on_worker(move || guarded(|| collate(items))).await?;
            lock(&request.statistics).describing += started.elapsed();
            batch.map(Some).map_err(|cause| Error::Batch { indices, cause })
        })
    }
}
