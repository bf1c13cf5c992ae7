use std::cmp::Reverse;

use itertools::Itertools;
use voxfeed::analysis::{Connectivity, Filter, Labelling, Region, label};

use super::{components::SHAPES, *};
use crate::{reference::indices, support::assert_fails_with};

#[track_caller]
pub fn assert_measures(regions: &[Region], voxels: impl Iterator<Item = (u32, [i64; 3])>) {
    let groups = voxels.filter(|&(id, _)| id != 0).into_group_map();
    assert_eq!(regions.len(), groups.len());
    for (id, voxels) in groups {
        let region = regions[id as usize - 1];
        assert_eq!(region.size, voxels.len());
        for axis in 0..3 {
            let along = || voxels.iter().map(|voxel| voxel[axis]);
            let (start, end) = (along().min().unwrap(), along().max().unwrap() + 1);
            assert_eq!((region.start[axis], region.end[axis]), (start, end));
            assert_eq!(region.centroid[axis], along().sum::<i64>() as f64 / voxels.len() as f64);
        }
    }
}

#[test]
fn each_component_has_its_size_box_and_centroid() {
    for shape @ [depth, height, width] in SHAPES {
        let len = shape.iter().product();
        let image = upload(&[3, 1, depth, height, width], &speckles(3 * len, 0.33, 1, 7));
        let found = label(&image, Labelling::new(Connectivity::Faces)).unwrap();
        let (labels, regions) = (found.labels().to_vec::<u32>().unwrap(), found.regions().unwrap());
        for (labels, regions) in labels.chunks(len).zip_eq(&regions) {
            let voxels = indices(shape).map(|voxel| voxel.map(|at| at as i64));
            assert_measures(regions, labels.iter().copied().zip(voxels));
        }
    }
}

#[test]
fn a_filter_keeps_sizes_in_range_and_then_the_largest() {
    let len = 20 * 21 * 47;
    let values = [speckles(len, 0.3, 1, 8), vec![0; len], speckles(len, 0.1, 1, 9)].concat();
    let image = upload(&[3, 1, 20, 21, 47], &values);
    let found = label(&image, Labelling::new(Connectivity::Faces)).unwrap();
    let labels = found.labels().to_vec::<u32>().unwrap();
    let all = usize::MAX;
    for case @ (least, most, count) in [
        (0, all, all),
        (3, 9, all),
        (0, all, 0),
        (0, all, 1),
        (2, 4, 70),
        (0, 1, 300),
        (all, all, 2),
    ] {
        let kept_in = |labels: &[u32]| {
            let sizes = labels.iter().filter(|&&id| id != 0).counts();
            let in_range = sizes.into_iter().filter(|(_, size)| (least..=most).contains(size));
            let best = in_range.sorted_by_key(|&(id, size)| (Reverse(size), id)).take(count);
            let kept = best.map(|(&id, _)| id).sorted().collect_vec();
            let ids = labels.iter().map(|id| kept.binary_search(id).map_or(0, |at| at as u32 + 1));
            (ids.collect_vec(), kept.len())
        };
        let (expected, counts): (Vec<_>, Vec<_>) = labels.chunks(len).map(kept_in).unzip();
        let filter = Filter::default().min_size(least).max_size(most);
        let kept = found.filter(if count == all { filter } else { filter.largest(count) }).unwrap();
        assert_same(&kept.labels().to_vec().unwrap(), &expected.concat(), case);
        assert_eq!(kept.counts(), counts, "{case:?}");
    }
}

#[test]
fn more_components_than_were_measured_is_an_error() {
    let mut scratch = scratch(Labelling::scratch_bytes(5).max(Filter::scratch_bytes(4, 1)));
    let mask = list(&[1u8, 0, 1, 0, 1]);
    let found = Labelling::new(Connectivity::Faces).launch(mask.array(), &mut scratch).unwrap();
    let mut filter = |capacity| {
        Filter::default().largest(2).launch(&found.measure(capacity)?, &mut scratch)?.read_counts()
    };
    assert_eq!(filter(4).unwrap(), [2]);
    assert_fails_with(filter(2), "than were measured");
    assert_eq!(found.measure(4).unwrap().read().unwrap()[0].len(), 3);
    assert_fails_with(found.measure(2).unwrap().read(), "3 results, but room for only 2");
}
