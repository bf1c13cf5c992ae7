//! `resize` and `random_resized_crop`. tests/python compares them with Pillow.

use super::*;

/// The origin and the size of a box.
type Region = [[usize; 3]; 2];

impl Cube {
    /// The mean of the present voxels under a tent around each new voxel's centre.
    fn resized(&self, lengths: [usize; 3]) -> Self {
        let steps: [f64; 3] = from_fn(|axis| self.lengths[axis] as f64 / lengths[axis] as f64);
        Self { lengths, voxels: Vec::new(), ..*self }.with(|index| {
            let centre: [f64; 3] = from_fn(|axis| (index[axis] as f64 + 0.5) * steps[axis]);
            let tent = |at: [i64; 3], axis: usize| {
                (1.0 - (at[axis] as f64 + 0.5 - centre[axis]).abs() / steps[axis].max(1.0)).max(0.0)
            };
            let (mut sum, mut total) = (0.0, 0.0);
            for (at, value) in self.places().zip(&self.voxels).filter(|it| !it.1.is_nan()) {
                let weight = tent(at, 0) * tent(at, 1) * tent(at, 2);
                (sum, total) = (sum + weight * value, total + weight);
            }
            if self.at(centre.map(|it| it as i64)).is_nan() { f64::NAN } else { sum / total }
        })
    }

    fn cut(&self, [origin, lengths]: Region) -> Self {
        Self { lengths, voxels: Vec::new(), ..*self }
            .with(|index| self.at(plus(index, origin.map(|it| it as i64))))
    }
}

#[test]
fn each_axis_shrinks_or_grows_under_a_tent() {
    for shape in SHAPES.into_iter().filter(|shape| !shape[2..].contains(&0)) {
        for mut lengths in [[1, 1, 1], [2, 5, 3], [3, 1, 70]] {
            let step = Resize::new(&lengths[5 - shape.len()..]);
            lengths[0] = if shape.len() == 4 { 1 } else { lengths[0] };
            check_on(&only(step), shape, &noise(shape), |cube, _| cube.resized(lengths));
        }
        assert_eq!(apply(&only(Resize::new(&shape[2..])), shape, &noise(shape)), noise(shape));
    }
}

#[test]
fn missing_voxels_enter_no_blend_and_keep_their_shape() {
    let shape = [1, 2, 5, 7, 9];
    let holed =
        noise(&shape).into_iter().map(|it| if it < 0.3 { f32::NAN } else { it }).collect_vec();
    // No centre of these lies on a face between voxels.
    for lengths in [[3, 3, 5], [7, 13, 3]] {
        let expected =
            Cube::split(&shape, &holed).into_iter().flat_map(|it| it.resized(lengths).voxels);
        let marked = expected.map(|it| if it.is_nan() { -1.0 } else { it }).collect_vec();
        let actual = apply(&only(Resize::new(lengths)), &shape, &holed);
        let actual = actual.into_iter().map(|it| if it.is_nan() { -1.0 } else { it }).collect_vec();
        assert_agrees(&actual, &marked, &format!("{lengths:?}"));
    }
}

#[test]
fn every_role_follows() {
    let ids = Vec::from_iter((0..4 * 6 * 3).map(|it| u64::MAX - it));
    let arrays = image(&[1, 1, 4, 6, 3], &[0.0; 72])
        .with("label", Role::Label, upload(&[1, 1, 4, 6, 3], &ids))
        .with("coarse", Role::Mask, upload(&[1, 1, 2, 3, 1], &[0u8, 1, 2, 3, 4, 5]))
        .with("flat", Role::Label, upload(&[1, 1, 6, 3], &Vec::from_iter(0..18i16)))
        .with("ways", Role::VectorField, upload(&[1, 3, 4, 6, 3], &[1f32; 216]))
        .with("points", Role::Points, upload(&[1, 1, 2, 3], &[-0.5f32, -0.5, -0.5, 3.0, 4.0, 1.0]));
    let results = run(Resize::new([8, 2, 3]), arrays);
    let nearest = indices([8, 2, 3]).map(|[z, y, x]| ids[(z / 2 * 6 + 3 * y + 1) * 3 + x]);
    assert_eq!(get::<u64>(&results, "label"), nearest.collect_vec());
    assert_eq!(get::<u8>(&results, "coarse"), [1, 1, 4, 4]);
    assert_eq!(get::<i16>(&results, "flat"), [3, 4, 5, 12, 13, 14]);
    assert_close(&get(&results, "ways"), &[2.0, 1.0 / 3.0, 1.0].map(|it| [it; 48]).concat(), 1e-6);
    assert_close(&get(&results, "points"), &[-0.5, -0.5, -0.5, 6.5, 1.0, 1.0], 1e-5);
}

#[test]
fn later_steps_know_the_new_voxel_shape() {
    let mask = upload(&[1, 1, 4, 2], &[0u8, 1, 0, 1, 1, 1, 1, 1]);
    let pipeline = only(Resize::new([2, 2])).then(DistanceTransform::new());
    let results = pipeline.apply(Arrays::default().with("mask", Role::Mask, mask), &seeds(0..1));
    assert_close(&get(&results.unwrap(), "mask"), &[0.0, 1.0, 2.0, 5f64.sqrt()], 1e-6);
}

