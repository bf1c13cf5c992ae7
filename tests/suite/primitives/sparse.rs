use std::ops::ControlFlow;

use itertools::{Itertools, iproduct};
use voxfeed::{
    analysis::{Connectivity, Filter, Selection, SparseMask},
    kernels::sparse::SparseGrid,
};

use super::{components::SHAPES, flood::*, regions::assert_measures, *};
use crate::{reference::indices, support::*};

const LIMIT: i32 = 1 << 23;

fn mask_at(origin: [i32; 3], shape: [usize; 3], values: &[u8]) -> SparseMask {
    let active = indices(shape).zip(values).filter(|&(_, &value)| value != 0);
    let voxels = active.map(|(voxel, _)| [0, 1, 2].map(|axis| origin[axis] + voxel[axis] as i32));
    SparseMask::from_coordinates(&device(), &voxels.collect_vec()).unwrap()
}

fn painted(
    mask: &SparseMask,
    connectivity: Connectivity,
    origin: [i32; 3],
    shape: [usize; 3],
) -> Vec<u32> {
    mask.paint(mask.label(connectivity).unwrap().labels(), origin, shape).unwrap().to_vec().unwrap()
}

fn streamed(
    volume: &Volume,
    selection: Selection,
) -> Result<SparseMask, impl std::fmt::Display + std::fmt::Debug> {
    SparseMask::from_volume(&device(), volume, selection, |_| ControlFlow::Continue(()))
}

#[test]
fn noise_is_labelled_as_a_flood_does_wherever_it_lies() {
    let shapes = SHAPES.into_iter().chain([[50, 45, 41]]);
    for (shape, share) in iproduct!(shapes, [0.002, 0.1, 0.3, 0.95]) {
        let values = speckles(shape.iter().product(), share, 1, 10);
        for origin in [[-3, 5, -17], [-LIMIT; 3], shape.map(|length| LIMIT - length as i32)] {
            let mask = mask_at(origin, shape, &values);
            for connectivity in CONNECTIVITIES {
                let (found, case) = (
                    painted(&mask, connectivity, origin, shape),
                    (shape, share, origin, connectivity),
                );
                assert_same(&found, &flood(shape, &values, connectivity), case);
            }
        }
    }
}

#[test]
fn two_voxels_join_across_each_face_edge_and_corner_of_a_leaf() {
    let pairs = iproduct!(indices([3; 3]), indices([3; 3])).filter(|&(_, step)| step != [1; 3]);
    let (mut voxels, mut apart) = (Vec::new(), [0; 3]);
    for (number, (place, step)) in (0..).zip(pairs) {
        let first = [0, 1, 2].map(|axis| [0, 3, 7][place[axis]] + 32 * number * (axis as i32 - 1));
        voxels.extend([first, [0, 1, 2].map(|axis| first[axis] + step[axis] as i32 - 1)]);
        let axes = step.iter().filter(|&&along| along != 1).count();
        (0..3).for_each(|less| apart[less] += 1 + usize::from(axes > less + 1));
    }
    let mask = SparseMask::from_coordinates(&device(), &voxels).unwrap();
    assert_eq!(CONNECTIVITIES.map(|it| mask.label(it).unwrap().counts()[0]), apart);
}

#[test]
fn a_checkerboard_and_a_serpentine_equal_the_flood_in_every_repeat() {
    let shape = [100; 3];
    let checkerboard = indices(shape).map(|[z, y, x]| (z + y + x + 1) as u8 % 2).collect();
    for values in [checkerboard, serpentine(shape), speckles(1_000_000, 0.32, 1, 11)] {
        let (mask, expected) =
            (mask_at([0; 3], shape, &values), flood(shape, &values, Connectivity::Faces));
        for repeat in 0..repeats() {
            assert_same(&painted(&mask, Connectivity::Faces, [0; 3], shape), &expected, repeat);
        }
    }
}

