//! Curved surfaces, with layers along their normals and holes.

use std::array::from_fn;

use voxfeed::{Layers, Surface, Values, prelude::*};

use crate::{
    reference::{indices, trilinear},
    support::{Known, ROOMY_CACHE, RawZarr, TINY_CACHE, assert_close, sampler},
};

/// Of the range of a byte, 1e-4.
const TOLERANCE: f64 = 0.0255;

fn surface(shape: [usize; 2], scale: f64, point: impl Fn(f64, f64) -> [f64; 3]) -> Surface {
    let point = |[_, row, column]: [usize; 3]| point(row as f64, column as f64).map(|at| at as f32);
    Surface::new(shape, indices([1, shape[0], shape[1]]).map(point).collect(), [scale; 2]).unwrap()
}

fn sample(cache: usize, crop: Crop) -> Vec<f32> {
    sampler(cache).sample(&[crop], Values::Float).unwrap().to_vec().unwrap()
}

#[test]
fn layers_of_a_cylinder_lie_on_its_radii() {
    let known = Known::noise([90, 140, 140], 1);
    // Rows climb Z and columns turn from X to Y, so ∂P/∂u × ∂P/∂v points outwards.
    let at = |radius: f64, row: f64, column: f64| {
        let (sin, cos) = (column / 30.0).sin_cos();
        [1.25 * row - 2.0, 70.0 + radius * sin, 70.0 + radius * cos]
    };
    let cylinder = surface([75, 160], 1.0, |row, column| at(55.0, row, column));
    for (cache, shape) in
        [(ROOMY_CACHE, [5, 73, 151]), (TINY_CACHE, [41, 9, 151]), (ROOMY_CACHE, [1, 1, 1])]
    {
        let layers = Layers::new(shape[0], -3.0, 0.75);
        let crop = Crop::surface(&known.volume, &cylinder, [1, 2], [shape[1], shape[2]], layers);
        let expected: Vec<_> = indices(shape)
            .map(|[layer, row, column]| {
                at(52.0 + 0.75 * layer as f64, row as f64 + 1.0, column as f64 + 2.0)
            })
            .map(|point| trilinear(point, |index| known.at(index).into()))
            .collect();
        assert_close(&sample(cache, crop), &expected, TOLERANCE);
    }
}

#[test]
fn pixels_between_the_points_of_a_coarse_grid_are_bilinear() {
    let known = Known::noise([50; 3], 2);
    let saddle =
        |row: f64, column: f64| [20.0 + 0.25 * row * column, 3.0 + 8.0 * row, 5.0 + 8.0 * column];
    let coarse = surface([6, 5], 0.125, saddle);
    let crop = Crop::surface(&known.volume, &coarse, [0, 0], [41, 33], Layers::centred(1, 1.0));
    let expected: Vec<_> = indices([1, 41, 33])
        .map(|[_, row, column]| saddle(row as f64 / 8.0, column as f64 / 8.0))
        .map(|point| trilinear(point, |index| known.at(index).into()))
        .collect();
    assert_close(&sample(ROOMY_CACHE, crop), &expected, TOLERANCE);
}

#[test]
fn holes_and_the_outside_read_as_the_fill_value() {
    let zarr = RawZarr::new([8; 3], [8; 3], 7);
    zarr.put("0.0.0", &indices([8; 3]).map(|[z, _, _]| 10 * z as u8).collect::<Vec<_>>());
    let sheet = surface([5, 5], 1.0, |row, column| {
        if [row, column] == [2.0; 2] { [f64::NAN; 3] } else { [4.0, row, column] }
    });
    let crop = Crop::surface(&zarr.open(), &sheet, [-1, 0], [6, 6], Layers::centred(3, 1.0));

    let expected = indices([3, 6, 6]).map(|[layer, row, column]| {
        let is_missing = row == 0 || column == 5 || [row, column] == [3, 2];
        if is_missing { 7.0 } else { 30.0 + 10.0 * layer as f32 }
    });
    assert_eq!(sample(ROOMY_CACHE, crop), expected.collect::<Vec<_>>());
}

#[test]
fn a_surface_is_exact_far_from_the_origin() {
    let zarr = RawZarr::new([70_016, 16, 16], [16; 3], 0);
    zarr.put("4375.0.0", &indices([16; 3]).map(|[z, _, _]| 16 * z as u8).collect::<Vec<_>>());
    let sheet = surface([2, 2], 1.0, |row, column| [70_001.0, row, column]);
    let crop = Crop::surface(&zarr.open(), &sheet, [0, 0], [1, 1], Layers::new(4, 0.001, 0.001));
    let expected: [f64; 4] = from_fn(|layer| 16.0 * (1.001 + 0.001 * layer as f64));
    assert_close(&sample(ROOMY_CACHE, crop), &expected, 1e-3);
}

#[test]
fn an_empty_window_gives_an_empty_image() {
    let known = Known::noise([4; 3], 3);
    let sheet = surface([2, 2], 1.0, |row, column| [1.0, row, column]);
    for [layers, rows, columns] in [[0, 2, 2], [2, 0, 2], [2, 2, 0]] {
        let crop = Crop::surface(
            &known.volume,
            &sheet,
            [0, 0],
            [rows, columns],
            Layers::centred(layers, 1.0),
        );
        assert_eq!(sample(ROOMY_CACHE, crop), [0.0; 0]);
    }
}
