//! A grid of tiles, and blending them back.

use burn::tensor::Tensor;
use tempfile::TempDir;
use voxfeed::{Blender, io::Reader, prelude::*};

use crate::support::*;

/// Runs `model` on each tile, and returns the blended shape and voxels.
fn blend<const D: usize>(
    grid: &Grid,
    mut blender: Blender,
    model: impl Fn(Tensor<D>, &[u64]) -> Tensor<D>,
) -> (Vec<usize>, Vec<f32>) {
    let loader = DataLoader::builder(grid.clone()).batch_size(5).build(&burn_device()).unwrap();
    for batch in loader.iter().map(Result::unwrap) {
        blender.add(batch.data(), model(batch.tensor("ct").unwrap(), batch.indices())).unwrap();
    }
    let volume = blender.finish().unwrap();
    let bytes = Reader::builder().build().unwrap().read(&volume, volume.info().bounds()).unwrap();
    (volume.info().axes.select(volume.info().shape), bytemuck::pod_collect_to_vec(&bytes))
}

fn both_signs<const D: usize>(tiles: Tensor<D>, _: &[u64]) -> Tensor<D> {
    Tensor::cat(vec![tiles.clone(), -tiles], 1)
}

#[test]
fn blending_inverts_the_grid() {
    let (known, folder) = (Known::noise([13, 9, 11], 1), TempDir::new().unwrap());
    let expected =
        [1.0, -1.0].map(|sign| Vec::from_iter(known.voxels.iter().map(|&x| sign * f64::from(x))));
    let flat = Volume::from_vec(&[13, 99], known.voxels.clone()).unwrap();
    for (tile, overlap) in
        [([4, 5, 6], [2, 4, 0]), ([16, 9, 3], [0, 0, 1]), ([1, 12, 11], [0, 3, 5])]
    {
        let deep = Grid::new(Case::new("ct", known.volume.clone()), tile, overlap).unwrap();
        let flat = Grid::new(Case::new("ct", flat.clone()), &tile[1..], &overlap[1..]).unwrap();
        for file in [None, Some("out.zarr"), Some("out.npy")] {
            let blender = |grid| match file {
                Some(name) => Blender::to_file(grid, 2, folder.path().join(name)).unwrap(),
                None => Blender::in_memory(grid, 2).unwrap(),
            };
            let (shape, voxels) = blend::<5>(&deep, blender(&deep), both_signs);
            assert_eq!(shape, [2, 13, 9, 11]);
            assert_close(&voxels, &expected.concat(), 2e-4);
            let (shape, voxels) = blend::<4>(&flat, blender(&flat), both_signs);
            assert_eq!(shape, [2, 13, 99]);
            assert_close(&voxels, &expected.concat(), 2e-4);
        }
    }
}

#[test]
fn where_tiles_overlap_the_nearer_centre_counts_for_more() {
    let case = Case::new("ct", Known::noise([1, 1, 20], 1).volume).region([0, 0, 5], [1, 1, 12]);
    let grid = Grid::new(case.unwrap(), [1, 1, 8], [0, 0, 4]).unwrap();
    let own_number = |tiles: Tensor<5>, _: &[u64]| {
        Tensor::<1>::from_data([0.0, 1.0], &tiles.device())
            .reshape([2, 1, 1, 1, 1])
            .expand(tiles.dims())
    };
    let (_, voxels) = blend(&grid, Blender::in_memory(&grid, 1).unwrap(), own_number);
    // With a sigma of 1 and centres 4 apart, the odds grow by e^4 per voxel.
    let overlap = [-6.0f64, -2.0, 2.0, 6.0].map(|log_odds| 1.0 / (1.0 + (-log_odds).exp()));
    assert_close(&voxels, &[[0.0; 4], overlap, [1.0; 4]].concat(), 1e-6);
}

#[test]
fn tiles_that_are_missing_or_out_of_order_leave_no_file() {
    let grid = Grid::new(Case::new("ct", Known::noise([4; 3], 1).volume), [2; 3], [0; 3]).unwrap();
    let folder = TempDir::new().unwrap();
    let mut blender = Blender::to_file(&grid, 1, folder.path().join("out.zarr")).unwrap();
    let tile = |side| Tensor::<5>::zeros([1, 1, 2, 2, side], &burn_device());
    assert_fails_with(blender.add(&[grid.place(1).unwrap()], tile(2)), "is not the grid's tile 0");
    assert_fails_with(blender.add(&[grid.place(0).unwrap()], tile(3)), "not [1, 1, 2, 2, 2]");
    blender.add(&[grid.place(0).unwrap()], tile(2)).unwrap();
    assert_fails_with(blender.finish(), "only 1 of the grid's 8 tiles");
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}

#[test]
fn a_prediction_has_the_place_of_its_region_and_never_replaces_an_input() {
    let folder = TempDir::new().unwrap();
    let scan = folder.path().join("scan.zarr");
    let voxels = Known::<u8>::noise([6, 8, 10], 0).volume.with_voxel_size([4.0, 2.0, 1.0]).unwrap();
    voxfeed::Conversion::new(&voxels).device(&device()).write(&scan).unwrap();
    let case = Case::new("ct", voxels).image("second", Volume::open(&scan).unwrap()).unwrap();
    let grid = Grid::new(case.region([1, 2, 3], [4; 3]).unwrap(), [4; 3], [0; 3]).unwrap();
    for path in [scan.clone(), scan.join("inner.zarr")] {
        assert_fails_with(Blender::to_file(&grid, 1, path), "would change the input");
    }
    let files =
        ["out.tif", "out.nii.gz"].map(|out| Blender::to_file(&grid, 2, folder.path().join(out)));
    for blender in files.into_iter().chain([Blender::in_memory(&grid, 2)]) {
        let (mut blender, outputs) =
            (blender.unwrap(), Tensor::<5>::ones([1, 2, 4, 4, 4], &burn_device()));
        blender.add(&[grid.place(0).unwrap()], outputs).unwrap();
        let place = blender.finish().unwrap().info().in_space.unwrap();
        assert_eq!((place.step, place.offset), ([4.0, 2.0, 1.0], [4.0, 4.0, 3.0]));
    }
}
