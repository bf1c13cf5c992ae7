//! Blends the outputs for a [`Grid`]'s tiles as its caller brings them.

use std::{
    array::from_fn,
    path::{Path, PathBuf},
    sync::Arc,
};

use voxfeed_io::{Block, ErrorKind, OpenOptions, Placement, Volume, Writer};
use voxfeed_kernels::blend::Activation;
use voxfeed_ops::Image;

use super::{
    cover::{Cover, TileAxis},
    open_pieces::OpenPieces,
};
use crate::{
    Dataset, Error, Result,
    datasets::{Grid, Place},
    error::ensure,
};

/// The YX and the ZYX shape of a piece: whole chunks of a Zarr array, and one of those deep.
const PIECES: [[usize; 3]; 2] = [[1, 512, 2048], [64, 256, 256]];

/// What `voxfeed::Blender` does, for outputs that are [`Image`]s.
pub struct Blending {
    grid: Grid,
    /// The whole result.
    bounds: Block,
    pieces: OpenPieces,
    tiles_added: u64,
    output: BlendOutput,
}

enum BlendOutput {
    Memory(Vec<f32>),
    File(Box<Writer>, PathBuf),
}

impl Blending {
    /// Starts a result of so many `channels` in host memory.
    ///
    /// # Errors
    ///
    /// If there is no channel, the grid has several cases, or the result does not fit in memory.
    pub fn in_memory(grid: &Grid, channels: usize) -> Result<Self> {
        Self::new(grid, channels, |_, region @ Block { shape, .. }| {
            let voxels = bytemuck::allocation::try_zeroed_vec(region.voxels());
            let too_large = |()| {
                let reason = format!("{shape:?} of float32 does not fit in memory");
                voxfeed_io::Error::new(ErrorKind::OutOfMemory, reason).into()
            };
            voxels.map(BlendOutput::Memory).map_err(too_large)
        })
    }

    /// Starts a result of so many `channels` in the file at `path`.
    ///
    /// # Errors
    ///
    /// If there is no channel, the grid has several cases, or `path` cannot be written or would change
    /// one of the grid's volumes.
    pub fn to_file(grid: &Grid, channels: usize, path: impl AsRef<Path>) -> Result<Self> {
        Self::new(grid, channels, |source, region| {
            grid.volumes().try_for_each(|input| Writer::check_apart(&path, input))?;
            let writer = Writer::for_prediction(&path, source, region)?.placed(Some(grid.frame()));
            Ok(BlendOutput::File(Box::new(writer), path.as_ref().into()))
        })
    }

    fn new(
        grid: &Grid,
        channels: usize,
        output: impl FnOnce(&Volume, Block) -> Result<BlendOutput>,
    ) -> Result<Self> {
        let cases = grid.cases().len();
        ensure(cases == 1, || {
            format!(
                "a blender makes one volume, but the grid has {cases} cases; give it one of `Grid::cases`"
            )
        })?;
        ensure(channels > 0, || "a blender needs at least one channel".into())?;
        let (source, region) = grid.region(channels);
        let output = output(source, region)?;

        let (rank, starts) = (grid.shape().len(), grid.starts());
        let tiles = from_fn(|axis| match (axis + rank).checked_sub(3) {
            None => TileAxis { starts: vec![0], side: 1, len: 1 },
            Some(own) => TileAxis {
                starts: starts[own].iter().map(|&start| start as i64).collect(),
                side: grid.tile_shape()[own],
                len: grid.shape()[own],
            },
        });
        let [z, y, x] = PIECES[rank - 2];
        let cover = Cover::new(tiles, Placement::IDENTITY, region.shape, [channels, z, y, x]);
        let (bounds, pieces) =
            (Block::new([0; 4], region.shape), OpenPieces::new(Arc::new(cover), 0.0));
        Ok(Self { grid: grid.clone(), bounds, pieces, tiles_added: 0, output })
    }

    /// Adds the `outputs` for the next tiles in the grid's order, which lie at `places`. It launches on
    /// this thread's stream.
    ///
    /// # Errors
    ///
    /// If `outputs` is not `[tiles, channels, ..tile shape]` of `f32`, the tiles are out of order, or
    /// the file cannot be written.
    pub fn add(&mut self, places: &[Place], outputs: &Image) -> Result<()> {
        let (found, expected) = (
            outputs.shape(),
            [&[places.len(), self.bounds.shape[0]], self.grid.tile_shape()].concat(),
        );
        ensure(found == expected, || format!("the outputs are {found:?}, not {expected:?}"))?;
        for (number, &place) in (self.tiles_added..).zip(places) {
            ensure(self.grid.place(number) == Some(place), || {
                format!("the tile at {:?} is not the grid's tile {number}", place.origin)
            })?;
        }
        let cover = Arc::clone(&self.pieces.cover);
        for sample in 0..places.len() {
            let (index, [_, rows, columns]) = (self.tiles_added as usize, cover.tile_counts());
            let tile = [index / columns / rows, index / columns % rows, index % columns];
            for piece in cover.pieces_of(tile) {
                self.pieces.add((outputs.array(), sample), tile, piece)?;
                if cover.is_last_of(tile, piece)
                    && let Some(voxels) = self.pieces.close(piece, Activation::None)?
                {
                    self.write(
                        cover.block_of(piece),
                        &voxels.into_bytes().map_err(voxfeed_ops::Error::from)?,
                    )?;
                }
            }
            self.tiles_added += 1;
        }
        Ok(())
    }

    fn write(&mut self, piece: Block, bytes: &[u8]) -> Result<()> {
        match &mut self.output {
            BlendOutput::Memory(all) => piece.copy_into(
                bytes,
                &self.bounds,
                bytemuck::cast_slice_mut(all),
                size_of::<f32>(),
            ),
            BlendOutput::File(writer, _) => writer.write(piece, bytes)?,
        }
        Ok(())
    }

    /// Returns the blended volume, as CZYX or CYX.
    ///
    /// # Errors
    ///
    /// If a tile was not added, or the file cannot be finished.
    pub fn finish(self) -> Result<Volume> {
        let (added, all, channels) = (self.tiles_added, self.grid.len(), self.bounds.shape[0]);
        if added != all {
            return Err(Error::Invalid(format!(
                "only {added} of the grid's {all} tiles were added"
            )));
        }
        Ok(match self.output {
            BlendOutput::Memory(voxels) => {
                let (shape, (source, _)) =
                    ([&[channels], self.grid.shape()].concat(), self.grid.region(channels));
                Volume::from_vec_with_channels(&shape, voxels)?.placed_in(source, self.grid.frame())
            }
            BlendOutput::File(writer, path) => {
                writer.finish().and_then(|()| OpenOptions::default().channels_at(0).open(path))?
            }
        })
    }
}
