//! What holds for every step: on any shape, a batch gives what the CPU gives for each channel alone.

use itertools::Itertools;
use voxfeed::{Arrays, Device, Role, Seed};

use super::*;

/// Each is the end of a recipe whose `_mask` and `_tensor` stem from `image`.
const STEPS: &[&str] = &[
    "op = 'separable_filter', y = [1, 2], x = [3, 4, 5], on = 'image'",
    "op = 'gaussian_derivative', sigma = 3.5, order = 1, on = 'image'",
    "op = 'uniform_filter', on = 'image'",
    "op = 'minimum_filter', size = 27, on = 'image'",
    "op = 'maximum_filter', on = 'image'",
    "op = 'downsample', on = 'image'",
    "op = 'scharr', on = 'image'",
    "op = 'laplace', on = 'image'",
    "op = 'harris', on = 'image'",
    "op = 'canny', low = 100, high = 900, on = 'image'",
    "op = 'hessian', on = 'image'",
    "op = 'sato', sigmas = [1], on = 'image'",
    "op = 'frangi', sigmas = [1], on = 'image'",
    "op = 'eigenvalues', on = '_tensor'",
    "op = 'equalize', on = 'image'",
    "op = 'clahe', clip_limit = 2, tiles = 3, on = 'image'",
    "op = 'threshold_otsu', on = 'image'",
    "op = 'threshold_adaptive', size = 3, method = 'mean', offset = 0.5, on = 'image'",
    "op = 'morphological_gradient', footprint = 'ball', radius = 2, on = 'image'",
    "op = 'close', binary = true, on = '_mask'",
    "op = 'fill_holes', on = '_mask'",
    "op = 'distance_transform', signed = true, on = '_mask'",
    "op = 'distance_transform', metric = 'manhattan', on = '_mask'",
    "op = 'thin', on = '_mask'",
    "op = 'thin', methods = ['topological'], on = '_mask'",
    "op = 'prune_spurs', length = 2, on = '_mask'",
    "op = 'colorize', on = '_mask'",
    "op = 'region_properties', on = '_mask'",
    "op = 'polylines', on = '_mask'",
    "op = 'peaks', min_distance = 2, exclude_border = false, on = '_mask'",
    "op = 'peaks', top = 7, on = 'image'",
];
const STEPS_IN_2D: &[&str] = &[
    "op = 'thin', methods = ['guo_hall'], on = '_mask'",
    "op = 'contours', top = 9, on = '_mask'",
    "op = 'draw_contours', on = '_mask'",
];

fn run(step: &str, device: &Device, shape: &[usize], voxels: &[f32]) -> Arrays {
    let recipe = format!(
        "step = [
            {{ op = 'threshold', value = 100, on = 'image', into = '_mask' }},
            {{ op = 'structure_tensor', sigma = 0.7, rho = 1, on = 'image', into = '_tensor' }},
            {{ {step}, into = 'result' }},
        ]"
    );
    let arrays =
        Arrays::default().with("image", Role::Image, Image::upload(device, shape, voxels).unwrap());
    let results =
        Pipeline::from_toml(&recipe).unwrap().apply(arrays, &vec![Seed::new(0); shape[0]]);
    results.unwrap_or_else(|error| panic!("{step} on {shape:?}: {error}"))
}

/// The numbers of each channel's result. A path has its points in place of where they start.
fn by_channel(results: &Arrays, channels: usize, per_sample: usize) -> Vec<Vec<f64>> {
    let (_, role, result) = results.iter().find(|(name, ..)| *name == "result").unwrap();
    if role != Role::List {
        let values = values(result).into_iter().map(f64::from).collect_vec();
        let len = values.len() / channels.max(1);
        return (0..channels).map(|channel| values[channel * len..][..len].into()).collect();
    }
    let (points, mut found) = (results.get("result.points").map(rows), vec![Vec::new(); channels]);
    for row in rows(result) {
        let own = &mut found[row[0] as usize * per_sample + row[1] as usize];
        match &points {
            Some(points) => own.extend(points[row[2] as usize..][..row[3] as usize].concat()),
            None => own.push(row[2]),
        }
        own.extend(&row[3..]);
    }
    found
}

fn check(lengths: &[usize]) {
    let (len, mut rng) = (lengths.iter().product::<usize>(), rng(21));
    // The last channel is constant.
    let voxel = |at| if at < 3 * len { f32::from(rng.random::<u8>()) } else { 200.0 };
    let voxels = (0..4 * len).map(voxel).collect_vec();
    for step in STEPS.iter().chain(STEPS_IN_2D.iter().filter(|_| lengths.len() == 2)) {
        let batch = by_channel(&run(step, &device(), &[&[2, 2], lengths].concat(), &voxels), 4, 2);
        for (channel, actual) in batch.iter().enumerate() {
            let (shape, voxels) = ([&[1, 1], lengths].concat(), &voxels[channel * len..][..len]);
            let expected =
                &by_channel(&run(step, &Device::cpu().unwrap(), &shape, voxels), 1, 1)[0];
            let finite = expected.iter().filter(|value| value.is_finite());
            let tolerance = 1e-4 * finite.fold(1.0, |most, value| value.abs().max(most));
            let agree = |(a, b): (&f64, &f64)| {
                a == b || (a - b).abs() < tolerance.min(0.5).max(1e-4 * b.abs())
            };
            assert_eq!(actual.len(), expected.len(), "{step} on {lengths:?}");
            let differs = actual.iter().zip(expected).find(|&pair| !agree(pair));
            assert_eq!(differs, None, "{step} on channel {channel} of {lengths:?}");
        }
    }
}

#[test]
fn odd_images() {
    check(&[37, 71]);
}

#[test]
fn odd_volumes() {
    check(&[7, 9, 35]);
}

#[test]
fn rows_of_whole_vectors() {
    check(&[40, 64]);
}

#[test]
fn long_lines() {
    check(&[515, 4]);
}

#[test]
fn tiny_shapes() {
    [&[1, 1][..], &[3, 1], &[1, 1, 3]].into_iter().for_each(check);
}

#[test]
fn empty_shapes() {
    [&[0, 5][..], &[2, 3, 0]].into_iter().for_each(check);
    for step in STEPS.iter().chain(STEPS_IN_2D) {
        let results = run(step, &device(), &[0, 1, 4, 4], &[]);
        assert!(results.get("result").unwrap().array().is_empty(), "{step}");
    }
}
