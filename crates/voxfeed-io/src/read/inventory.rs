//! Which of a volume's chunks exist.

use std::{collections::HashMap, iter};

use futures::{StreamExt, executor::block_on, future::join_all, stream};
use itertools::{Either, Itertools};
use rayon::prelude::*;
use tokio::task::coop::unconstrained;

use super::{cache::Loaded, gather::Gatherer};
use crate::{Block, Result, Volume, source::ChunkIndex};

/// Few enough that remote chunks are still in the host's cache when the caller reads them.
const ASKED_AT_ONCE: usize = 32;
const PROBED_AT_ONCE: usize = 64;

impl Gatherer {
    pub fn stored_chunks<'a>(&'a self, volume: &'a Volume) -> impl Iterator<Item = Result<Block>> {
        let (info, blocks) = (volume.info(), volume.source().stored_blocks());
        let mut candidates = blocks
            .unwrap_or_else(|| Box::new(iter::once(Ok(info.bounds()))))
            .filter_map_ok(|block| block.intersect(&info.bounds()))
            .map_ok(|block| block.cells(info.chunk_shape))
            .flatten_ok();
        let groups = iter::from_fn(move || {
            let group: Result<Vec<_>> = candidates.by_ref().take(ASKED_AT_ONCE).collect();
            group.map(|group| (!group.is_empty()).then_some(group)).transpose()
        });
        groups.flat_map(move |group| match group {
            Ok(group) => Either::Left(self.those_stored(volume, group)),
            Err(error) => Either::Right(iter::once(Err(error.at(&info.location)))),
        })
    }

    /// For each of `blocks`, whether any of its chunks exists.
    pub fn any_stored(&self, volume: &Volume, blocks: &[Block]) -> Result<Vec<bool>> {
        let (info, mut known) = (volume.info(), HashMap::<ChunkIndex, bool>::new());
        let chunks = |block: &Block| {
            block.intersect(&info.bounds()).into_iter().flat_map(|it| it.cells(info.chunk_shape))
        };
        let is_known_to_exist =
            |known: &HashMap<_, _>, block| chunks(block).any(|it| known.get(&it) == Some(&true));
        // In dense data, each block's first chunk settles it.
        for most in [1, usize::MAX] {
            let open = blocks.iter().filter(|block| !is_known_to_exist(&known, block));
            let asked = open
                .flat_map(|block| chunks(block).take(most))
                .filter(|it| !known.contains_key(it));
            for group in asked.unique().collect_vec().chunks(ASKED_AT_ONCE) {
                for (&index, exists) in group.iter().zip(self.exist(volume, group)) {
                    known.insert(index, exists.map_err(|error| volume.chunk_error(index, error))?);
                }
            }
        }
        Ok(blocks.iter().map(|block| is_known_to_exist(&known, block)).collect())
    }

    fn exist(&self, volume: &Volume, chunks: &[ChunkIndex]) -> Vec<Result<bool>> {
        if volume.is_remote() {
            // Asking costs as much as fetching, so the answer is kept.
            let exists = async |index| {
                let chunk = self.load_remote(volume, index, true).await?;
                Ok(!matches!(chunk, Loaded::Decoded(chunk) if chunk.is_constant()))
            };
            block_on(unconstrained(join_all(chunks.iter().copied().map(exists))))
        } else {
            let exists = |&index| Ok(block_on(volume.fetch(index, &self.cache.indices))?.is_some());
            self.workers.install(|| chunks.par_iter().map(exists).collect())
        }
    }

    fn those_stored(
        &self,
        volume: &Volume,
        chunks: Vec<ChunkIndex>,
    ) -> impl Iterator<Item = Result<Block>> {
        let (info, exist) = (volume.info(), self.exist(volume, &chunks));
        chunks.into_iter().zip(exist).filter_map(move |(index, exists)| match exists {
            Ok(true) => Block::cell(index, info.chunk_shape).intersect(&info.bounds()).map(Ok),
            Ok(false) => None,
            Err(error) => Some(Err(volume.chunk_error(index, error))),
        })
    }

    /// Whether no chunk of `region` exists. A failure counts as no, and reading then reports it.
    pub fn is_absent(&self, volume: &Volume, region: Block) -> bool {
        let info = volume.info();
        let Some(inside) = region.intersect(&info.bounds()) else { return true };
        let all_absent = stream::iter(inside.cells(info.chunk_shape))
            .map(|index| volume.fetch(index, &self.cache.indices))
            .buffer_unordered(PROBED_AT_ONCE)
            .all(async |fetched| matches!(fetched, Ok(None)));
        block_on(unconstrained(all_absent))
    }
}
