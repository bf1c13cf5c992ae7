//! A union-find without locks, which any number of units may use at once.
//!
//! A parent is never greater than its child, and only ever falls. So every walk ends, and a set's
//! root is its least node, in whatever order the joins happen.

use cubecl::prelude::*;

use crate::DeviceArray;

#[derive(CubeType, CubeLaunch)]
pub(super) struct Forest {
    parents: Box<[Atomic<u32>]>,
    stride: u32,
    #[cube(comptime)]
    is_interleaved: bool,
}

impl Forest {
    /// A forest that keeps node `i` at index `i`.
    pub fn flat(parents: &DeviceArray) -> ForestLaunch {
        ForestLaunch::new(parents.arg(), 0, false)
    }

    /// A forest that keeps its nodes where [`interleave`] says.
    pub fn interleaved(parents: &DeviceArray) -> ForestLaunch {
        ForestLaunch::new(parents.arg(), (parents.len() / 32) as u32, true)
    }
}

/// Puts the first nodes of all groups of 32 together, then the second, and so on. Most groups use
/// only their first few, and so most of the memory is never touched.
#[cube]
pub(super) fn interleave(node: u32, groups: u32) -> usize {
    (node % 32 * groups + node / 32) as usize
}

#[cube]
impl Forest {
    fn place(&self, node: u32) -> usize {
        if comptime!(self.is_interleaved) { interleave(node, self.stride) } else { node as usize }
    }

    pub fn parent(&self, node: u32) -> u32 {
        self.parents[self.place(node)].load()
    }

    /// Sets the parent of a node that no other unit uses yet.
    pub fn set_parent(&self, node: u32, parent: u32) {
        self.parents[self.place(node)].store(parent);
    }

    /// The current root of `start`. Each node on the way is hung from its grandparent.
    fn find(&self, start: u32) -> u32 {
        let mut node = start;
        let mut parent = self.parent(node);
        while parent != node {
            let grandparent = self.parent(parent);
            if grandparent != parent {
                self.parents[self.place(node)].fetch_min(grandparent);
            }
            node = parent;
            parent = grandparent;
        }
        node
    }

    pub fn join(&self, one: u32, other: u32) {
        let mut a = one;
        let mut b = other;
        while a != b {
            let (root_a, root_b) = (self.find(a), self.find(b));
            let high = root_a.max(root_b);
            a = root_a.min(root_b);
            b = a;
            if high != a {
                // If another unit has just given it a parent, that parent is still to be joined.
                let parent = self.parents[self.place(high)].fetch_min(a);
                b = select(parent == high, a, parent);
            }
        }
    }

    /// Once all joins are done, hangs `count` nodes from `32 · group` on from their roots. It gives
    /// a bit for each that is a root.
    pub fn flatten(&self, group: u32, count: u32) -> u32 {
        let mut roots = 0u32;
        for bit in 0..count {
            let node = 32 * group + bit;
            let root = self.find(node);
            self.set_parent(node, root);
            roots |= u32::cast_from(root == node) << bit;
        }
        roots
    }
}
