//! What users stored with version 1 of our formats. The samples lie beside the real data.

use std::{fs, path::PathBuf};

use voxfeed::{
    State,
    datasets::{Class, ClassIndex},
    prelude::*,
};

use crate::support::*;

fn stored(name: &str) -> PathBuf {
    real_data().join("../stored-v1").join(name)
}

fn volume(name: &str) -> Volume {
    Volume::open(stored(name)).unwrap()
}

#[test]
#[ignore = "needs VOXFEED_REAL_DATA"]
fn a_loader_goes_on_from_each_state() {
    let scan = Case::new("ct", volume("scan.zarr"));
    let case =
        scan.clone().label("ids", volume("ids.zarr")).unwrap().region([2; 3], [16; 3]).unwrap();
    for (name, case, shuffle, pipeline) in
        [("loader", scan, true, Pipeline::new()), ("case", case, false, Pipeline::nnunet())]
    {
        let builder = DataLoader::builder(RandomCrops::new([case], [8; 3], 20).unwrap())
            .seed(7)
            .shuffle(shuffle);
        let state = State::load(stored(&format!("{name}-state.json"))).unwrap();
        let loader = builder.pipeline(pipeline).resume(state).build(&burn_device()).unwrap();
        let origins =
            loader.iter().take(3).map(|batch| format!("{:?}\n", batch.unwrap().data()[0].origin));
        assert_eq!(
            String::from_iter(origins),
            fs::read_to_string(stored(&format!("{name}-rest.txt"))).unwrap()
        );
    }
}

#[test]
#[ignore = "needs VOXFEED_REAL_DATA"]
fn a_class_index_opens() {
    let index = ClassIndex::load(stored("class-index.json"), &volume("ids.zarr")).unwrap();
    assert_eq!(index.voxels(Class::Foreground), Some(549));
}
