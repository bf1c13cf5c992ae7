//! Arrays of every role stay together through random chains of geometry.
//!
//! The image's channels hold each voxel's own coordinates. After any warp they tell where a voxel
//! came from, and the other arrays are checked against that.

use std::array::from_fn;

use itertools::Itertools;
use voxfeed::pipeline::Labels;

use super::*;
use crate::reference::{indices, nearest, trilinear};

const SIDE: usize = 24;
const SAMPLES: usize = 3;
const POINTS: usize = 40;
const TANGENT: [f64; 3] = [0.5, -1.2, 2.0];
/// Perpendicular to the tangent.
const NORMAL: [f64; 3] = [0.48, 0.8, 0.36];
/// Far enough that a voxel with any share of it stands out.
const OUTSIDE: f64 = -1e9;

fn random_step(rng: &mut SampleRng) -> Step {
    let axes = [[Axis::Z, Axis::Y], [Axis::Y, Axis::X], [Axis::X, Axis::Z]][rng.random_range(0..3)];
    let labels = if rng.random() { Labels::Nearest } else { Labels::Coverage };
    let affine = Affine::new()
        .rotation(-40.0..40.0)
        .scale([0.8..1.2, 1.0..1.3, 0.9..1.1])
        .shear(-10.0..10.0);
    match rng.random_range(0..6) {
        0 => Flip::new(axes).p(0.7),
        1 => Rotate90::new().axes(axes).into(),
        2 => Transpose::new(axes).p(0.7),
        3 => CropPad::new([rng.random_range(20..28); 3]).position(0.0..1.0).fill(OUTSIDE).into(),
        4 => {
            Elastic::new(5.0..8.0, 1.0).border(Border::Constant).fill(OUTSIDE).labels(labels).p(0.8)
        }
        _ => affine.shift(-2.0..2.0).border(Border::Constant).fill(OUTSIDE).labels(labels).p(0.8),
    }
}

fn field(side: usize, channels: usize, value: impl Fn([usize; 3], usize) -> f64) -> Image {
    let places = (0..channels).cartesian_product(indices([side; 3]).collect_vec());
    let sample = places.map(|(channel, index)| value(index, channel) as f32).collect_vec();
    upload(&[SAMPLES, channels, side, side, side], &sample.repeat(SAMPLES))
}

