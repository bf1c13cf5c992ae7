//! Collects leaves. The host sorts their keys, and the device sets their bits.

use cubecl::{
    ir::{IntKind, UIntKind},
    prelude::*,
};
use rustc_hash::FxHashSet;

use super::{
    SparseGrid,
    leaves::{BIAS, LEAF_WORDS, biased, bit_at, key_at},
};
use crate::{
    DeviceArray, Error, Result, Scratch, Selection, clear,
    math::{
        bits::{low_bits, mask_words, window},
        search::count_less,
    },
    memory::{MAX_ELEMENTS, Needs},
    scan::{self, status_words},
    walk::{items, spread},
};

/// So that 32 bits can number the rows of all leaves.
const MAX_LEAVES: usize = (1 << 26) - 1;

/// Builds a [`SparseGrid`] from parts, which may overlap.
///
/// A grid's size depends on the data. So unlike a launcher, each call here may wait for the device.
pub struct SparseGridBuilder {
    client: Client,
    parts: Vec<LeafSet>,
    leaves: usize,
}

struct LeafSet {
    keys: Vec<u64>,
    masks: DeviceArray,
}

impl SparseGridBuilder {
    pub(super) fn new(client: &Client) -> Self {
        Self { client: client.clone(), parts: Vec::new(), leaves: 0 }
    }

    /// Activates the voxels at these ZYX coordinates.
    ///
    /// # Errors
    ///
    /// If a coordinate is not from −2^23 to 2^23 − 1, or the parts have more than 2^26 − 1 leaves
    /// together.
    pub fn add_voxels(&mut self, voxels: &[[i32; 3]]) -> Result<()> {
        let key = |voxel: &[i32; 3]| {
            biased(voxel.map(i64::from)).map(|[z, y, x]| key_at(z / 8, y / 8, x / 8))
        };
        let keys = sorted(voxels.iter().map(key).collect::<Result<_>>()?);
        let (client, shape) = (&self.client, [1, 1, 1, voxels.len(), 3]);
        let bytes = bytemuck::cast_slice(voxels);
        let coordinates = DeviceArray::upload(client, ElemType::Int(IntKind::I32), shape, bytes)?;
        let (uploaded, masks) = empty_leaves(client, &keys)?;
        let (cubes, units) = spread(client, voxels.len());
        // SAFETY: each voxel's key is among the keys, and each key has a mask.
        unsafe {
            set_voxels::launch_unchecked(
                client,
                cubes,
                units,
                coordinates.arg(),
                voxels.len() as u32,
                uploaded.arg(),
                keys.len() as u32,
                masks.arg(),
            );
        }
        self.push(LeafSet { keys, masks })
    }

