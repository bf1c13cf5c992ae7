//! Steps: their roles, their draws, and their errors.

use voxfeed::{Arrays, Image, Role, Seed, prelude::*};

use crate::{reference, support::*};

fn seeds(numbers: std::ops::Range<u64>) -> Vec<Seed> {
    numbers.map(Seed::new).collect()
}

fn image(shape: &[usize], voxels: &[f32]) -> Arrays {
    Arrays::default().with("image", Role::Image, Image::upload(&device(), shape, voxels).unwrap())
}

fn floats(arrays: &Arrays, name: &str) -> Vec<f32> {
    arrays.get(name).unwrap().to_vec().unwrap()
}

#[test]
fn labels_follow_flips_and_ignore_intensity_steps() {
    let (samples, shape) = (400, [400, 1, 1, 2]);
    let labels = Image::upload(&device(), &shape, &[10, 20].repeat(samples)).unwrap();
    let arrays = image(&shape, &[1.0, 5.0].repeat(samples)).with("labels", Role::Label, labels);
    let pipeline = Pipeline::new()
        .then(Normalize::z_score())
        .then(GaussianNoise::new(0.01))
        .then(Flip::new([Axis::X]).p(0.25));
    let arrays = pipeline.apply(arrays, &seeds(0..400)).unwrap();

    let labels: Vec<i32> = arrays.get("labels").unwrap().to_vec().unwrap();
    let expected: Vec<f64> = labels.iter().map(|&label| f64::from(label - 15) / 5.0).collect();
    assert_close(&floats(&arrays, "image"), &expected, 0.06);
    let flipped = labels.chunks(2).filter(|pair| pair == &[20, 10]).count();
    assert!((70..130).contains(&flipped), "{flipped} of 400");
}

#[test]
fn a_range_is_drawn_for_each_sample_and_each_image_gets_its_own_noise() {
    let (shape, zeros) = ([40, 1, 64, 64], vec![0.0; 40 * 4096]);
    let arrays = image(&shape, &zeros).with(
        "other",
        Role::Image,
        Image::upload(&device(), &shape, &zeros).unwrap(),
    );
    let arrays =
        Pipeline::new().then(GaussianNoise::new(1.0..3.0)).apply(arrays, &seeds(0..40)).unwrap();
    assert_ne!(floats(&arrays, "image")[0], floats(&arrays, "other")[0]);

    let stds: Vec<f64> = floats(&arrays, "image")
        .chunks(4096)
        .map(|noise| reference::mean_and_std(noise).1)
        .collect();
    assert!(stds.iter().all(|std| (0.95..3.15).contains(std)), "{stds:?}");
    assert!(stds.iter().any(|&std| std < 1.4) && stds.iter().any(|&std| std > 2.6), "{stds:?}");
}

#[test]
fn a_batch_equals_its_samples_one_by_one() {
    let pipeline = Pipeline::new()
        .then(GaussianNoise::new(0.0..9.0).p(0.7))
        .then(Flip::new([Axis::Z, Axis::Y]).p(0.5))
        .then(Normalize::z_score().p(0.7));
    let voxels: Vec<f32> =
        Known::noise([6 * 2 * 20, 30, 50], 1).voxels.into_iter().map(f32::from).collect();
    let batched = floats(
        &pipeline.apply(image(&[6, 2, 20, 30, 50], &voxels), &seeds(0..6)).unwrap(),
        "image",
    );
    let one_by_one = (0..).zip(voxels.chunks(voxels.len() / 6)).flat_map(|(number, sample)| {
        floats(
            &pipeline
                .apply(image(&[1, 2, 20, 30, 50], sample), &seeds(number..number + 1))
                .unwrap(),
            "image",
        )
    });
    assert!(one_by_one.eq(batched));
}

#[test]
fn steps_that_never_fire_change_nothing() {
    let pipeline = Pipeline::new()
        .then(Normalize::z_score().p(0.0))
        .then(GaussianNoise::new(1.0).p(0.0))
        .then(Flip::new([Axis::Y]).p(0.0));
    let arrays = pipeline.apply(image(&[1, 1, 3, 1], &[1.0, 2.0, 9.0]), &seeds(0..1)).unwrap();
    assert_eq!(floats(&arrays, "image"), [1.0, 2.0, 9.0]);
}

#[test]
fn bad_steps_name_themselves() {
    let apply = |pipeline: Pipeline| pipeline.apply(image(&[1; 4], &[0.0]), &seeds(0..1));
    assert_fails_with(
        apply(Pipeline::new().then(Normalize::z_score().p(7.0))),
        "normalize: p must be between 0 and 1",
    );
    assert_fails_with(
        apply(Pipeline::new().then(GaussianNoise::new(f64::NAN))),
        "gaussian_noise: std must be",
    );
    assert_fails_with(apply(Pipeline::new().then(GaussianNoise::new(2.0..1.0))), "runs backwards");
    assert_fails_with(
        apply(Pipeline::new().then(Flip::new([Axis::Z]))),
        "flip: a 2D image has no z axis",
    );
    assert_fails_with(Pipeline::new().apply(image(&[1; 4], &[0.0]), &[]), "0 seeds");
}