fn dot(a: [f64; 3], b: [f64; 3]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn distance(a: [f64; 3], b: [f64; 3]) -> f64 {
    let difference = from_fn(|axis| a[axis] - b[axis]);
    dot(difference, difference).sqrt()
}

#[test]
fn points_labels_and_vectors_stay_aligned_with_the_image() {
    let points: Vec<[f32; 3]> = (0..POINTS)
        .map(|seed| {
            [(); 3].map({
                let mut rng = rng(seed as u64);
                move |()| rng.random_range(6.0..17.0)
            })
        })
        .collect();
    let ids = Vec::from_iter(0..SIDE.pow(3) as i32).repeat(SAMPLES);
    let arrays = Arrays::default()
        .with("image", Role::Image, field(SIDE, 3, |index, axis| index[axis] as f64))
        .with("labels", Role::Label, upload(&[SAMPLES, 1, SIDE, SIDE, SIDE], &ids))
        .with("distance", Role::ScalarField, field(SIDE, 1, |index, _| index[1] as f64))
        .with("tangents", Role::VectorField, field(SIDE, 3, |_, axis| TANGENT[axis]))
        .with("normals", Role::NormalField, field(SIDE, 3, |_, axis| NORMAL[axis]))
        .with(
            "points",
            Role::Points,
            upload(&[SAMPLES, 1, POINTS, 3], &points.as_flattened().repeat(SAMPLES)),
        );

    for case in 0..6 {
        let mut rng = rng(case);
        let pipeline =
            (0..2 + case % 3).fold(Pipeline::new(), |it, _| it.then(random_step(&mut rng)));
        let moved = pipeline.apply(arrays.clone(), &seeds(0..SAMPLES as u64)).unwrap();
        let cubes =
            |name| Cube::split(&moved.get(name).unwrap().shape(), &get::<f32>(&moved, name));
        let [image, distances, tangents, normals] =
            ["image", "distance", "tangents", "normals"].map(cubes);
        let (labels, lengths) = (get::<i32>(&moved, "labels"), image[0].lengths);
        let moved_points = get::<f32>(&moved, "points");

        let mut checked = 0;
        for (sample, moved_points) in moved_points.as_chunks::<3>().0.chunks(POINTS).enumerate() {
            let vector = |cubes: &[Cube], index| from_fn(|axis| cubes[3 * sample + axis].at(index));
            let source = |at| {
                from_fn(|axis| {
                    trilinear(at, |i| image[3 * sample + axis].beyond(i, Border::Constant, OUTSIDE))
                })
            };
            for (point, moved_point) in points.iter().zip(moved_points) {
                let context = format!("{point:?} of sample {sample} in\n{}", pipeline.to_toml());
                let (at, index) = (moved_point.map(f64::from), nearest(moved_point.map(f64::from)));
                let mut around = indices([3; 3])
                    .map(|offset| from_fn(|axis| (index[axis] + offset[axis] as i64 - 1) as f64));
                if around.any(|at| source(at)[0] < 0.0) {
                    continue;
                }
                checked += 1;
                assert!(distance(source(at), point.map(f64::from)) < 0.03, "point: {context}");

                let origin = vector(&image, index);
                assert!((distances[sample].at(index) - origin[1]).abs() < 1e-4, "field: {context}");
                let voxel =
                    (0..3).fold(sample, |at, axis| at * lengths[axis] + index[axis] as usize);
                let id = labels[voxel] as usize;
                let labelled = [id / SIDE / SIDE, id / SIDE % SIDE, id % SIDE];
                assert!(
                    (0..3).all(|axis| (labelled[axis] as f64 - origin[axis]).abs() < 0.501),
                    "label: {context}"
                );

                // A short step along the moved tangent is a short step along the first one.
                let (tangent, normal) = (vector(&tangents, index), vector(&normals, index));
                let [behind, ahead] = [-0.2, 0.2]
                    .map(|step| source(from_fn(|axis| index[axis] as f64 + step * tangent[axis])));
                let step = from_fn(|axis| (ahead[axis] - behind[axis]) / 0.4);
                assert!(distance(step, TANGENT) < 0.1, "tangent {step:?}: {context}");
                assert!(dot(tangent, normal).abs() < 1e-4, "normal: {context}");
                assert!((dot(normal, normal) - 1.0).abs() < 1e-4, "normal's length: {context}");
            }
        }
        assert!(checked > POINTS, "only {checked} points stayed inside in case {case}");
    }
}

#[test]
fn a_flip_negates_a_component_and_intensity_steps_touch_only_images() {
    let pair = |values: [f32; 4]| upload(&[1, 2, 1, 2], &values);
    let mut arrays = Arrays::default().with("mask", Role::Mask, upload(&[1, 1, 1, 2], &[0u8, 1]));
    let roles =
        [Role::Image, Role::ScalarField, Role::VectorField, Role::NormalField, Role::Auxiliary];
    for role in roles {
        arrays = arrays.with(format!("{role:?}"), role, pair([1.0, 2.0, 3.0, 4.0]));
    }
    let arrays =
        arrays.with("points", Role::Points, upload(&[1, 1, 2, 2], &[0.0, 0.25, f32::NAN, 1.0]));
    let pipeline = only(Flip::new([Axis::X])).then(BrightnessAdd::new(10.0));
    let moved = pipeline.apply(arrays, &seeds(0..1)).unwrap();
    assert_eq!(get::<f32>(&moved, "Image"), [12.0, 11.0, 14.0, 13.0]);
    assert_eq!(get::<f32>(&moved, "ScalarField"), [2.0, 1.0, 4.0, 3.0]);
    assert_eq!(get::<f32>(&moved, "VectorField"), [2.0, 1.0, -4.0, -3.0]);
    assert_eq!(get::<f32>(&moved, "NormalField"), [2.0, 1.0, -4.0, -3.0]);
    assert_eq!(get::<f32>(&moved, "Auxiliary"), [1.0, 2.0, 3.0, 4.0]);
    assert_eq!(get::<u8>(&moved, "mask"), [1, 0]);
    assert_eq!(format!("{:?}", get::<f32>(&moved, "points")), "[0.0, 0.75, NaN, 1.0]");
}

#[test]
fn a_mirrored_border_mirrors_vectors() {
    for role in [Role::VectorField, Role::NormalField] {
        let moved = |step: Step| {
            let arrays = Arrays::default().with("flow", role, upload(&[1, 2, 1, 4], &[1f32; 8]));
            get::<f32>(&only(step).apply(arrays, &seeds(0..1)).unwrap(), "flow")
        };
        let shifted = |border| moved(Affine::new().shift([0.0, 2.0]).border(border).into());
        for border in [Border::Reflect, Border::Mirror] {
            assert_eq!(shifted(border), [1.0, 1.0, 1.0, 1.0, -1.0, -1.0, 1.0, 1.0]);
            let padded = moved(CropPad::new([1, 6]).border(border).into());
            assert_eq!(padded[6..], [-1.0, 1.0, 1.0, 1.0, 1.0, -1.0]);
        }
        assert_eq!([shifted(Border::Wrap), shifted(Border::Nearest)], [[1.0; 8]; 2]);
    }
}

#[test]
fn a_coarser_array_covers_the_same_space() {
    let arrays = Arrays::default()
        .with("fine", Role::Image, field(SIDE, 1, |[_, y, _], _| y as f64))
        .with("coarse", Role::Image, field(SIDE / 2, 1, |[_, y, _], _| 2.0 * y as f64 + 0.5));
    let pipeline = only(Affine::new().rotation(-30.0..30.0).shift(-1.0..1.0))
        .then(Rotate90::new())
        .then(CropPad::new([8; 3]));
    let moved = pipeline.apply(arrays, &seeds(0..SAMPLES as u64)).unwrap();
    let fine = Cube::split(&[SAMPLES, 1, 8, 8, 8], &get(&moved, "fine"));
    let expected = fine.iter().flat_map(|fine| {
        indices([4; 3])
            .map(|index| trilinear(index.map(|at| 2.0 * at as f64 + 0.5), |at| fine.at(at)))
    });
    assert_agrees(&get(&moved, "coarse"), &expected.collect_vec(), "the coarse array");
}

#[test]
fn a_flat_label_follows_a_volume_within_its_plane() {
    let labels = upload(&[1, 1, 2, 2], &[1, 2, 3, 4]);
    let arrays = image(&[1, 1, 3, 2, 2], &[0.0; 12]).with("ink", Role::Label, labels);
    let pipeline = only(Flip::new([Axis::Z, Axis::Y])).then(CropPad::new([2, 2, 1]));
    let tilt = only(Transpose::new([Axis::Y, Axis::Z])).apply(arrays.clone(), &seeds(0..1));
    assert_fails_with(tilt, "`ink` is 2D, and cannot leave its plane");
    let moved = pipeline.apply(arrays, &seeds(0..1)).unwrap();
    assert_eq!(
        (moved.get("ink").unwrap().shape(), get::<i32>(&moved, "ink")),
        (vec![1, 1, 2, 1], vec![3, 1])
    );
}
