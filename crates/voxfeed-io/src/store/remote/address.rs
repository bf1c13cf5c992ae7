//! A URL, taken apart into its store and its key.

use object_store::path::Path;
use url::{Position, Url};
use xxhash_rust::xxh3::xxh3_128;

use crate::{Error, ErrorKind, Result};

pub(super) const AZURE_SCHEMES: [&str; 3] = ["az", "abfs", "abfss"];
/// A server may tell these escapes from the characters that they stand for.
const MEANINGFUL_ESCAPES: [&str; 3] = ["%2b", "%2f", "%25"];

/// The root of a bucket or server.
///
/// A key in a bucket is literal, as the clouds' own tools take it. One on a web server is the URL's
/// path as it was typed, escapes included.
#[derive(Clone)]
pub(in crate::store) struct Address {
    pub(super) root: Url,
}

/// The URL that a request must go to. object_store would spell its path otherwise.
#[derive(Clone)]
pub(super) struct ExactUrl(pub String);

/// Tells a file, as one opening of a URL sees it, from all others.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct FileId(u128);

/// A file as a request names it.
#[derive(Clone)]
pub(super) struct RemoteFile {
    pub id: FileId,
    pub path: Path,
    /// On a web server, this takes the place of the path.
    pub url: Option<ExactUrl>,
}

impl Address {
    pub(super) fn parse(url: &str) -> Result<(Self, String)> {
        let parse =
            |url| Url::parse(url).map_err(|error| invalid(error).context("not a valid URL"));
        let after_scheme = url.find("://").map_or(0, |at| at + "://".len());
        let (root, key) =
            url.split_at(url[after_scheme..].find('/').map_or(url.len(), |at| after_scheme + at));
        let address = Self { root: parse(root)? };
        if !address.is_web() {
            return Ok((address, Path::parse(key).map_err(invalid)?.into()));
        }
        let mut root = parse(url)?;
        let key = root.path()[1..].trim_end_matches('/').into();
        root.set_path("");
        root.set_fragment(None);
        Ok((Self { root }, key))
    }

    /// The bucket or server, for which one client serves. A web server's password and query go with each request.
    pub(super) fn store(&self) -> Url {
        let origin = Some(self.root.origin().ascii_serialization()).filter(|_| self.is_web());
        origin.and_then(|origin| origin.parse().ok()).unwrap_or_else(|| self.root.clone())
    }

    pub(super) fn is_web(&self) -> bool {
        matches!(self.root.scheme(), "http" | "https")
    }

    pub(super) fn is_azure(&self) -> bool {
        let is_its_host = |host: &str| host.contains(".blob.core.") || host.contains(".dfs.core.");
        AZURE_SCHEMES.contains(&self.root.scheme()) || self.root.host_str().is_some_and(is_its_host)
    }

    pub fn join(&self, key: &str, name: &str) -> String {
        let name = if self.is_web() { &name.replace('%', "%25") } else { name };
        if key.is_empty() { name.into() } else { format!("{key}/{name}") }
    }

    /// For messages, so without a password or a query.
    pub fn url_of(&self, key: &str) -> String {
        format!(
            "{}://{}/{key}",
            self.root.scheme(),
            &self.root[Position::BeforeHost..Position::AfterPort]
        )
    }

    pub fn decoded(&self, key: &str) -> String {
        let path = Path::from_url_path(key).ok().filter(|_| self.is_web());
        path.map_or_else(|| key.into(), Into::into)
    }

    /// The key by which a disk cache knows a file.
    pub(super) fn cache_key(&self, key: &str) -> String {
        let is_exact = MEANINGFUL_ESCAPES.iter().any(|escape| key.to_lowercase().contains(escape));
        if self.is_web() && is_exact { format!("/{key}") } else { self.decoded(key) }
    }

    /// The file at `key`, for the opening that has this `nonce`.
    pub(super) fn file(&self, key: &str, nonce: u128) -> Result<RemoteFile> {
        let id = FileId(xxh3_128(key.as_bytes()) ^ nonce);
        if !self.is_web() {
            return Ok(RemoteFile { id, path: Path::parse(key).map_err(invalid)?, url: None });
        }
        let mut url = self.root.clone();
        url.set_path(&format!("/{key}"));
        Ok(RemoteFile { id, path: Path::default(), url: Some(ExactUrl(url.into())) })
    }
}

fn invalid(error: impl std::error::Error + Send + Sync + 'static) -> Error {
    Error::caused_by(ErrorKind::InvalidInput, error)
}
