//! The chunks and the shards of each level of an array that is written shard by shard.

use std::array::from_fn;

use serde_json::Value;

use crate::{
    Block, OutputArray, Result,
    write::{ArraySpec, ome, pyramid, sharding, zarr},
};

/// A shard has at most so many voxels in each channel: 256³, or 4096².
const MAX_SHARD_VOXELS: usize = 1 << 24;

/// How an array is cut into shards, and which levels of a pyramid it has.
#[derive(Clone, Debug)]
#[must_use]
pub struct Layout {
    array: OutputArray,
    pub(super) levels: Vec<Level>,
    /// How many levels have a shard for each shard of level 0, and so are written with it.
    pub(super) nested: usize,
    is_pyramid: bool,
}

#[derive(Clone, Debug)]
pub(super) struct Level {
    pub spec: ArraySpec,
    pub chunk: [usize; 4],
    pub shard: [usize; 4],
}

impl Layout {
    /// A single array. Unless a shard is one chunk, it has at most `most_voxels` in each channel, and
    /// is no longer than a ZYX `tile`.
    ///
    /// # Errors
    ///
    /// If the array is past a limit.
    pub fn new(array: OutputArray, most_voxels: usize, tile: Option<[usize; 3]>) -> Result<Self> {
        array.spec.check(pyramid::MAX_BYTES)?;
        let (shape, chunk) = (array.spec.shape, zarr::chunk_shape(array.spec.shape));
        let longest: [usize; 4] =
            from_fn(|axis| match tile.filter(|_| axis > 0).map(|it| it[axis - 1]) {
                _ if axis == 0 => 1,
                Some(side) if side < shape[axis] => (side / chunk[axis]).max(1) * chunk[axis],
                _ => shape[axis].max(1).next_multiple_of(chunk[axis]),
            });
        let most = MAX_SHARD_VOXELS.min(most_voxels);
        let mut shard = chunk;
        while let Some(axis) =
            (1..4).rev().filter(|&it| shard[it] < longest[it]).min_by_key(|&it| shard[it])
        {
            let mut longer = shard;
            longer[axis] = longest[axis].min(2 * shard[axis]);
            if longer.iter().product::<usize>() > most {
                break;
            }
            shard = longer;
        }
        let levels = vec![Level { spec: array.spec.clone(), chunk, shard }];
        Ok(Self { array, levels, nested: 1, is_pyramid: false })
    }

    /// Makes the array level 0 of an OME-Zarr image with so many `levels`. By default the last is
    /// the first to fit in one chunk.
    ///
    /// # Errors
    ///
    /// If a pyramid of the array cannot have so many levels.
    pub fn with_pyramid(self, levels: Option<usize>) -> Result<Self> {
        let (finest, mut specs) = (&self.levels[0], pyramid::all_levels(self.array.spec.clone()));
        pyramid::keep_levels(&mut specs, levels)?;
        let is_cut = |axis: usize| axis > 0 && finest.shard[axis] < finest.spec.shape[axis];
        let is_nested = |number: usize| {
            (1..4).all(|axis| {
                !is_cut(axis) || finest.shard[axis].is_multiple_of(finest.chunk[axis] << number)
            })
        };
        let nested = (0..specs.len()).take_while(|&number| is_nested(number)).count();
        let level = |(number, spec): (usize, ArraySpec)| {
            let chunk: [usize; 4] = from_fn(|axis| finest.chunk[axis].min(spec.shape[axis].max(1)));
            let shard = from_fn(|axis| match is_cut(axis) && number < nested {
                true => finest.shard[axis] >> number,
                false => {
                    finest.shard[axis].min(spec.shape[axis].max(1)).next_multiple_of(chunk[axis])
                }
            });
            Level { spec, chunk, shard }
        };
        let levels = specs.into_iter().enumerate().map(level).collect();
        Ok(Self { levels, nested, is_pyramid: true, ..self })
    }

    /// The array of level 0.
    pub fn array(&self) -> &OutputArray {
        &self.array
    }

    /// The CZYX shape of the shards of level 0 at one place, with all channels.
    pub fn shard_shape(&self) -> [usize; 4] {
        self.levels[0].with_all_channels()
    }

    /// The voxels of each shard of level 0 that `block` touches, with all channels, in C order.
    pub fn shards_in(&self, block: Block) -> impl Iterator<Item = Block> {
        let finest = &self.levels[0];
        let inside = block.intersect(&finest.spec.bounds());
        inside.into_iter().flat_map(|it| finest.places_in(it)).map(|place| finest.block_at(place))
    }

    /// How many levels a caller gives for each shard: level 0, and each further one halved again.
    pub fn nested_levels(&self) -> usize {
        self.nested
    }

    /// What the keys of level `number` start with.
    pub(super) fn folder_of(&self, number: usize) -> String {
        if self.is_pyramid { format!("{number}/") } else { String::new() }
    }

    /// The key and the text of each file of metadata. The last is the root's.
    pub(super) fn metadata(&self) -> Vec<(String, String)> {
        let of_level = |(number, Level { spec, chunk, shard }): (usize, &Level)| {
            (self.folder_of(number), sharding::metadata(spec, *chunk, *shard))
        };
        let group = self.is_pyramid.then(|| (String::new(), self.group()));
        let nodes = self.levels.iter().enumerate().map(of_level).chain(group);
        nodes.map(|(folder, node)| (folder + zarr::METADATA, zarr::text_of(&node))).collect()
    }

    fn group(&self) -> Value {
        let OutputArray { source, frame, .. } = &self.array;
        let placed = frame.map_or_else(|| source.clone(), |frame| source.placed_in(source, frame));
        let specs = Vec::from_iter(self.levels.iter().map(|level| level.spec.clone()));
        let reduction = if self.array.is_labels() { "mode" } else { "mean" };
        ome::image_group(&placed, &Value::Null, &specs, reduction, &[])
    }
}

impl Level {
    fn with_all_channels(&self) -> [usize; 4] {
        let [_, depth, height, width] = self.shard;
        [self.spec.shape[0].max(1), depth, height, width]
    }

    /// The places of the shards that `block` touches. A place has a shard for each channel.
    pub fn places_in(&self, block: Block) -> impl Iterator<Item = [u64; 3]> + use<> {
        block.cells(self.with_all_channels()).map(|[_, place @ ..]| place)
    }

    pub fn places(&self) -> impl Iterator<Item = [u64; 3]> + use<> {
        self.places_in(self.spec.bounds())
    }

    /// The number of places along each axis.
    pub fn counts(&self) -> [u64; 3] {
        from_fn(|axis| self.spec.shape[1 + axis].div_ceil(self.shard[1 + axis]) as u64)
    }

    /// The voxels of all channels at a `place`, which must be one of this level's.
    pub fn block_at(&self, [z, y, x]: [u64; 3]) -> Block {
        let cell = Block::cell([0, z, y, x], self.with_all_channels());
        cell.intersect(&self.spec.bounds()).expect("the place lies in the level")
    }

    /// A shard's chunks along each axis.
    pub fn chunk_counts(&self) -> [usize; 4] {
        from_fn(|axis| self.shard[axis] / self.chunk[axis])
    }
}
