//! Files that other tools wrote, through the sampler. voxfeed-io's tests read them on the host.

use std::fs;

use serde_json::{Map, Value};
use sha2::{Digest, Sha256};
use voxfeed::{Values, prelude::*};

use crate::support::*;

#[test]
#[ignore = "needs VOXFEED_REAL_DATA"]
fn every_file_samples_to_its_hash() {
    let expected: Map<String, Value> =
        serde_json::from_slice(&fs::read(real_data().join("expected.json")).unwrap()).unwrap();
    assert!(!expected.is_empty());
    let mut sampler = sampler(4 << 20);
    for (name, expected) in &expected {
        let volume = Volume::open(real_data().join(name)).unwrap();
        let info = volume.info();
        let whole = match info.shape {
            [_, _, y, x] if info.axes.spatial_rank() == 2 => Crop::aligned(&volume, [0; 2], [y, x]),
            [_, z, y, x] => Crop::aligned(&volume, [0; 3], [z, y, x]),
        };
        let voxels = sampler.sample(&[whole], Values::Stored).unwrap().download().unwrap();
        assert_eq!(format!("{:x}", Sha256::digest(&voxels[..])), expected["sha256"], "{name}");
    }
}
