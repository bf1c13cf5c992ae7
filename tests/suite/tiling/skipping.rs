//! Tiles that are not worth the model's time, and the voxels that get no prediction.

use voxfeed::Predicted;

use super::*;

/// The result of a model that adds 1, and how many tiles it has been given after its first.
fn run(tiles: Prediction) -> (Vec<f64>, usize) {
    let mut seen = 0;
    let (_, values) = predicted(tiles.batch_size(1), |tiles: Tensor<5>| {
        seen += 1;
        tiles + 1.0
    });
    (values, seen - 1)
}

fn tiles(case: Case) -> Prediction<'static> {
    Prediction::new(case, [4; 3], [0, 0, 2])
}

/// Along each row, `values` are 8 where `is_predicted` of the column, and else `otherwise`.
#[track_caller]
fn assert_columns(values: Vec<f64>, is_predicted: impl Fn(usize) -> bool, otherwise: f64) {
    let expected =
        (0..values.len()).map(|at| if is_predicted(at % 16) { 8.0 } else { otherwise }).collect();
    assert_alike(&([0; 4], values), &([0; 4], expected), 1e-6, "a row");
}

#[test]
fn outside_a_mask_nothing_is_predicted() {
    let scan = Known::new([4, 4, 16], |_| 7u8).volume;
    let deep = Known::new([4, 4, 16], |[.., x]| u8::from(x == 5)).volume;
    let flat =
        Volume::from_vec(&[4, 16], (0..64).map(|at| u8::from(at % 16 == 5)).collect()).unwrap();
    for mask in [deep, flat] {
        let within = || {
            tiles(Case::new("ct", scan.clone()).array("body", Role::Mask, mask.clone()).unwrap())
                .within("body")
        };
        let (values, seen) = run(within());
        assert_eq!(seen, 2);
        assert_columns(values, |x| x == 5, f64::NAN);
        assert!(
            run(within().values(Predicted::Argmax))
                .0
                .iter()
                .enumerate()
                .all(|(at, &id)| id == f64::from(at % 16 == 5))
        );
    }
}

#[test]
fn missing_voxels_stay_missing() {
    let nodata = Known::new([4, 4, 16], |[.., x]| if x < 11 { 9u8 } else { 7 })
        .volume
        .with_nodata(9)
        .unwrap();
    let floats = Known::new([4, 4, 16], |[.., x]| if x < 11 { f32::NAN } else { 7.0 }).volume;
    for volume in [nodata, floats] {
        let (values, seen) = run(tiles(Case::new("ct", volume)));
        assert_eq!(seen, 3);
        assert_columns(values, |x| x >= 11, f64::NAN);
    }
}

#[test]
fn absent_chunks_are_skipped_and_stored_zeros_are_not() {
    let array = RawZarr::new([4, 4, 16], [4; 3], 7);
    array.put("0.0.0", &[7; 64]);
    let (values, seen) = run(tiles(Case::new("ct", array.open())));
    assert_eq!(seen, 2);
    assert_columns(values, |x| x < 6, f64::NAN);
    assert_eq!(run(tiles(Case::new("ct", Known::new([4, 4, 16], |_| 0u8).volume))).1, 7);
}

#[test]
fn a_case_without_anything_to_predict_gives_an_output_of_gaps_in_any_format() {
    let (array, folder) = (RawZarr::new([4, 4, 16], [4; 3], 0), TempDir::new().unwrap());
    for path in ["out.zarr", "out.npy"].map(|name| folder.path().join(name)) {
        voxfeed::predict(tiles(Case::new("ct", array.open())), &path, &burn_device(), |it| {
            Ok(it.tensor::<5>("ct")?)
        })
        .unwrap();
        assert_columns(read(&path).1, |_| false, f64::NAN);
    }
}
