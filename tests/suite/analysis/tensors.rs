use std::{array::from_fn, f64::consts::TAU};

use itertools::{Itertools, iproduct};
use voxfeed::analysis::{sheet_normals, structure_tensor_at};

use super::*;
use crate::reference::indices;

type Triple = [f64; 3];

fn dot(a: Triple, b: Triple) -> f64 {
    (0..3).map(|axis| a[axis] * b[axis]).sum()
}

fn unit(vector: Triple) -> Triple {
    vector.map(|part| part / dot(vector, vector).sqrt())
}

fn degrees_between(a: &[f32], b: Triple) -> f64 {
    dot(unit(from_fn(|axis| a[axis].into())), b).abs().min(1.0).acos().to_degrees()
}

/// Noisy sheets, 11 voxels apart.
fn sheets(shape: [usize; 3], normal: Triple) -> Image {
    let mut rng = rng(22);
    let voxel = |at: [usize; 3]| {
        let wave = (TAU * dot(at.map(|at| at as f64), normal) / 11.0).cos();
        (60.0 + 120.0 * wave.max(0.0) + rng.random_range(-40.0..40.0)) as u8
    };
    Image::upload(
        &device(),
        &[&[1, 1][..], &shape].concat(),
        &indices(shape).map(voxel).collect_vec(),
    )
    .unwrap()
}

fn points<const RANK: usize>(samples: usize, points: &[[f32; RANK]]) -> Image {
    Image::upload(&device(), &[samples, 1, points.len() / samples, RANK], points.as_flattened())
        .unwrap()
}

#[test]
fn the_normal_of_tilted_sheets_is_within_two_degrees() {
    for normal in [[1.0, 0.0, 0.0], [0.3, -0.9, 0.2], [1.0, 1.0, 1.0], [-0.2, 0.5, 0.8]].map(unit) {
        let image = sheets([115; 3], normal);
        let found = sheet_normals(&image, &points(1, &[[57.0; 3], [50.2, 61.7, 55.0]])).unwrap();
        for found in found.to_vec::<f32>().unwrap().chunks(4) {
            assert!(
                degrees_between(found, normal) < 2.0 && found[3] > 0.8,
                "{found:?} for {normal:?}"
            );
        }

        let tensor = apply(StructureTensor::new(1.5, 4.0), &sheets([49; 3], normal)).unwrap();
        let vectors = values(&apply(Eigenvectors::new(), &tensor).unwrap());
        for [z, y, x] in indices([9; 3]).map(|at| at.map(|at| at + 20)) {
            let found: [f32; 3] = from_fn(|axis| vectors[((axis * 49 + z) * 49 + y) * 49 + x]);
            assert!(degrees_between(&found, normal) < 2.0, "{found:?} for {normal:?}");
        }
    }
}

/// The greatest eigenvalue and its vector, by repeated multiplication.
fn dominant(tensor: [Triple; 3]) -> (f64, Triple) {
    let vector =
        (0..500).fold([0.3, 0.5, 0.7], |vector, _| unit(tensor.map(|row| dot(row, vector))));
    (dot(vector, tensor.map(|row| dot(row, vector))), vector)
}

#[test]
fn a_sheet_normal_is_that_of_plain_loops_also_near_an_edge() {
    let (shape, point) = ([40, 70, 61], [9, 30, 44]);
    let image = sheets(shape, unit([0.5, 0.7, -0.4]));
    let at_sites = |sigma: f64| {
        let part =
            |axis| GaussianDerivative::new(sigma, from_fn::<_, 3, _>(|it| i32::from(it == axis)));
        let parts = [0, 1, 2].map(|axis| values(&apply(part(axis), &image).unwrap()));
        let site = |site: [usize; 3]| {
            let offset = site.map(|at| 3 * at as i64 - 48);
            let [z, y, x] = from_fn(|axis| {
                let period = 2 * shape[axis];
                let phase = (point[axis] + offset[axis]).rem_euclid(period as i64) as usize;
                phase.min(period - 1 - phase)
            });
            let gradient =
                parts.each_ref().map(|part| f64::from(part[(z * shape[1] + y) * shape[2] + x]));
            (offset.map(|at| at as f64), gradient)
        };
        indices([33; 3]).map(site).collect_vec()
    };
    let mean = |sites: &[(Triple, Triple)], normal: Triple, divisor: &dyn Fn(f64) -> f64| {
        let mut tensor = [[0.0; 3]; 3];
        for (&(offset, g), row, column) in iproduct!(sites, 0..3, 0..3) {
            let along = dot(offset, normal).powi(2);
            let weight = (-0.5 * (along / 16.0 + (dot(offset, offset) - along) / 576.0)).exp();
            tensor[row][column] += weight * g[row] * g[column] / divisor(dot(g, g).sqrt());
        }
        tensor
    };
    let fine = at_sites(1.0);
    let lengths =
        fine.iter().map(|&(_, g)| dot(g, g).sqrt()).sorted_by(f64::total_cmp).collect_vec();
    let mut tensor = mean(&at_sites(2.0), [0.0; 3], &|_| 1.0);
    for _ in 0..3 {
        tensor = mean(&fine, dominant(tensor).1, &|length| length.max(lengths[lengths.len() / 2]));
    }
    let (first, normal) = dominant(tensor);
    let (second, _) =
        dominant(from_fn(|i| from_fn(|j| tensor[i][j] - first * normal[i] * normal[j])));

    let found = sheet_normals(&image, &points(1, &[point.map(|at| at as f32)])).unwrap();
    let found = found.to_vec::<f32>().unwrap();
    assert!(degrees_between(&found, normal) < 0.01, "{found:?} is not {normal:?}");
    assert_close(&found[3..], &[(first - second) / first], 1e-4);
}

