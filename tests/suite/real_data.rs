//! Arrays that other tools wrote, against the hashes of what zarr-python reads.

use std::fs;

use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};
use voxfeed::{Values, io::Reader, prelude::*};

use crate::support::*;

#[test]
#[ignore = "needs VOXFEED_REAL_DATA"]
fn every_zarr_array_reads_to_its_hash_on_the_host_and_on_the_device() {
    let expected: Map<String, Value> =
        serde_json::from_slice(&fs::read(real_data().join("expected.json")).unwrap()).unwrap();
    let arrays: Vec<_> = expected.iter().filter(|(name, _)| name.ends_with(".zarr")).collect();
    assert!(!arrays.is_empty());
    let (reader, mut sampler) = (Reader::builder().build().unwrap(), sampler(4 << 20));
    for (name, expected) in arrays {
        let volume = Volume::open(real_data().join(name)).unwrap();
        let info = volume.info();
        let whole = match info.shape {
            [_, _, y, x] if info.axes.spatial_rank() == 2 => Crop::aligned(&volume, [0; 2], [y, x]),
            [_, z, y, x] => Crop::aligned(&volume, [0; 3], [z, y, x]),
        };
        let on_host = reader.read(&volume, info.bounds()).unwrap();
        let on_device = sampler.sample(&[whole], Values::Stored).unwrap().download().unwrap();
        for voxels in [&on_host[..], &on_device[..]] {
            let sha256 = format!("{:x}", Sha256::digest(voxels));
            let actual = json!({ "shape": info.axes.select(info.shape), "dtype": info.data_type.name(), "sha256": sha256 });
            assert_eq!(&actual, expected, "{name}");
        }
    }
}
