use std::fs;

use itertools::iproduct;
use serde_json::{Map, Value};
use voxfeed::{
    Values,
    analysis::{Connectivity, Labelling, Selection, SparseMask, label},
};

use super::{flood::*, *};
use crate::{reference::indices, support::*};

/// Rows shorter than a word, and as long as, just over and just under one or two.
pub const SHAPES: [[usize; 3]; 10] = [
    [1, 1, 1],
    [1, 1, 100],
    [40, 1, 1],
    [9, 30, 1],
    [7, 9, 3],
    [1, 40, 31],
    [5, 6, 32],
    [6, 5, 33],
    [3, 17, 65],
    [20, 21, 97],
];

#[test]
fn batches_of_noise_are_labelled_as_a_flood_does() {
    for (shape, connectivity, share) in iproduct!(SHAPES, CONNECTIVITIES, [0.12, 0.35, 0.9]) {
        let ([depth, height, width], len) = (shape, shape.iter().product());
        let values = speckles(6 * len, share, 2, len as u64);
        let image = upload(&[3, 2, depth, height, width], &values);
        let binary = values.iter().map(|&value| value.min(1)).collect();
        for (is_multi_label, values) in [(false, &binary), (true, &values)] {
            let case = (shape, connectivity, share, is_multi_label);
            let found =
                label(&image, Labelling::new(connectivity).multi_label(is_multi_label)).unwrap();
            let expected: Vec<_> =
                values.chunks(len).map(|it| flood(shape, it, connectivity)).collect();
            assert_same(&found.labels().to_vec().unwrap(), &expected.concat(), case);
            let counts = expected.iter().map(|labels| *labels.iter().max().unwrap() as usize);
            assert_same(found.counts(), &counts.collect::<Vec<_>>(), case);
        }
    }
}

#[test]
fn a_checkerboard_has_half_a_million_components_or_one() {
    let values: Vec<_> = indices([100; 3]).map(|[z, y, x]| (z + y + x + 1) as u8 % 2).collect();
    for (connectivity, count) in CONNECTIVITIES.into_iter().zip([500_000, 1, 1]) {
        let found = label(&volume([100; 3], &values), Labelling::new(connectivity)).unwrap();
        assert_eq!(found.counts(), [count]);
        assert_same(
            &found.labels().to_vec().unwrap(),
            &flood([100; 3], &values, connectivity),
            count,
        );
    }
}

#[test]
fn a_long_serpentine_is_one_component() {
    for shape in [[101; 3], [1, 200_001, 3]] {
        let values = serpentine(shape);
        let found = label(&volume(shape, &values), Labelling::new(Connectivity::Faces)).unwrap();
        let expected: Vec<u32> = values.into_iter().map(u32::from).collect();
        assert_same(&found.labels().to_vec().unwrap(), &expected, shape);
    }
}

#[test]
fn empty_masks_and_shapes_have_no_component() {
    for shape in [[2, 1, 3, 4, 50], [2, 1, 0, 4, 5], [2, 1, 3, 4, 0], [0, 1, 2, 2, 2]] {
        let zeros = vec![0u32; shape.iter().product()];
        let found = label(&upload(&shape, &zeros), Labelling::new(Connectivity::Corners)).unwrap();
        assert_eq!(found.counts(), vec![0; shape[0]]);
        assert_eq!(found.labels().to_vec::<u32>().unwrap(), zeros);
        let kept = found.filter(voxfeed::analysis::Filter::default().largest(1)).unwrap();
        assert_eq!(kept.regions().unwrap(), vec![vec![]; shape[0]]);
    }
}

#[test]
fn a_threshold_picks_the_voxels_of_a_2d_image() {
    let image = upload(&[1, 1, 2, 3], &[0.7f32, 0.5, 0.9, f32::NAN, 0.6, -3.0]);
    let labels = |neighbours| {
        let labelling = Labelling::new(Connectivity::with_neighbours(neighbours, 2).unwrap());
        label(&image, labelling.selection(Selection::Above(0.5))).unwrap().labels().clone()
    };
    assert_eq!(labels(4).shape(), [1, 1, 2, 3]);
    assert_eq!(labels(4).to_vec::<u32>().unwrap(), [1, 0, 2, 0, 3, 0]);
    assert_eq!(labels(8).to_vec::<u32>().unwrap(), [1, 0, 1, 0, 1, 0]);
    assert_fails_with(Connectivity::with_neighbours(6, 2), "4 or 8 in 2D");
}

#[test]
fn repeats_in_a_used_scratch_give_the_same_labels() {
    let shape = [70, 128, 131];
    // Near the threshold of percolation, where components are long and meet late.
    let values = speckles(shape.iter().product(), 0.32, 1, 6);
    let (image, expected) = (volume(shape, &values), flood(shape, &values, Connectivity::Faces));
    let (bytes, labelling) =
        (Labelling::scratch_bytes(values.len()), Labelling::new(Connectivity::Faces));
    assert_fails_with(labelling.launch(image.array(), &mut scratch(bytes - 1)), "are needed");
    let mut scratch = scratch(bytes);
    for repeat in 0..repeats() {
        let small = labelling.launch(list(&vec![1u8; 100 * repeat]).array(), &mut scratch).unwrap();
        assert_eq!(small.read_counts().unwrap(), [repeat.min(1)]);
        let found = labelling.launch(image.array(), &mut scratch).unwrap();
        assert_same(&contents(found.labels()), &expected, repeat);
    }
}

#[test]
#[ignore = "needs VOXFEED_REAL_DATA"]
fn real_masks_have_the_expected_counts_both_dense_and_sparse() {
    let folder = real_data().join("scroll-fibers");
    let cubes: Map<String, Value> =
        serde_json::from_slice(&fs::read(folder.join("expected.json")).unwrap()).unwrap();
    assert_eq!(cubes.len(), 5);
    for (name, expected) in &cubes {
        let volume = Volume::open(folder.join(name).join("mask.zarr")).unwrap();
        let [_, lengths @ ..] = volume.info().shape;
        let whole = Crop::aligned(&volume, [0; 3], lengths);
        let image = sampler(ROOMY_CACHE).sample(&[whole], Values::Stored).unwrap();
        let go_on = |_| std::ops::ControlFlow::Continue(());
        let mask = SparseMask::from_volume(&device(), &volume, Selection::NonZero, go_on).unwrap();
        for (connectivity, neighbours) in CONNECTIVITIES.into_iter().zip(["6", "18", "26"]) {
            let dense = label(&image, Labelling::new(connectivity)).unwrap();
            assert_eq!(dense.counts()[0], expected["components"][neighbours], "{name}");
            let sparse = mask.label(connectivity).unwrap();
            let painted = mask.paint(sparse.labels(), [0; 3], lengths).unwrap();
            assert_same::<u32>(&painted.to_vec().unwrap(), &dense.labels().to_vec().unwrap(), name);
        }
    }
}
