//! Where a dataset's chunks are stored. The index is read a page at a time, and only where chunks are needed.

use std::{collections::HashSet, sync::Arc, thread};

use bytemuck::{Pod, Zeroable};
use bytes::Bytes;
use futures::channel::oneshot;
use hdf5_reader::{
    Dataset, Storage,
    btree_v1::{BTreeV1Key, BTreeV1Node},
    chunk_index::{self, ChunkEntry},
    extensible_array, fixed_array,
    io::Cursor,
    messages::layout::ChunkIndexing,
};
use itertools::{Itertools, izip};

use super::file::{Addresses, Hdf5File};
use crate::{
    DataType, Error, ErrorKind, Result, array::axes::c_strides, limits::checked_chunk_bytes,
    source::Indices, store::Location,
};

/// The chunks of a page follow each other in the index, and fill about four leaves of a B-tree.
const PAGE_CHUNKS: u64 = 256;
/// hdf5-reader reads all of a version 2 B-tree for any page. Only datasets with two unlimited axes have one.
const LARGE_PAGE_CHUNKS: u64 = 1 << 20;
const UNLIMITED: u64 = u64::MAX;

pub(super) struct DatasetIndex {
    addresses: Addresses,
    address: u64,
    /// `None` for the B-tree of HDF5 before 1.10, which is still the default.
    kind: Option<ChunkIndexing>,
    lengths: Vec<u64>,
    /// How long the axes may grow. Some kinds of index have room for all those chunks.
    max_lengths: Vec<u64>,
    pub chunk_shape: Vec<u64>,
    chunk_bytes: usize,
    voxel_size: usize,
    /// In chunks.
    page_shape: Vec<u64>,
    /// Whether the chunks that reach over the edge are stored without their filters.
    has_plain_edges: bool,
}

/// Where a chunk is stored. A page is a list of these entries, for its chunks in C order.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Entry {
    pub start: u64,
    /// 0 for a chunk that was never written.
    pub len: u32,
    /// A bit for each filter that was not applied. HDF5 skips a compression that gains nothing.
    pub skipped: u32,
}

impl DatasetIndex {
    pub fn new(
        file: &Hdf5File,
        dataset: &Dataset,
        address: u64,
        sides: Vec<u32>,
        kind: Option<ChunkIndexing>,
        data_type: DataType,
    ) -> Result<Self> {
        let lengths = dataset.shape().to_vec();
        let max_lengths = dataset.max_dims().unwrap_or(&lengths).to_vec();
        // The size of a voxel may follow the sides.
        let chunk_shape = Vec::from_iter(sides.into_iter().take(lengths.len()).map(u64::from));
        let fits = chunk_shape.len() == lengths.len() && max_lengths.len() == lengths.len();
        if !fits
            || izip!(&lengths, &max_lengths, &chunk_shape)
                .any(|(len, max, &side)| side == 0 || len > max)
        {
            return Err(Error::corrupt(format!(
                "chunks of {chunk_shape:?} cannot make {lengths:?}"
            )));
        }
        let mut room = if matches!(kind, Some(ChunkIndexing::BTreeV2)) {
            LARGE_PAGE_CHUNKS
        } else {
            PAGE_CHUNKS
        };
        // An extensible array has its unlimited axis as the slowest.
        let is_slowest = |&axis: &usize| {
            matches!(kind, Some(ChunkIndexing::ExtensibleArray { .. }))
                && max_lengths[axis] == UNLIMITED
        };
        let mut page_shape = vec![1; lengths.len()];
        for axis in (0..lengths.len()).rev().sorted_by_key(is_slowest) {
            page_shape[axis] = lengths[axis].div_ceil(chunk_shape[axis]).clamp(1, room);
            room /= page_shape[axis];
        }
        let (addresses, chunk_bytes) =
            (file.addresses.clone(), checked_chunk_bytes(&chunk_shape, data_type)?);
        let has_plain_edges = kind.is_some() && has_plain_edges(file, dataset, chunk_shape[0])?;
        let voxel_size = data_type.size();
        Ok(Self {
            addresses,
            address,
            kind,
            lengths,
            max_lengths,
            chunk_shape,
            chunk_bytes,
            voxel_size,
            page_shape,
            has_plain_edges,
        })
    }

    pub fn file(&self) -> &Location {
        &self.addresses.location
    }

