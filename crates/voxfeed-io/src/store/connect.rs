//! Builds the object store for a URL, signed only if the user has given credentials.

use object_store::{
    ObjectStore, RetryConfig, aws::AmazonS3Builder, azure::MicrosoftAzureBuilder,
    gcp::GoogleCloudStorageBuilder, http::HttpBuilder,
};
use url::Url;

use super::{RemoteOptions, retry::Connector};

pub(super) const AZURE_SCHEMES: [&str; 3] = ["az", "abfs", "abfss"];

// Each inner list is one complete way to sign. With less, object_store would fall back to the
// instance-metadata service.
const S3_CREDENTIALS: &[&[&str]] =
    &[&["access_key_id"], &["secret_access_key"], &["web_identity_token_file", "role_arn"]];
const GCS_CREDENTIALS: &[&[&str]] = &[
    &["service_account"],
    &["service_account_key"],
    &["application_credentials"],
    &["bearer_token"],
];
const AZURE_CREDENTIALS: &[&[&str]] = &[
    &["access_key"],
    &["sas_key"],
    &["bearer_token"],
    &["client_id", "client_secret", "tenant_id"],
    &["client_id", "federated_token_file", "tenant_id"],
];

/// The settings, of any cloud, that decide which server a bucket's name refers to.
const PLACE_KEYS: [&str; 5] =
    ["endpoint", "aws_endpoint_url_s3", "base_url", "account_name", "use_emulator"];

/// The values of the [`PLACE_KEYS`].
type Place = [Option<String>; PLACE_KEYS.len()];

/// The store at the root of a bucket or server, and where it is.
pub(super) fn connect(
    root: &Url,
    options: &RemoteOptions,
) -> object_store::Result<(Box<dyn ObjectStore>, Place)> {
    let connector = Connector(options.clone());
    // The connector does the retrying.
    let no_retry = RetryConfig { max_retries: 0, ..RetryConfig::default() };

    // The three builders have the same methods, but no trait for them.
    macro_rules! cloud {
        ($builder:ty, $credentials:expr) => {{
            let mut builder = <$builder>::from_env().with_url(root.as_str());
            for (key, value) in &options.settings {
                builder = builder.with_config(key.to_lowercase().parse()?, value);
            }
            let value = |key: &str| builder.get_config_value(&key.parse().ok()?);
            let is_complete = |keys: &&[&str]| keys.iter().all(|key| value(key).is_some());
            let place = PLACE_KEYS.map(value);
            if !options.instance_credentials && !$credentials.iter().any(is_complete) {
                builder = builder.with_skip_signature(true);
            }
            (
                Box::new(builder.with_retry(no_retry).with_http_connector(connector).build()?) as _,
                place,
            )
        }};
    }

    Ok(match root.scheme() {
        "s3" => cloud!(AmazonS3Builder, S3_CREDENTIALS),
        "gs" => cloud!(GoogleCloudStorageBuilder, GCS_CREDENTIALS),
        scheme if AZURE_SCHEMES.contains(&scheme) => {
            cloud!(MicrosoftAzureBuilder, AZURE_CREDENTIALS)
        }
        "http" | "https" => {
            let builder = HttpBuilder::new().with_url(root.as_str()).with_retry(no_retry);
            (Box::new(builder.with_http_connector(connector).build()?), Default::default())
        }
        other => {
            let source = format!("the scheme {other} is none of http, https, s3, gs and az").into();
            return Err(object_store::Error::NotSupported { source });
        }
    })
}
