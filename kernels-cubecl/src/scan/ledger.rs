//! Decoupled look-back (Merrill and Garland, 2016): how a tile learns the sum of those before it,
//! within one launch.
//!
//! A tile publishes its own sum, adds up earlier entries until one includes all before it, and
//! publishes that too. Tiles are drawn in order, so each that is waited for is already running.
//! Entries bear their scan's stamp, so no launch is spent on clearing them.

use cubecl::prelude::*;

use crate::{
    Result, Scratch, Total,
    total::saturate,
    walk::{is_cpu, team},
};

/// No tile has fewer elements.
pub(super) const TILE: u32 = 8192;
const GPU_TEAMS: u32 = 8;
const GPU_CUBES_PER_MULTIPROCESSOR: u32 = 8;

/// An entry is a stamp, this bit if its sum includes all earlier tiles, and 32 bits of sum.
const IS_INCLUSIVE: u64 = 1 << 32;
const STAMP_SHIFT: u64 = 33;
pub(crate) const LAST_STAMP: u32 = (1 << 31) - 1;

/// The `u32`s of a ledger for `len` elements: the next ticket, then an entry for each tile.
pub(crate) fn words(len: usize) -> usize {
    2 * (len / TILE as usize + 2)
}

pub(super) struct LedgerPlan {
    pub cubes: CubeCount,
    pub units: CubeDim,
    pub arg: LedgerLaunch,
    pub total: Total,
}

impl LedgerPlan {
    pub fn new(client: &Client, len: usize, tile: u32, scratch: &mut Scratch) -> Result<Self> {
        // Even an empty scan has a tile, to write the total.
        let tiles = len.div_ceil(tile as usize).max(1) as u32;
        let hardware = &client.properties().hardware;
        let workers = hardware.num_cpu_cores.unwrap_or_else(|| {
            let multiprocessors = hardware.num_streaming_multiprocessors.unwrap_or(1);
            tiles.min(multiprocessors * GPU_CUBES_PER_MULTIPROCESSOR)
        });
        let gpu_units = GPU_TEAMS * team::lanes_on(client) as u32;
        let (cubes, units) = if is_cpu(client) { (1, workers) } else { (workers, gpu_units) };
        let ((entries, stamp), total) = (scratch.ledger(len), Total::new(client)?);
        Ok(Self {
            cubes: CubeCount::Static(cubes, 1, 1),
            units: CubeDim::new_1d(units),
            arg: LedgerLaunch::new(entries.arg(), total.array().arg(), tiles, workers, stamp),
            total,
        })
    }
}

/// A worker takes one tile after another. It is a cube of teams on a GPU, and a unit on the CPU.
#[derive(CubeType, CubeLaunch)]
pub(super) struct Ledger {
    entries: Box<[Atomic<u64>]>,
    total: Box<[u32]>,
    pub tiles: u32,
    workers: u32,
    stamp: u32,
}

/// The units of a worker.
#[cube]
pub(super) fn worker_units() -> comptime_type!(u32) {
    let lanes = team::lanes();
    comptime!(if lanes == 1 { 1 } else { GPU_TEAMS * lanes })
}

/// The first of this unit's `rounds` items in its tile. The others follow a team's width apart.
#[cube]
pub(super) fn first_item(#[comptime] rounds: u32) -> u32 {
    (UNIT_POS_X % worker_units() - team::lane()) * rounds + team::lane()
}

#[cube]
impl Ledger {
    /// Whether each worker has just one tile, and need not draw again.
    pub fn is_single_round(&self) -> bool {
        self.workers == self.tiles
    }

    /// The worker's next tile. It must stop at the first that is not below `tiles`.
    pub fn draw(&self) -> u32 {
        let lanes = team::lanes();
        if comptime!(lanes == 1) {
            self.take_ticket()
        } else {
            let mut drawn = Shared::<[u32]>::new_slice(1usize);
            if UNIT_POS_X == 0 {
                drawn[0] = self.take_ticket();
            }
            sync_cube();
            drawn[0]
        }
    }

    fn take_ticket(&self) -> u32 {
        let ticket = self.entries[0].fetch_add(1u64) as u32;
        // The last worker to leave readies the counter for the next scan.
        if ticket == self.tiles - 1 + select(self.is_single_round(), 0, self.workers) {
            self.entries[0].store(0u64);
        }
        ticket
    }

    /// The sum of all that comes before this team's part of `tile`. `own` is this unit's sum.
    pub fn before(&mut self, tile: u32, own: u64) -> u32 {
        let lanes = team::lanes();
        if comptime!(lanes == 1) {
            self.look_back(tile, own) as u32
        } else {
            let (number, sum) = (UNIT_POS_X / lanes, team::sum(own));
            let mut sums = Shared::<[u64]>::new_slice(comptime!(GPU_TEAMS as usize));
            let mut earlier_tiles = Shared::<[u32]>::new_slice(1usize);
            if team::lane() == 0 {
                sums[number as usize] = sum;
            }
            sync_cube();
            let mut whole = 0u64;
            let mut earlier_teams = 0u32;
            #[unroll]
            for other in 0..GPU_TEAMS {
                whole += sums[other as usize];
                earlier_teams += select(other < number, sums[other as usize] as u32, 0);
            }
            if number == 0 {
                let sum = self.look_back(tile, whole) as u32;
                if UNIT_POS_X == 0 {
                    earlier_tiles[0] = sum;
                }
            }
            sync_cube();
            earlier_tiles[0] + earlier_teams
        }
    }

    /// For one team, whose lanes look at a tile each.
    fn look_back(&mut self, tile: u32, own: u64) -> u64 {
        let (lane, lanes) = (team::lane(), team::lanes());
        let stamp = (self.stamp as u64) << STAMP_SHIFT;
        if lane == 0 {
            self.entries[tile as usize + 1].store(stamp | saturate(own) as u64);
        }
        let mut before = 0u64;
        let mut unseen = tile;
        while unseen > 0 {
            let mut entry = stamp | IS_INCLUSIVE;
            if lane < unseen {
                entry = self.entries[(unseen - lane) as usize].load();
            }
            let is_ready = entry >> STAMP_SHIFT == self.stamp as u64;
            let is_last = is_ready && entry & IS_INCLUSIVE != 0;
            let last = team::least(select(is_last, lane, lanes.runtime()));
            if !team::any(lane <= last && !is_ready) {
                before += team::sum(select(lane <= last, entry % IS_INCLUSIVE, 0));
                unseen = select(last < lanes, 0, unseen - lanes);
            }
        }
        if lane == 0 {
            let through = saturate(before + own);
            self.entries[tile as usize + 1].store(stamp | IS_INCLUSIVE | through as u64);
            if tile + 1 == self.tiles {
                self.total[0] = through;
            }
        }
        before
    }
}
