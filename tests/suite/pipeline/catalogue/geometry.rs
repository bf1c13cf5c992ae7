//! Steps that move voxels.

use super::*;

/// Each voxel's number within its sample, from 1 on, in the image and in a label.
fn numbered(shape: &[usize]) -> Arrays {
    let ids = (1..=shape[1..].iter().product::<usize>() as u16).collect_vec().repeat(shape[0]);
    image(shape, &ids.iter().map(|&id| id.into()).collect_vec()).with(
        "label",
        Role::Label,
        upload(shape, &ids),
    )
}

#[test]
fn thick_slices_repeat_the_same_slices_of_images_and_labels() {
    let results = run(ThickSlice::new(0.4), numbered(&[1, 1, 7, 1, 2]));
    let expected = [[3, 4], [3, 4], [7, 8], [7, 8], [7, 8], [11, 12], [11, 12]].concat();
    assert_eq!(get::<u16>(&results, "label"), expected);
    assert_eq!(get::<f32>(&results, "image"), expected.into_iter().map(f32::from).collect_vec());
    let along_x = run(ThickSlice::new(0.5).axis(Axis::X), numbered(&[1, 1, 2, 4]));
    assert_eq!(get::<u16>(&along_x, "label"), [2, 2, 4, 4, 6, 6, 8, 8]);
}

#[test]
fn only_the_misaligned_channels_move() {
    let shape = &[2, 3, 4, 5, 6];
    let step = ChannelMisalignment::new([0, 2]).rotation(20.0).shift(0.5).scale(1.1);
    let moved =
        apply(&only(Affine::new().rotation(20.0).shift(0.5).scale(1.1)), shape, &noise(shape));
    let expected = moved
        .iter()
        .zip(noise(shape))
        .enumerate()
        .map(|(at, (&moved, old))| if at / 120 % 3 == 1 { old } else { moved });
    let results = run(step, labelled(shape, &[3u8, 4].repeat(360)));
    assert_eq!(get::<f32>(&results, "image"), expected.collect_vec());
    assert_eq!(get::<u8>(&results, "label"), [3, 4].repeat(360));
}

#[test]
fn a_foreground_crop_takes_each_place_that_holds_the_voxel() {
    let (shape, mut mask) = (&[1200, 1, 2, 6, 9], vec![0u8; 108]);
    mask[9 + 5] = 1;
    let masks = [mask.repeat(600), vec![0; 600 * 108]].concat();
    let points = upload(&[1200, 1, 1, 3], &[0.0f32, 1.0, 5.0].repeat(1200));
    let arrays = numbered(shape).with("mask", Role::Mask, upload(shape, &masks)).with(
        "points",
        Role::Points,
        points,
    );
    let results = run(ForegroundCrop::new([4, 3, 4]).label("mask"), arrays);

    let (ids, points) = (get::<u16>(&results, "label"), get::<f32>(&results, "points"));
    assert_eq!(get::<f32>(&results, "image"), ids.iter().map(|&id| f32::from(id)).collect_vec());
    let starts = ids.chunks(48).zip(points.chunks(3)).map(|(crop, point)| {
        let (y, x) = ((crop[12] - 1) / 9, (crop[12] - 1) % 9);
        let inside =
            itertools::iproduct!(0..2, y..y + 3, x..x + 4).map(|(z, y, x)| 54 * z + 9 * y + x + 1);
        assert_eq!(crop, [vec![0; 12], inside.collect(), vec![0; 12]].concat());
        assert_eq!(point, [1.0, 1.0 - f32::from(y), 5.0 - f32::from(x)]);
        (y, x)
    });
    let starts = starts.collect_vec();
    assert!(starts[..600].iter().all(|(y, x)| (0..=1).contains(y) && (2..=5).contains(x)));
    assert_often(starts[..600].iter().map(|&start| start == (1, 5)), 1.0 / 8.0);
    assert_often(starts[600..].iter().map(|&start| start == (3, 0)), 1.0 / 24.0);
}

#[test]
fn sheets_are_compressed_by_the_running_sum_of_darkness() {
    for shape in [&[2, 1, 19, 7][..], &[2, 1, 6, 9, 16]] {
        let step = SheetCompression::new(0.4).sigma(0.7).smoothing(1.2).axis(Axis::Y);
        check_on(&only(step), shape, &noise(shape), |cube, _| {
            let darkness = cube.blur([0.7; 3], 4.0, Border::Reflect).min_max().map(|x| 1.0 - x);
            let darkness = darkness.blur([1.2, 0.0, 1.2], 4.0, Border::Reflect);
            cube.warp(Border::Nearest, 0.0, |[z, y, x]| {
                let sum: f64 = (0..=y).map(|row| darkness.at([z, row, x])).sum();
                [z as f64, y as f64 + 0.4 * sum, x as f64]
            })
        });
    }
}

#[test]
fn a_nan_does_not_move_the_rest_of_its_line() {
    let (shape, mut voxels) = (&[1, 1, 40, 3], noise(&[1, 1, 40, 3]));
    voxels[4] = f32::NAN;
    let compressed = apply(&only(SheetCompression::new(0.4).axis(Axis::Y)), shape, &voxels);
    assert!(compressed[30..].iter().all(|&it| it.is_finite() && it != 0.0), "{compressed:?}");
}

#[test]
fn a_strip_is_undone_where_its_border_played_no_part() {
    let (shape, rows) = (&[1, 1, 31, 9], (0..279).map(|at| (at / 9) as f32).collect_vec());
    let plan = only(StripGeometry::new().rotation(10.0).offset(2.0)).plan(&seeds(0..1)).unwrap();
    let moved = plan.apply(image(shape, &rows)).unwrap();
    assert_ne!(get::<f32>(&moved, "image"), rows);
    let undone = get::<f32>(&plan.invert(moved, &shape[2..]).unwrap(), "image");
    // Between two columns the offset is taken to be straight, which it is to a fiftieth of a voxel.
    assert!((12..19).all(|y| (undone[y * 9 + 4] - y as f32).abs() < 0.02), "{undone:?}");
}

