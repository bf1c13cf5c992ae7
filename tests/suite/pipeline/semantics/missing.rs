//! Missing voxels enter no statistic and no blend, and a batch has 0 for them.

use half::f16;
use voxfeed::{
    Layers, Surface, Values,
    analysis::{self, Connectivity, Labelling, Selection, SparseMask},
    datasets::{Class, ClassIndex},
};

use super::*;

const SHAPE: [usize; 3] = [6, 20, 24];

/// From 100 to 200, and `nodata` from column 15 on.
fn heights<T: Element>(height: impl Fn(u8) -> T, nodata: T) -> Volume {
    let mut rng = rng(1);
    Known::new(SHAPE, |[.., x]| if x < 15 { height(rng.random_range(100..=200)) } else { nodata })
        .volume
}

/// One set of heights, in each way that a volume can mark what is missing.
fn all_heights() -> [Volume; 7] {
    [
        heights(f32::from, -9999.0).with_nodata(-9999),
        heights(f32::from, f32::MIN).with_nodata(f32::MIN),
        heights(u16::from, 65535).with_nodata(65535),
        heights(u64::from, u64::MAX).with_nodata(u64::MAX),
        heights(f16::from, f16::MIN).with_nodata(-65504),
        Ok(heights(f32::from, f32::NAN)),
        Ok(heights(f64::from, f64::NEG_INFINITY)),
    ]
    .map(Result::unwrap)
}

/// The valid voxels of a batch, whose others must be 0.
#[track_caller]
fn valid(batch: &Arrays) -> Vec<f32> {
    let voxels = get::<f32>(batch, "image").into_iter().zip_eq(get::<u8>(batch, "image.valid"));
    let (valid, missing): (Vec<_>, Vec<_>) = voxels.partition(|it| it.1 == 1);
    assert!(!missing.is_empty() && missing.iter().all(|it| it.0 == 0.0));
    valid.into_iter().map(|it| it.0).collect()
}

#[test]
fn a_z_score_is_that_of_the_valid_voxels() {
    for volume in all_heights() {
        let scores =
            valid(&crops(Case::new("image", volume), &SHAPE, 1, &only(Normalize::z_score())));
        let (mean, std) = mean_and_std(&scores);
        assert!(
            scores.len() == 6 * 20 * 15 && mean.abs() < 1e-5 && (std - 1.0).abs() < 1e-5,
            "{mean}, {std}"
        );
    }
}

#[test]
fn no_blend_leaves_the_range_of_the_valid_voxels() {
    let blends = [
        "{ op = 'affine', rotation = 17 }",
        "{ op = 'affine', rotation = 17 }, { op = 'elastic', sigma = 4, magnitude = 1 }",
        "{ op = 'gaussian_blur', sigma = 2 }, { op = 'affine', scale = 1.3 }",
        "{ op = 'low_resolution', scale = 0.4 }, { op = 'downsample' }",
    ];
    for (volume, steps, fusion) in itertools::iproduct!(all_heights(), blends, FUSIONS) {
        let batch = crops(Case::new("image", volume), &SHAPE, 1, &recipe(steps).fusion(fusion));
        let (heights, all) = (valid(&batch), batch.get("image").unwrap().array().len());
        assert!(heights.iter().all(|it| (99.999..200.001).contains(it)), "{steps}");
        assert!((0.5..0.75).contains(&(heights.len() as f64 / all as f64)), "{steps}");
    }
}

#[test]
fn statistics_are_the_same_without_the_missing_voxels() {
    let steps = [
        "op = 'normalize', method = 'min_max'",
        "op = 'normalize', method = 'robust'",
        "op = 'normalize', method = 'percentile', nonzero = true",
        "op = 'clip_outliers', lower = 10, rescale = true",
        "op = 'contrast', factor = 1.5",
        "op = 'gamma', gamma = 2, retain_stats = true",
        "op = 'invert'",
        "op = 'equalize'",
        "op = 'random_tone_curve', scale = 0.2",
        "op = 'blank_rectangle', count = 1, size = 999, filling = 'mean'",
        "op = 'blank_rectangle', count = 1, size = 999, filling = 'median'",
        "op = 'histogram_matching'",
        "op = 'pixel_distribution_adaptation'",
        "op = 'threshold_otsu' }, { op = 'to_float'",
    ];
    let present = noise(&[200]).iter().map(|it| 100.0 * it * it).collect_vec();
    let with_missing = [&present[..], &[f32::NAN; 90], &[f32::INFINITY; 10]].concat();
    for step in steps {
        let [whole, incomplete] = [&present, &with_missing].map(|voxels| {
            let (shape, reference) =
                ([1, 1, 1, voxels.len()], voxels.iter().map(|it| it.sqrt()).collect_vec());
            let arrays = image(&shape, voxels).with(
                "reference",
                Role::Auxiliary,
                upload(&shape, &reference),
            );
            get::<f32>(&run(&format!("{{ {step} }}"), arrays).unwrap(), "image")
        });
        assert_agrees(&incomplete[..200], &widened(&whole), step);
    }
}

#[test]
fn a_missing_voxel_is_no_peak_and_hides_none() {
    let row = [0.0, 1.0, 5.0, f32::NAN, f32::INFINITY, 9.0, 0.0, 0.0];
    let peaks = Peaks::new().min_distance(2).exclude_border(false).threshold_abs(-1.0);
    let list =
        analysis::apply(peaks, &upload(&[1, 1, 1, 8], &row)).unwrap().to_vec::<f64>().unwrap();
    assert_eq!(list.chunks(5).map(|row| row[4]).collect_vec(), [9.0, 5.0]);
}

