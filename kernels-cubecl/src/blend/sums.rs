use cubecl::prelude::*;

use crate::{
    DeviceArray, Error, Result, clear,
    memory::F32,
    pointwise::{Lanes, Voxels, Width, all},
    tiles::InnerBox,
    walk::{Access, Rows, Walk, WalkPlan, vector_size},
};

/// How much each voxel of a tile counts: the product of a profile along each axis, or a floor if
/// that is more.
#[derive(Clone, Debug)]
pub struct TileWeights {
    profiles: [DeviceArray; 3],
    floor: f32,
}

impl TileWeights {
    /// Uploads the `profiles` along z, y and x.
    ///
    /// # Errors
    ///
    /// If the device has no room.
    pub fn new(client: &Client, profiles: [&[f32]; 3], floor: f32) -> Result<Self> {
        let [z, y, x] = profiles.map(|profile| {
            let shape = [1, 1, 1, 1, profile.len()];
            DeviceArray::upload(client, F32, shape, bytemuck::cast_slice(profile))
        });
        Ok(Self { profiles: [z?, y?, x?], floor })
    }
}

/// The ZYX box that a tile and some [`Sums`] have in common.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(clippy::exhaustive_structs, reason = "callers build it")]
pub struct Overlap {
    /// Where the box starts in the tile.
    pub in_tile: [usize; 3],
    /// Where the box starts in the sums.
    pub in_sums: [usize; 3],
    /// The box's lengths.
    pub lengths: [usize; 3],
}

/// The weighted sums of tiles over one box, for each channel, and the sums of their weights.
#[derive(Debug)]
pub struct Sums {
    pub(super) sums: DeviceArray,
    pub(super) weights: DeviceArray,
}

impl Sums {
    /// Sums of no tile yet, for so many `channels` over a ZYX box of `lengths`.
    ///
    /// # Errors
    ///
    /// If they would have more than 2^31 elements, or the device has no room.
    pub fn new(
        client: &Client,
        channels: usize,
        [depth, height, width]: [usize; 3],
    ) -> Result<Self> {
        let [sums, weights] = [channels, 1].map(|channels| {
            DeviceArray::empty(client, F32, [1, channels, depth, height, width]).inspect(clear)
        });
        Ok(Self { sums: sums?, weights: weights? })
    }

    /// Adds the `overlap` of the tile that is number `sample` in a batch of `tiles`.
    ///
    /// # Errors
    ///
    /// Unless `tiles` are `f32` with that sample, these sums' channels and the lengths of `weights`,
    /// and the overlap lies in both.
    pub fn add(
        &mut self,
        (tiles, sample): (&DeviceArray, usize),
        weights: &TileWeights,
        Overlap { in_tile, in_sums, lengths }: Overlap,
    ) -> Result<()> {
        let (client, [_, channels, .., width]) = (self.sums.client(), self.sums.shape());
        let (samples, [z, y, x]) = (tiles.shape()[0], &weights.profiles);
        tiles.expect_exactly(
            "blending",
            client,
            F32,
            [samples, channels, z.len(), y.len(), x.len()],
        )?;
        x.expect_on("blending", client)?;
        if sample >= samples {
            return Err(Error::Mismatch(format!("{tiles:?} has no sample {sample}")));
        }
        let lanes = vector_size(client, lengths[2] | in_tile[2] | in_sums[2] | width | x.len());
        let source = InnerBox::arg(tiles, in_tile, lengths, lanes)?;
        let target = InnerBox::arg(&self.sums, in_sums, lengths, lanes)?;
        if lengths.contains(&0) || channels == 0 {
            return Ok(());
        }
        let profiles = [(z, 0), (y, 1), (x, 2)].map(|(it, axis)| it.slice(in_tile[axis]..it.len()));
        let [along_z, along_y, along_x] = profiles.each_ref().map(DeviceArray::arg);
        let walk =
            WalkPlan::new(client, Access::Stream, lengths[0] * lengths[1], lengths[2] / lanes);
        // SAFETY: the walk covers the overlap, which lies in the tile, the sums and the profiles at
        // whole vectors. The tile's sample exists, and has the sums' channels.
        unsafe {
            add_tile::launch_unchecked(
                client,
                walk.cube_count(),
                walk.cube_dim(),
                lanes,
                tiles.arg(),
                self.sums.arg(),
                self.weights.arg(),
                ProfilesLaunch::new(along_z, along_y, along_x, weights.floor),
                source,
                target,
                Rows::arg([1, 1, lengths[0], lengths[1], 1]),
                (sample * channels) as u32,
                channels as u32,
                walk.arg(),
            );
        }
        Ok(())
    }
}

/// The profiles from the overlap's first voxel on.
#[derive(CubeType, CubeLaunch)]
struct Profiles {
    along_z: Box<[f32]>,
    along_y: Box<[f32]>,
    along_x: Box<[Voxels]>,
    floor: f32,
}

#[cube(launch_unchecked)]
fn add_tile(
    _width: Width,
    tiles: &[Voxels],
    sums: &mut [Vector<f32, Lanes>],
    weights: &mut [Vector<f32, Lanes>],
    profiles: &Profiles,
    source: &InnerBox,
    target: &InnerBox,
    rows: &Rows,
    first_channel: u32,
    channels: u32,
    walk: Walk,
) {
    for index in walk.first_run()..walk.end_run() {
        let run = walk.run(index);
        let row = rows.locate(run.row);
        let read = source.start(&row) + first_channel * source.channel_len;
        let written = target.start(&row);
        let across = all(profiles.along_z[row.z as usize] * profiles.along_y[row.y as usize]);
        for column in range_stepped(run.first, run.end, walk.lanes()) {
            let weight = (across * profiles.along_x[column as usize]).max(all(profiles.floor));
            weights[(written + column) as usize] += weight;
            for channel in 0..channels {
                let output = tiles[(read + channel * source.channel_len + column) as usize];
                let at = (written + channel * target.channel_len + column) as usize;
                sums[at] = fma(weight, output, sums[at]);
            }
        }
    }
}