#[test]
fn coarse_copies_keep_their_own_depth_through_pseudo_2d() {
    let pipeline = only(DeepSupervision::new([vec![0.5]]));
    let pipeline = pipeline.then(ToPseudo2d::new()).then(FromPseudo2d::new());
    let results = pipeline.apply(numbered(&[1, 1, 4, 6, 8]), &seeds(0..1)).unwrap();
    let depths = results.iter().map(|(name, _, image)| (name, image.shape()[2])).collect_vec();
    assert_eq!(depths, [("image", 4), ("label", 4), ("label.1", 2)]);
}

#[test]
fn a_strip_wanders_smoothly_between_uniform_knots_and_is_turned_as_by_affine() {
    let (shape, rows) = (&[500, 1, 7, 9], (0..63).map(|at| (at / 9) as f32 - 3.0).collect_vec());
    let step = StripGeometry::new().offset(2.0).stride(4.0);
    let strips = Cube::split(shape, &apply(&only(step.clone()), shape, &rows.repeat(500)));
    for strip in &strips {
        let offset = |x| strip.at([0, 3, x]);
        assert!((offset(5) - (offset(4) + (offset(8) - offset(4)) * 5.0 / 32.0)).abs() < 1e-5);
    }
    assert_often(strips.iter().map(|strip| strip.at([0, 3, 4]) < -1.0), 0.25);
    assert_often(strips.iter().map(|strip| strip.at([0, 3, 0]) < strip.at([0, 3, 8])), 0.5);

    // As the second step, both have the same knots.
    let at_once = only(BrightnessAdd::new(0.0)).then(step.clone().rotation(25.0));
    let in_turn = only(Affine::new().rotation(25.0)).then(step);
    assert_eq!(apply(&at_once, shape, &noise(shape)), apply(&in_turn, shape, &noise(shape)));
}

#[test]
fn a_bump_is_a_gaussian_along_the_normal() {
    let (shape, len) = (&[500, 3, 5, 6], 30);
    // A plane whose normal is (0.8, −0.6, 0).
    let place = |at: usize| {
        [0.6 * (at % len / 6) as f32, 0.8 * (at % len / 6) as f32, (at % 6) as f32][at / len]
    };
    let plane = (0..3 * len).map(place).collect_vec().repeat(500);
    let arrays = Arrays::default().with("surface", Role::ScalarField, upload(shape, &plane));
    let bumped = get::<f32>(&run(SurfacePerturb::new(1, 2.0).sigma(4.0), arrays), "surface");
    let moves =
        Cube::split(shape, &bumped.iter().zip(&plane).map(|(new, old)| new - old).collect_vec());
    let peaks = moves.iter().tuples().map(|(z, y, x)| {
        assert!(
            z.places()
                .all(|at| (0.6 * z.at(at) + 0.8 * y.at(at)).abs() < 1e-5 && x.at(at).abs() < 1e-5)
        );
        let log = |y, x| (z.at([0, y, x]) / 0.8).abs().ln();
        let slopes = [(log(2, 1) - log(0, 1)) / 2.0, (log(1, 2) - log(1, 0)) / 2.0];
        let peak = (log(1, 1) + 8.0 * (slopes[0].powi(2) + slopes[1].powi(2))).exp();
        assert!(peak < 0.2 || (log(1, 0) - 2.0 * log(1, 1) + log(1, 2) + 1.0 / 16.0).abs() < 1e-3);
        (peak.copysign(z.voxels[0]), 1.0 + 16.0 * slopes[1])
    });
    assert_often(peaks.clone().map(|(height, _)| height > 1.0), 0.25);
    assert_often(peaks.map(|(_, x)| x < 1.0), 0.2);
}

#[test]
fn a_hole_in_a_surface_does_not_grow() {
    let place = |at: usize| match [at / 25, at % 25] {
        [_, 12] => f32::NAN,
        [axis, point] => [0, point / 5, point % 5][axis] as f32,
    };
    let plane = upload(&[1, 3, 5, 5], &(0..75).map(place).collect_vec());
    let arrays = Arrays::default().with("surface", Role::ScalarField, plane);
    let bumped = get::<f32>(&run(SurfacePerturb::new(1, 2.0), arrays), "surface");
    assert_eq!(bumped.iter().positions(|it| it.is_nan()).collect_vec(), [12, 37, 62]);
    assert_eq!(bumped[..25].iter().positions(|&z| z == 0.0).collect_vec(), [7, 11, 13, 17]);
}

#[test]
fn in_pseudo_2d_all_slices_move_alike() {
    let (shape, flat) = (&[2, 2, 3, 5, 7], &[2, 6, 5, 7]);
    let turn = || Affine::new().rotation(30.0);
    let pipeline =
        only(ToPseudo2d::new()).then(turn()).then(CropPad::new([4, 4])).then(FromPseudo2d::new());
    let results = pipeline.apply(numbered(shape), &seeds(0..2)).unwrap();
    let expected =
        only(turn()).then(CropPad::new([4, 4])).apply(numbered(flat), &seeds(0..2)).unwrap();
    assert!(results.iter().all(|(.., image)| image.shape() == [2, 2, 3, 4, 4]));
    assert_eq!(get::<f32>(&results, "image"), get::<f32>(&expected, "image"));
    assert_eq!(get::<u16>(&results, "label"), get::<u16>(&expected, "label"));
}
