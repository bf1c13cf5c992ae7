//! Regions that give many crops each.

use std::collections::HashSet;

use itertools::Itertools;
use voxfeed::{datasets::Class, prelude::*};

use crate::support::*;

fn places(crops: RandomCrops, batch_size: usize) -> Vec<Place> {
    let loader = DataLoader::builder(crops).batch_size(batch_size).build(&burn_device()).unwrap();
    loader.iter().flat_map(|batch| batch.unwrap().data().to_vec()).collect()
}

#[test]
fn locality_takes_many_crops_from_a_region_and_mixes_regions() {
    let zarr = RawZarr::new([1, 1_000_000, 1_000_000], [1, 64, 64], 1);
    let crops = RandomCrops::new([Case::new("ct", zarr.open())], [1, 8, 8], 400).unwrap();
    let builder = DataLoader::builder(crops.locality([1, 64, 64], 20, 4).unwrap()).shuffle(true);
    let loader = builder.batch_size(4).build(&burn_device()).unwrap();
    let is_near =
        |a: &Place, b: &Place| (0..3).all(|axis| a.origin[axis].abs_diff(b.origin[axis]) <= 56);
    let mut regions: Vec<Vec<Place>> = Vec::new();
    for batch in loader.iter().map(Result::unwrap) {
        for (number, place) in batch.data().iter().enumerate() {
            assert!(!batch.data()[..number].iter().any(|other| is_near(place, other)));
            match regions.iter_mut().find(|region| is_near(&region[0], place)) {
                Some(region) => region.push(*place),
                None => regions.push(vec![*place]),
            }
        }
    }
    // Three regions at either end of the epoch are cut short.
    assert_eq!((regions.len(), regions.iter().filter(|it| it.len() == 20).count()), (23, 17));
    assert!(regions.concat().into_iter().collect::<HashSet<_>>().len() > 380);
}

#[test]
fn crops_of_a_region_start_in_one_cell_of_whole_chunks() {
    let zarr = RawZarr::new([1, 1_000_000, 1_000_000], [1, 64, 4], 1);
    let crops = RandomCrops::new([Case::new("ct", zarr.open())], [1, 20, 20], 256 * 16).unwrap();
    let places = places(crops.chunk_locality(8).unwrap(), 256);
    // Along x it takes three chunks to be half as long as a crop.
    let cell = |place: &Place| (place.origin[1] / 64, place.origin[2] / 12);
    assert!(places.chunks(256).all(|batch| batch.iter().map(cell).all_unique()));
    // Regions at either end of the epoch are cut short.
    let sizes = places.iter().counts_by(cell).into_values().counts();
    assert_eq!((sizes[&8], sizes.keys().max()), (256 + 32, Some(&8)));
    assert!(places.iter().unique().count() > 4000);
}

#[test]
fn with_locality_every_crop_of_a_region_stays_equally_likely() {
    let zarr = RawZarr::new([1, 1, 100], [1, 1, 8], 1);
    // The origins run from 7 to 17, so the first and last of three cells are nearly empty.
    let case = Case::new("ct", zarr.open()).region([0, 0, 7], [1, 1, 14]).unwrap();
    let crops = RandomCrops::new([case], [1, 1, 4], 22_000).unwrap();
    let counts = places(crops.chunk_locality(2).unwrap(), 2000).iter().counts_by(|it| it.origin[2]);
    assert!(counts.keys().copied().sorted().eq(7..=17));
    assert!(counts.values().all(|count| count.abs_diff(2000) < 200), "{counts:?}");
}

#[test]
fn with_locality_each_foreground_crop_has_the_voxel() {
    let labels = Known::new([1, 90, 90], |at| u8::from(at == [0, 40, 70]));
    let case = Case::new("ct", labels.volume.clone()).label("ink", labels.volume).unwrap();
    let crops = RandomCrops::new([case], [1, 8, 8], 600).unwrap();
    let crops = crops.around(Class::Foreground, 1.0).unwrap().chunk_locality(50).unwrap();
    let origins = places(crops, 100).into_iter().map(|it| (it.origin[1], it.origin[2]));
    assert!(origins.unique().sorted().eq((33..=40).cartesian_product(63..=70)));
}

#[test]
fn one_crop_from_each_region_is_no_locality_and_a_resume_needs_the_same_number() {
    let case = Case::new("ct", Known::noise([9, 50, 50], 1).volume);
    let crops = RandomCrops::new([case], [20; 3], 9).unwrap();
    let with = |count| crops.clone().chunk_locality(count);
    assert_eq!(places(with(1).unwrap(), 4), places(crops.clone(), 9));
    assert_eq!(places(with(3).unwrap(), 4), places(with(3).unwrap(), 9));
    assert!(places(with(3).unwrap(), 9).iter().all(|place| place.origin[0] == -5));
    assert_fails_with(with(0), "at least one crop");

    let builder = |count| DataLoader::builder(with(count).unwrap());
    let state = builder(3).build(&burn_device()).unwrap().state();
    assert!(builder(3).resume(state.clone()).build(&burn_device()).is_ok());
    assert_fails_with(builder(4).resume(state).build(&burn_device()), "dataset");
}
