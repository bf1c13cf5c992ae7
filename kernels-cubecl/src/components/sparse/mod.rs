//! Components of a sparse grid, from a union-find within each leaf and another between them.
//!
//! Each component of a single leaf gets a *slot*. Slots ascend by their first voxel in the C order
//! of the whole grid, so a component's least slot holds its first voxel, and ranks it.

mod measure;
mod square;

use cubecl::prelude::*;
pub(super) use measure::measure_sparse;
use square::{column, pop_first, run_starts, shifted};

use super::{Components, Connectivity, forest::Forest};
use crate::{
    DeviceArray, Result, Scratch,
    math::bits::{RankedBits, pop_lowest},
    memory::Needs,
    scan::{rank_bits, status_words},
    sparse::{
        SparseGrid,
        leaves::{AXIS_BITS, AXIS_LEN, LEAF_WORDS, Leaves, along, key_at},
    },
    walk::{items, spread},
};

/// The near and the far face along z, then y, then x.
const FACES: u32 = 6;

impl SparseGrid {
    /// The bytes of scratch that [`label`](Self::label) needs: 4.25 for each active voxel, and 176
    /// for each leaf.
    pub fn label_scratch_bytes(&self) -> usize {
        self.needs().bytes()
    }

    /// Finds the connected components of the active voxels.
    ///
    /// # Errors
    ///
    /// If the scratch is too small.
    pub fn label(&self, connectivity: Connectivity, scratch: &mut Scratch) -> Result<Components> {
        let (client, reach) = (self.client(), connectivity.reach());
        let [faces, firsts, first_ranks, parents, roots, root_ranks] =
            scratch.split(client, self.needs())?;
        let (labels, offsets) =
            (DeviceArray::list(client, self.active_voxels())?, DeviceArray::list(client, 2)?);
        let (cubes, units) = spread(client, self.leaves());

        // SAFETY: each leaf has its faces and a byte of `firsts` for each row. Each active voxel has
        // a label, and there are no more slots than active voxels.
        unsafe {
            let voxels = Forest::flat(&labels);
            join_within::launch_unchecked(
                client,
                cubes.clone(),
                units,
                self.arg(),
                voxels,
                firsts.arg(),
                faces.arg(),
                reach,
            );
            let (firsts, slots) = rank_bits(&firsts, &first_ranks, scratch)?;
            assign_slots::launch_unchecked(
                client,
                cubes.clone(),
                units,
                self.arg(),
                firsts(),
                labels.arg(),
                parents.arg(),
            );
            let forest = || Forest::flat(&parents);
            join_between::launch_unchecked(
                client,
                cubes,
                units,
                self.arg(),
                faces.arg(),
                labels.arg(),
                forest(),
                reach,
            );

            let (cubes, words) = (spread(client, roots.len()).0, roots.len() as u32);
            flatten::launch_unchecked(
                client,
                cubes,
                units,
                forest(),
                slots.array().arg(),
                roots.arg(),
                words,
            );
            let (roots, count) = rank_bits(&roots, &root_ranks, scratch)?;
            number::launch_unchecked(
                client,
                spread(client, self.active_voxels()).0,
                units,
                parents.arg(),
                roots(),
                count.array().arg(),
                labels.arg(),
                offsets.arg(),
                self.active_voxels() as u32,
            );
        }
        Ok(Components { labels, offsets, grid: Some(self.clone()) })
    }

    fn needs(&self) -> Needs<6> {
        let (faces, masks) =
            (2 * FACES as usize * self.leaves(), LEAF_WORDS as usize * self.leaves());
        let roots = self.active_voxels().div_ceil(32);
        Needs {
            status_words: status_words(masks),
            lists: [faces, masks, masks, self.active_voxels(), roots, roots],
        }
    }
}

/// Where a leaf's rows of 8 voxels come, among the rows of all leaves in the grid's C order.
#[derive(CubeType)]
struct LeafRows {
    first: u32,
    z_step: u32,
    y_step: u32,
}

