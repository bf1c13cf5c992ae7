//! Rotations are rigid in the world, and distances are true there.

use voxfeed::{analysis, pipeline::Plan};

use super::*;

const SIZE: [f64; 3] = [4.0, 1.0, 1.0];
const SHAPE: [usize; 3] = [13, 49, 49];

/// A ball of radius 16 in the middle of voxels of [`SIZE`].
fn ball() -> Known<u8> {
    let square = |index: [usize; 3], axis: usize| {
        ((index[axis] as f64 - (SHAPE[axis] / 2) as f64) * SIZE[axis]).powi(2)
    };
    Known::new(SHAPE, |index| {
        u8::from((0..3).map(|axis| square(index, axis)).sum::<f64>() <= 256.0)
    })
}

fn overlap_with_the_ball(ones: impl IntoIterator<Item = bool>) -> f64 {
    let pairs =
        ones.into_iter().zip_eq(ball().voxels).map(|(one, own)| (one, own == 1)).collect_vec();
    pairs.iter().filter(|it| it.0 && it.1).count() as f64
        / pairs.iter().filter(|it| it.0 || it.1).count() as f64
}

#[test]
fn a_ball_in_thick_slices_stays_a_ball() {
    let volume = ball().volume.with_voxel_size(SIZE).unwrap();
    // One of the two says nothing of its voxels, and must follow all the same.
    let cases = [[volume.clone(), ball().volume], [ball().volume, volume]];
    let cases =
        cases.map(|[image, label]| Case::new("image", image).label("label", label).unwrap());
    let turns = [
        "{ op = 'affine', rotation = [0, 0, 30] }",
        "{ op = 'affine', rotation = [10, 70, -45] }",
        "{ op = 'transpose', axes = 'zy' }, { op = 'affine', rotation = [0, 0, 30] }, { op = 'transpose', axes = 'zy' }",
        "{ op = 'gaussian_blur', sigma = 0.1 }, { op = 'affine', rotation = [0, 90, 0] }",
    ];
    for (case, steps, fusion) in itertools::iproduct!(cases, turns, FUSIONS) {
        let batch = crops(case, &SHAPE, 1, &recipe(steps).fusion(fusion));
        let image = overlap_with_the_ball(get::<f32>(&batch, "image").iter().map(|&it| it > 0.5));
        let label = overlap_with_the_ball(get::<i32>(&batch, "label").iter().map(|&it| it == 1));
        assert!(image > 0.85 && label > 0.8, "{image} and {label} for {steps}");
    }
}

#[test]
fn a_plan_replays_and_undoes_a_rigid_turn_on_arrays_that_know_no_voxel_size() {
    let ramp = Known::new(SHAPE, |[z, y, _]| (4 * z + y) as f32);
    let case = Case::new("image", ramp.volume.with_voxel_size(SIZE).unwrap());
    let samples = RandomCrops::new([case], SHAPE, 1).unwrap();
    let batch = load_all(samples, &only(Affine::new().rotation([0.0, 0.0, 25.0]))).unwrap();
    let (shape, turned) = ([1, 1, 13, 49, 49], get::<f32>(&batch.arrays, "image"));

    let saved = Plan::from_toml(&batch.plan.to_toml()).unwrap();
    assert_close(
        &get(&saved.apply(image(&shape, &ramp.voxels)).unwrap(), "image"),
        &widened(&turned),
        1e-3,
    );
    let undone = get::<f32>(&saved.invert(image(&shape, &turned), &SHAPE).unwrap(), "image");
    let in_ball = |voxels: &[f32]| {
        voxels.iter().zip(ball().voxels).filter(|it| it.1 == 1).map(|it| *it.0).collect_vec()
    };
    assert_close(&in_ball(&undone), &widened(&in_ball(&ramp.voxels)), 1e-3);
}

#[test]
fn distances_obey_the_voxel_size_unless_a_spacing_is_given() {
    let mask = upload(&[1, 1, 2, 2], &[0u8, 1, 1, 1]).with_voxel_size([2.0, 1.5]).unwrap();
    let distances = |step| analysis::apply(step, &mask).unwrap().to_vec::<f32>().unwrap();
    assert_close(&distances(DistanceTransform::new()), &[0.0, 1.0, 4.0 / 3.0, 5.0 / 3.0], 1e-6);
    assert_close(
        &distances(DistanceTransform::new().spacing(1.0)),
        &[0.0, 1.0, 1.0, 2f64.sqrt()],
        1e-6,
    );
}

#[test]
fn a_distance_stops_at_the_diagonal() {
    for (shape, diagonal) in
        [(&[1, 1, 3, 4][..], 5.0), (&[1, 1, 2, 3, 6], 7.0), (&[1, 1, 600, 800], 1000.0)]
    {
        let len = shape.iter().product();
        for (value, sign) in [(0u8, 1.0), (1, -1.0)] {
            let signed = analysis::apply(
                DistanceTransform::new().signed(true),
                &upload(shape, &vec![value; len]),
            );
            assert_close(&signed.unwrap().to_vec().unwrap(), &vec![sign * diagonal; len], 1e-3);
        }
    }
}

#[test]
fn a_tensor_turns_with_its_image() {
    let (shape, turn) = (
        [1, 1, 9, 9, 9],
        "{ op = 'rotate90', axes = 'zx', turns = 1 }, { op = 'flip', axes = 'y' }",
    );
    let tensor = "{ op = 'structure_tensor', sigma = 1, rho = 1 }";
    let [early, late] = [format!("{tensor}, {turn}"), format!("{turn}, {tensor}")]
        .map(|steps| get::<f32>(&run(&steps, image(&shape, &noise(&shape))).unwrap(), "image"));
    assert_close(&early, &widened(&late), 1e-7);
}

#[test]
fn a_voxel_size_is_checked() {
    assert_fails_with(ball().volume.with_voxel_size([1.0, 2.0]), "3 positive numbers");
    assert_fails_with(ball().volume.with_voxel_size([1.0, 0.0, f64::NAN]), "3 positive numbers");
    assert_fails_with(
        upload(&[1, 1, 1, 1], &[0u8]).with_voxel_size([-1.0, 1.0]),
        "2 positive numbers",
    );
}
