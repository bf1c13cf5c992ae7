//! Steps that draw for each channel.

use voxfeed::pipeline::{Fusion, Parameter, Plan};

use super::*;

/// What each channel of ones becomes, for many samples of three channels.
fn levels(step: impl Into<Step>) -> Vec<[f32; 3]> {
    apply(&only(step), &[2000, 3, 1, 1], &[1.0; 6000]).as_chunks().0.into()
}

#[test]
fn channels_draw_apart_and_fire_by_their_own_chance() {
    let step = || BrightnessMultiply::new(2.0..4.0);
    assert!(levels(step()).iter().all(|it| it.iter().all_equal()));

    let drawn = levels(step().per_channel());
    assert!(drawn.as_flattened().iter().all(|it| (2.0..=4.0).contains(it)));
    for [a, b] in [[0, 1], [1, 2], [0, 2]] {
        assert_often(drawn.iter().map(|it| it[a] < 3.0 && it[b] < 3.0), 0.25);
    }

    let drawn = levels(step().p_per_channel(0.25).p(0.5));
    for channel in 0..3 {
        assert_often(drawn.iter().map(|it| it[channel] != 1.0), 0.5 * 0.25);
    }
    assert_often(drawn.iter().map(|it| *it == [1.0; 3]), 0.5 + 0.5 * 0.75f64.powi(3));
}

#[test]
fn a_factor_around_one_is_as_often_on_each_side() {
    let drawn = levels(BrightnessMultiply::new(Parameter::around_one(0.5..3.0)).per_channel());
    for (limit, share) in [(0.5, 0.0), (0.75, 0.25), (1.0, 0.5), (2.0, 0.75), (3.01, 1.0)] {
        assert_often(drawn.as_flattened().iter().map(|&it| it < limit), share);
    }
    let aside = only(Contrast::new(Parameter::around_one(2.0..3.0)));
    assert_fails_with(aside.check(), "must hold 1");
}

#[test]
fn each_channel_gets_one_of_the_possible_results() {
    let either = || Parameter::choice([0.5, 1.5]);
    let pipeline = only(BrightnessAdd::new(0.25))
        .then(GaussianBlur::new(either()).p_per_channel(0.7))
        .then(Contrast::new(either()).per_channel())
        .then(Gamma::new(either()).per_channel())
        .then(BrightnessMultiply::new(2.0));
    let mut seen = Vec::new();
    for shape in SHAPES.into_iter().chain([&[16, 5, 3, 4, 5][..]]) {
        let results = Cube::split(shape, &apply(&pipeline, shape, &noise(shape)));
        for (before, after) in Cube::split(shape, &noise(shape)).iter().zip_eq(results) {
            let mut draws = itertools::iproduct!([0.0, 0.5, 1.5], [0.5, 1.5], [0.5, 1.5]);
            let found = draws.position(|(sigma, factor, gamma)| {
                let blurred = before.map(|x| x + 0.25).blur([sigma; 3], 4.0, Border::Reflect);
                let expected = blurred.contrast(factor).gamma(gamma).voxels;
                // A square root magnifies the rounding of the least voxels.
                expected
                    .iter()
                    .zip(&after.voxels)
                    .all(|(it, actual)| (2.0 * it - actual).abs() < 1e-3)
            });
            seen.push(found.unwrap_or_else(|| panic!("no draw explains a channel of {shape:?}")));
        }
    }
    assert_eq!(seen.iter().unique().count(), 12);
}

#[test]
fn every_step_on_values_gives_the_first_channel_what_it_would_get_alone() {
    let mut accepted = 0;
    for case in cases().iter().filter(|it| it.arrays == [voxfeed_benches::Input::Image]) {
        if case.is_2d || !case.before.is_empty() || case.name == "one_of" {
            continue;
        }
        let (shape, len) = ([2, 2, 5, 7, 9], 5 * 7 * 9);
        let of_first =
            |voxels: &[f32]| voxels.chunks(len).step_by(2).flatten().copied().collect_vec();
        let pipeline = case.pipeline(3, "per_channel = true").unwrap();
        match pipeline.apply(image(&shape, &noise(&shape)), &seeds(0..2)) {
            Err(error) if error.to_string().contains("cannot draw for each channel") => {}
            results => {
                let results = results.unwrap_or_else(|error| panic!("{error}"));
                let alone = apply(
                    &case.pipeline(3, "").unwrap(),
                    &[2, 1, 5, 7, 9],
                    &of_first(&noise(&shape)),
                );
                let alone = alone.into_iter().map_into().collect_vec();
                assert_agrees(&of_first(&get(&results, "image")), &alone, &case.name);
                accepted += 1;
            }
        }
    }
    assert!(accepted > 45, "{accepted}");
}

#[test]
fn channels_get_noise_of_their_own() {
    let results = of_level(GaussianNoise::new(1.0).per_channel(), &[1, 3, 4, 4], 0.0);
    assert!(results.iter().array_combinations().all(|[a, b]| a.voxels != b.voxels));
}

