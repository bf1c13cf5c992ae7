//! Components by flood fill.

use voxfeed::analysis::Connectivity;

use crate::reference::indices;

pub const CONNECTIVITIES: [Connectivity; 3] =
    [Connectivity::Faces, Connectivity::Edges, Connectivity::Corners];

/// Numbers the components of equal values other than 0, by their first voxel.
pub fn flood(shape: [usize; 3], values: &[u8], connectivity: Connectivity) -> Vec<u32> {
    let reach = 1 + CONNECTIVITIES.iter().position(|&it| it == connectivity).unwrap();
    let is_near = |step: &[usize; 3]| step.iter().filter(|&&along| along != 1).count() <= reach;
    let steps: Vec<_> = indices([3; 3]).filter(is_near).collect();
    let index = |[z, y, x]: [usize; 3]| (z * shape[1] + y) * shape[2] + x;
    let (mut labels, mut count) = (vec![0; values.len()], 0);
    for first in indices(shape) {
        let value = values[index(first)];
        if value == 0 || labels[index(first)] != 0 {
            continue;
        }
        count += 1;
        labels[index(first)] = count;
        let mut pending = vec![first];
        while let Some(voxel) = pending.pop() {
            for step in &steps {
                let next = [0, 1, 2].map(|axis| (voxel[axis] + step[axis]).wrapping_sub(1));
                let is_inside = (0..3).all(|axis| next[axis] < shape[axis]);
                if is_inside && values[index(next)] == value && labels[index(next)] == 0 {
                    labels[index(next)] = count;
                    pending.push(next);
                }
            }
        }
    }
    labels
}

/// One path that fills every other row of every other slice.
pub fn serpentine(shape @ [_, height, width]: [usize; 3]) -> Vec<u8> {
    let is_set = |[z, y, x]: [usize; 3]| match (z % 2, y % 2) {
        (0, 0) => true,
        (0, _) => x == if y % 4 == 1 { width - 1 } else { 0 },
        _ => x == 0 && y == if z % 4 == 1 { (height - 1) / 2 * 2 } else { 0 },
    };
    indices(shape).map(|voxel| u8::from(is_set(voxel))).collect()
}

#[test]
fn the_flood_follows_the_connectivity_and_the_values() {
    let values = [1, 0, 0, 0, 0, 2, 0, 1, 0, 0, 0, 2];
    let labels = CONNECTIVITIES.map(|connectivity| flood([2, 2, 3], &values, connectivity));
    assert_eq!(labels[0], [1, 0, 0, 0, 0, 2, 0, 3, 0, 0, 0, 2]);
    assert_eq!(labels[1], [1, 0, 0, 0, 0, 2, 0, 1, 0, 0, 0, 2]);
    let corners = CONNECTIVITIES.map(|it| flood([2; 3], &[1, 0, 0, 0, 0, 0, 0, 1], it)[7]);
    assert_eq!(corners, [2, 2, 1]);
}
