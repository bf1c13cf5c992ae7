//! Which steps share a launch, and that sharing changes no result.

use voxfeed::{
    cubecl::MemoryScope,
    pipeline::{Count, Fusion},
};

use super::*;

const SHAPE: &[usize] = &[6, 2, 9, 14, 12];

fn explain(pipeline: &Pipeline, arrays: &Arrays) -> Vec<String> {
    pipeline.explain(arrays).unwrap().iter().map(ToString::to_string).collect()
}

fn pointwise() -> Pipeline {
    only(Normalize::z_score().p(0.7))
        .then(BrightnessMultiply::new(0.5..2.0).p(0.7))
        .then(BrightnessAdd::new(-1.0..1.0))
        .then(GaussianNoise::new(0.0..0.3).p(0.7))
        .then(Contrast::new(0.5..1.5).p(0.7))
        .then(Gamma::new(0.7..1.5).p(0.7))
        .then(LocalContrast::new(2.0..6.0, 0.5..2.0).center(0.0..1.0).p(0.7))
}

/// Every step, with random parameters, firing with `chance`.
fn everything(chance: f64) -> Pipeline {
    let steps: [Step; 19] = [
        Affine::new().rotation(-30.0..30.0).scale(0.8..1.2).into(),
        Elastic::new(2.0..5.0, 0.5..2.0).into(),
        Flip::new([Axis::Z, Axis::X]).into(),
        Rotate90::new().turns(Count::choice([0, 2])).into(),
        CropPad::new([9, 14, 12]).into(),
        Normalize::percentile(0.0..10.0, 90.0..100.0).into(),
        Normalize::z_score().into(),
        MedianFilter::new(3).into(),
        MedianFilter::new(1..=3).into(),
        GaussianBlur::new(0.3..1.0).into(),
        GaussianNoise::new(0.0..0.3).into(),
        BrightnessMultiply::new(0.5..2.0).into(),
        BrightnessAdd::new(-1.0..1.0).into(),
        Contrast::new(0.5..1.5).into(),
        Gamma::new(0.7..1.5).into(),
        LocalContrast::new(2.0..6.0, 0.5..2.0).center(0.0..1.0).into(),
        LocalSmoothing::new(2.0..6.0, 0.5..1.0).into(),
        Sharpen::new(0.0..0.5).into(),
        LowResolution::new(0.3..1.0).into(),
    ];
    steps.into_iter().fold(Pipeline::new(), |pipeline, step| pipeline.then(step.p(chance)))
}

#[test]
fn fused_pointwise_steps_equal_unfused() {
    let unfused = pointwise().fusion(Fusion::Off);
    let stores = |pipeline: &Pipeline| {
        let launches = pipeline.explain(&image(SHAPE, &noise(SHAPE))).unwrap();
        launches.iter().filter(|launch| launch.what == "pointwise").count()
    };
    // One more launch in each takes the extremes through `contrast`.
    assert_eq!((stores(&pointwise()), stores(&unfused)), (2, 8));
    assert_eq!(apply(&pointwise(), SHAPE, &noise(SHAPE)), apply(&unfused, SHAPE, &noise(SHAPE)));
}

#[test]
fn a_batch_equals_its_samples_one_by_one() {
    let (pipeline, voxels) = (everything(0.7), noise(SHAPE));
    let one_by_one =
        (0..).zip(voxels.chunks(voxels.len() / SHAPE[0])).flat_map(|(number, sample)| {
            let sample = image(&[&[1], &SHAPE[1..]].concat(), sample);
            get::<f32>(&pipeline.apply(sample, &seeds(number..number + 1)).unwrap(), "image")
        });
    assert!(one_by_one.eq(apply(&pipeline, SHAPE, &voxels)));
}

