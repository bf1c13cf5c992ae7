//! `s3://`, `gs://` and `az://`, against our own server in the cloud's place.

use std::fs;

use voxfeed_io::{RemoteOptions, Volume};

use crate::{
    fixtures::{Fixture, Format},
    server::{Fault, Request, Server},
    support::*,
};

const FORMAT: Format = Format::Shards;

fn bucket() -> (Fixture, Server) {
    let fixture = Fixture::new(FORMAT);
    let bucket = fixture.folder.path().join("bucket");
    fs::create_dir(&bucket).unwrap();
    fs::rename(&fixture.path, bucket.join(&fixture.name)).unwrap();
    let server = Server::new(fixture.folder.path());
    (fixture, server)
}

fn url(scheme: &str) -> String {
    format!("{scheme}://bucket/{}", FORMAT.name())
}

/// Runs this test as a child, to which our servers are every cloud and every metadata service.
/// Returns the requests that the two got.
fn run_child(cloud: &Server, scheme: &str, variables: &[(&str, &str)]) -> [Vec<Request>; 2] {
    let empty = tempfile::tempdir().unwrap();
    let metadata = Server::new(empty.path());
    let endpoint = format!("http://{}", cloud.address);
    let mut child = this_test_as_child(scheme);
    child.env("AZURE_STORAGE_ACCOUNT_NAME", "account").envs(variables.iter().copied());
    child.envs(["AWS_ENDPOINT", "GOOGLE_BASE_URL", "AZURE_ENDPOINT"].map(|name| (name, &endpoint)));
    let (host, root) = (metadata.address.to_string(), format!("http://{}", metadata.address));
    child.envs(["AWS_METADATA_ENDPOINT", "AZURE_MSI_ENDPOINT"].map(|name| (name, &root)));
    child.envs(["GCE_METADATA_HOST", "GCE_METADATA_IP"].map(|name| (name, &host)));
    Process::start(&mut child).assert_passes();
    [cloud.take_log(), metadata.take_log()]
}

#[test]
fn requests_are_signed_only_with_credentials_and_no_metadata_service_is_asked() {
    if let Some(scheme) = child_argument() {
        return FORMAT.model().assert_is(&Volume::open(url(&scheme)).unwrap());
    }
    let (_fixture, cloud) = bucket();
    let clouds: [(_, &[_]); 3] = [
        ("s3", &[("AWS_ACCESS_KEY_ID", "id"), ("AWS_SECRET_ACCESS_KEY", "key")]),
        ("gs", &[("GOOGLE_BEARER_TOKEN", "token")]),
        ("az", &[("AZURE_STORAGE_ACCOUNT_KEY", "a2V5")]),
    ];
    for (scheme, credentials) in clouds {
        for variables in [&[], credentials] {
            let [log, metadata] = run_child(&cloud, scheme, variables);
            assert!(!log.is_empty() && metadata.is_empty(), "{scheme}: {metadata:?}");
            assert!(log.iter().all(|request| request.is_signed != variables.is_empty()), "{log:?}");
            // Azure serves no suffix, so each of the 12 shards is asked for its length.
            let heads = log.iter().filter(|request| request.method == "HEAD").count();
            assert_eq!(heads, if scheme == "az" { 12 } else { 0 });
        }
    }
}

#[test]
fn the_metadata_service_is_asked_by_those_who_opt_in() {
    if let Some(scheme) = child_argument() {
        let options = RemoteOptions::default().instance_credentials(true);
        return assert_fails_with(open(&url(&scheme), options), "404");
    }
    let (_fixture, cloud) = bucket();
    for scheme in ["s3", "gs", "az"] {
        let [log, metadata] = run_child(&cloud, scheme, &[]);
        assert!(log.is_empty() && !metadata.is_empty(), "{scheme}");
    }
}

#[test]
fn a_bucket_in_another_region_names_it_and_an_unknown_setting_is_refused() {
    if child_argument().is_some() {
        assert_fails_with(
            open(&url("s3"), RemoteOptions::default().set("colour", "red")),
            "colour",
        );
        return assert_fails_with(Volume::open(url("s3")), "set AWS_REGION=eu-west-2");
    }
    let (_fixture, cloud) = bucket();
    cloud.misbehave(|_| Some(Fault::StatusWith(301, "x-amz-bucket-region: eu-west-2")));
    assert_eq!(run_child(&cloud, "s3", &[])[0].len(), 1);
}

#[test]
fn a_key_is_literal_and_unusable_google_credentials_spoil_no_public_bucket() {
    const KEY: &str = "a%20b#c?d+.zarr";
    if let Some(scheme) = child_argument() {
        return FORMAT
            .model()
            .assert_is(&Volume::open(format!("{scheme}://bucket/{KEY}")).unwrap());
    }
    let (fixture, cloud) = bucket();
    let (home, bucket) = (fixture.folder.path(), fixture.folder.path().join("bucket"));
    fs::rename(bucket.join(&fixture.name), bucket.join(KEY)).unwrap();
    let credentials = home.join(".config/gcloud/application_default_credentials.json");
    write(&credentials, r#"{"type": "external_account"}"#);
    for scheme in ["s3", "gs", "az"] {
        run_child(&cloud, scheme, &[("HOME", home.to_str().unwrap())]);
    }
    let [log, metadata] = run_child(
        &cloud,
        "gs",
        &[("GOOGLE_APPLICATION_CREDENTIALS", credentials.to_str().unwrap())],
    );
    assert!(metadata.is_empty() && !log.iter().any(|request| request.is_signed));
}
