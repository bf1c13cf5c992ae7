//! The requests that write to a bucket.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, executor::block_on, stream};
use http::StatusCode;
use object_store::{ObjectStore, ObjectStoreExt, PutMode, PutPayload, path::Path};
use tokio::task::coop::unconstrained;

use super::{
    RemoteOptions,
    address::Address,
    connect::connect,
    network::Network,
    options::ConnectionOptions,
    refusal::{Refusal, root_cause},
};
use crate::{Error, ErrorKind, Result};

/// A server is silent until it has the whole body, so an upload needs far longer than a download.
const LEAST_TIMEOUT: Duration = Duration::from_mins(10);

/// A bucket of S3, GCS or Azure. Its methods block.
pub(crate) struct Bucket {
    store: Arc<dyn ObjectStore>,
    network: Arc<Network>,
    concurrency: usize,
}

impl Bucket {
    /// The bucket that `url` lies in, and its key there.
    pub fn open(url: &str, options: &RemoteOptions) -> Result<(Self, String)> {
        let (address, key) = Address::parse(url)?;
        if address.is_web() {
            return Err(Error::unsupported(
                "only a bucket can be written to: s3://, gs:// or az://",
            ));
        }
        let options = ConnectionOptions {
            timeout: options.connection.timeout.max(LEAST_TIMEOUT),
            forbidden_is_absent: false,
            ..options.connection.clone()
        };
        let store = connect(&address.store(), &options)?.0.into();
        Ok((
            Self { store, network: Network::shared()?, concurrency: options.concurrency.max(1) },
            key,
        ))
    }

    /// The object at `key`, if there is one.
    pub fn get(&self, key: &str) -> Result<Option<Bytes>> {
        let path = parse(key)?;
        self.run(|store| async move {
            match store.get(&path).await {
                Err(object_store::Error::NotFound { .. }) => Ok(None),
                got => got?.bytes().await.map(Some),
            }
        })
    }

    /// Stores `parts` as one object, whole or not at all.
    pub fn put(&self, key: &str, parts: Vec<Vec<u8>>) -> Result<()> {
        let (path, payload) =
            (parse(key)?, PutPayload::from_iter(parts.into_iter().map(Bytes::from)));
        self.run(|store| async move { store.put(&path, payload).await.map(drop) })
    }

    /// Stores `bytes`, unless there is an object at `key`.
    pub fn put_if_absent(&self, key: &str, bytes: Vec<u8>) -> Result<()> {
        let path = parse(key)?;
        let put = self.run(|store| async move {
            store.put_opts(&path, bytes.into(), PutMode::Create.into()).await.map(drop)
        });
        match Refusal::of(&put) {
            Some(Refusal::Status(StatusCode::PRECONDITION_FAILED | StatusCode::CONFLICT)) => Ok(()),
            _ => put,
        }
    }

    /// The keys of all objects under `folder`, at any depth.
    pub fn list(&self, folder: &str) -> Result<Vec<String>> {
        let path = parse(folder)?;
        self.run(|store| store.list(Some(&path)).map_ok(|it| it.location.into()).try_collect())
    }

    /// The keys of the folders that lie directly in `folder`.
    pub fn folders(&self, folder: &str) -> Result<Vec<String>> {
        let path = parse(folder)?;
        let listing =
            self.run(|store| async move { store.list_with_delimiter(Some(&path)).await })?;
        Ok(listing.common_prefixes.into_iter().map(Into::into).collect())
    }

    /// Has the server copy each first key to the second.
    pub fn copy(&self, pairs: &[[String; 2]]) -> Result<()> {
        let parsed = pairs.iter().map(|[from, to]| Ok([parse(from)?, parse(to)?]));
        let (pairs, concurrency) = (parsed.collect::<Result<Vec<_>>>()?, self.concurrency);
        self.run(|store| {
            stream::iter(pairs).map(Ok).try_for_each_concurrent(concurrency, move |[from, to]| {
                let store = Arc::clone(&store);
                async move { store.copy(&from, &to).await }
            })
        })
    }

    /// Deletes those of `keys` that exist.
    pub fn delete(&self, keys: impl IntoIterator<Item = impl AsRef<str>>) -> Result<()> {
        let paths = keys.into_iter().map(|key| parse(key.as_ref())).collect::<Result<Vec<_>>>()?;
        let unless_absent = |outcome| match outcome {
            Ok(_) | Err(object_store::Error::NotFound { .. }) => Ok(()),
            Err(error) => Err(error),
        };
        self.run(|store| {
            store
                .delete_stream(stream::iter(paths).map(Ok).boxed())
                .map(unless_absent)
                .try_collect()
        })
    }

    fn run<T: Send + 'static, F: Future<Output = object_store::Result<T>> + Send + 'static>(
        &self,
        request: impl FnOnce(Arc<dyn ObjectStore>) -> F,
    ) -> Result<T> {
        let request = request(Arc::clone(&self.store));
        block_on(unconstrained(self.network.run(async move {
            request.await.map_err(|error| match error {
                object_store::Error::NotFound { .. } => {
                    Error::not_found("there is no such bucket or object")
                }
                _ => root_cause(ErrorKind::Other, &error),
            })
        })))
    }
}

fn parse(key: &str) -> Result<Path> {
    Path::parse(key).map_err(|error| Error::caused_by(ErrorKind::InvalidInput, error))
}