#[test]
fn a_loader_resizes_between_other_geometry() {
    let known = Known::noise([6, 9, 11], 1);
    let pipeline =
        only(Flip::new([Axis::X])).then(Resize::new([4, 4, 13])).then(Flip::new([Axis::X]));
    let volume = known.volume.clone();
    let crops = dataset(1, move |_, _| {
        Ok(Sample::new(()).array("image", Role::Image, Crop::aligned(&volume, [1; 3], [4, 7, 9])))
    });
    let whole =
        Cube::split(&[1, 1, 6, 9, 11], &known.voxels.iter().copied().map_into().collect_vec());
    let expected = whole[0].cut([[1; 3], [4, 7, 9]]).resized([4, 4, 13]).voxels;
    assert_agrees(&get(&load_all(crops, &pipeline).unwrap().arrays, "image"), &expected, "a crop");
}

#[test]
fn undoing_a_resize_resizes_back() {
    let (shape, plan) = ([1, 1, 9, 8], only(Resize::new([9, 8])).plan(&seeds(0..1)).unwrap());
    let undone = plan.invert(image(&shape, &noise(&shape)), &[4, 13]).unwrap();
    let expected = Cube::split(&shape, &noise(&shape))[0].resized([1, 4, 13]);
    assert_agrees(&get(&undone, "image"), &expected.voxels, "an undone resize");
}

/// The box that `step` cuts out of each of so many `samples`, as the way of two corners shows it.
fn regions(
    step: RandomResizedCrop,
    lengths: [usize; 3],
    to: [usize; 3],
    samples: usize,
) -> Vec<Region> {
    let rank = if lengths[0] == 1 { 2 } else { 3 };
    let corners =
        [vec![-0.5; rank], lengths[3 - rank..].iter().map(|&it| it as f32 - 0.5).collect()];
    let shape = [&[samples, 1], &lengths[3 - rank..]].concat();
    let arrays = Arrays::default()
        .with("_", Role::Mask, Image::zeros(&device(), &shape, DataType::U8).unwrap())
        .with(
            "points",
            Role::Points,
            upload(&[samples, 1, 2, rank], &corners.concat().repeat(samples)),
        );
    let region = |moved: &[f32]| {
        let [mut origin, mut size] = [[0; 3], [1; 3]];
        for (own, axis) in (3 - rank..3).enumerate() {
            let zoom = (moved[rank + own] - moved[own]) / lengths[axis] as f32;
            origin[axis] = (-(moved[own] + 0.5) / zoom).round() as usize;
            size[axis] = (to[axis] as f32 / zoom).round() as usize;
        }
        [origin, size]
    };
    get::<f32>(&run(step, arrays), "points").chunks(2 * rank).map(region).collect()
}

#[test]
fn a_random_crop_is_resized_alone_and_undone_in_its_place() {
    for (shape, lengths) in [(&[6, 2, 19, 23][..], [1, 19, 23]), (&[6, 1, 7, 9, 11], [7, 9, 11])] {
        let to = [lengths[0].min(3), 5, 13];
        let step = || RandomResizedCrop::new(&to[5 - shape.len()..]);
        let regions = regions(step(), lengths, to, 6);
        assert!(regions.iter().all_unique());
        check_on(&only(step()), shape, &noise(shape), |cube, it| cube.cut(regions[it]).resized(to));

        let small = [&[6, 1], &to[5 - shape.len()..]].concat();
        let len = small.iter().product();
        let label = upload(&small, &vec![7i32; len]).with_fill_id(-1).unwrap();
        let predictions = image(&small, &vec![2.0; len]).with("label", Role::Label, label);
        let undone =
            only(step()).plan(&seeds(0..6)).unwrap().invert(predictions, &shape[2..]).unwrap();
        let is_inside = regions.iter().flat_map(|&[origin, size]| {
            let holds =
                move |axis: usize, at| (origin[axis]..origin[axis] + size[axis]).contains(&at);
            indices(lengths).map(move |at| (0..3).all(|axis| holds(axis, at[axis])))
        });
        let (values, ids): (Vec<f32>, Vec<i32>) =
            is_inside.map(|is_inside| if is_inside { (2.0, 7) } else { (0.0, -1) }).unzip();
        assert!(get::<f32>(&undone, "image") == values && get::<i32>(&undone, "label") == ids);
    }
}

#[test]
fn boxes_have_the_drawn_share_and_ratio_and_lie_anywhere() {
    for lengths in [[1, 100, 100], [30, 60, 60]] {
        let (to, rank) = ([lengths[0].min(4), 4, 4], if lengths[0] == 1 { 2 } else { 3 });
        let step = RandomResizedCrop::new(&to[3 - rank..]).scale(0.1..0.4);
        let regions = regions(step, lengths, to, 400);
        let share = |size: [usize; 3]| {
            (0..3).map(|it| size[it] as f64 / lengths[it] as f64).product::<f64>()
        };
        for [origin, size] in &regions {
            assert!((0..3).all(|axis| origin[axis] + size[axis] <= lengths[axis]));
            assert!((0.09..0.44).contains(&share(*size)), "{size:?}");
            assert!((0.7..1.4).contains(&(size[2] as f64 / size[1] as f64)), "{size:?}");
        }
        assert_often(regions.iter().map(|it| share(it[1]) < 0.175), 0.25);
        assert_often(regions.iter().map(|it| it[1][2] > it[1][1]), 0.48);
        assert_often(
            regions.iter().map(|[origin, size]| 2 * origin[2] + size[2] < lengths[2]),
            0.49,
        );
    }
}

#[test]
fn where_no_box_fits_the_central_one_is_taken() {
    let step = || RandomResizedCrop::new([4, 4]).scale(0.9..1.0);
    assert_eq!(regions(step(), [1, 9, 100], [1, 4, 4], 1), [[[0, 0, 44], [1, 9, 12]]]);
    assert_eq!(regions(step(), [1, 101, 6], [1, 4, 4], 1), [[[0, 46, 0], [1, 8, 6]]]);
}