    /// The chunk at `position` in the grid of chunks, unless it was never written.
    pub async fn find(
        self: &Arc<Self>,
        position: &[u64],
        indices: Indices<'_>,
    ) -> Result<Option<Entry>> {
        let first =
            Vec::from_iter(position.iter().zip(&self.page_shape).map(|(at, side)| at - at % side));
        let name = first.iter().join(".");
        let page = indices
            .get_or_fetch(&name, Arc::clone(self).fetch_page(first))
            .await?
            .unwrap_or_default();
        let entry = &page[self.number_in_page(position.iter().copied()) * size_of::<Entry>()..];
        Ok(Some(bytemuck::pod_read_unaligned::<Entry>(&entry[..size_of::<Entry>()]))
            .filter(|it| it.len > 0))
    }

    fn number_in_page(&self, position: impl Iterator<Item = u64>) -> usize {
        let axes = izip!(position, &self.page_shape, c_strides(&self.page_shape));
        axes.map(|(at, side, stride)| (at % side) as usize * stride).sum()
    }

    /// hdf5-reader blocks while it reads, so anything but a local file gets a thread of its own.
    async fn fetch_page(self: Arc<Self>, first: Vec<u64>) -> Result<Option<Bytes>> {
        if self.file().as_path().is_some() {
            return self.read_page(&first).map(Some);
        }
        let (reply, page) = oneshot::channel();
        thread::Builder::new()
            .name("voxfeed-hdf5".into())
            .spawn(move || reply.send(self.read_page(&first)))?;
        page.await.map_err(|error| Error::caused_by(ErrorKind::Cancelled, error))?.map(Some)
    }

    /// The bytes of the entries of the page whose first chunk is at `first`.
    fn read_page(&self, first: &[u64]) -> Result<Bytes> {
        let last = izip!(first, &self.page_shape, &self.lengths, &self.chunk_shape);
        let last = Vec::from_iter(
            last.map(|(first, chunks, len, side)| (first + chunks).min(len.div_ceil(*side)) - 1),
        );
        let mut page = vec![Entry::default(); self.page_shape.iter().product::<u64>() as usize];
        for chunk in self.addresses.read(|bytes| self.chunks(bytes, first, &last))? {
            let axes = || chunk.offsets.iter().zip(&self.chunk_shape);
            // Some indices list no length for a chunk that has no filters.
            let len =
                u32::try_from(if chunk.size == 0 { self.chunk_bytes as u64 } else { chunk.size })
                    .ok();
            let is_on_grid = axes().len() == first.len() && axes().all(|(at, side)| at % side == 0);
            let len = len.filter(|_| is_on_grid).ok_or_else(|| {
                Error::corrupt(format!(
                    "its index lists {} bytes as a chunk at {:?}",
                    chunk.size, chunk.offsets
                ))
            })?;
            let position = || axes().map(|(at, side)| at / side);
            if izip!(position(), first, &last)
                .all(|(at, first, last)| (first..=last).contains(&&at))
            {
                let start = self.addresses.offset_of(chunk.address);
                let is_on_edge =
                    axes().zip(&self.lengths).any(|((at, side), len)| at + side > *len);
                let skipped =
                    if self.has_plain_edges && is_on_edge { u32::MAX } else { chunk.filter_mask };
                page[self.number_in_page(position())] = Entry { start, len, skipped };
            }
        }
        Ok(Bytes::copy_from_slice(bytemuck::cast_slice(&page)))
    }

    /// At least the chunks that exist in the box from `first` to `last`.
    fn chunks(&self, bytes: &dyn Storage, first: &[u64], last: &[u64]) -> Result<Vec<ChunkEntry>> {
        let Self { address, lengths, max_lengths, .. } = self;
        let (sides, bounds) =
            (Vec::from_iter(self.chunk_shape.iter().map(|&side| side as u32)), Some((first, last)));
        let [offset_size, length_size] = self.addresses.sizes;
        Ok(match &self.kind {
            _ if self.addresses.is_undefined(*address) => Vec::new(),
            None => self.chunks_in_b_tree(bytes, first, last)?,
            Some(ChunkIndexing::SingleChunk { filtered_size, filters }) => {
                vec![chunk_index::single_chunk_entry(
                    *address,
                    *filtered_size,
                    *filters,
                    lengths.len(),
                )]
            }
            Some(ChunkIndexing::Implicit) => chunk_index::collect_implicit_chunk_entries(
                *address,
                max_lengths,
                &sides,
                self.voxel_size,
                bounds,
                bytes.len(),
            )?,
            Some(ChunkIndexing::FixedArray { .. }) => {
                fixed_array::collect_fixed_array_chunk_entries_storage(
                    bytes,
                    *address,
                    offset_size,
                    length_size,
                    max_lengths,
                    &sides,
                    bounds,
                )?
            }
            Some(ChunkIndexing::ExtensibleArray { .. }) => {
                extensible_array::collect_extensible_array_chunk_entries_storage(
                    bytes,
                    *address,
                    offset_size,
                    length_size,
                    lengths,
                    Some(max_lengths),
                    &sides,
                    bounds,
                )?
            }
            Some(ChunkIndexing::BTreeV2) => chunk_index::collect_v2_chunk_entries_storage(
                bytes,
                *address,
                offset_size,
                length_size,
                lengths.len() as u32,
                &sides,
                bounds,
            )?,
        })
    }

