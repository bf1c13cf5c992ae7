//! Other people's servers, which these tests start on loopback. Without the programs they fail.

use std::{
    fs::{self, File},
    net::{TcpListener, TcpStream},
    path::Path,
    process::Command,
    thread,
    time::Duration,
};

use object_store::{ObjectStoreExt, aws::AmazonS3Builder};
use serde_json::json;
use tempfile::TempDir;
use voxfeed_io::{OpenOptions, RemoteOptions, Volume};

use crate::{
    conformance::check,
    fixtures::{Fixture, Format},
    patterns,
    support::*,
};

const KEY_ID: &str = "tester";
const SECRET: &str = "not-a-secret";

fn free_ports<const N: usize>() -> [u16; N] {
    let listeners = [(); N].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    listeners.each_ref().map(|listener| listener.local_addr().unwrap().port())
}

/// Starts a server in `folder`, and waits until it listens.
fn start(command: &mut Command, folder: &Path, port: u16) -> Process {
    let log = folder.join("log");
    let file = File::create(&log).unwrap();
    let mut server =
        Process::start(command.current_dir(folder).stdout(file.try_clone().unwrap()).stderr(file));
    for _ in 0..1200 {
        if server.0.try_wait().unwrap().is_some() {
            break;
        }
        if TcpStream::connect(("127.0.0.1", port)).is_ok() {
            return server;
        }
        thread::sleep(Duration::from_millis(100));
    }
    panic!("{command:?} did not start:\n{}", fs::read_to_string(log).unwrap());
}

#[test]
#[ignore = "needs nginx"]
fn every_format_conforms_behind_nginx() {
    let (folder, [port]) = (TempDir::new().unwrap(), free_ports());
    let root = folder.path();
    let scratch = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
        .map(|it| format!("{it}_temp_path tmp;"));
    let configuration = format!(
        "daemon off; master_process off; pid nginx.pid; events {{}}
         http {{ access_log off; gzip on; gzip_types *; {}
             server {{ listen 127.0.0.1:{port}; root .; location /private/ {{ deny all; }} }} }}",
        scratch.concat()
    );
    write(&root.join("nginx.conf"), configuration);
    let mut nginx = Command::new("nginx");
    let _nginx =
        start(nginx.args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(root), root, port);

    let url = |name: &str| format!("http://127.0.0.1:{port}/{name}");
    for fixture in Format::remote().map(Fixture::new) {
        for entry in fixture.folder.path().read_dir().unwrap().map(Result::unwrap) {
            fs::rename(entry.path(), root.join(entry.file_name())).unwrap();
        }
        check(&Volume::open(url(&fixture.name)).unwrap(), &fixture.model);
    }
    assert_fails_with(Volume::open(url("missing.zarr")), "not found");
    assert_fails_with(Volume::open(url("private/a.zarr")), "403");
    edit(&root.join("TiledTiff.tif"), |bytes| bytes.truncate(bytes.len() / 2));
    assert_fails_with(read_whole(url("TiledTiff.tif")), "cut short");
}

fn start_seaweedfs(folder: &Path) -> (Process, String) {
    let identities = json!({ "identities": [
        { "name": "anonymous", "actions": ["Read:public"] },
        {
            "name": KEY_ID,
            "credentials": [{ "accessKey": KEY_ID, "secretKey": SECRET }],
            "actions": ["Admin", "Read", "Write", "List"],
        },
    ]});
    write(&folder.join("s3.json"), identities.to_string());
    let ports: [u16; 8] = free_ports();
    let mut weed = Command::new("weed");
    // Its own logs go to the temporary folder.
    weed.env("TMPDIR", folder);
    weed.args(["server", "-dir=.", "-ip=127.0.0.1", "-master.telemetry=false"]);
    weed.args(["-s3", "-s3.config=s3.json", "-s3.port.iceberg=0"]);
    weed.args(["-master.volumeSizeLimitMB=64", "-volume.max=32", "-volume.minFreeSpace=0"]);
    weed.args(["-s3.localSocket=s3.sock", "-filer.localSocket=filer.sock"]);
    for (part, [http, grpc]) in ["s3", "master", "volume", "filer"].iter().zip(ports.as_chunks().0)
    {
        weed.args([format!("-{part}.port={http}"), format!("-{part}.port.grpc={grpc}")]);
    }
    (start(&mut weed, folder, ports[0]), format!("http://127.0.0.1:{}", ports[0]))
}

/// SeaweedFS makes a bucket when it is first written to.
fn upload(endpoint: &str, bucket: &str, folder: &Path) {
    let store = AmazonS3Builder::new()
        .with_endpoint(endpoint)
        .with_allow_http(true)
        .with_bucket_name(bucket)
        .with_access_key_id(KEY_ID)
        .with_secret_access_key(SECRET);
    let store = store.build().unwrap();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    for file in files_under(folder) {
        let key = file.strip_prefix(folder).unwrap();
        let key = object_store::path::Path::parse(key.to_str().unwrap()).unwrap();
        runtime.block_on(store.put(&key, fs::read(&file).unwrap().into())).unwrap();
    }
}

#[test]
#[ignore = "needs SeaweedFS"]
fn every_format_conforms_in_seaweedfs_signed_and_anonymous() {
    if let Some(endpoint) = child_argument() {
        let anonymous =
            RemoteOptions::default().set("endpoint", &endpoint).set("metadata_endpoint", &endpoint);
        let signed = |secret| {
            anonymous.clone().set("access_key_id", KEY_ID).set("secret_access_key", secret)
        };
        for format in Format::remote() {
            let url = |bucket| format!("s3://{bucket}/{}", format.name());
            check(&open(&url("public"), anonymous.clone()).unwrap(), &format.model());
            check(&open(&url("private"), signed(SECRET)).unwrap(), &format.model());
            assert_fails_with(open(&url("private"), anonymous.clone()), "403");
            assert_fails_with(open(&url("private"), signed("wrong")), "403");
        }
        return assert_fails_with(open("s3://private/missing.zarr", signed(SECRET)), "not found");
    }
    let folder = TempDir::new().unwrap();
    let (_weed, endpoint) = start_seaweedfs(folder.path());
    for fixture in Format::remote().map(Fixture::new) {
        upload(&endpoint, "public", fixture.folder.path());
        upload(&endpoint, "private", fixture.folder.path());
    }
    Process::start(&mut this_test_as_child(&endpoint)).assert_passes();
}

#[test]
#[ignore = "needs SeaweedFS"]
fn patterns_find_in_seaweedfs_what_they_find_on_a_disk() {
    if let Some(endpoint) = child_argument() {
        let anonymous =
            RemoteOptions::default().set("endpoint", &endpoint).set("metadata_endpoint", &endpoint);
        let signed =
            anonymous.clone().set("access_key_id", KEY_ID).set("secret_access_key", SECRET);
        patterns::check(&OpenOptions::default().remote(signed), "s3://private");
        return assert_fails_with(
            OpenOptions::default().remote(anonymous).find("s3://private/flat/*"),
            "403",
        );
    }
    let folder = TempDir::new().unwrap();
    let (_weed, endpoint) = start_seaweedfs(folder.path());
    upload(&endpoint, "private", &patterns::tree().path().join("bucket"));
    Process::start(&mut this_test_as_child(&endpoint)).assert_passes();
}
