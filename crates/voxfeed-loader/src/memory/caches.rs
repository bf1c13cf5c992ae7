//! Keeps the caches of one loader within their allowances.

use std::mem;

use voxfeed_io::Reader;
use voxfeed_ops::Device;

use super::{Memory, Watcher, claim::Claim, host::release_freed_memory, ranks::ranks_on_node};
use crate::{Options, Result};

/// On the CPU a cached brick spares only a copy in memory, which costs less than clearing a new page.
const MAX_BRICK_BYTES_ON_CPU: usize = 1 << 30;

/// The claims of those caches that the user has given no budget.
pub(crate) struct Caches {
    chunks: Option<Claim>,
    bricks: Option<Claim>,
    max_brick_bytes: usize,
}

impl Caches {
    pub fn new(device: &Device, options: &Options) -> Self {
        let ranks = ranks_on_node(options.shard);
        let claim_unless = |budget: Option<usize>, memory: &dyn Fn() -> Memory| {
            budget.is_none().then(|| Claim::new(memory()))
        };
        Self {
            chunks: claim_unless(options.host_cache_bytes, &|| Memory::Host { ranks }),
            bricks: claim_unless(options.device_cache_bytes, &|| Memory::of(device, ranks)),
            max_brick_bytes: device.cuda_index().map_or(MAX_BRICK_BYTES_ON_CPU, |_| usize::MAX),
        }
    }

    /// What the host's cache may take at first, unless it has a budget.
    pub fn chunk_allowance(&self) -> Option<usize> {
        self.chunks.as_ref().map(|claim| claim.allowance(0))
    }

    /// Starts to resize the cache of `reader`, and to tell the brick cache each new limit.
    pub fn watch(
        self,
        reader: Reader,
        brick_bytes: impl Fn() -> usize + Send + 'static,
        limit_bricks: impl Fn(usize) + Send + 'static,
    ) -> Result<Option<Watcher>> {
        let has_claims = self.chunks.is_some() || self.bricks.is_some();
        let mut limit = 0;
        let resize = move || {
            if let Some(claim) = &self.chunks {
                let held = reader.cached_bytes();
                let allowance = claim.allowance(held);
                reader.resize_cache(allowance);
                if allowance < held {
                    release_freed_memory();
                }
            }
            if let Some(claim) = &self.bricks {
                let allowance = claim.allowance(brick_bytes()).min(self.max_brick_bytes);
                if mem::replace(&mut limit, allowance) != allowance {
                    limit_bricks(allowance);
                }
            }
        };
        has_claims.then(|| Watcher::start(resize)).transpose()
    }
}
