//! Planes, slabs, point lists, coordinate spaces, and batches that mix them.

use std::{array::from_fn, fs};

use serde_json::json;
use tempfile::TempDir;
use voxfeed::{Layers, Space, Surface, Values, io::OpenOptions, prelude::*};

use crate::{
    reference::{indices, nearest, positions, trilinear},
    support::{
        Known, ROOMY_CACHE, TINY_CACHE, assert_close, assert_fails_with, random_axes, rng, sampler,
    },
};

/// Of the range of a byte, 1e-4.
const TOLERANCE: f64 = 0.0255;

fn sample(crops: &[Crop]) -> Vec<f32> {
    sampler(ROOMY_CACHE).sample(crops, Values::Float).unwrap().to_vec().unwrap()
}

fn linear(known: &Known<u8>, points: impl IntoIterator<Item = [f64; 3]>) -> Vec<f64> {
    points.into_iter().map(|point| trilinear(point, |index| known.at(index).into())).collect()
}

#[test]
fn oblique_planes_match_the_reference() {
    let known = Known::noise([70, 45, 99], 1);
    let mut rng = rng(2);
    for shape in [[1, 1], [0, 4], [37, 101], [130, 3]] {
        let [_, down, across] = random_axes(&mut rng);
        let origin = from_fn(|_| rng.random_range(10.0..40.0));
        let points = positions(origin, [[0.0; 3], down, across], [1, shape[0], shape[1]]);
        let plane = Crop::plane(&known.volume, origin, [down, across], shape);
        assert_close(&sample(&[plane]), &linear(&known, points), TOLERANCE);
    }
}

#[test]
fn slabs_on_every_axis_share_a_batch() {
    let known = Known::noise([41, 50, 67], 3);
    let (origin, shape) = ([30, -2, 29], [3, 35, 21]);
    let slabs =
        [Axis::Z, Axis::Y, Axis::X].map(|axis| Crop::slab(&known.volume, axis, origin, shape));
    let image = sampler(ROOMY_CACHE).sample(&slabs, Values::Stored).unwrap();

    let offsets: [fn([usize; 3]) -> [usize; 3]; 3] =
        [|[s, r, c]| [s, r, c], |[s, r, c]| [r, s, c], |[s, r, c]| [r, c, s]];
    let voxel = |offset: [usize; 3]| known.at(from_fn(|dim| origin[dim] + offset[dim] as i64));
    let expected: Vec<u8> =
        offsets.iter().flat_map(|offset| indices(shape).map(offset).map(voxel)).collect();
    assert_eq!(image.to_vec::<u8>().unwrap(), expected);
}

#[test]
fn scattered_points_match_the_reference_through_any_cache() {
    let known = Known::noise([100, 130, 140], 4);
    let mut rng = rng(5);
    for (count, cache) in
        [(0, ROOMY_CACHE), (1, ROOMY_CACHE), (777, ROOMY_CACHE), (777, TINY_CACHE)]
    {
        let points: Vec<[f64; 3]> =
            (0..count).map(|_| from_fn(|_| rng.random_range(-3.0..143.0))).collect();
        let crop = [Crop::points(&known.volume, points.iter().copied())];
        let mut sampler = sampler(cache);
        let image = sampler.sample(&crop, Values::Float).unwrap();
        assert_close(&image.to_vec().unwrap(), &linear(&known, points.iter().copied()), TOLERANCE);

        let labels: Vec<_> =
            points.iter().map(|&point| i32::from(known.at(nearest(point)))).collect();
        assert_eq!(sampler.sample(&crop, Values::Label).unwrap().to_vec::<i32>().unwrap(), labels);
    }
}

#[test]
fn points_read_every_channel_of_a_flat_image() {
    let image = Volume::from_vec(&[2, 1, 2, 2], vec![0u8, 10, 20, 30, 100, 110, 120, 130]).unwrap();
    let crop = Crop::points(&image, [[0.0, 0.5, 0.5], [0.0, 1.0, 0.25]]);
    assert_eq!(sample(&[crop]), [15.0, 22.5, 115.0, 122.5]);
}

#[test]
fn a_point_that_is_not_finite_is_refused() {
    let known = Known::noise([4; 3], 6);
    let crop = Crop::points(&known.volume, [[1.0, f64::NAN, 1.0]]);
    assert_fails_with(sampler(ROOMY_CACHE).sample(&[crop], Values::Float), "finite");
}