#[test]
fn a_level_image_has_no_normal_and_a_point_outside_gets_nan() {
    let image = Image::upload(&device(), &[1, 1, 3, 4, 5], &[200u16; 60]).unwrap();
    let found =
        sheet_normals(&image, &points(1, &[[1.0; 3], [2.6, 0.0, 0.0], [f32::NAN; 3]])).unwrap();
    let found = found.to_vec::<f32>().unwrap();
    assert!(found[..4] == [0.0; 4] && found[4..].iter().all(|it| it.is_nan()), "{found:?}");
    assert_eq!(sheet_normals(&image, &points::<3>(1, &[])).unwrap().shape(), [1, 1, 0, 4]);
    assert_fails_with(sheet_normals(&image, &points(1, &[[1.0; 2]])), "points in 3D");
    assert_fails_with(
        structure_tensor_at(&image, &points(1, &[[1.0; 3]]), 1e12, 1.0, 4.0),
        "sigma is",
    );
}

#[test]
fn the_tensor_at_points_is_the_whole_images() {
    fn check<const RANK: usize>(lengths: [usize; RANK]) {
        let (len, mut rng) = (lengths.iter().product::<usize>(), rng(23));
        let voxels = (0..2 * len).map(|_| rng.random::<f32>()).collect_vec();
        let image = Image::upload(&device(), &[&[2, 1][..], &lengths].concat(), &voxels).unwrap();
        let whole = values(&apply(StructureTensor::new(0.8, 1.5).truncate(3.0), &image).unwrap());
        let places =
            (0..40).map(|_| lengths.map(|length| rng.random_range(0..length as u32) as usize));
        let places = places.collect_vec();
        let near = points(2, &places.iter().map(|at| at.map(|at| at as f32 - 0.3)).collect_vec());
        let entries = RANK * (RANK + 1) / 2;
        let expected =
            iproduct!(places.iter().enumerate(), 0..entries).map(|((number, at), entry)| {
                let voxel = (0..RANK).fold(0, |index, axis| index * lengths[axis] + at[axis]);
                f64::from(whole[(number / 20 * entries + entry) * len + voxel])
            });
        let found = structure_tensor_at(&image, &near, 0.8, 1.5, 3.0).unwrap();
        assert_close(&found.to_vec().unwrap(), &expected.collect_vec(), 1e-6);
    }
    check([9, 14, 19]);
    check([1, 2, 3]);
    check([21, 5]);
}

#[test]
fn eigenvectors_stay_orthonormal_where_eigenvalues_coincide() {
    let mut rng = rng(24);
    let spectra = [
        [1.0; 3],
        [0.0; 3],
        [2.0, 1.0, 1.0],
        [1.0, 1.0, 0.0],
        [1.0 + 1e-6, 1.0, -1.0],
        [3.0, 2.0, 1.0],
    ];
    for (spectrum, scale) in iproduct!(spectra, [1e-30, 1.0, 1e30]) {
        // A reflection in a random plane turns the axes.
        let [normal, ..] = random_axes(&mut rng);
        let axes: [Triple; 3] =
            from_fn(|i| from_fn(|j| f64::from(i == j) - 2.0 * normal[i] * normal[j]));
        let entry =
            |i: usize, j: usize| (0..3).map(|k| spectrum[k] * axes[k][i] * axes[k][j]).sum::<f64>();
        let upper = [(0, 0), (0, 1), (0, 2), (1, 1), (1, 2), (2, 2)]
            .map(|(i, j)| (scale * entry(i, j)) as f32);
        let tensor = Image::upload(&device(), &[1, 6, 1, 1, 1], &upper).unwrap();
        let found = values(&apply(Eigenvalues::new(), &tensor).unwrap());
        assert_close(&found, &spectrum.map(|value| scale * value), 2e-6 * scale);
        let vectors = values(&apply(Eigenvectors::new(), &tensor).unwrap());
        let vector = |i: usize| -> Triple { from_fn(|axis| vectors[3 * i + axis].into()) };
        for (i, j) in iproduct!(0..3, 0..3) {
            assert!((dot(vector(i), vector(j)) - f64::from(i == j)).abs() < 2e-6);
            let rebuilt: f64 = (0..3).map(|k| spectrum[k] * vector(k)[i] * vector(k)[j]).sum();
            assert!((rebuilt - entry(i, j)).abs() < 5e-6, "{spectrum:?} at {scale}");
        }
    }
}
