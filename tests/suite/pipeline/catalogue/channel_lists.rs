//! `normalize` and `clamp`, whose numbers may differ from channel to channel.

use voxfeed::pipeline::Parameter;

use super::*;

fn recipe(step: &str) -> Result<Pipeline, voxfeed::OpsError> {
    Pipeline::from_toml(&format!("step = [{{ {step} }}]"))
}

/// `expected` is given each voxel and its channel.
#[track_caller]
fn check_channels<S: Into<Step>>(step: impl Fn(usize) -> S, expected: impl Fn(f64, f64) -> f64) {
    for shape in SHAPES {
        let cubes = Cube::split(shape, &noise(shape)).into_iter().zip((0..shape[1]).cycle());
        let expected =
            cubes.flat_map(|(it, channel)| it.map(|x| expected(x, channel as f64)).voxels);
        let actual = apply(&only(step(shape[1])), shape, &noise(shape));
        assert_agrees(&actual, &expected.collect_vec(), &format!("{shape:?}"));
    }
}

fn list(channels: usize, value: fn(f64) -> f64) -> Vec<f64> {
    (0..channels).map(|channel| value(channel as f64)).collect()
}

#[test]
fn each_channel_has_its_own_mean_and_deviation() {
    let both = |count| Normalize::fixed(list(count, |c| 0.2 * c), list(count, |c| 0.5 + c));
    check_channels(both, |x, c| (x - 0.2 * c) / (0.5 + c));
    check_channels(|count| both(count).per_channel(), |x, c| (x - 0.2 * c) / (0.5 + c));
    check_channels(
        |count| Normalize::fixed(0.3, list(count, |c| 2.0 + c)),
        |x, c| (x - 0.3) / (2.0 + c),
    );
}

#[test]
fn a_mean_or_a_deviation_implies_the_fixed_method() {
    let written = |step| recipe(step).unwrap().to_toml();
    let listed = only(Normalize::fixed([0.5, 1.0], &[2.0, 3.0][..])).to_toml();
    assert_eq!(written("op = 'normalize', mean = [0.5, 1], std = [2, 3]"), listed);
    assert_eq!(Pipeline::from_toml(&listed).unwrap().to_toml(), listed);
    let drawn = only(Normalize::fixed(0.0, 1.0..2.0)).to_toml();
    assert_eq!(written("op = 'normalize', std = { uniform = [1, 2] }"), drawn);
    assert_fails_with(recipe("op = 'normalize', method = 'robust', mean = [1]"), "are for method");
}

#[test]
fn a_listed_number_may_be_drawn_for_each_sample() {
    let step = Normalize::fixed([Parameter::from(1.0), Parameter::choice([2.0, 3.0])], 1.0);
    let results = apply(&only(step), &[40, 2, 1, 1], &[0.0; 80]);
    let pairs = results.chunks(2).map(|it| [it[0] as i32, it[1] as i32]).unique().sorted();
    assert_eq!(pairs.collect_vec(), [[-1, -3], [-1, -2]]);
}

#[test]
fn clamp_takes_either_bound_or_one_for_each_channel() {
    check_channels(|_| Clamp::between(0.25, 0.5), |x, _| x.clamp(0.25, 0.5));
    check_channels(|_| Clamp::new().min(0.4), |x, _| x.max(0.4));
    check_channels(
        |count| Clamp::new().max(list(count, |c| 0.1 + 0.3 * c)),
        |x, c| x.min(0.1 + 0.3 * c),
    );
}

#[test]
fn clamp_leaves_missing_voxels_missing() {
    let voxels = [f32::NAN, f32::NEG_INFINITY, f32::INFINITY, -3000.0, 20.0, 3000.0];
    let clamped = apply(&only(Clamp::between(-1000.0, 400.0)), &[1, 1, 2, 3], &voxels);
    assert!(clamped[..3].iter().all(|it| !it.is_finite()));
    assert_eq!(clamped[3..], [-1000.0, 20.0, 400.0]);
}

#[test]
fn wide_channels_keep_their_detail() {
    let levels = [1e9, -3e10];
    let voxels = levels.map(|level| [0.0, 1.0, 2.0, 3.0].map(|it| level + it)).concat();
    let arrays = Arrays::default().with("image", Role::Image, upload(&[1, 2, 2, 2], &voxels));
    let pipeline = only(ToFloat::new())
        .then(Clamp::between(levels.map(|it| it + 0.5), levels.map(|it| it + 2.5)))
        .then(Normalize::fixed(levels.map(|it| it + 1.0), [1.0, 0.5]));
    let results = pipeline.apply(arrays, &seeds(0..1)).unwrap();
    assert_eq!(get::<f32>(&results, "image"), [-0.5, 0.0, 1.0, 1.5, -1.0, 0.0, 2.0, 3.0]);
}

#[test]
fn lists_and_bounds_that_cannot_be_meant_are_refused() {
    for (step, cause) in [
        (
            "op = 'normalize', mean = [1, 2]",
            "mean must list a number for each channel, but it has 2 and `image` has 3",
        ),
        ("op = 'normalize', std = [1]", "std must list a number for each channel"),
        ("op = 'normalize', std = [1, 0, 1]", "std must be between"),
        ("op = 'normalize', mean = []", "mean lists no channel"),
        ("op = 'clamp', max = [1, 2, 3, 4]", "max must list a number for each channel"),
        ("op = 'clamp'", "it needs `min`, `max` or both"),
        ("op = 'clamp', min = [0, 5, 0], max = 4", "min may be 5, which is above max, 4"),
    ] {
        let arrays = image(&[1, 3, 1, 1], &[0.0; 3]);
        assert_fails_with(recipe(step).and_then(|it| it.apply(arrays, &seeds(0..1))), cause);
    }
}