#[test]
fn device_memory_does_not_grow_after_a_warm_up() {
    let (pipeline, arrays) = (everything(0.5), image(SHAPE, &noise(SHAPE)));
    let reserved_after = |batches: Range<u64>| {
        for batch in batches {
            pipeline.apply(arrays.clone(), &seeds(6 * batch..6 * batch + 6)).unwrap();
        }
        let report = device().client().memory_report(MemoryScope::CurrentStream);
        let usage = report.streams[0].pools.usage();
        (usage.bytes_reserved, usage.number_allocs)
    };
    let warm = reserved_after(0..5);
    let later = reserved_after(5..60);
    assert!(later.0 <= warm.0 && later.1 <= warm.1, "{warm:?} became {later:?}");
}

#[test]
fn steps_that_never_fire_change_nothing() {
    assert_eq!(apply(&everything(0.0), SHAPE, &noise(SHAPE)), noise(SHAPE));
}

#[test]
fn neighbouring_geometric_steps_resample_once() {
    let there_and_back = only(Affine::new().shift(0.5))
        .then(Flip::new([Axis::X]))
        .then(Affine::new().shift([-0.5, -0.5, 0.5]));
    let pipeline = there_and_back.then(Flip::new([Axis::X]));
    let arrays = image(SHAPE, &noise(SHAPE));
    assert_eq!(explain(&pipeline, &arrays), ["resample of `image`: affine + flip + affine + flip"]);
    // Two resamplings would blur the voxel; the edge has passed through a border.
    let middle = (4 * 14 + 7) * 12 + 6;
    assert_eq!(apply(&pipeline, SHAPE, &noise(SHAPE))[middle], noise(SHAPE)[middle]);
    assert_ne!(
        apply(&pipeline.fusion(Fusion::Off), SHAPE, &noise(SHAPE))[middle],
        noise(SHAPE)[middle]
    );
}

#[test]
fn a_wrapped_border_blends_across_the_seam_after_other_geometry() {
    let wrap = Affine::new().shift([0.0, 0.5]).border(Border::Wrap);
    let pipeline = only(CropPad::new([1, 2])).then(wrap);
    assert_eq!(apply(&pipeline, &[1, 1, 1, 4], &[50.0, 1.0, 3.0, 90.0]), [2.0, 2.0]);
}

#[test]
fn extremes_follow_steps_that_keep_the_order() {
    let pipeline = only(Contrast::new(0.4)).then(BrightnessAdd::new(2.0)).then(Gamma::new(0.6));
    let launches = pipeline.explain(&image(SHAPE, &noise(SHAPE))).unwrap();
    assert_eq!(launches.iter().filter(|launch| launch.what == "summary").count(), 1);
    check_on(&pipeline, SHAPE, &noise(SHAPE), |x, _| x.contrast(0.4).map(|x| x + 2.0).gamma(0.6));
}

#[test]
fn a_summary_needs_no_stored_array_and_labels_skip_what_is_not_geometry() {
    let pipeline = only(Flip::new([Axis::X]))
        .then(BrightnessAdd::new(1.0))
        .then(Contrast::new(2.0))
        .then(Elastic::new(4.0, 1.0));
    let arrays = image(&[1; 4], &[0.0]).with("ids", Role::Label, upload(&[1; 4], &[0]));
    let expected = [
        "resample of `image`: flip",
        "summary of `image`: brightness_add + contrast",
        "field: elastic",
        "pointwise of `image`: brightness_add + contrast",
        "resample of `image`: elastic",
        "resample of `ids`: flip + elastic",
    ];
    assert_eq!(explain(&pipeline, &arrays), expected);
}

#[test]
fn a_long_chain_is_cut_into_several_launches() {
    let pipeline =
        (0..48).fold(Pipeline::new(), |pipeline, _| pipeline.then(BrightnessAdd::new(1.0)));
    assert_eq!(explain(&pipeline, &image(&[1; 4], &[0.0])).len(), 3);
    assert_eq!(apply(&pipeline, &[1; 4], &[0.0]), [48.0]);
}
