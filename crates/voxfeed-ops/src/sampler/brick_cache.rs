//! The pages of the brick cache, their table, and how their number follows a limit.

use std::{collections::BTreeMap, mem};

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};
use voxfeed_io::Volume;
use voxfeed_kernels::sample::{BrickPool, PAGE_BYTES};

use super::{
    brick::{BrickKey, brick_grid, brick_lengths},
    page_table::{LockedPages, PageTable},
    whole_chunks::BrickGroups,
};

/// Bricks, each with the page that it is to be loaded into.
pub(super) type Loads = Vec<(BrickKey, u32)>;

pub(super) struct BrickCache {
    pub pool: BrickPool,
    pub table: PageTable,
    /// The pages that the pool may have: a multiple of its step, unless it has a fixed size.
    limit: usize,
    /// The volumes that were met, until their bricks passed the limit.
    met_volumes: FxHashSet<u64>,
    /// The number of bricks in those volumes.
    met_bricks: usize,
}

impl BrickCache {
    pub fn new(pool: BrickPool) -> Self {
        Self {
            table: PageTable::new(pool.pages()),
            limit: pool.pages(),
            met_volumes: FxHashSet::default(),
            met_bricks: 0,
            pool,
        }
    }

    pub fn bytes(&self) -> usize {
        self.pool.pages() * PAGE_BYTES
    }

    /// Lets the pool have as many steps as `bytes` hold, and at least one.
    pub fn set_limit(&mut self, bytes: usize) {
        self.limit = (bytes / PAGE_BYTES / self.pool.step()).max(1) * self.pool.step();
    }

    pub fn is_too_large(&self) -> bool {
        self.pool.pages() > self.limit
    }

    /// Returns the pages beyond the limit to the device. No page may be locked.
    pub fn shrink(&mut self) {
        // A device that has failed says so at the next launch.
        let _ = self.pool.shrink(self.limit);
        self.limit = self.pool.pages();
        self.table.resize(self.limit);
    }

    /// Grows until so many pages are `free`, or the limit is reached. Returns whether they are.
    fn make_free(&mut self, free: usize) -> bool {
        while self.table.free() < free && self.pool.pages() < self.limit {
            match self.pool.grow() {
                Ok(()) => self.table.resize(self.pool.pages()),
                // Someone else has taken the memory, and the cache does without.
                Err(_) => self.limit = self.pool.pages(),
            }
        }
        self.table.free() >= free
    }

    /// Locks a page for each of the distinct `bricks`, or for none if too many pages are locked.
    pub fn lock(&mut self, bricks: &[BrickKey]) -> Option<LockedPages> {
        if self.table.free() < bricks.len() && self.pool.pages() < self.limit {
            self.make_free(bricks.iter().filter(|brick| self.table.lacks(brick)).count());
        }
        self.table.lock(bricks)
    }

    /// Whether the cache can hold `volumes` and all that came before them.
    fn holds_all(&mut self, volumes: &FxHashMap<u64, Volume>) -> bool {
        for (&id, volume) in volumes {
            if self.met_bricks < self.limit && self.met_volumes.insert(id) {
                let grid = brick_grid(volume.info().shape, brick_lengths(volume));
                let bricks = grid.into_iter().fold(1, usize::saturating_mul);
                self.met_bricks = self.met_bricks.saturating_add(bricks);
            }
        }
        self.met_bricks < self.limit
    }

    /// Takes those of the `missing` bricks whose [whole chunks](super::whole_chunks) have room.
    /// Gives them in groups, together with their chunks' other bricks, and with the locks on those.
    pub fn complete_chunks(
        &mut self,
        missing: &mut Loads,
        volumes: &FxHashMap<u64, Volume>,
    ) -> (Vec<Loads>, LockedPages) {
        let (mut complete, mut others) = (Vec::new(), LockedPages::default());
        if missing.is_empty() || !self.holds_all(volumes) {
            return (complete, others);
        }
        let groups_of = |(&id, volume)| Some((id, BrickGroups::of(volume)?));
        let groups = FxHashMap::from_iter(volumes.iter().filter_map(groups_of));
        let first_of = |brick: BrickKey| groups.get(&brick.volume)?.first_of(brick);
        let mut grouped = BTreeMap::<_, Loads>::new();
        for load in mem::take(missing) {
            match first_of(load.0) {
                Some(first) => grouped.entry(first).or_default().push(load),
                None => missing.push(load),
            }
        }
        for (first, mut loads) in grouped {
            let members = groups[&first.volume].members(first);
            let lacking = members.filter(|brick| self.table.lacks(brick)).collect_vec();
            match self.make_free(lacking.len()).then(|| self.table.lock(&lacking)).flatten() {
                Some(locked) => {
                    others.pages.extend(locked.pages);
                    others.reuses_pages |= locked.reuses_pages;
                    loads.extend(locked.missing);
                    complete.push(loads);
                }
                None => missing.extend(loads),
            }
        }
        (complete, others)
    }
}