    /// Descends only into the nodes whose keys reach into the box. hdf5-reader would read them all.
    fn chunks_in_b_tree(
        &self,
        bytes: &dyn Storage,
        first: &[u64],
        last: &[u64],
    ) -> Result<Vec<ChunkEntry>> {
        let rank = first.len();
        let in_voxels = |position: &[u64]| {
            Vec::from_iter(position.iter().zip(&self.chunk_shape).map(|(at, side)| at * side))
        };
        let (first, last) = (in_voxels(first), in_voxels(last));
        let (mut chunks, mut waiting, mut seen) = (Vec::new(), vec![self.address], HashSet::new());
        while let Some(address) = waiting.pop() {
            if !seen.insert(address) {
                return Err(Error::corrupt("its index of chunks leads in a circle"));
            }
            let node = self.b_tree_node(bytes, address)?;
            for (keys, &child) in node.keys.array_windows().zip(&node.children) {
                let [
                    BTreeV1Key::RawData { chunk_size, filter_mask, offsets },
                    BTreeV1Key::RawData { offsets: next, .. },
                ] = keys
                else {
                    return Err(Error::corrupt("its index of chunks leads into a group"));
                };
                if offsets >= next && next[..rank] != offsets[..rank] {
                    return Err(Error::corrupt("its index of chunks is out of order"));
                }
                match node.level {
                    _ if offsets[..rank] > last[..] || next[..rank] < first[..] => {}
                    0 => {
                        let (size, offsets) = (u64::from(*chunk_size), offsets[..rank].into());
                        chunks.push(ChunkEntry {
                            address: child,
                            size,
                            filter_mask: *filter_mask,
                            offsets,
                        });
                    }
                    _ => waiting.push(child),
                }
            }
        }
        Ok(chunks)
    }

    fn b_tree_node(&self, bytes: &dyn Storage, address: u64) -> Result<BTreeV1Node> {
        let ([offset_size, length_size], rank) = (self.addresses.sizes, self.lengths.len());
        // The number of children follows the signature, the type and the level. Then come the two siblings.
        let header = bytes.read_range(address, 8)?;
        let children = usize::from(u16::from_le_bytes([header[6], header[7]]));
        let key_bytes = 8 + 8 * (rank + 1);
        let len =
            header.len() + (2 + children) * usize::from(offset_size) + (children + 1) * key_bytes;
        let node = bytes.read_range(address, len)?;
        Ok(BTreeV1Node::parse(
            &mut Cursor::new(&node),
            offset_size,
            length_size,
            Some(rank as u32),
        )?)
    }
}

/// Reads a flag of the layout that hdf5-reader drops. The layout is among a header's first messages, and
/// is known by its start: its version, its class, the flags, its axes, the bytes of a side, and the first side.
fn has_plain_edges(file: &Hdf5File, dataset: &Dataset, first_side: u64) -> Result<bool> {
    const SEARCHED_BYTES: u64 = 4096;
    let bytes = file.file.storage();
    let len = bytes.len().saturating_sub(dataset.address()).min(SEARCHED_BYTES);
    let header = bytes.read_range(dataset.address(), len as usize)?;
    let flags = (0..header.len()).find_map(|at| match header[at..] {
        [4 | 5, 2, flags @ 0..=3, axes, width @ 1..=8, ref sides @ ..]
            if usize::from(axes) == dataset.ndim() + 1
                && sides.starts_with(&first_side.to_le_bytes()[..width.into()]) =>
        {
            Some(flags)
        }
        _ => None,
    });
    Ok(flags.is_some_and(|flags| flags & 1 == 1))
}
