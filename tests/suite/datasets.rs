//! Random crops, and the ways to combine datasets.

use std::{collections::HashSet, fs};

use serde_json::json;
use tempfile::TempDir;
use voxfeed::{
    Role,
    datasets::{Concat, Mix, Subset},
    prelude::*,
};

use crate::support::*;

/// Each sample's own data.
pub fn data_of<T: Clone + Send + 'static>(dataset: impl Dataset<Data = T>) -> Vec<T> {
    let loader = DataLoader::builder(dataset).batch_size(250).build(&burn_device()).unwrap();
    loader.iter().flat_map(|batch| batch.unwrap().data().to_vec()).collect()
}

/// Within five standard deviations.
#[track_caller]
pub fn assert_share(hits: usize, draws: usize, chance: f64) {
    let (expected, hits) = (draws as f64 * chance, hits as f64);
    assert!(
        (hits - expected).abs() <= 5.0 * (expected * (1.0 - chance)).sqrt(),
        "{hits}, not {expected}"
    );
}

fn counting(first: u64, len: u64) -> impl Dataset<Data = u64> {
    dataset(len, move |index, _| Ok(Sample::new(first + index)))
}

#[test]
fn crops_cover_their_cases_in_proportion_and_stay_inside() {
    let small = Case::new("ct", Known::noise([2, 4, 5], 1).volume);
    let large =
        Case::new("ct", Known::noise([9, 9, 9], 2).volume).region([1, 2, 3], [4, 5, 6]).unwrap();
    let places = data_of(RandomCrops::new([small, large], [4; 3], 2000).unwrap());
    let origins = |case| places.iter().filter(move |it| it.case == case).map(|it| it.origin);
    assert_share(origins(0).count(), 2000, 40.0 / 160.0);
    assert_eq!(HashSet::from_iter(origins(0)), HashSet::from([[-1, 0, 0], [-1, 0, 1]]));
    let expected = [2, 3].into_iter().flat_map(|y| (3..6).map(move |x| [1, y, x]));
    assert_eq!(origins(1).collect::<HashSet<_>>(), expected.collect());
}

