//! Printing, saving, replaying and inverting plans.

use voxfeed::pipeline::Plan;

use super::*;

const VERSION_1: &str = r#"version = 1
[[step]]
op = "brightness_add"
shift = { uniform = [0.0, 4.0] }

[[step]]
op = "one_of"

[[step.of]]
op = "flip"
axes = ["x"]

[[step.of]]
op = "brightness_multiply"
factor = 10.0
weight = 3.0

[[sample]]
seed = "0000000000000007"
drawn = [[0.5], [], false]

[[sample]]
seed = "ffffffffffffffff"
drawn = [[2.0], false, []]
"#;

#[test]
fn a_plan_of_version_1_prints_replays_and_saves_as_it_was() {
    let plan = Plan::from_toml(VERSION_1).unwrap();
    assert_eq!(plan.to_toml(), VERSION_1);
    let printed =
        "sample 0\n  brightness_add, shift 0.5000\n  flip\n  brightness_multiply does not fire\n";
    assert!(plan.to_string().starts_with(printed), "{plan}");
    let arrays = plan.apply(image(&[2, 1, 1, 2], &[1.0, 2.0, 1.0, 2.0])).unwrap();
    assert_eq!(get::<f32>(&arrays, "image"), [2.5, 1.5, 30.0, 40.0]);
}

#[test]
fn a_saved_plan_gives_the_same_voxels() {
    let pipeline = only(Affine::new().rotation(-30.0..30.0).p(0.6))
        .then(Elastic::new(2.0..4.0, 1.0))
        .then(GaussianNoise::new(0.0..1.0));
    let shape = &[5, 1, 6, 7, 8];
    let saved = Plan::from_toml(&pipeline.plan(&seeds(0..5)).unwrap().to_toml()).unwrap();
    let replayed = get::<f32>(&saved.apply(image(shape, &noise(shape))).unwrap(), "image");
    assert_eq!(replayed, apply(&pipeline, shape, &noise(shape)));
}

#[test]
fn a_damaged_plan_is_refused_with_its_line() {
    for (right, wrong, message) in [
        ("[0.5]", "[9.0]", "line 20: brightness_add: it cannot have drawn [9.0]"),
        ("[2.0]", "false", "line 24: brightness_add: it cannot have drawn false"),
        (", [], false", "", "there are 1 draws for 3 steps"),
        ("0007", "000g", "line 19: a seed is"),
        ("version = 1", "version = 2", "it has version 2"),
    ] {
        assert_fails_with(Plan::from_toml(&VERSION_1.replace(right, wrong)), message);
    }
}

#[test]
fn exact_geometry_is_undone_exactly_and_what_was_cut_off_is_zero() {
    let pipeline = only(Flip::new([Axis::Z]).p(0.5))
        .then(Gamma::new(2.0))
        .then(Transpose::new([Axis::X, Axis::Z, Axis::Y]))
        .then(Rotate90::new().turns(1))
        .then(CropPad::new([4, 5, 2]));
    let (shape, plan) = ([6, 1, 2, 3, 5], pipeline.plan(&seeds(0..6)).unwrap());
    let ids = Vec::from_iter(1..=180);
    let arrays = image(&shape, &noise(&shape)).with("ids", Role::Label, upload(&shape, &ids));
    let moved = plan.apply(arrays).unwrap();
    let expected = ids.iter().map(|&id| if id % 5 == 0 { 0 } else { id });
    assert!(expected.eq(get::<i32>(&plan.invert(moved.clone(), &shape[2..]).unwrap(), "ids")));
    assert_fails_with(plan.invert(moved, &[2, 3]), "a 2D image has no z axis");
    assert_fails_with(
        plan.invert(image(&shape, &noise(&shape)), &shape[2..]),
        "but the plan gives [4, 5, 2]",
    );
}

#[test]
fn smooth_geometry_is_undone_for_images_vectors_and_points() {
    let pipeline =
        only(Affine::new().rotation(-25.0..25.0).scale(0.9..1.1)).then(Elastic::new(6.0, 1.5));
    let (shape, plan) = ([2, 2, 40, 40], pipeline.plan(&seeds(0..2)).unwrap());
    let ramps =
        Vec::from_iter((0..6400).map(|at| [at / 40 % 40, at % 40][at / 1600 % 2] as f32 / 40.0));
    let points = [12.5f32, 20.0, 30.0, 17.25];
    let arrays = image(&shape, &ramps)
        .with("flow", Role::VectorField, upload(&shape, &ramps))
        .with("points", Role::Points, upload(&[2, 1, 1, 2], &points));
    let moved = plan.apply(arrays).unwrap();
    let back = plan.invert(moved.clone(), &shape[2..]).unwrap();

    assert_close(&get(&back, "points"), &points.map(f64::from), 1e-4);
    let error = |arrays, name| {
        let errors = get::<f32>(arrays, name).into_iter().zip(&ramps).map(|(a, b)| (a - b).abs());
        let is_inner = |at: usize| [at / 40 % 40, at % 40].iter().all(|at| (12..28).contains(at));
        errors
            .enumerate()
            .filter(|&(at, _)| is_inner(at))
            .map(|(_, error)| error)
            .fold(0.0, f32::max)
    };
    assert!(error(&moved, "image") > 0.04 && error(&back, "image") < 1e-3);
    assert!(error(&moved, "flow") > 0.04 && error(&back, "flow") < 0.01);
}