#[cube]
impl LeafRows {
    fn of(leaves: &Leaves, leaf: u32) -> LeafRows {
        let key = leaves.keys[leaf as usize];
        let (slab, slab_len) = leaves_like(leaves, key, comptime!(2 * AXIS_BITS));
        let (line, line_len) = leaves_like(leaves, key, AXIS_BITS);
        LeafRows {
            first: 64 * slab + 8 * (line - slab) + leaf - line,
            z_step: 8 * slab_len,
            y_step: line_len,
        }
    }

    fn number(&self, z: u32, y: u32) -> u32 {
        self.first + z * self.z_step + y * self.y_step
    }
}

/// The first of the leaves whose keys differ from `key` only in the low `bits`, and their number.
#[cube]
fn leaves_like(leaves: &Leaves, key: u64, #[comptime] bits: u64) -> (u32, u32) {
    let first = leaves.before(key >> bits << bits);
    (first, leaves.before(((key >> bits) + 1) << bits) - first)
}

/// Step `number` of the 27 in C order. The first 13 lead to earlier neighbours.
#[cube]
fn step(number: u32) -> (i32, i32, i32) {
    ((number / 9) as i32 - 1, (number / 3 % 3) as i32 - 1, (number % 3) as i32 - 1)
}

#[cube]
fn moved(at: u32, by: i32) -> u32 {
    at + u32::reinterpret(by)
}

/// Joins the voxels of each leaf. It marks each component's first in `firsts`, and keeps the faces.
#[cube(launch_unchecked)]
fn join_within(
    leaves: &Leaves,
    voxels: &Forest,
    firsts: &mut [u8],
    faces: &mut [u64],
    #[comptime] reach: u32,
) {
    for leaf in items(leaves.len) {
        for z in 0..8u32 {
            join_slice(leaves, voxels, leaf, z, reach);
        }
        let rows = LeafRows::of(leaves, leaf);
        for row in 0..64u32 {
            let mut pending =
                run_starts(leaves.slice(leaf, row / 8)) & (0xff << (row % 8 * 8) as u64);
            let mut roots = 0u32;
            while pending != 0 {
                let bit = pop_first(&mut pending);
                let voxel = leaves.index(leaf, row / 8 * 64 + bit);
                roots |= u32::cast_from(voxels.parent(voxel) == voxel) << (bit % 8);
            }
            firsts[rows.number(row / 8, row % 8) as usize] = roots as u8;
        }
        #[unroll]
        for side in 0..2u32 {
            let depth = 7 * side;
            let mut across_y = 0u64;
            let mut across_x = 0u64;
            for z in 0..8u32 {
                let slice = leaves.slice(leaf, z);
                across_y |= ((slice >> (8 * depth) as u64) & 0xff) << (8 * z) as u64;
                across_x |= column(slice, depth) << (8 * z) as u64;
            }
            let at = (leaf * FACES + side) as usize;
            faces[at] = leaves.slice(leaf, depth);
            faces[at + 2] = across_y;
            faces[at + 4] = across_x;
        }
    }
}

#[cube]
fn join_slice(leaves: &Leaves, voxels: &Forest, leaf: u32, z: u32, #[comptime] reach: u32) {
    let (own, first) = (leaves.slice(leaf, z), leaves.index(leaf, 64 * z));
    let mut pending = own;
    let mut run_start = first;
    for voxel in first..first + own.count_ones() {
        let starts_run = (run_starts(own) >> pop_first(&mut pending) as u64) & 1 != 0;
        run_start = select(starts_run, voxel, run_start);
        voxels.set_parent(voxel, run_start);
    }
    // The thirteenth step, along x, is the runs'.
    for number in select(z == 0, 9u32, 0u32)..12u32 {
        let (dz, dy, dx) = step(number);
        if (dz.abs() + dy.abs() + dx.abs()) as u32 <= reach {
            let mut pairs = run_starts(own & shifted(leaves.slice(leaf, moved(z, dz)), dy, dx));
            while pairs != 0 {
                let bit = 64 * z + pop_first(&mut pairs);
                voxels.join(
                    leaves.index(leaf, bit),
                    leaves.index(leaf, moved(bit, 64 * dz + 8 * dy + dx)),
                );
            }
        }
    }
}

