//! Copies boxes of voxels out of decoded chunks, into an image or the pages of a brick pool.

use cubecl::{ir::UIntKind, prelude::*};

use super::check_ranges;
use crate::{
    DeviceArray, Error, Result,
    memory::Buffer,
    sample::{BrickPool, PAGE_BYTES, Segments},
    walk::{cube, plane},
};

const FIELDS: usize = 10;
const FILL: u32 = 0;
const LITTLE_ENDIAN: u32 = 1;
const BIG_ENDIAN: u32 = 2;

/// Where the voxels of a [`BoxCopy`] come from.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "the variant explains its fields")]
pub enum Origin {
    /// Every voxel has the fill value.
    Fill,
    /// The voxels lie in the decoded bytes. The first one's index and the ZYX strides count voxels.
    Chunk { first: usize, strides: [usize; 3], big_endian: bool },
}

/// The copy of a box of one channel. A cube takes each, so a launch is best made of many.
#[derive(Clone, Copy, Debug)]
pub struct BoxCopy {
    origin: Origin,
    first: usize,
    shape: [usize; 3],
}

impl BoxCopy {
    /// A box of ZYX `shape`, whose first voxel has the index `first` in the destination.
    pub fn new(origin: Origin, first: usize, shape: [usize; 3]) -> Self {
        Self { origin, first, shape }
    }

    /// One past the last index of the box, if it starts at `first`.
    fn end(&self, first: usize, strides: [usize; 3]) -> usize {
        let reach = |axis: usize| (self.shape[axis] - 1).saturating_mul(strides[axis]);
        (0..3).map(reach).fold(first.saturating_add(1), usize::saturating_add)
    }

    fn fields(&self) -> [u32; FIELDS] {
        let (kind, from, [slice, row, column]) = match self.origin {
            Origin::Fill => (FILL, 0, [0; 3]),
            Origin::Chunk { first, strides, big_endian } => {
                (if big_endian { BIG_ENDIAN } else { LITTLE_ENDIAN }, first, strides)
            }
        };
        let ([depth, height, width], to) = (self.shape, self.first);
        [kind as usize, from, slice, row, column, depth, height, width, to, to >> 32]
            .map(|field| field as u32)
    }
}

/// A buffer that boxes are copied to, with the lengths of its rows and slices.
#[derive(Clone, Copy)]
pub struct Destination<'a> {
    memory: Memory<'a>,
    strides: [usize; 3],
}

