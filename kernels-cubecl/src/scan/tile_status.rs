//! Decoupled look-back (Merrill and Garland, 2016): how a tile learns the sum of those before it,
//! within one launch.
//!
//! A tile publishes its own sum as its *status*, adds up earlier statuses until one includes all
//! before it, and publishes that too. Tiles are taken in order, so each that is waited for is
//! already running. A status bears the *epoch* of its scan, so no launch is spent on clearing old
//! ones.

use cubecl::prelude::*;

use crate::{
    Result, Scratch, Total,
    memory::saturate,
    walk::{is_cpu, plane},
};

/// No tile has fewer elements.
pub(super) const TILE: u32 = 8192;
const GPU_PLANES: u32 = 8;
const GPU_CUBES_PER_MULTIPROCESSOR: u32 = 8;

/// A status is an epoch, this bit if its sum includes all earlier tiles, and 32 bits of sum.
const IS_INCLUSIVE: u64 = 1 << 32;
const EPOCH_SHIFT: u64 = 33;

/// The `u32`s that a scan of `len` elements needs: a counter of the tiles taken, then each tile's
/// status.
pub(crate) fn status_words(len: usize) -> usize {
    2 * (len / TILE as usize + 2)
}

/// The host's side of a [`TileStatus`]: the launch geometry of one scan.
pub(super) struct ScanPlan {
    pub cubes: CubeCount,
    pub units: CubeDim,
    pub arg: TileStatusLaunch,
    pub total: Total,
}

impl ScanPlan {
    pub fn new(client: &Client, len: usize, tile: u32, scratch: &mut Scratch) -> Result<Self> {
        // Even an empty scan has a tile, to write the total.
        let tiles = len.div_ceil(tile as usize).max(1) as u32;
        let hardware = &client.properties().hardware;
        let workers = hardware.num_cpu_cores.unwrap_or_else(|| {
            let multiprocessors = hardware.num_streaming_multiprocessors.unwrap_or(1);
            tiles.min(multiprocessors * GPU_CUBES_PER_MULTIPROCESSOR)
        });
        let gpu_units = GPU_PLANES * plane::size_on(client);
        let (cubes, units) = if is_cpu(client) { (1, workers) } else { (workers, gpu_units) };
        let ((entries, epoch), total) =
            (scratch.tile_status(status_words(len)), Total::new(client)?);
        Ok(Self {
            cubes: CubeCount::Static(cubes, 1, 1),
            units: CubeDim::new_1d(units),
            arg: TileStatusLaunch::new(entries.arg(), total.array().arg(), tiles, workers, epoch),
            total,
        })
    }
}

/// The status of each tile. A *worker* takes one tile after another: it is a cube on a GPU, and a
/// unit on the CPU.
#[derive(CubeType, CubeLaunch)]
pub(super) struct TileStatus {
    entries: Box<[Atomic<u64>]>,
    total: Box<[u32]>,
    pub tiles: u32,
    workers: u32,
    epoch: u32,
}

/// The units of a worker.
#[cube]
pub(super) fn worker_units() -> comptime_type!(u32) {
    let plane_size = plane::size();
    comptime!(if plane_size == 1 { 1 } else { GPU_PLANES * plane_size })
}

/// The first of this unit's `rounds` items in its tile. The others follow a plane's size apart.
#[cube]
pub(super) fn first_item(#[comptime] rounds: u32) -> u32 {
    (UNIT_POS_X % worker_units() - plane::unit()) * rounds + plane::unit()
}

#[cube]
impl TileStatus {
    /// Whether each worker has just one tile, and need not ask for another.
    pub fn is_single_round(&self) -> bool {
        self.workers == self.tiles
    }

    /// The worker's next tile. It must stop at the first that is not below `tiles`.
    pub fn next_tile(&self) -> u32 {
        let plane_size = plane::size();
        if comptime!(plane_size == 1) {
            self.take_tile()
        } else {
            let mut taken = Shared::<[u32]>::new_slice(1usize);
            if UNIT_POS_X == 0 {
                taken[0] = self.take_tile();
            }
            sync_cube();
            taken[0]
        }
    }

    fn take_tile(&self) -> u32 {
        let tile = self.entries[0].fetch_add(1u64) as u32;
        // The last worker to leave readies the counter for the next scan.
        if tile == self.tiles - 1 + select(self.is_single_round(), 0, self.workers) {
            self.entries[0].store(0u64);
        }
        tile
    }

    /// The sum of all that comes before this plane's part of `tile`. `own` is this unit's sum.
    pub fn before(&mut self, tile: u32, own: u64) -> u32 {
        let plane_size = plane::size();
        if comptime!(plane_size == 1) {
            self.look_back(tile, own) as u32
        } else {
            let (number, sum) = (UNIT_POS_X / plane_size, plane::sum(own));
            let mut sums = Shared::<[u64]>::new_slice(comptime!(GPU_PLANES as usize));
            let mut earlier_tiles = Shared::<[u32]>::new_slice(1usize);
            if plane::unit() == 0 {
                sums[number as usize] = sum;
            }
            sync_cube();
            let mut whole = 0u64;
            let mut earlier_planes = 0u32;
            #[unroll]
            for other in 0..GPU_PLANES {
                whole += sums[other as usize];
                earlier_planes += select(other < number, sums[other as usize] as u32, 0);
            }
            if number == 0 {
                let sum = self.look_back(tile, whole) as u32;
                if UNIT_POS_X == 0 {
                    earlier_tiles[0] = sum;
                }
            }
            sync_cube();
            earlier_tiles[0] + earlier_planes
        }
    }

    /// The sum of the tiles before `tile`. One plane calls it, and its units look at a tile each.
    fn look_back(&mut self, tile: u32, own: u64) -> u64 {
        let (unit, plane_size) = (plane::unit(), plane::size());
        let epoch = (self.epoch as u64) << EPOCH_SHIFT;
        if unit == 0 {
            self.entries[tile as usize + 1].store(epoch | saturate(own) as u64);
        }
        let mut before = 0u64;
        let mut unseen = tile;
        while unseen > 0 {
            let mut entry = epoch | IS_INCLUSIVE;
            if unit < unseen {
                entry = self.entries[(unseen - unit) as usize].load();
            }
            let is_ready = entry >> EPOCH_SHIFT == self.epoch as u64;
            let is_last = is_ready && entry & IS_INCLUSIVE != 0;
            let last = plane::least(select(is_last, unit, plane_size.runtime()));
            if !plane::any(unit <= last && !is_ready) {
                before += plane::sum(select(unit <= last, entry % IS_INCLUSIVE, 0));
                unseen = select(last < plane_size, 0, unseen - plane_size);
            }
        }
        if unit == 0 {
            let through = saturate(before + own);
            self.entries[tile as usize + 1].store(epoch | IS_INCLUSIVE | through as u64);
            if tile + 1 == self.tiles {
                self.total[0] = through;
            }
        }
        before
    }
}
