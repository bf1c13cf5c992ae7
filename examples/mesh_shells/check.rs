//! The same components from a plain union-find on the host.

use std::collections::HashMap;

use itertools::{Itertools, iproduct};
use voxfeed::analysis::Connectivity;

/// Each voxel's id. Ids follow the components' first voxels in C order.
pub fn label(voxels: &[[i32; 3]], connectivity: Connectivity) -> Vec<u32> {
    let reach = match connectivity {
        Connectivity::Faces => 1,
        Connectivity::Edges => 2,
        Connectivity::Corners => 3,
    };
    let earlier = iproduct!(-1..=1i32, -1..=1i32, -1..=1i32).take(13);
    let steps = earlier.filter(|(z, y, x)| z.abs() + y.abs() + x.abs() <= reach).collect_vec();
    let sorted = voxels.iter().copied().sorted().collect_vec();
    let numbers: HashMap<_, _> = sorted.iter().copied().zip(0..).collect();

    let mut parents = (0..voxels.len()).collect_vec();
    for ((number, &[z, y, x]), (dz, dy, dx)) in iproduct!(sorted.iter().enumerate(), &steps) {
        if let Some(&other) = numbers.get(&[z + dz, y + dy, x + dx]) {
            let (a, b) = (root(&mut parents, number), root(&mut parents, other));
            parents[a.max(b)] = a.min(b);
        }
    }
    let roots = (0..voxels.len()).filter(|&node| parents[node] == node).collect_vec();
    let id = |voxel| {
        let root = root(&mut parents, numbers[voxel]);
        roots.partition_point(|&other| other <= root) as u32
    };
    voxels.iter().map(id).collect()
}

fn root(parents: &mut [usize], mut node: usize) -> usize {
    while parents[node] != node {
        parents[node] = parents[parents[node]];
        node = parents[node];
    }
    node
}
