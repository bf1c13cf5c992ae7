//! Builds the object store for a URL, signed only if the user has given credentials.

use std::{fs, sync::Arc};

use object_store::{
    ObjectStore, RetryConfig, StaticCredentialProvider,
    aws::AmazonS3Builder,
    azure::MicrosoftAzureBuilder,
    gcp::{GcpCredential, GoogleCloudStorageBuilder, GoogleConfigKey},
    http::HttpBuilder,
};
use url::Url;

use super::{
    address::AZURE_SCHEMES, options::ConnectionOptions, refusal::root_cause, retry::Connector,
};
use crate::{ErrorKind, Result};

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
const ENDPOINT_KEYS: [&str; 5] =
    ["endpoint", "aws_endpoint_url_s3", "base_url", "account_name", "use_emulator"];

/// The values of the [`ENDPOINT_KEYS`].
pub(super) type Endpoint = [Option<String>; ENDPOINT_KEYS.len()];

/// The store at the root of a bucket or server, and where it is.
pub(super) fn connect(
    root: &Url,
    options: &ConnectionOptions,
) -> Result<(Box<dyn ObjectStore>, Endpoint)> {
    build(root, options).map_err(|error| match error {
        object_store::Error::NotSupported { .. } => root_cause(ErrorKind::Unsupported, &error),
        _ => root_cause(ErrorKind::InvalidInput, &error),
    })
}

fn build(
    root: &Url,
    options: &ConnectionOptions,
) -> object_store::Result<(Box<dyn ObjectStore>, Endpoint)> {
    let connector = Connector(options.clone());
    // The connector does the retrying.
    let no_retry = RetryConfig { max_retries: 0, ..RetryConfig::default() };

    // The three builders have the same methods, but no trait for them.
    macro_rules! cloud {
        ($builder:ty, $credentials:expr, $finish:expr) => {{
            let mut builder = <$builder>::from_env().with_url(root.as_str());
            for (key, value) in &options.settings {
                builder = builder.with_config(key.to_lowercase().parse()?, value);
            }
            let value = |key: &str| builder.get_config_value(&key.parse().ok()?);
            let is_complete = |keys: &&[&str]| keys.iter().all(|key| value(key).is_some());
            let endpoint = ENDPOINT_KEYS.map(value);
            let is_anonymous =
                !options.instance_credentials && !$credentials.iter().any(is_complete);
            if is_anonymous {
                builder = builder.with_skip_signature(true);
            }
            let builder = $finish(builder, is_anonymous).with_retry(no_retry);
            (Box::new(builder.with_http_connector(connector).build()?) as _, endpoint)
        }};
    }

    Ok(match root.scheme() {
        "s3" => cloud!(AmazonS3Builder, S3_CREDENTIALS, |builder: AmazonS3Builder, _| builder),
        "gs" => cloud!(GoogleCloudStorageBuilder, GCS_CREDENTIALS, without_unusable_defaults),
        scheme if AZURE_SCHEMES.contains(&scheme) => {
            cloud!(MicrosoftAzureBuilder, AZURE_CREDENTIALS, |builder: MicrosoftAzureBuilder, _| {
                builder
            })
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

/// object_store reads gcloud's default credentials even for anonymous requests, and fails on most types of them.
fn without_unusable_defaults(
    builder: GoogleCloudStorageBuilder,
    is_anonymous: bool,
) -> GoogleCloudStorageBuilder {
    let unknown_type = || {
        let others = [
            GoogleConfigKey::ServiceAccount,
            GoogleConfigKey::ServiceAccountKey,
            GoogleConfigKey::BearerToken,
        ];
        let path = builder.get_config_value(&GoogleConfigKey::ApplicationCredentials);
        let path =
            path.filter(|_| others.iter().all(|key| builder.get_config_value(key).is_none()))?;
        let kind = crate::json::parse(&fs::read(&path).ok()?).ok()?["type"].as_str()?.to_owned();
        (!["service_account", "authorized_user"].contains(&kind.as_str())).then_some((path, kind))
    };
    match unknown_type() {
        Some((path, kind)) => {
            tracing::warn!(
                "{path}: credentials of the type {kind} are not supported, so requests are anonymous"
            );
        }
        None if !is_anonymous => return builder,
        None => {}
    }
    let nobody = StaticCredentialProvider::new(GcpCredential { bearer: String::new() });
    builder.with_credentials(Arc::new(nobody)).with_skip_signature(true)
}