#[test]
fn the_holes_of_a_surface_are_missing() {
    let scan = Known::noise([40; 3], 1).volume;
    let point = |[_, y, x]: [usize; 3]| {
        if y < 9 && x < 9 { [f32::NAN; 3] } else { [20.0, y as f32 + 4.0, x as f32 + 4.0] }
    };
    let surface =
        Surface::new([30, 30], indices([1, 30, 30]).map(point).collect(), [1.0; 2]).unwrap();
    let crop = Crop::surface(&scan, &surface, [0, 0], [30, 30], Layers::new(5, -2.0, 1.0));
    let z_score = only(Normalize::z_score());

    let sampled = sampler(ROOMY_CACHE).sample(std::slice::from_ref(&crop), Values::Float).unwrap();
    assert_eq!(sampled.to_vec::<f32>().unwrap()[0], 0.0);
    let applied =
        z_score.apply(Arrays::default().with("image", Role::Image, sampled), &seeds(0..1)).unwrap();
    let applied =
        get::<f32>(&applied, "image").into_iter().filter(|it| it.is_finite()).collect_vec();

    let samples = dataset(1, move |_, _| Ok(Sample::new(()).image("image", crop.clone())));
    let scores = valid(&load_all(samples, &z_score).unwrap().arrays);
    assert!(scores.len() == 5 * (900 - 81) && (mean_and_std(&scores).1 - 1.0).abs() < 1e-5);
    assert_eq!(applied, scores);
}

#[test]
fn arrays_without_missing_voxels_launch_nothing_for_them() {
    let (shape, plan) = (
        [1, 1, 4, 5, 6],
        recipe("{ op = 'gaussian_blur', sigma = 1 }").plan(&seeds(0..1)).unwrap(),
    );
    let stand_ins = |arrays: Arrays| {
        plan.compile(&arrays).unwrap().launches().iter().filter(|it| it.what == "stand-ins").count()
    };
    let mut voxels = noise(&shape);
    assert_eq!(stand_ins(image(&shape, &voxels)), 0);
    let clean =
        Crop::aligned(&Volume::from_vec(&shape[2..], voxels.clone()).unwrap(), [0; 3], [4, 5, 6]);
    let sampled = sampler(ROOMY_CACHE).sample(&[clean], Values::Float).unwrap();
    assert_eq!(stand_ins(Arrays::default().with("image", Role::Image, sampled)), 0);
    voxels[7] = f32::NAN;
    assert_eq!(stand_ins(image(&shape, &voxels)), 1);
}

#[test]
fn nodata_is_no_component() {
    for volume in all_heights().into_iter().take(5) {
        let whole = Crop::aligned(&volume, [0; 3], SHAPE);
        let stored = sampler(ROOMY_CACHE).sample(&[whole], Values::Stored).unwrap();
        for selection in [Selection::NonZero, Selection::Above(-1e39)] {
            let dense =
                analysis::label(&stored, Labelling::new(Connectivity::Faces).selection(selection))
                    .unwrap();
            assert_eq!(dense.regions().unwrap()[0][0].size, 6 * 20 * 15);
            let go_on = |_| std::ops::ControlFlow::Continue(());
            let sparse = SparseMask::from_volume(&device(), &volume, selection, go_on).unwrap();
            assert_eq!(sparse.grid().active_voxels(), 6 * 20 * 15);
        }
        let vertices = analysis::isosurface(&stored, 50.0)
            .unwrap()
            .vertices
            .positions
            .to_vec::<f32>()
            .unwrap();
        assert_eq!(vertices.chunks(3).map(|zyx| zyx[2]).collect_vec(), [14.5; 6 * 20]);
    }
}

#[test]
fn nodata_is_no_foreground() {
    let labels = Known::new([8, 8, 40], |[.., x]| {
        if x == 3 {
            1u8
        } else if x > 9 {
            255
        } else {
            0
        }
    })
    .volume;
    let labels = labels.with_nodata(255).unwrap();
    let index = ClassIndex::build(&labels, [Class::Foreground], &device()).unwrap();
    assert_eq!(index.voxels(Class::Foreground), Some(64));
    let case =
        Case::new("image", labels.clone()).label("label", labels).unwrap().indexed(index).unwrap();
    let samples =
        RandomCrops::new([case], [1; 3], 20).unwrap().around(Class::Foreground, 1.0).unwrap();
    assert_eq!(get::<i32>(&load_all(samples, &Pipeline::new()).unwrap().arrays, "label"), [1; 20]);
}

#[test]
fn a_tensor_at_a_point_is_the_steps_beside_missing_voxels() {
    let volume = heights(u16::from, 65535).with_nodata(65535).unwrap();
    let stored = sampler(ROOMY_CACHE)
        .sample(&[Crop::aligned(&volume, [0; 3], SHAPE)], Values::Stored)
        .unwrap();
    let field = analysis::apply(StructureTensor::new(1.0, 1.0), &stored).unwrap();
    let expected = Cube::split(&field.shape(), &field.to_vec().unwrap())
        .into_iter()
        .map(|it| it.at([3, 9, 14]));
    let point = upload(&[1, 1, 1, 3], &[3f32, 9.0, 14.0]);
    let tensor = analysis::structure_tensor_at(&stored, &point, 1.0, 1.0, 4.0).unwrap();
    assert_close(&tensor.to_vec().unwrap(), &expected.collect_vec(), 1e-2);
}