#[test]
fn named_arrays_of_unlike_channels_each_have_their_draws() {
    let arrays = image(&[1, 2, 1, 1], &[0.0; 2]).with(
        "field",
        Role::ScalarField,
        upload(&[1, 3, 1, 1], &[0f32; 3]),
    );
    let step = BrightnessAdd::new(1.0..2.0).per_channel().on(["image", "field"]).named(["a", "b"]);
    let results = run(step, arrays);
    let [a, b] = ["a", "b"].map(|name| get::<f32>(&results, name));
    assert!(a == b[..2] && b.iter().array_combinations().all(|[a, b]| a != b), "{a:?} and {b:?}");
    assert_eq!(get::<f32>(&results, "image"), [0.0; 2]);
}

#[test]
fn missing_voxels_and_wide_detail_survive() {
    let pipeline = only(ToFloat::new())
        .then(BrightnessMultiply::new(1.0..2.0).p_per_channel(0.5))
        .then(GaussianBlur::new(0.5..1.0).p_per_channel(0.5))
        .then(Gamma::new(1.0..1.5).retain_stats(true).p_per_channel(0.5))
        .then(Normalize::z_score());
    let shape = [3, 4, 5, 6];
    let [small, wide] = [0.0, 1e9].map(|level| {
        let voxel =
            |(at, x): (usize, f32)| if at % 7 == 3 { f64::NAN } else { level + f64::from(x) };
        let voxels = noise(&shape).into_iter().enumerate().map(voxel).collect_vec();
        let arrays = Arrays::default().with("image", Role::Image, upload(&shape, &voxels));
        let results = get::<f32>(&pipeline.apply(arrays, &seeds(0..3)).unwrap(), "image");
        assert!(results.iter().positions(|it| it.is_nan()).eq((3..360).step_by(7)));
        results.into_iter().filter(|it| !it.is_nan()).collect_vec()
    });
    assert_agrees(&wide, &small.into_iter().map_into().collect_vec(), "a level of 1e9");
}

#[test]
fn nnunet_has_the_launches_that_it_would_have_with_shared_draws() {
    let text = Pipeline::nnunet().to_toml();
    let shared = text.lines().filter(|line| !line.contains("per_channel")).join("\n");
    let shared = Pipeline::from_toml(&shared).unwrap();
    for channels in [1, 3] {
        let shape = [2, channels, 4, 4, 4];
        let [mut own, shared] = [&Pipeline::nnunet(), &shared]
            .map(|it| it.explain(&labelled(&shape, &vec![0u8; 128 * channels])).unwrap());
        // A reshape runs no kernel.
        own.retain(|launch| channels == 1 || launch.what != "reshape");
        assert_eq!(own, shared);
    }
}

#[test]
fn a_saved_plan_and_an_unfused_pipeline_give_the_same_channels() {
    let (shape, pipeline) = ([24, 3, 5, 6, 7], Pipeline::nnunet());
    let text = pipeline.plan(&seeds(0..24)).unwrap().to_toml();
    let replayed = Plan::from_toml(&text).unwrap().apply(image(&shape, &noise(&shape))).unwrap();
    assert_eq!(get::<f32>(&replayed, "image"), apply(&pipeline, &shape, &noise(&shape)));

    let pipeline = only(Contrast::new(0.5..1.5).p_per_channel(0.5))
        .then(GaussianNoise::new(0.0..0.2))
        .then(Gamma::new(1.0..2.0).retain_stats(true).per_channel().p(0.5));
    let unfused = apply(&pipeline.clone().fusion(Fusion::Off), &shape, &noise(&shape));
    let unfused = unfused.into_iter().map_into().collect_vec();
    assert_agrees(&apply(&pipeline, &shape, &noise(&shape)), &unfused, "fused channels");
}

#[test]
fn steps_that_do_more_than_change_values_are_refused() {
    for (step, cause) in [
        (
            "op = 'flip', axes = 'x', per_channel = true",
            "it moves voxels, so it cannot draw for each",
        ),
        ("op = 'fda', per_channel = true", "it depends on `reference`, so it cannot"),
        ("op = 'object_dropout', per_channel = true", "so it cannot draw for each channel"),
        ("op = 'downsample', per_channel = true", "it changes more than an array's values"),
        (
            "op = 'one_of', of = [{ op = 'invert' }], per_channel = true",
            "give `per_channel` to its steps",
        ),
        ("op = 'invert', p_per_channel = 2", "p_per_channel must be between 0 and 1"),
        ("op = 'invert', per_channel = false, p_per_channel = 0.5", "is for per_channel = true"),
    ] {
        for channels in [1, 2] {
            let arrays = labelled(&[1, channels, 2, 2], &vec![1u8; 4 * channels]);
            let pipeline = Pipeline::from_toml(&format!("step = [{{ {step} }}]"));
            assert_fails_with(pipeline.and_then(|it| it.apply(arrays, &seeds(0..1))), cause);
        }
    }
}
