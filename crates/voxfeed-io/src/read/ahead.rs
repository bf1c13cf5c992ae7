//! Loads chunks into the cache before any read asks for them.

use std::sync::Arc;

use futures::{
    FutureExt,
    executor::block_on,
    future::{self, join_all},
};

use super::{
    gather::{Gatherer, decode},
    request::{ChunkTask, Request, cancelled},
};
use crate::{Block, Volume};

/// Starts to load the chunks of `blocks` that the cache lacks, unless they are more than `most_bytes`.
///
/// A failure is dropped here, and shows when the chunk is read.
pub(super) fn start(gatherer: &Arc<Gatherer>, blocks: Vec<(Volume, Block)>, most_bytes: usize) {
    let request = Request::new(blocks, true);
    let [mut local, remote] = [false, true].map(|is_remote| {
        let mut tasks = request.tasks(is_remote);
        tasks.retain(|task| !gatherer.cache.contains(&task.volume, task.index));
        tasks
    });
    let sizes = local.iter().chain(&remote).map(|task| task.volume.info().chunk_bytes());
    if sizes.fold(0, usize::saturating_add) > most_bytes {
        return;
    }
    // This happens on the caller's thread, so that it comes before the caller's later reads.
    local.retain(|task| gatherer.cache.foresee(&task.volume, task.index));
    let own = Arc::clone(gatherer);
    // Waking a worker for each chunk would take most of the caller's time.
    gatherer.runtime.spawn(async move {
        for task in local {
            let gatherer = Arc::clone(&own);
            own.workers.spawn(move || load_local(&gatherer, &task));
        }
        let fetches =
            remote.iter().map(|task| own.load_remote(&task.volume, task.index, true).map(drop));
        own.unless_interrupted(join_all(fetches)).await;
    });
}

/// Leaves out a chunk that a read has taken first. No one would ask for it again.
fn load_local(gatherer: &Gatherer, ChunkTask { volume, index, .. }: &ChunkTask) {
    let cache = &gatherer.cache;
    let is_foreseen = || cache.is_foreseen(volume, *index);
    if is_foreseen() && cache.is_idle(volume, *index) && !gatherer.is_interrupted() {
        // Only while `load` holds the chunk can no read come between the question and the decoding.
        let decode =
            |encoded| future::ready(if is_foreseen() { decode(encoded) } else { Err(cancelled()) });
        let _ = block_on(cache.load(volume, *index, true, decode));
    }
    cache.stop_foreseeing(volume, *index);
}
