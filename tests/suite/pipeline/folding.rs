//! A loader makes leading geometric steps part of its reads.

use voxfeed::pipeline::{Fusion, Labels, Plan};

use super::*;

const SIDE: usize = 12;
const WIDE: usize = 60;

/// A batch of the middle of a volume of noise, with ids, vectors and points.
fn load(side: usize, pipeline: Pipeline) -> Batch {
    let scan = Known::noise([WIDE; 3], 3).volume;
    let flow = Volume::from_vec(&[3, WIDE, WIDE, WIDE], noise(&[3, WIDE, WIDE, WIDE])).unwrap();
    let samples = dataset(3, move |_, _| {
        let crop = |volume| Crop::aligned(volume, [(WIDE - side) as i64 / 2; 3], [side; 3]);
        let sample = Sample::new(()).image("ct", crop(&scan)).label("ids", crop(&scan));
        let centre = side as f32 / 2.0;
        Ok(sample
            .array("flow", Role::VectorField, crop(&flow))
            .points("tips", &[[centre, centre + 1.0, centre]]))
    });
    let loader =
        DataLoader::builder(samples).batch_size(3).pipeline(pipeline).build(&burn_device());
    loader.unwrap().iter().next().unwrap().unwrap()
}

fn ids(batch: &Batch) -> Vec<i32> {
    batch.labels::<5>("ids").unwrap().into_data().try_into_vec().unwrap()
}

fn widened<const D: usize>(batch: &Batch, name: &str) -> Vec<f64> {
    floats(batch.tensor::<D>(name).unwrap()).into_iter().map(f64::from).collect()
}

#[test]
fn a_rotated_crop_has_real_voxels_in_its_corners() {
    for labels in [Labels::Nearest, Labels::Coverage] {
        let turn = Affine::new()
            .rotation(-180.0..180.0)
            .scale(0.7..1.0)
            .border(Border::Constant)
            .labels(labels);
        let turned = only(turn).then(Flip::new([Axis::Y]).p(0.5));
        let folded = load(SIDE, turned.clone());
        let unfolded = load(SIDE, turned.clone().fusion(Fusion::WithinCrop));
        assert!(ids(&unfolded).contains(&0) && !ids(&folded).contains(&0));

        let from_wide = load(WIDE, turned.then(CropPad::new([SIDE; 3])).fusion(Fusion::WithinCrop));
        assert_eq!(ids(&folded), ids(&from_wide));
        assert_close(
            &floats(folded.tensor::<5>("ct").unwrap()),
            &widened::<5>(&from_wide, "ct"),
            1e-3,
        );
        assert_close(
            &floats(folded.tensor::<5>("flow").unwrap()),
            &widened::<5>(&from_wide, "flow"),
            1e-5,
        );
        assert_close(
            &floats(folded.tensor::<4>("tips").unwrap()),
            &widened::<4>(&from_wide, "tips"),
            1e-5,
        );
    }
}

#[test]
fn an_elastic_warp_reads_beyond_its_crop() {
    let warp =
        only(Elastic::new(3.0, 1.5).border(Border::Constant)).then(Affine::new().rotation(5.0));
    let (folded, unfolded) =
        (load(SIDE, warp.clone()), load(SIDE, warp.fusion(Fusion::WithinCrop)));
    assert!(ids(&unfolded).contains(&0) && !ids(&folded).contains(&0));
    let middle =
        |batch: &Batch| batch.tensor::<5>("ct").unwrap().slice([0..3, 0..1, 4..8, 4..8, 4..8]);
    let expected = Vec::from_iter(floats(middle(&unfolded)).into_iter().map(f64::from));
    assert_agrees(&floats(middle(&folded)), &expected, "the middle");
}

#[test]
fn geometry_after_another_step_stays_within_the_crop_for_labels_too() {
    let late =
        only(BrightnessAdd::new(0.0)).then(Affine::new().shift(2.0).border(Border::Constant));
    let batch = load(SIDE, late);
    assert!(ids(&batch).contains(&0));
    assert!(ids(&batch).into_iter().map(f64::from).eq(widened::<5>(&batch, "ct")));
}

#[test]
fn a_step_with_a_fill_value_pads_with_it() {
    let padded =
        load(SIDE, only(Flip::new([Axis::X])).then(CropPad::new([SIDE + 2; 3]).fill(-5.0)));
    assert_eq!((widened::<5>(&padded, "ct")[0], ids(&padded)[0]), (-5.0, 0));
    assert_ne!(ids(&load(SIDE, only(CropPad::new([SIDE + 2; 3]))))[0], 0);
}

#[test]
fn a_batch_carries_the_plan_that_made_it() {
    let batch = load(SIDE, only(GaussianNoise::new(1.0..9.0)).then(Rotate90::new()));
    let plain = floats(load(SIDE, Pipeline::new()).tensor::<5>("ct").unwrap());
    let arrays =
        Arrays::default().with("ct", Role::Image, upload(&[3, 1, SIDE, SIDE, SIDE], &plain));
    let replayed = Plan::from_toml(&batch.plan().to_toml()).unwrap().apply(arrays).unwrap();
    assert_eq!(get::<f32>(&replayed, "ct"), floats(batch.tensor::<5>("ct").unwrap()));
}
