//! Loads chunks into the cache before any read asks for them.

use std::sync::Arc;

use futures::{FutureExt, future::join_all};

use super::{gather::Gatherer, request::Request};
use crate::{Block, Volume};

/// Loads the chunks of `blocks` that the cache lacks, unless they are more than `most_bytes`.
///
/// A failure is dropped here, and shows when the chunk is read.
pub(super) async fn load(gatherer: Arc<Gatherer>, blocks: Vec<(Volume, Block)>, most_bytes: usize) {
    let request = Request::new(blocks, true);
    let [local, remote] = [false, true].map(|is_remote| {
        let mut tasks = request.tasks(is_remote);
        tasks.retain(|task| !gatherer.cache.contains(&task.volume, task.index));
        tasks
    });
    let sizes = local.iter().chain(&remote).map(|task| task.volume.info().chunk_bytes());
    if sizes.fold(0, usize::saturating_add) > most_bytes {
        return;
    }
    for task in local {
        let own = Arc::clone(&gatherer);
        gatherer.workers.spawn(move || {
            if own.cache.is_idle(&task.volume, task.index) && !own.is_interrupted() {
                let _ = own.load_local(&task);
            }
        });
    }
    let fetches = remote
        .iter()
        .map(|task| gatherer.load_remote(&task.volume, task.index, task.is_kept).map(drop));
    gatherer.unless_interrupted(join_all(fetches)).await;
}