/// Replaces each voxel's parent with its slot, and makes each slot a root.
#[cube(launch_unchecked)]
fn assign_slots(leaves: &Leaves, firsts: &RankedBits, labels: &mut [u32], parents: &mut [u32]) {
    for leaf in items(leaves.len) {
        let rows = LeafRows::of(leaves, leaf);
        let mut voxel = leaves.index(leaf, 0u32);
        for word in 0..LEAF_WORDS {
            let mut pending = leaves.word(leaf, word);
            while pending != 0 {
                let bit = 32 * word + pop_lowest(&mut pending);
                let parent = labels[voxel as usize];
                if parent == voxel {
                    let row = rows.number(bit / 64, bit / 8 % 8);
                    let slot = firsts.rank(row / 4, row % 4 * 8 + bit % 8);
                    labels[voxel as usize] = slot;
                    parents[slot as usize] = slot;
                } else {
                    // A parent comes earlier, and so has its slot.
                    labels[voxel as usize] = labels[parent as usize];
                }
                voxel += 1;
            }
        }
    }
}

#[cube(launch_unchecked)]
fn join_between(
    leaves: &Leaves,
    faces: &[u64],
    slots: &[u32],
    forest: &Forest,
    #[comptime] reach: u32,
) {
    for leaf in items(leaves.len) {
        let key = leaves.keys[leaf as usize];
        for number in 0..13u32 {
            // An earlier leaf lies behind the near face of the first axis along which it differs.
            let (dz, dy, dx) = step(number);
            let axis = select(dz != 0, 0u32, select(dy != 0, 1u32, 2u32));
            let (leaf_du, leaf_dv) = (select(dz != 0, dy, 0), select(axis == 2, 0, dx));
            let near = faces[(leaf * FACES + 2 * axis) as usize];
            let (z, y) = (moved(along(key, 0u64), dz), moved(along(key, 1u64), dy));
            let x = moved(along(key, 2u64), dx);
            let mut other = leaves.len;
            if near != 0
                && (dz.abs() + dy.abs() + dx.abs()) as u32 <= reach
                && (z | y | x) < AXIS_LEN
            {
                other = leaves.find(key_at(z, y, x));
            }
            for sideways in 0..select(other < leaves.len, 9u32, 0u32) {
                let (_, du, dv) = step(sideways);
                if (1 + du.abs() + dv.abs()) as u32 <= reach {
                    let (du, dv) = (du - 8 * leaf_du, dv - 8 * leaf_dv);
                    let far = faces[(other * FACES + 2 * axis + 1) as usize];
                    let touching = near & shifted(far, du, dv);
                    // Pairs side by side would join the same two slots.
                    let mut pairs = run_starts(touching) & !(touching << 8);
                    while pairs != 0 {
                        let place = pop_first(&mut pairs);
                        let here = leaves.index(leaf, on_face(axis, 0u32, place));
                        let there =
                            leaves.index(other, on_face(axis, 7u32, moved(place, 8 * du + dv)));
                        forest.join(slots[here as usize], slots[there as usize]);
                    }
                }
            }
        }
    }
}

/// The leaf's bit for `place` in the square at `depth` along `axis`.
#[cube]
fn on_face(axis: u32, depth: u32, place: u32) -> u32 {
    let across_y = place / 8 * 64 + 8 * depth + place % 8;
    select(axis == 0, 64 * depth + place, select(axis == 1, across_y, 8 * place + depth))
}

#[cube(launch_unchecked)]
fn flatten(forest: &Forest, slots: &[u32], roots: &mut [u32], words: u32) {
    for word in items(words) {
        let rest = slots[0] - slots[0].min(32 * word);
        roots[word as usize] = forest.flatten(word, rest.min(32));
    }
}

#[cube(launch_unchecked)]
fn number(
    parents: &[u32],
    roots: &RankedBits,
    count: &[u32],
    labels: &mut [u32],
    offsets: &mut [u32],
    len: u32,
) {
    for voxel in items(len) {
        let root = parents[labels[voxel as usize] as usize];
        labels[voxel as usize] = roots.rank(root / 32, root % 32) + 1;
    }
    for end in items(2u32) {
        offsets[end as usize] = end * count[0];
    }
}
