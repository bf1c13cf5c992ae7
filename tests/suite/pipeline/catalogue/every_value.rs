//! What every step makes of missing voxels, constant channels, other ranges and wide types.

use voxfeed_benches::Input;

use super::*;

/// Steps that are meant to give a constant image a pattern.
const PATTERNED: &str = "additive_noise bias_field brightness_gradient crop_pad fda foreground_crop \
    foreground_dropout gaussian_noise grid_dropout illumination mask_image multiplicative_noise \
    object_dropout one_of plasma_brightness_contrast plasma_shadow rician_noise shot_noise \
    slice_illumination stripe_masking vignetting blank_rectangle";
/// Steps whose case has a constant border of 0, as scikit-image's has.
const WALLED: &str = "eigenvalues harris hessian";
/// Steps whose case has a number in the image's units, or that take an image for masks or colours.
const IN_UNITS: &str = "canny clamp threshold random_binary_operator rgb_to_hsv hsv_to_rgb";

fn is_among(case: &Case, lists: &[&str]) -> bool {
    lists.iter().flat_map(|list| list.split_whitespace()).any(|name| name == case.name)
}

fn shape_of(case: &Case) -> &'static [usize] {
    if case.is_2d { &[1, 1, 11, 32] } else { &[1, 1, 5, 7, 9] }
}

