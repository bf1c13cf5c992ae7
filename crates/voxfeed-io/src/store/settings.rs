use std::{fmt, time::Duration};

use super::DiskCache;

/// How HTTP, S3, GCS and Azure are reached.
///
/// Credentials come from the usual `AWS_*`, `GOOGLE_*` and `AZURE_*` variables, or from
/// [`set`](Self::set). With none, requests are anonymous.
#[derive(Clone)]
#[must_use]
pub struct RemoteOptions {
    pub(super) settings: Vec<(String, String)>,
    pub(super) instance_credentials: bool,
    pub(super) forbidden_is_absent: bool,
    pub(super) immutable: bool,
    pub(super) concurrency: usize,
    pub(super) timeout: Duration,
    pub(super) deadline: Duration,
    pub(super) disk_cache: Option<DiskCache>,
}

impl Default for RemoteOptions {
    fn default() -> Self {
        Self {
            settings: Vec::new(),
            instance_credentials: false,
            forbidden_is_absent: false,
            immutable: false,
            concurrency: 64,
            timeout: Duration::from_secs(15),
            deadline: Duration::from_secs(60),
            disk_cache: None,
        }
    }
}

impl RemoteOptions {
    /// Sets one of object_store's keys for a cloud, such as `endpoint`, `region` or `access_key_id`.
    pub fn set(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.settings.push((key.into(), value.into()));
        self
    }

    /// Without other credentials, asks the cloud's instance-metadata service. By default nothing does.
    pub fn instance_credentials(mut self, ask: bool) -> Self {
        self.instance_credentials = ask;
        self
    }

    /// Takes status 403 as "absent", for buckets that hide which keys exist. By default it is an error.
    pub fn forbidden_is_absent(mut self, is_absent: bool) -> Self {
        self.forbidden_is_absent = is_absent;
        self
    }

    /// Promises that no file ever changes under its URL, so that a disk cache serves it without asking the server.
    pub fn immutable(mut self, is_immutable: bool) -> Self {
        self.immutable = is_immutable;
        self
    }

    /// The most requests under way for a volume, from 1 to 4,096. The default is 64.
    pub fn concurrency(mut self, requests: usize) -> Self {
        self.concurrency = requests;
        self
    }

    /// How long a server may stay silent before the request is tried again. The default is 15 s.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    /// How long a failing request is tried again before it is an error. The default is 60 s.
    pub fn deadline(mut self, deadline: Duration) -> Self {
        self.deadline = deadline;
        self
    }

    /// Keeps fetched chunks on disk. By default none are kept.
    pub fn disk_cache(mut self, cache: DiskCache) -> Self {
        self.disk_cache = Some(cache);
        self
    }
}

impl fmt::Debug for RemoteOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // The settings may hold secrets.
        f.debug_struct("RemoteOptions").finish_non_exhaustive()
    }
}
