//! Which of a volume's chunks exist.

use std::iter;

use futures::{executor::block_on, future::join_all};
use itertools::{Either, Itertools};
use rayon::prelude::*;
use tokio::task::coop::unconstrained;

use crate::{Block, Error, Result, Volume, cache::Loaded, gather::Gatherer, source::ChunkIndex};

/// Few enough that remote chunks are still in the host's cache when the caller reads them.
const ASKED_AT_ONCE: usize = 32;

impl Gatherer {
    pub fn stored_chunks<'a>(&'a self, volume: &'a Volume) -> impl Iterator<Item = Result<Block>> {
        let info = volume.info();
        let files =
            volume.source.listing().unwrap_or_else(|| Box::new(iter::once(Ok(info.bounds()))));
        let mut candidates = files
            .filter_map_ok(|file| file.intersect(&info.bounds()))
            .map_ok(|file| file.cells(info.chunk_shape))
            .flatten_ok();
        let groups = iter::from_fn(move || {
            let group: Result<Vec<_>> = candidates.by_ref().take(ASKED_AT_ONCE).collect();
            group.map(|group| (!group.is_empty()).then_some(group)).transpose()
        });
        groups.flat_map(move |group| match group {
            Ok(group) => Either::Left(self.those_stored(volume, group)),
            Err(error) => Either::Right(iter::once(Err(error))),
        })
    }

    fn those_stored(
        &self,
        volume: &Volume,
        chunks: Vec<ChunkIndex>,
    ) -> impl Iterator<Item = Result<Block>> {
        let exist: Vec<Result<bool, String>> = if volume.source.resident().is_some() {
            vec![Ok(true); chunks.len()]
        } else if volume.is_remote() {
            // Asking costs as much as fetching, so the answer is kept.
            let exists = async |index| {
                let chunk =
                    self.cache.load(volume, index, |bytes| self.decode_on_worker(bytes)).await?;
                Ok(!matches!(chunk, Loaded::Decoded(chunk) if chunk.is_constant()))
            };
            block_on(unconstrained(join_all(chunks.iter().copied().map(exists))))
        } else {
            let exists = |&index| Ok(block_on(volume.source.fetch(index))?.is_some());
            self.workers.install(|| chunks.par_iter().map(exists).collect())
        };
        let info = volume.info();
        chunks.into_iter().zip(exist).filter_map(move |(index, exists)| match exists {
            Ok(true) => Block::cell(index, info.chunk_shape).intersect(&info.bounds()).map(Ok),
            Ok(false) => None,
            Err(reason) => {
                let (location, chunk) = (info.location.clone(), volume.source.chunk_name(index));
                Some(Err(Error::Chunk { location, chunk, reason }))
            }
        })
    }
}
