//! Which cases are drawn, and where their crops fall.

use voxfeed::{DataLoaderBuilder, datasets::Class};

use super::*;
use crate::datasets::{assert_share, data_of};

/// A case whose labels have `id` in the one voxel `at`, if there is one.
fn spotted(shape: [usize; 3], at: Option<[usize; 3]>, id: u8) -> Case {
    let labels = Known::new(shape, |index| id * u8::from(Some(index) == at));
    Case::new("image", sized(&Known::noise(shape, 1), [1.0; 3]))
        .label("label", labels.volume)
        .unwrap()
}

fn holds(place: &Place, side: i64, voxel: [i64; 3]) -> bool {
    (0..3).all(|axis| (0..side).contains(&(voxel[axis] - place.origin[axis])))
}

#[test]
fn cases_are_drawn_equally_or_by_weight() {
    let crops =
        RandomCrops::new([2, 4, 8].map(|side| spotted([side; 3], None, 0)), [1; 3], 1500).unwrap();
    for (crops, shares) in [
        (crops.clone().cases_equally(), [1.0 / 3.0; 3]),
        (crops.clone().case_weights([3.0, 0.0, 1.0]).unwrap(), [0.75, 0.0, 0.25]),
    ] {
        let places = data_of(crops);
        for (case, share) in shares.into_iter().enumerate() {
            assert_share(places.iter().filter(|it| it.case == case).count(), 1500, share);
        }
    }
    assert_fails_with(crops.clone().case_weights([1.0]), "3 cases cannot have 1 weights");
    assert_fails_with(crops.clone().case_weights([1.0, f64::NAN, 1.0]), "not finite");
    assert_fails_with(crops.case_weights([0.0; 3]), "add up to 0");
}

#[test]
fn the_foregrounds_share_holds_though_some_cases_have_none() {
    let spots = [Some([3, 35, 39]), None, Some([39, 0, 20]), None];
    let cases = spots.map(|at| spotted([40; 3], at, 7));
    let places = data_of(RandomCrops::new(cases, [2; 3], 1000).unwrap().foreground(0.4).unwrap());
    for (case, spot) in spots.into_iter().enumerate() {
        let Some(spot) = spot else { continue };
        let hits =
            places.iter().filter(|it| it.case == case && holds(it, 2, spot.map(|at| at as i64)));
        assert_share(hits.count(), 1000, 0.2);
    }
}

#[test]
fn the_foreground_is_found_at_another_spacing_and_only_within_the_region() {
    let labels = Known::new([9, 40, 70], |at| u8::from(at == [4, 10, 10] || at == [7, 37, 61]) * 2);
    let case = Case::new("image", sized(&Known::noise(labels.shape, 1), [1.0; 3]))
        .label("label", labels.volume);
    let case = case
        .unwrap()
        .region([0, 12, 0], [9, 28, 70])
        .unwrap()
        .with_spacing([0.5, 3.0, 3.0])
        .unwrap();
    let crops = RandomCrops::new([case], [3; 3], 20).unwrap().around(Class::Id(2), 1.0).unwrap();
    let ids = voxels::<i32>(&load_all(crops, &Pipeline::new()).unwrap().arrays, "label");
    assert!(ids.chunks(27).all(|crop| crop.contains(&2)));
}

#[test]
fn a_crop_on_the_foreground_shows_it_though_a_coarse_grid_skips_voxels() {
    let labels =
        Known::new([40; 3], |[z, y, x]| u8::from(z % 13 == 0 && y % 11 == 0 && x % 7 == 0));
    let case = Case::new("image", sized(&labels, [1.0; 3])).label("label", labels.volume.clone());
    for spacing in [[2.0; 3], [1.2, 0.7, 3.0]] {
        let case = case.as_ref().unwrap().clone().with_spacing(spacing).unwrap();
        let crops = RandomCrops::new([case], [2; 3], 40).unwrap().foreground(1.0).unwrap();
        let ids = voxels::<i32>(&load_all(crops, &Pipeline::new()).unwrap().arrays, "label");
        assert!(ids.chunks(8).all(|crop| crop.contains(&1)));
    }
}

#[test]
fn a_state_knows_the_nodata_and_the_fill_id_that_were_declared() {
    let volume = Known::noise([4; 3], 1).volume;
    let builder = |labels| {
        let case = Case::new("image", volume.clone()).label("label", labels).unwrap();
        DataLoader::builder(RandomCrops::new([case], [2; 3], 9).unwrap())
    };
    let state = builder(volume.clone()).build(&burn_device()).unwrap().state();
    for labels in [volume.with_fill_id(-1), volume.with_nodata(3)] {
        let resumed = builder(labels.unwrap()).resume(state.clone());
        assert_fails_with(resumed.build(&burn_device()), "cannot resume");
    }
}

