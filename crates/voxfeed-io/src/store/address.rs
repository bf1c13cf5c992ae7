//! A URL, taken apart into its store and its key.

use object_store::path::Path;
use url::{Position, Url};

pub(super) const AZURE_SCHEMES: [&str; 3] = ["az", "abfs", "abfss"];
/// A server may tell these escapes from the characters that they stand for.
const MEANINGFUL_ESCAPES: [&str; 3] = ["%2b", "%2f", "%25"];

/// The root of a bucket or server.
///
/// A key in a bucket is literal, as the clouds' own tools take it. One on a web server is the URL's
/// path as it was typed, escapes included.
pub(crate) struct Address {
    pub(super) root: Url,
}

/// The URL that a request must go to. object_store would spell its path otherwise.
#[derive(Clone)]
pub(super) struct Exact(pub String);

impl Address {
    pub(super) fn parse(url: &str) -> Result<(Self, String), String> {
        let parse = |url| Url::parse(url).map_err(|error| format!("not a valid URL: {error}"));
        let after_scheme = url.find("://").map_or(0, |at| at + "://".len());
        let (root, key) =
            url.split_at(url[after_scheme..].find('/').map_or(url.len(), |at| after_scheme + at));
        let address = Self { root: parse(root)? };
        if !address.is_web() {
            return Ok((address, Path::parse(key).map_err(|error| error.to_string())?.into()));
        }
        let mut root = parse(url)?;
        let key = root.path()[1..].trim_end_matches('/').into();
        root.set_path("");
        root.set_fragment(None);
        Ok((Self { root }, key))
    }

    fn is_web(&self) -> bool {
        matches!(self.root.scheme(), "http" | "https")
    }

    pub(super) fn is_azure(&self) -> bool {
        let is_its_host = |host: &str| host.contains(".blob.core.") || host.contains(".dfs.core.");
        AZURE_SCHEMES.contains(&self.root.scheme()) || self.root.host_str().is_some_and(is_its_host)
    }

    pub(super) fn join(&self, key: &str, name: &str) -> String {
        let name = if self.is_web() { &name.replace('%', "%25") } else { name };
        if key.is_empty() { name.into() } else { format!("{key}/{name}") }
    }

    /// For messages, so without a password or a query.
    pub(super) fn url_of(&self, key: &str) -> String {
        format!(
            "{}://{}/{key}",
            self.root.scheme(),
            &self.root[Position::BeforeHost..Position::AfterPort]
        )
    }

    pub(super) fn decoded(&self, key: &str) -> String {
        let path = Path::from_url_path(key).ok().filter(|_| self.is_web());
        path.map_or_else(|| key.into(), Into::into)
    }

    /// The key by which a disk cache knows a file.
    pub(super) fn cache_key(&self, key: &str) -> String {
        let is_exact = MEANINGFUL_ESCAPES.iter().any(|escape| key.to_lowercase().contains(escape));
        if self.is_web() && is_exact { format!("/{key}") } else { self.decoded(key) }
    }

    pub(super) fn request_for(
        &self,
        key: &str,
    ) -> Result<(Path, Option<Exact>), object_store::path::Error> {
        if !self.is_web() {
            return Ok((Path::parse(key)?, None));
        }
        let mut url = self.root.clone();
        url.set_path(&format!("/{key}"));
        Ok((Path::default(), Some(Exact(url.into()))))
    }
}