#[derive(Clone, Copy)]
enum Memory<'a> {
    Array(&'a Buffer),
    Pool(&'a Segments),
}

impl<'a> Destination<'a> {
    /// An array as a destination, with its own rows and slices.
    pub fn array(array: &'a DeviceArray) -> Self {
        let [.., height, width] = array.shape();
        Self { memory: Memory::Array(array.buffer()), strides: [height * width, width, 1] }
    }

    /// A pool as a destination, whose pages hold bricks of these ZYX lengths.
    pub fn pool(pool: &'a BrickPool, [_, height, width]: [usize; 3]) -> Self {
        Self { memory: Memory::Pool(&pool.segments), strides: [height * width, width, 1] }
    }

    fn buffer(&self) -> &Buffer {
        match self.memory {
            Memory::Array(buffer) => buffer,
            Memory::Pool(segments) => segments.first(),
        }
    }

    /// `copy` as the kernel takes it, if it lies in the array or in one page of the pool.
    fn locate(&self, copy: &BoxCopy, voxel_size: usize) -> Result<BoxCopy> {
        let (start, first, voxels) = match self.memory {
            Memory::Array(buffer) => (0, copy.first, buffer.len() / voxel_size),
            Memory::Pool(segments) => {
                let voxels = PAGE_BYTES / voxel_size;
                let page = u32::try_from(copy.first / voxels).unwrap_or(u32::MAX);
                (segments.locate(&[page])?[0] as usize * voxels, copy.first % voxels, voxels)
            }
        };
        if copy.end(first, self.strides) > voxels {
            return Err(Error::Mismatch(format!("{copy:?} is not within {voxels} voxels")));
        }
        Ok(BoxCopy { first: start + first, ..*copy })
    }
}

/// Copies `boxes` from the decoded `bytes` to `destination`. A voxel has as many bytes as `fill`,
/// which is the fill value.
///
/// # Errors
///
/// If a voxel has not 1, 2, 4 or 8 bytes, a box does not lie in both buffers, these share memory,
/// or the launch fails.
pub fn place(
    bytes: &DeviceArray,
    boxes: &[BoxCopy],
    fill: &[u8],
    destination: &Destination,
) -> Result<()> {
    let size = fill.len();
    let voxel = ElemType::UInt(match size {
        1 => UIntKind::U8,
        2 => UIntKind::U16,
        4 => UIntKind::U32,
        8 => UIntKind::U64,
        _ => return Err(Error::Mismatch(format!("no voxel has {size} bytes"))),
    });
    let buffer = destination.buffer();
    if !buffer.is_on(bytes.client()) || buffer.overlaps(bytes.buffer()) {
        return Err(Error::Mismatch(
            "decoded bytes need a destination on their device that shares no memory with them"
                .into(),
        ));
    }
    let mut table = Vec::with_capacity(boxes.len() * FIELDS);
    for copy in boxes.iter().filter(|copy| !copy.shape.contains(&0)) {
        let [depth, height, width] = copy.shape;
        DeviceArray::checked_len([1, 1, depth, height, width])?;
        let copy = destination.locate(copy, size)?;
        if let Origin::Chunk { first, strides, .. } = copy.origin {
            check_ranges(bytes, Some(0..copy.end(first, strides).saturating_mul(size)))?;
        }
        table.extend(copy.fields());
    }
    let (client, count) = (bytes.client(), table.len() / FIELDS);
    if count == 0 {
        return Ok(());
    }
    let table = DeviceArray::upload_list(client, &table)?;
    let fill = fill.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte));
    let (cubes, units) = cube::geometry(client, count);
    // SAFETY: each copy was checked to lie in `bytes` and in the destination.
    unsafe {
        let (address_type, voxels) = match destination.memory {
            Memory::Array(buffer) => (AddressType::from_len(buffer.len() / size), buffer.arg(size)),
            Memory::Pool(segments) => (segments.address_type(size), segments.arg(size)),
        };
        copy_boxes::launch_unchecked(
            client,
            cubes,
            units,
            address_type,
            bytes.arg(),
            table.arg(),
            voxels,
            count as u32,
            destination.strides[0] as u32,
            destination.strides[1] as u32,
            fill,
            size as u32,
            voxel,
        );
    }
    // A launch that failed must not leave its bricks in the cache.
    Ok(client.check([buffer.handle()])?)
}

#[cube(launch_unchecked, address_type = "dynamic")]
#[allow(clippy::too_many_arguments, reason = "they are the kernel's")]
fn copy_boxes<T: Int>(
    bytes: &[u8],
    table: &[u32],
    destination: &mut [T],
    count: u32,
    slice_stride: u32,
    row_stride: u32,
    fill: u64,
    #[comptime] size: u32,
    #[define(T)] _voxel: ElemType,
) {
    for number in cube::tasks(count) {
        let fields = number as usize * FIELDS;
        let (kind, from) = (table[fields], table[fields + 1]);
        let (per_slice, per_row, per_column) =
            (table[fields + 2], table[fields + 3], table[fields + 4]);
        let (depth, height, width) = (table[fields + 5], table[fields + 6], table[fields + 7]);
        let to = (((table[fields + 9] as u64) << 32) | (table[fields + 8] as u64)) as usize;
        for row in cube::share_by_planes(depth * height) {
            let (z, y) = (row / height, row % height);
            let from_row = from + z * per_slice + y * per_row;
            let to_row = to + z as usize * slice_stride as usize + y as usize * row_stride as usize;
            for x in plane::share(width) {
                let mut voxel = fill;
                if kind != FILL {
                    voxel = load(bytes, from_row + x * per_column, kind == BIG_ENDIAN, size);
                }
                destination[to_row + x as usize] = T::cast_from(voxel);
            }
        }
    }
}

#[cube]
fn load(bytes: &[u8], index: u32, big_endian: bool, #[comptime] size: u32) -> u64 {
    let mut voxel = 0u64;
    #[unroll]
    for rank in 0..size {
        let place = select(big_endian, comptime!(size - 1 - rank), comptime!(rank));
        voxel |= (bytes[(index * size + place) as usize] as u64) << comptime!(8 * rank as u64);
    }
    voxel
}
