//! Files that other tools wrote, against the hashes of what zarr-python and tifffile read.

use std::{env, fs, path::PathBuf};

use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};
use voxfeed_io::Volume;

use crate::{server::Server, support::*};

#[test]
#[ignore = "needs VOXFEED_REAL_DATA"]
fn every_file_reads_to_its_hash_on_disk_and_over_http() {
    let root = PathBuf::from(env::var_os("VOXFEED_REAL_DATA").expect("VOXFEED_REAL_DATA is set"));
    let expected: Map<String, Value> =
        serde_json::from_slice(&fs::read(root.join("expected.json")).unwrap()).unwrap();
    assert!(!expected.is_empty());
    let server = Server::new(&root);
    for (name, expected) in &expected {
        for volume in
            [Volume::open(root.join(name)).unwrap(), Volume::open(server.url(name)).unwrap()]
        {
            let info = volume.info();
            let sha256 = format!("{:x}", Sha256::digest(read(&volume, info.bounds()).unwrap()));
            let shape = info.axes.select(info.shape);
            let actual =
                json!({ "shape": shape, "dtype": info.data_type.name(), "sha256": sha256 });
            assert_eq!(&actual, expected, "{volume:?}");
        }
    }
}