    /// Activates the selected voxels of a batch of boxes, `[N, 1, Z, Y, X]`, that start at these
    /// ZYX `origins`.
    ///
    /// # Errors
    ///
    /// If there is not one origin of multiples of 8 for each box, a box is out of the grid's range,
    /// the selection does not suit `values`, or the parts have more than 2^26 − 1 leaves together.
    pub fn add_boxes(
        &mut self,
        values: &DeviceArray,
        selection: Selection,
        origins: &[[i32; 3]],
    ) -> Result<()> {
        let (client, [_, _, lengths @ ..]) = (&self.client, values.shape());
        let [depth, height, width] = lengths;
        values.expect_shape("a batch of boxes", [origins.len(), 1, depth, height, width])?;
        values.expect_on("a batch of boxes", client)?;
        if let Some(origin) = origins.iter().find(|origin| origin.iter().any(|at| at % 8 != 0)) {
            return Err(Error::Mismatch(format!("a box starts at multiples of 8, not {origin:?}")));
        }
        if values.is_empty() {
            return Ok(());
        }
        let corner = |origin: &[i32; 3]| {
            biased([0, 1, 2].map(|axis| i64::from(origin[axis]) + lengths[axis] as i64 - 1))?;
            biased(origin.map(i64::from))
        };
        let corners: Vec<_> = origins.iter().map(corner).collect::<Result<_>>()?;

        let [slices, rows, columns] = lengths.map(|length| length.div_ceil(8) as u32);
        let count = origins.len() * (slices * rows * columns) as usize;
        let needs = || Needs {
            status_words: status_words(count + 1),
            lists: [mask_words(values.len()), count, count],
        };
        let mut scratch = Scratch::new(client, needs().bytes())?;
        let [voxels, flags, occupied] = scratch.split(client, needs())?;
        selection.pack(values, &voxels)?;
        let boxes = || BoxesLaunch::new(voxels.arg(), depth as u32, height as u32, width as u32);
        let (cubes, units) = spread(client, count);
        // SAFETY: there is a flag for each leaf of each box.
        unsafe {
            flag_leaves::launch_unchecked(
                client,
                cubes.clone(),
                units,
                boxes(),
                flags.arg(),
                count as u32,
            );
        }
        // The scan's tile status lies before the lists, where the split has made room for it.
        let len = scan::compact(&flags, Selection::NonZero, &occupied, &mut scratch)?.read()?;
        let masks = DeviceArray::list(client, len * LEAF_WORDS as usize)?;
        // SAFETY: the first `len` of `occupied` are leaves of the boxes, and each has a mask.
        unsafe {
            copy_leaves::launch_unchecked(
                client,
                cubes,
                units,
                boxes(),
                occupied.arg(),
                masks.arg(),
                len as u32,
            );
        }
        let key = |leaf: u32| {
            let (row, slice) = (leaf / columns, leaf / columns / rows);
            let [z, y, x] = corners[(slice / slices) as usize].map(|at| at / 8);
            key_at(z + slice % slices, y + row % rows, x + leaf % columns)
        };
        let keys = occupied.prefix([1, 1, 1, 1, len])?.to_vec()?.into_iter().map(key).collect();
        self.push(LeafSet { keys, masks })
    }

    fn push(&mut self, part: LeafSet) -> Result<()> {
        check_leaves(self.leaves + part.keys.len())?;
        self.leaves += part.keys.len();
        self.parts.extend((!part.keys.is_empty()).then_some(part));
        Ok(())
    }

    /// Merges the parts into a grid.
    ///
    /// # Errors
    ///
    /// If it has more than 2^31 active voxels, or the device has failed.
    pub fn build(self) -> Result<SparseGrid> {
        let client = &self.client;
        let all_keys = sorted(self.parts.iter().flat_map(|part| &part.keys).copied().collect());
        let (keys, masks) = empty_leaves(client, &all_keys)?;
        for part in self.parts {
            let (cubes, units) = spread(client, part.keys.len());
            // SAFETY: each of the part's keys has a mask, and is among the keys of the whole.
            unsafe {
                merge::launch_unchecked(
                    client,
                    cubes,
                    units,
                    upload_keys(client, &part.keys)?.arg(),
                    part.masks.arg(),
                    part.keys.len() as u32,
                    keys.arg(),
                    keys.len() as u32,
                    masks.arg(),
                );
            }
        }
        let needs = || Needs { status_words: status_words(masks.len()), lists: [] };
        let (mut scratch, ranks) = (Scratch::new(client, needs().bytes())?, masks.empty_like()?);
        scratch.split(client, needs())?;
        match scan::rank_bits(&masks, &ranks, &mut scratch)?.1.read() {
            Ok(active @ ..=MAX_ELEMENTS) => Ok(SparseGrid { keys, masks, ranks, active }),
            Ok(_) | Err(Error::Overflow) => {
                Err(Error::Limit("a sparse grid has a limit of 2^31 active voxels".into()))
            }
            Err(error) => Err(error),
        }
    }
}

fn check_leaves(count: usize) -> Result<()> {
    if count > MAX_LEAVES {
        return Err(Error::Limit("a sparse grid has a limit of 2^26 − 1 leaves".into()));
    }
    Ok(())
}

fn sorted(keys: FxHashSet<u64>) -> Vec<u64> {
    let mut keys = Vec::from_iter(keys);
    keys.sort_unstable();
    keys
}