/// An OME-Zarr image of one row. Level 0 holds `2x`, and each further level the means of pairs.
fn ramp(folder: &TempDir) -> Volume {
    let level = |level: u32| {
        let (step, path) = (1 << level, folder.path().join(level.to_string()));
        let shape = [1, 1, 64 / step];
        let metadata = json!({
            "zarr_format": 2, "shape": shape, "chunks": shape, "dtype": "|u1",
            "fill_value": 0, "order": "C", "compressor": null, "filters": null,
        });
        fs::create_dir(&path).unwrap();
        fs::write(path.join(".zarray"), metadata.to_string()).unwrap();
        fs::write(
            path.join("0.0.0"),
            Vec::from_iter((0..64 / step).map(|x| 2 * x * step + step - 1u8)),
        )
        .unwrap();
        json!({"path": level.to_string(), "coordinateTransformations": [
            {"type": "scale", "scale": [1, 1, step]},
            {"type": "translation", "translation": [0, 0, f64::from(step - 1) / 2.0]},
        ]})
    };
    let axes = ["z", "y", "x"].map(|name| json!({"name": name, "type": "space"}));
    let image = json!({"version": "0.4", "axes": axes, "datasets": ([0, 1, 2].map(level))});
    fs::write(folder.path().join(".zattrs"), json!({"multiscales": [image]}).to_string()).unwrap();
    fs::write(folder.path().join(".zgroup"), r#"{"zarr_format": 2}"#).unwrap();
    Volume::open(folder.path()).unwrap()
}

#[test]
fn volumes_at_other_levels_line_up_with_the_first() {
    let folder = TempDir::new().unwrap();
    let (fine, plain) = (ramp(&folder), Known::new([1, 1, 8], |[.., x]| x as u8).volume);
    let case = Case::new("middle", fine.level(1).unwrap()).image("fine", fine.clone()).unwrap();
    let case = case.label("coarse", fine.level(2).unwrap()).unwrap();
    assert_fails_with(case.clone().label("plain", plain.clone()), "does not line up");
    let case = case.scaled("plain", Role::Label, plain, [1.0, 1.0, 4.0]).unwrap();
    let loader =
        DataLoader::builder(RandomCrops::new([case], [1, 1, 5], 20).unwrap()).build(&burn_device());
    for batch in loader.unwrap().iter().map(Result::unwrap) {
        let expect = |value: fn(i64) -> i64| {
            (batch.data()[0].origin[2]..).take(5).map(|x| value(x) as f32).collect::<Vec<_>>()
        };
        assert_eq!(floats::<5>(batch.tensor("middle").unwrap()), expect(|x| 4 * x + 1));
        assert_eq!(floats::<5>(batch.tensor("fine").unwrap()), expect(|x| 4 * x + 1));
        assert_eq!(floats(batch.labels::<5>("coarse").unwrap().float()), expect(|x| x / 2 * 8 + 3));
        assert_eq!(floats(batch.labels::<5>("plain").unwrap().float()), expect(|x| x / 4));
    }
}

#[test]
fn datasets_are_joined_cut_split_and_mixed() {
    let joined = Concat::new([counting(10, 2), counting(20, 0), counting(30, 1)]);
    let joined = joined.then(Subset::range(counting(40, 9), 7..9).unwrap());
    assert_eq!(
        data_of(joined.then(Subset::of(counting(50, 9), [8, 0]).unwrap())),
        [10, 11, 30, 47, 48, 58, 50]
    );

    let parts = Subset::split(counting(0, 100), [0.7, 0.2, 0.0, 0.1], 5).unwrap().map(data_of);
    assert_eq!(parts.each_ref().map(Vec::len), [70, 20, 0, 10]);
    assert_eq!(parts.concat().into_iter().collect::<HashSet<_>>(), (0..100).collect());
    assert!(parts[3].iter().any(|&index| index < 70));

    let mix = Mix::new(2000).with(3.0, counting(0, 5)).unwrap().with(0.0, counting(50, 1)).unwrap();
    let drawn = data_of(mix.with(1.0, counting(100, 1000)).unwrap());
    assert!(!drawn.contains(&50));
    assert_share(drawn.iter().filter(|&&index| index == 4).count(), 2000, 0.15);
    assert_share(drawn.iter().filter(|&&index| index >= 600).count(), 2000, 0.125);
}

#[test]
fn the_parts_of_random_crops_are_other_crops() {
    let zarr = RawZarr::new([1, 1_000_000, 1_000_000], [1, 64, 64], 1);
    let crops = RandomCrops::new([Case::new("ct", zarr.open())], [1; 3], 40).unwrap();
    for crops in [crops.clone(), crops.locality([1, 2, 2], 4, 2).unwrap()] {
        let [training, validation] = Subset::split(crops, [0.5; 2], 0).unwrap().map(data_of);
        let is_near = |a: &Place, b: &Place| a.origin[1].abs_diff(b.origin[1]) < 2;
        assert!(!training.iter().any(|a| validation.iter().any(|b| is_near(a, b))));
    }
}

#[test]
fn what_cannot_work_is_refused_at_once() {
    let case = || Case::new("ct", Known::noise([9; 3], 1).volume);
    assert_fails_with(RandomCrops::new([], [4; 3], 1), "need a case");
    assert_fails_with(RandomCrops::new([case()], [4; 2], 1), "needs 3 numbers, not 2");
    assert_fails_with(RandomCrops::new([case()], [4, 0, 4], 1), "between 1 and");
    assert_fails_with(case().region([5, 0, 0], [5; 3]), "does not lie in [9, 9, 9]");
    assert_fails_with(
        RandomCrops::new([case().region([0; 3], [3; 3]).unwrap()], [4; 3], 1),
        "does not fit",
    );
    assert_fails_with(case().image("ct", Known::noise([9; 3], 2).volume), "already has");
    let halves = case().label("ids", Known::new([9; 3], |_| 0.5f32).volume).unwrap();
    assert_fails_with(
        load_all(RandomCrops::new([halves], [4; 3], 1).unwrap(), &Pipeline::new()),
        "0.5",
    );
    assert_fails_with(Grid::new(case(), [4; 3], [0, 4, 0]), "smaller than the tiles");
    assert_fails_with(Mix::new(1).with(f64::NAN, counting(0, 1)), "NaN");
    assert_fails_with(Mix::new(1).with(1.0, counting(0, 0)), "empty");
    assert_fails_with(Subset::of(counting(0, 3), [3]), "no sample 3");
    assert_fails_with(Subset::split(counting(0, 3), [0.0; 2], 0), "not all zero");
}