/// The cases of an image, with defaults in place of a range, and with each further way to use a statistic.
fn of_images() -> Vec<Case> {
    let more = Case::read(
        "clahe = { with = 'tiles = 2' }
        blank_rectangle = { with = \"count = 2, size = 3, filling = 'mean'\" }
        normalize = { with = \"method = 'percentile'\" }",
    );
    let own = cases().into_iter().filter(|case| case.name != "clahe");
    let all = own.chain(more.unwrap());
    all.filter(|case| case.arrays.iter().any(|it| [Input::Image, Input::Pair].contains(it)))
        .collect()
}

fn adds_a_pattern(case: &Case) -> bool {
    is_among(case, &[PATTERNED, WALLED]) && !case.with.contains("filling")
}

/// The case's arrays, with `change` made to the voxels of its image.
fn arrays_of<T: Element>(case: &Case, change: impl Fn(usize, f32) -> T) -> Arrays {
    let arrays = case.upload(&device(), shape_of(case), &noise(shape_of(case))).unwrap();
    let voxels =
        get::<f32>(&arrays, "image").into_iter().enumerate().map(|(at, it)| change(at, it));
    let changed = upload(&arrays.get("image").unwrap().shape(), &voxels.collect_vec());
    arrays.with("image", Role::Image, changed)
}

/// The role, shape and values of the image that `pipeline` makes.
fn image_after(pipeline: &Pipeline, arrays: Arrays) -> (Role, Vec<usize>, Vec<f64>) {
    let results = pipeline.apply(arrays, &seeds(0..1)).unwrap_or_else(|error| panic!("{error}"));
    let (_, role, shape, values) =
        download(&results).into_iter().find(|it| it.0 == "image").unwrap();
    (role, shape, values)
}

fn pipeline_of(case: &Case) -> Pipeline {
    case.pipeline(shape_of(case).len() - 2, "").unwrap()
}

/// A block and some single voxels.
fn is_hole(at: usize) -> bool {
    (40..95).contains(&(at % 315)) || at % 315 % 23 == 5
}

/// A crop of all of one sample's `values`, whose missing voxels have a nodata that follows from `mark`.
fn with_nodata(role: Role, shape: &[usize], values: &[f64], mark: u8) -> Crop {
    let nodata = f64::from(mark) * if role.holds_ids() { 1.0 } else { -1e4 };
    let holed = values.iter().enumerate().map(|(at, &it)| if is_hole(at) { nodata } else { it });
    let volume = match role.holds_ids() {
        true => Volume::from_vec_with_channels(shape, holed.map(|it| it as u8).collect()),
        false => Volume::from_vec_with_channels(shape, holed.map(|it| it as f32).collect()),
    };
    let volume = volume.unwrap().with_nodata(nodata).unwrap();
    let volume = if role == Role::Label { volume.with_fill_id(-1).unwrap() } else { volume };
    match shape[1..] {
        [y, x] => Crop::aligned(&volume, [0; 2], [y, x]),
        _ => Crop::aligned(&volume, [0; 3], [shape[1], shape[2], shape[3]]),
    }
}

#[test]
fn every_step_gives_a_finite_batch_of_volumes_with_nodata() {
    for case in cases() {
        let arrays =
            download(&case.upload(&device(), shape_of(&case), &noise(shape_of(&case))).unwrap());
        let [first, second] = [100, 7].map(|mark| {
            let arrays = arrays.clone();
            let samples = dataset(1, move |_, _| {
                Ok(arrays.iter().fold(Sample::new(()), |sample, (name, role, shape, values)| {
                    sample.array(name, *role, with_nodata(*role, &shape[1..], values, mark))
                }))
            });
            download(&load_all(samples, &pipeline_of(&case)).unwrap().arrays)
        });
        assert!(
            first.iter().flat_map(|it| &it.3).all(|it| it.is_finite()),
            "{} is not finite",
            case.name
        );
        assert!(first == second, "the nodata shows in {}", case.name);
    }
}

#[test]
fn missing_voxels_stay_missing_and_never_spread() {
    let moves = "affine channel_misalignment crop_pad downsample elastic flip foreground_crop from_pseudo_2d \
        random_resized_crop resize rotate90 sheet_compression strip_geometry thick_slice transpose";
    for case in of_images().iter().filter(|case| !is_among(case, &[moves])) {
        let len = noise(shape_of(case)).len();
        let arrays = arrays_of(case, |at, it| if is_hole(at % len) { f32::NAN } else { it });
        let (role, _, values) = image_after(&pipeline_of(case), arrays);
        for (at, value) in values.into_iter().enumerate().filter(|_| role != Role::List) {
            let is_right = match (is_hole(at % len), role) {
                (true, Role::Mask) => value == 0.0,
                (is_hole, _) => value.is_finite() != is_hole,
            };
            assert!(is_right, "voxel {at} is {value} after {}", case.name);
        }
    }
}

#[test]
fn missing_voxels_do_not_change_what_a_step_makes_of_a_constant() {
    for case in of_images().iter().filter(|case| !is_among(case, &[WALLED])) {
        let [whole, holed] = [0.75, f32::NAN].map(|hole| {
            image_after(
                &pipeline_of(case),
                arrays_of(case, |at, _| if is_hole(at) { hole } else { 0.75 }),
            )
        });
        let is_kept = |&(at, (_, value)): &(usize, (_, f64))| {
            value.is_finite() && !(holed.0 == Role::Mask && is_hole(at))
        };
        let pairs = whole.2.into_iter().zip_eq(holed.2.iter().copied()).enumerate().filter(is_kept);
        let (expected, actual): (Vec<_>, Vec<_>) =
            pairs.map(|(_, (whole, holed))| (whole, holed as f32)).unzip();
        assert!(2 * actual.len() >= holed.2.len(), "{}", case.name);
        assert_agrees(&actual, &expected, &case.name);
    }
}

#[test]
fn a_constant_channel_stays_level() {
    let mut rippled = Vec::new();
    for (case, level) in of_images()
        .iter()
        .filter(|it| !adds_a_pattern(it))
        .cartesian_product([0.1, -1024.7, 40_001.3])
    {
        let (role, shape, values) =
            image_after(&pipeline_of(case), arrays_of(case, |_, _| level as f32));
        let mut channels = values.chunks(shape[2..].iter().product::<usize>().max(1));
        if !(channels.all(|it| it.iter().all_equal()) && (role != Role::List || values.is_empty()))
        {
            rippled.push((case.name.clone(), level));
        }
    }
    assert!(rippled.is_empty(), "{rippled:?}");
}

fn correlation(a: &[f64], b: &[f64]) -> f64 {
    let scores =
        |it: &[f64]| crate::reference::z_score(&it.iter().map(|&it| it as f32).collect_vec());
    scores(a).iter().zip_eq(scores(b)).map(|(a, b)| a * b).sum::<f64>() / a.len() as f64
}

#[test]
fn defaults_suit_bytes_16_bits_hounsfield_units_and_z_scores() {
    let mut unsuited = Vec::new();
    for case in of_images()
        .iter()
        .filter(|it| !adds_a_pattern(it) && !is_among(it, &[IN_UNITS, "brightness_add peaks"]))
    {
        let of_range = |[low, high]: [f32; 2]| {
            image_after(&pipeline_of(case), arrays_of(case, |_, it| low + (high - low) * it)).2
        };
        let expected = of_range([0.0, 1.0]);
        // `frangi` has scikit-image's floor of 1e-10 under its eigenvalues.
        let faint = (case.name != "frangi").then_some([0.0, 1e-8]);
        for range in [[0.0, 255.0], [1000.0, 40_000.0], [-1000.0, 2000.0], [-3.0, 3.0]]
            .into_iter()
            .chain(faint)
        {
            let actual = of_range(range);
            if correlation(&actual, &expected) < 0.99 && actual != expected {
                unsuited.push((case.name.clone(), range));
            }
        }
    }
    assert!(unsuited.is_empty(), "{unsuited:?}");
}

#[test]
fn wide_values_keep_their_detail_until_they_are_normalised() {
    // A gain varies a large level by far more than its detail, and a fill of 0 lies as far from it.
    let additive = "additive_noise brightness_gradient gaussian_noise plasma_brightness_contrast";
    let counts_the_level = "grey_to_rgb rgb_to_grey separable_filter peaks";
    let is_suited = |case: &&Case| {
        (!adds_a_pattern(case) || is_among(case, &[additive]))
            && !is_among(case, &[IN_UNITS, counts_the_level])
    };
    let mut flattened = Vec::new();
    for case in of_images().iter().filter(is_suited) {
        let before = [&["op = 'to_float'".into()], &case.before[..]].concat();
        let pipeline = pipeline_of(&Case { before, ..case.clone() });
        let pipeline =
            pipeline.then(ToFloat::new().on(["image"])).then(Normalize::z_score().on(["image"]));
        let [small, wide] = [1.0, 1e9]
            .map(|level| image_after(&pipeline, arrays_of(case, |_, it| level + f64::from(it))).2);
        if correlation(&small, &wide) < 0.999 && small != wide {
            flattened.push(case.name.clone());
        }
    }
    assert!(flattened.is_empty(), "{flattened:?}");
}