fn upload_keys(client: &Client, keys: &[u64]) -> Result<DeviceArray> {
    let (element, shape) = (ElemType::UInt(UIntKind::U64), [1, 1, 1, 1, keys.len()]);
    DeviceArray::upload(client, element, shape, bytemuck::cast_slice(keys))
}

/// The keys on the device, and a clear mask for each.
fn empty_leaves(client: &Client, keys: &[u64]) -> Result<(DeviceArray, DeviceArray)> {
    check_leaves(keys.len())?;
    let masks = DeviceArray::list(client, keys.len() * LEAF_WORDS as usize)?;
    clear(&masks);
    Ok((upload_keys(client, keys)?, masks))
}

#[cube(launch_unchecked)]
fn set_voxels(coordinates: &[i32], len: u32, keys: &[u64], leaves: u32, masks: &mut [Atomic<u32>]) {
    for voxel in items(len) {
        let z = u32::reinterpret(coordinates[3 * voxel as usize]) + BIAS;
        let y = u32::reinterpret(coordinates[3 * voxel as usize + 1]) + BIAS;
        let x = u32::reinterpret(coordinates[3 * voxel as usize + 2]) + BIAS;
        let (leaf, bit) =
            (count_less::<u64>(keys, leaves, key_at(z / 8, y / 8, x / 8)), bit_at(z, y, x));
        masks[(leaf * LEAF_WORDS + bit / 32) as usize].fetch_or(1 << (bit % 32));
    }
}

/// The mask of a batch of boxes. Their leaves are numbered in C order.
#[derive(CubeType, CubeLaunch)]
struct Boxes {
    voxels: Box<[u32]>,
    depth: u32,
    height: u32,
    width: u32,
}

#[cube]
impl Boxes {
    fn mask(&self, leaf: u32) -> Array<u32> {
        let (slices, rows, columns) =
            (self.depth.div_ceil(8), self.height.div_ceil(8), self.width.div_ceil(8));
        let (row, slice) = (leaf / columns, leaf / columns / rows);
        let (z, y, x) = (8 * (slice % slices), 8 * (row % rows), 8 * (leaf % columns));
        let first = ((slice / slices * self.depth + z) * self.height + y) * self.width + x;
        let inside = low_bits((self.width - x).min(8));
        let mut mask = Array::<u32>::new(comptime!(LEAF_WORDS as usize));
        for word in 0..LEAF_WORDS {
            let mut bits = 0u32;
            #[unroll]
            for byte in 0..4u32 {
                let (dz, dy) = (word / 2, word % 2 * 4 + byte);
                if z + dz < self.depth && y + dy < self.height {
                    let at = first + (dz * self.height + dy) * self.width;
                    bits |= (window(&self.voxels, at) & inside) << (8 * byte);
                }
            }
            mask[word as usize] = bits;
        }
        mask
    }
}

#[cube(launch_unchecked)]
fn flag_leaves(boxes: &Boxes, flags: &mut [u32], len: u32) {
    for leaf in items(len) {
        let mask = boxes.mask(leaf);
        let mut any = 0u32;
        for word in 0..LEAF_WORDS {
            any |= mask[word as usize];
        }
        flags[leaf as usize] = any;
    }
}

#[cube(launch_unchecked)]
fn copy_leaves(boxes: &Boxes, leaves: &[u32], masks: &mut [u32], len: u32) {
    for number in items(len) {
        let mask = boxes.mask(leaves[number as usize]);
        for word in 0..LEAF_WORDS {
            masks[(number * LEAF_WORDS + word) as usize] = mask[word as usize];
        }
    }
}

#[cube(launch_unchecked)]
fn merge(
    part_keys: &[u64],
    part_masks: &[u32],
    len: u32,
    keys: &[u64],
    leaves: u32,
    masks: &mut [Atomic<u32>],
) {
    for number in items(len) {
        let leaf = count_less::<u64>(keys, leaves, part_keys[number as usize]);
        for word in 0..LEAF_WORDS {
            let bits = part_masks[(number * LEAF_WORDS + word) as usize];
            masks[(leaf * LEAF_WORDS + word) as usize].fetch_or(bits);
        }
    }
}