#[test]
fn labels_without_a_foreground_are_an_error() {
    let crops = |case| RandomCrops::new([case], [2; 3], 1).unwrap().foreground(1.0);
    assert_fails_with(
        crops(Case::new("image", Known::noise([4; 3], 1).volume)),
        "no case has labels",
    );
    let empty = crops(spotted([4; 3], None, 0)).unwrap();
    assert_fails_with(load_all(empty, &Pipeline::new()), "no case has a voxel of the foreground");
}

/// A scene that is valid in the first 20 of its 100 columns, and whose second band lacks 10 more.
fn scene() -> Case {
    let band = |columns| {
        let pixels = (0..3000).map(|at| u16::from(at % 100 < columns)).collect();
        Volume::from_vec(&[30, 100], pixels).unwrap().with_nodata(0).unwrap()
    };
    Case::new("image", band(30)).channels(band(20)).unwrap()
}

#[test]
fn crops_have_their_least_share_of_valid_voxels_in_each_channel() {
    let crops = RandomCrops::new([scene()], [8; 2], 250).unwrap().min_valid(0.75).unwrap();
    for crops in [crops.clone(), crops.locality([16; 2], 5, 2).unwrap()] {
        let columns = data_of(crops).iter().map(|place| place.origin[2]).minmax().into_option();
        assert_eq!(columns.unwrap().1, 14);
    }
    let crops = RandomCrops::new([scene()], [30, 90], 1).unwrap();
    assert_fails_with(crops.clone().min_valid(1.5), "not between 0 and 1");
    assert_fails_with(
        load_all(crops.min_valid(0.5).unwrap(), &Pipeline::new()),
        "none of 4096 crops",
    );
}

#[test]
fn a_sample_does_not_depend_on_what_fires_for_the_others_or_on_their_spacing() {
    let gaps = Known::new(
        [12; 3],
        |[z, y, x]| if (z + y * x) % 9 == 0 { f32::NAN } else { (z * x) as f32 },
    );
    let wide = Known::new([12; 3], |[z, y, x]| (1i64 << 40) + (z * y + x) as i64);
    let ids = Known::new([12; 3], |[z, y, x]| ((z + y + x) / 5) as u8).volume;
    let case = |volume: Volume| Case::new("image", volume).label("label", ids.clone()).unwrap();
    let bytes = case(sized(&Known::noise([12; 3], 1), [1.0; 3]));
    let cases = [bytes.clone().with_spacing([0.7, 1.1, 1.0]).unwrap(), bytes, case(gaps.volume)];
    let copy = r#"step = [{ op = "gaussian_blur", sigma = 1, into = "soft", p = 0.3 }, { op = "normalize", method = "z_score", p = 0.5 }]"#;
    for (cases, pipeline) in [
        (&cases[..], Pipeline::nnunet()),
        (&cases[..], Pipeline::scroll_ct()),
        (&[case(wide.volume), cases[0].clone()], Pipeline::from_toml(copy).unwrap()),
    ] {
        let crops = RandomCrops::new(cases.to_vec(), [8; 3], 48).unwrap().cases_equally();
        let [alone, together] = [1, 48].map(|size| {
            let builder =
                DataLoader::builder(crops.clone()).batch_size(size).pipeline(pipeline.clone());
            let (mut values, mut ids) = (Vec::new(), Vec::new());
            for batch in builder.build(&burn_device()).unwrap().iter().map(Result::unwrap) {
                values.extend(
                    floats::<5>(batch.tensor("image").unwrap()).into_iter().map(f32::to_bits),
                );
                ids.extend(floats::<5>(batch.labels("label").unwrap().float()));
            }
            (values, ids)
        });
        assert!(alone == together, "{}", pipeline.to_toml());
    }
}

#[test]
fn batches_are_the_same_for_any_workers_and_across_a_resume() {
    let crops = |spacing: f64| {
        let case = |(shape, at)| {
            let case = spotted(shape, at, 1).normalized(Intensities::by_case()).unwrap();
            case.with_spacing([spacing, 0.8, 1.0]).unwrap()
        };
        let cases = [([20, 30, 40], Some([5, 6, 7])), ([33; 3], None), ([9; 3], Some([8; 3]))];
        RandomCrops::new(cases.map(case), [8; 3], 24)
            .unwrap()
            .cases_equally()
            .foreground(0.5)
            .unwrap()
    };
    let builder = |spacing| DataLoader::builder(crops(spacing)).batch_size(3).seed(5);
    let build = |builder: DataLoaderBuilder<Batch<Place>>| builder.build(&burn_device());
    let seen =
        |batch: voxfeed::Result<Batch<Place>>| floats::<5>(batch.unwrap().tensor("image").unwrap());
    let expected = build(builder(1.5)).unwrap().iter().map(seen).collect_vec();

    let first = build(builder(1.5).workers(1).prefetch(1).device_cache_bytes(TINY_CACHE)).unwrap();
    let mut batches = first.iter().take(3).map(seen).collect_vec();
    let rest = build(builder(1.5).workers(5).prefetch(7).resume(first.state())).unwrap();
    batches.extend(rest.iter().map(seen));
    assert_eq!(batches, expected);
    assert_fails_with(build(builder(1.49).resume(first.state())), "cannot resume");
}