#[test]
fn memory_follows_the_leaves_and_the_ends_of_space_do_not_meet() {
    let (low, high) = (-LIMIT, LIMIT - 1);
    let voxels = [[low; 3], [0, 0, high], [0, 8, low], [0, 7, high], [high; 3], [low; 3]];
    let mask = SparseMask::from_coordinates(&device(), &voxels).unwrap();
    assert_eq!((mask.grid().active_voxels(), mask.grid().bytes()), (5, 4 * 136));
    assert_eq!(mask.label(Connectivity::Corners).unwrap().counts(), [5]);
    assert_fails_with(SparseMask::from_coordinates(&device(), &[[0, LIMIT, 0]]), "limit");

    let empty = SparseMask::from_coordinates(&device(), &[]).unwrap();
    assert_eq!(empty.label(Connectivity::Edges).unwrap().regions().unwrap(), [[]]);
    assert_eq!(painted(&empty, Connectivity::Faces, [0; 3], [1, 1, 2]), [0, 0]);
}

#[test]
fn its_components_are_measured_and_filtered() {
    let mask = mask_at([-20, 70_000, -9], [30; 3], &speckles(27_000, 0.25, 1, 12));
    let coordinates = mask.coordinates().unwrap().to_vec::<i32>().unwrap();
    let all = mask.label(Connectivity::Faces).unwrap();
    let kept = all.filter(Filter::default().min_size(5)).unwrap();
    let large = all.regions().unwrap()[0].iter().filter(|region| region.size >= 5).count();
    assert!(large > 0 && kept.counts() == [large]);
    for found in [all, kept] {
        let voxels = coordinates.as_chunks::<3>().0.iter().map(|voxel| voxel.map(i64::from));
        let labels = found.labels().to_vec::<u32>().unwrap();
        assert_measures(&found.regions().unwrap()[0], labels.into_iter().zip_eq(voxels));
    }
}

#[test]
fn boxes_and_voxels_may_overlap() {
    let mut builder = SparseGrid::builder(&device().client());
    let boxes = upload(
        &[2, 1, 1, 1, 9],
        &[[1u8, 0, 0, 0, 0, 0, 0, 0, 1], [1, 1, 0, 0, 0, 0, 0, 0, 0]].concat(),
    );
    builder.add_boxes(boxes.array(), Selection::NonZero, &[[0, -8, -8], [0, -8, 0]]).unwrap();
    builder.add_voxels(&[[0, -8, 1], [0, -8, 2]]).unwrap();
    assert_fails_with(
        builder.add_boxes(boxes.array(), Selection::NonZero, &[[0, 0, 4]; 2]),
        "multiples of 8",
    );
    let coordinates = contents::<[i32; 3]>(&builder.build().unwrap().coordinates().unwrap());
    assert_eq!(coordinates, [-8, 0, 1, 2].map(|x| [0, -8, x]));
}

#[test]
fn a_volume_is_streamed_in_cells_that_join() {
    let known = Known::noise([67, 301, 290], 13);
    let values = known.voxels.iter().map(|&value| u8::from(value > 180)).collect_vec();
    let mask = streamed(&known.volume, Selection::Above(180.0)).unwrap();
    let found = painted(&mask, Connectivity::Faces, [0; 3], known.shape);
    assert_same(&found, &flood(known.shape, &values, Connectivity::Faces), "noise");
    let stop = |_| ControlFlow::Break(());
    assert_fails_with(
        SparseMask::from_volume(&device(), &known.volume, Selection::NonZero, stop),
        "interrupted",
    );
}

#[test]
fn absent_chunks_are_skipped_unless_their_fill_is_selected() {
    let giant = RawZarr::new([100_000; 3], [50, 33, 70], 3);
    giant.put("1999.3030.1428", &[9; 50 * 33 * 70]);
    let mask = streamed(&giant.open(), Selection::Above(3.0)).unwrap();
    let [region] = mask.label(Connectivity::Faces).unwrap().regions().unwrap()[0][..] else {
        panic!()
    };
    assert_eq!((region.start, region.size), ([99_950, 99_990, 99_960], 50 * 10 * 40));
    assert_fails_with(streamed(&giant.open(), Selection::NonZero), "fill value is selected");

    let small = RawZarr::new([5, 5, 5], [2, 5, 5], 3);
    small.put("1.0.0", &[0; 50]);
    let mask = streamed(&small.open(), Selection::NonZero).unwrap();
    assert_eq!(mask.grid().active_voxels(), 75);
}
