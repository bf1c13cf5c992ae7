use std::{fmt, time::Duration};

use super::DiskCache;

/// How HTTP, S3, GCS and Azure are reached.
///
/// Credentials come from the usual `AWS_*`, `GOOGLE_*` and `AZURE_*` variables, or from
/// [`set`](Self::set). With none, requests are anonymous.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct RemoteOptions {
    pub(super) connection: ConnectionOptions,
    pub(super) immutable: bool,
    pub(super) disk_cache: Option<DiskCache>,
}

/// The options that a client is built with. Volumes share a client only if these are equal.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct ConnectionOptions {
    pub settings: Vec<(String, String)>,
    pub instance_credentials: bool,
    pub forbidden_is_absent: bool,
    pub concurrency: usize,
    pub timeout: Duration,
    pub deadline: Duration,
}

impl Default for ConnectionOptions {
    fn default() -> Self {
        Self {
            settings: Vec::new(),
            instance_credentials: false,
            forbidden_is_absent: false,
            concurrency: 64,
            timeout: Duration::from_secs(15),
            deadline: Duration::from_secs(60),
        }
    }
}

impl RemoteOptions {
    /// Sets one of object_store's keys for a cloud, such as `endpoint`, `region` or `access_key_id`.
    pub fn set(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.connection.settings.push((key.into(), value.into()));
        self
    }

    /// Asks the cloud's instance-metadata service for credentials if there are no others. By default it is never asked.
    pub fn instance_credentials(mut self, ask: bool) -> Self {
        self.connection.instance_credentials = ask;
        self
    }

    /// Takes status 403 as "absent", for buckets that hide which keys exist. By default 403 is an error.
    pub fn forbidden_is_absent(mut self, is_absent: bool) -> Self {
        self.connection.forbidden_is_absent = is_absent;
        self
    }

    /// Promises that no file ever changes under its URL, so that a disk cache serves it without asking the server.
    pub fn immutable(mut self, is_immutable: bool) -> Self {
        self.immutable = is_immutable;
        self
    }

    /// The most requests under way to one bucket or server, from 1 to 4,096. The default is 64.
    ///
    /// All volumes that are opened there with equal options share this limit, and one client.
    pub fn concurrency(mut self, requests: usize) -> Self {
        self.connection.concurrency = requests;
        self
    }

    /// How long a server may stay silent before the request is tried again. The default is 15 s.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.connection.timeout = timeout;
        self
    }

    /// How long a failing request is tried again before it is an error. The default is 60 s.
    pub fn deadline(mut self, deadline: Duration) -> Self {
        self.connection.deadline = deadline;
        self
    }

    /// Keeps fetched chunks on disk. By default none are kept.
    pub fn disk_cache(mut self, cache: DiskCache) -> Self {
        self.disk_cache = Some(cache);
        self
    }
}

impl fmt::Debug for ConnectionOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // The settings may hold secrets.
        f.debug_struct("ConnectionOptions").finish_non_exhaustive()
    }
}
