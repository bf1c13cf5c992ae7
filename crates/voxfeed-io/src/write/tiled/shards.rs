//! The shards in a draft: their keys, which of them exist, and their bytes.

use std::collections::HashMap;

use itertools::Itertools;

use super::{
    Draft, Layout,
    store::{DraftStore, OUTPUT},
};
use crate::{
    Block, Error, Result,
    write::sharding::{self, ShardIndex},
};

/// Here an empty file stands for a shard of nothing but the fill value, which the output lacks.
const BLANK: &str = "blank";

/// The shards that a draft had when it was listed. Each is known by its key within the output.
#[derive(Default)]
pub(super) struct Inventory {
    is_blank: HashMap<String, bool>,
}

impl Inventory {
    pub fn of(store: &dyn DraftStore) -> Result<Self> {
        let shard = |key: String| match key.split_once('/')? {
            (folder @ (OUTPUT | BLANK), key) => Some((key.into(), folder == BLANK)),
            _ => None,
        };
        // A shard's file outranks a mark, since it will be part of the output.
        let shards =
            store.list()?.into_iter().filter_map(shard).sorted_by_key(|(_, is_blank)| !is_blank);
        Ok(Self { is_blank: shards.collect() })
    }

    pub fn is_empty(&self) -> bool {
        self.is_blank.is_empty()
    }

    /// Whether so many `levels` have all their shards.
    pub fn is_whole(&self, layout: &Layout, levels: usize) -> bool {
        (0..levels)
            .all(|number| layout.levels[number].places().all(|it| self.has(layout, number, it)))
    }

    /// The keys of the shards that have a file.
    pub fn into_files(self) -> Vec<String> {
        self.is_blank.into_iter().filter(|(_, is_blank)| !is_blank).map(|(key, _)| key).collect()
    }

    /// Whether all channels exist at a `place` of level `number`.
    pub fn has(&self, layout: &Layout, number: usize, place: [u64; 3]) -> bool {
        !self.is_empty() && keys(layout, number, place).all(|key| self.is_blank.contains_key(&key))
    }

    /// Whether a `place` of level `number` has nothing but the fill value.
    pub fn is_blank(&self, layout: &Layout, number: usize, place: [u64; 3]) -> bool {
        keys(layout, number, place).all(|key| self.is_blank.get(&key) == Some(&true))
    }

    /// The voxels of all channels at a `place` of level `number`.
    pub fn read(
        &self,
        store: &dyn DraftStore,
        layout: &Layout,
        number: usize,
        place: [u64; 3],
    ) -> Result<Vec<u8>> {
        let level = &layout.levels[number];
        let (block, size) = (level.block_at(place), level.spec.data_type.size());
        let (mut voxels, chunk_bytes) =
            (level.spec.fill.repeat(block.voxels()), level.chunk.iter().product::<usize>() * size);
        for (channel, key) in channels(block).zip(keys(layout, number, place)) {
            if self.is_blank.get(&key) == Some(&true) {
                continue;
            }
            let damaged =
                || Error::corrupt(format!("the shard {key} of its draft is missing or damaged"));
            let shard = store.get(&format!("{OUTPUT}/{key}"))?.ok_or_else(damaged)?;
            let index = ShardIndex::of_shard(level.chunk_counts(), &shard).ok_or_else(damaged)?;
            for position in channel.cells(level.chunk) {
                let Some(bytes) = index.chunk(position, &shard) else { continue };
                let chunk = zstd::bulk::decompress(bytes, chunk_bytes)
                    .ok()
                    .filter(|it| it.len() == chunk_bytes);
                Block::cell(position, level.chunk).copy_into(
                    &chunk.ok_or_else(damaged)?,
                    &block,
                    &mut voxels,
                    size,
                );
            }
        }
        Ok(voxels)
    }
}

/// Stores the shards at a `place` of level `number`. Without `voxels`, they hold the fill value.
pub(super) fn write(
    Draft { store, layout, compressors, .. }: &Draft,
    number: usize,
    place: [u64; 3],
    voxels: Option<&[u8]>,
) -> Result<()> {
    let level = &layout.levels[number];
    let block = level.block_at(place);
    if let Some(voxels) =
        voxels.filter(|it| it.len() != block.voxels() * level.spec.data_type.size())
    {
        return Err(Error::invalid_input(format!(
            "cannot write {} bytes as {block:?}",
            voxels.len()
        )));
    }
    for (channel, key) in channels(block).zip(keys(layout, number, place)) {
        let compress = |voxels| {
            compressors
                .install(|| sharding::compress(&level.spec, level.chunk, channel, (block, voxels)))
        };
        let chunks = voxels.map(compress).transpose()?.unwrap_or_default();
        if chunks.is_empty() {
            store.put(&format!("{BLANK}/{key}"), Vec::new())?;
            continue;
        }
        let mut index = ShardIndex::new(level.chunk_counts());
        index.add(0, &chunks);
        let parts = chunks.into_iter().map(|(_, bytes)| bytes).chain([index.into_bytes()]);
        store.put(&format!("{OUTPUT}/{key}"), parts.collect())?;
    }
    Ok(())
}

fn channels(block: Block) -> impl Iterator<Item = Block> {
    let [_, depth, height, width] = block.shape;
    block.split([1, depth, height, width])
}

/// The key of each channel's shard.
fn keys(layout: &Layout, number: usize, [z, y, x]: [u64; 3]) -> impl Iterator<Item = String> {
    let (spec, folder) = (&layout.levels[number].spec, layout.folder_of(number));
    (0..spec.shape[0] as u64).map(move |channel| {
        format!("{folder}c/{}", spec.select(0, [channel, z, y, x]).iter().format("/"))
    })
}