#[test]
fn a_batch_mixes_kinds_volumes_and_types() {
    let bytes = Known::noise([40; 3], 7);
    let ramp = Known::new([40; 3], |[z, y, x]| (100 * z + 10 * y + x) as f32);
    let row = |z: f64| (0..5).map(move |x| [z, 2.0, f64::from(x)]);
    let sheet =
        Surface::new([1, 5], row(33.0).map(|point| point.map(|at| at as f32)).collect(), [1.0; 2])
            .unwrap();
    let crops = [
        Crop::points(&bytes.volume, row(1.5)),
        Crop::aligned(&ramp.volume, [3, 2, 0], [1, 1, 5]),
        Crop::surface(&ramp.volume, &sheet, [0, 0], [1, 5], Layers::centred(1, 1.0)),
        Crop::plane(&bytes.volume, [7.25, 2.0, 0.0], [[0.0, 1.0, 0.0], [0.0, 0.0, 1.0]], [1, 5]),
    ];
    let of_ramp = |z| row(z).map(|[z, y, x]| 100.0 * z + 10.0 * y + x).collect();
    let expected =
        [linear(&bytes, row(1.5)), of_ramp(3.0), of_ramp(33.0), linear(&bytes, row(7.25))];
    assert_close(&sample(&crops), &expected.concat(), TOLERANCE);
}

#[test]
fn crops_of_different_shapes_are_sampled_each() {
    let known = Known::noise([70; 3], 8);
    let shapes = [[64, 3, 70], [1, 1, 1], [0, 2, 2], [9, 66, 5]];
    let crops = shapes.map(|shape| Crop::aligned(&known.volume, [1, 2, 3], shape));
    let images = sampler(TINY_CACHE).sample_each(&crops, Values::Stored).unwrap();
    assert_eq!(images.len(), shapes.len());
    for (image, shape) in images.iter().zip(shapes) {
        let voxel = |[z, y, x]: [usize; 3]| known.at([z + 1, y + 2, x + 3].map(|at| at as i64));
        assert_eq!(image.to_vec::<u8>().unwrap(), indices(shape).map(voxel).collect::<Vec<_>>());
    }
}

/// Level 1 of a pyramid whose level 0 has voxels of 4 µm from 100 µm on. Its voxels count along X.
fn second_level(folder: &TempDir) -> Volume {
    let level = |path: &str, scale: f64, translation: f64| {
        json!({"path": path, "coordinateTransformations": [
            {"type": "scale", "scale": vec![scale; 3]},
            {"type": "translation", "translation": vec![translation; 3]},
        ]})
    };
    let axes =
        ["z", "y", "x"].map(|name| json!({"name": name, "type": "space", "unit": "micrometer"}));
    let datasets = [level("0", 4.0, 100.0), level("1", 8.0, 102.0)];
    let array = json!({
        "zarr_format": 2, "shape": [4, 4, 4], "chunks": [4, 4, 4], "dtype": "|u1",
        "fill_value": 0, "order": "C", "compressor": null, "filters": null,
    });
    fs::create_dir(folder.path().join("1")).unwrap();
    let write = |name: &str, bytes: Vec<u8>| fs::write(folder.path().join(name), bytes).unwrap();
    write(".zgroup", json!({"zarr_format": 2}).to_string().into());
    write(
        ".zattrs",
        json!({"multiscales": [{"version": "0.4", "axes": axes, "datasets": datasets}]})
            .to_string()
            .into(),
    );
    write("1/.zarray", array.to_string().into());
    write("1/0.0.0", indices([4; 3]).map(|[_, _, x]| 10 * x as u8).collect());
    OpenOptions::default().level(1).open(folder.path()).unwrap()
}

#[test]
fn positions_may_be_given_at_level_0_or_in_physical_units() {
    let folder = TempDir::new().unwrap();
    let volume = second_level(&folder);
    // Voxel 1 of level 1 is the middle of voxels 2 and 3 of level 0, at 110 µm.
    for (space, start, step) in
        [(Space::Voxels, 1.0, 0.5), (Space::Level0, 2.5, 1.0), (Space::Physical, 110.0, 4.0)]
    {
        let line = Crop::plane(&volume, [start; 3], [[0.0, step, 0.0], [0.0, 0.0, step]], [1, 3]);
        let points =
            Crop::points(&volume, (0..3).map(|at| [start, start, start + f64::from(at) * step]));
        let values = sample(&[line.space(space), points.space(space)]);
        assert_eq!(values, [10.0, 15.0, 20.0].repeat(2), "{space:?}");
    }
}

#[test]
fn physical_units_need_metadata() {
    let crop =
        Crop::aligned(&Known::noise([2; 3], 9).volume, [0; 3], [1; 3]).space(Space::Physical);
    assert_fails_with(
        sampler(ROOMY_CACHE).sample(&[crop], Values::Float),
        "no physical coordinates",
    );
}
