use std::{
    array::from_fn,
    path::{Path, PathBuf},
};

use burn::tensor::{DType, Device as BurnDevice, Tensor, TensorData};
use voxfeed_io::{Block, ErrorKind, Writer};

use crate::{
    Dataset, Error, Result, Volume,
    datasets::{Grid, Place},
};

const MAX_BAND_VOXELS: usize = 1 << 31;
/// A tile's weight falls as a Gaussian with this share of its side as sigma, as in nnU-Net.
const SIGMA_PER_SIDE: f64 = 0.125;

/// The inverse of a [`Grid`]: blends a model's output for each tile back into one volume of `f32`.
///
/// Where tiles overlap, the one whose centre is nearer counts for more, and the weights add up
/// to 1. Only a band as deep as one tile is on the device, so a file may be larger than memory.
///
/// ```
/// use voxfeed::{Blender, Device, burn_device, prelude::*};
///
/// let scan = Volume::from_vec(&[20, 30], vec![7u8; 600])?;
/// let grid = Grid::new(Case::new("ct", scan), [16; 2], [4; 2])?;
/// let mut blender = Blender::in_memory(&grid, 1)?;
/// for batch in DataLoader::builder(grid).build(&burn_device(&Device::best()?))?.iter() {
///     let batch = batch?;
///     let prediction = batch.tensor::<4>("ct")? / 255.0;
///     blender.add(batch.data(), prediction)?;
/// }
/// assert_eq!(blender.finish()?.info().shape, [1, 1, 20, 30]);
/// # Ok::<(), voxfeed::Error>(())
/// ```
pub struct Blender {
    grid: Grid,
    axes: [BlendAxis; 3],
    channels: usize,
    /// The sums of the open band, as `[C, first axis of a tile, the other two axes of the whole]`.
    /// `None` before the first tile.
    band: Option<Tensor<4>>,
    tiles_added: u64,
    output: BlendOutput,
}

/// One axis of the grid. A 2D grid's axes are Y, one of length 1, and X, so the band always moves
/// along the first.
struct BlendAxis {
    len: usize,
    /// How much of a tile lies in the volume.
    side: usize,
    starts: Vec<usize>,
}

enum BlendOutput {
    Memory(Vec<f32>),
    File(Box<Writer>, PathBuf),
}

impl Blender {
    /// A blender of outputs with so many `channels`, whose result stays in host memory.
    ///
    /// # Errors
    ///
    /// If the result does not fit in memory, or a band as deep as one tile is empty or has more
    /// than 2^31 voxels.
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

    /// A blender of outputs with so many `channels` into a `.zarr`, `.npy`, `.tif`, `.nii` or
    /// `.nii.gz`, which appears at `path` once it is finished.
    ///
    /// The file has the place of the grid's region in the world.
    ///
    /// # Errors
    ///
    /// If `path` cannot be written, or is one of the grid's volumes, lies inside one or holds one.
    /// Also if a band as deep as one tile is empty or has more than 2^31 voxels.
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
        if let cases @ 2.. = grid.cases().len() {
            return Err(Error::Invalid(format!(
                "a blender makes one volume, but the grid has {cases} cases; give it one of `Grid::cases`"
            )));
        }
        let lengths = grid.shape().iter().zip(grid.tile_shape());
        let axis = |((&len, &tile), starts): ((&usize, &usize), _)| BlendAxis {
            len,
            side: tile.min(len),
            starts,
        };
        let mut axes: Vec<_> = lengths.zip(grid.starts()).map(axis).collect();
        if axes.len() == 2 {
            axes.insert(1, BlendAxis { len: 1, side: 1, starts: vec![0] });
        }
        let axes = <[BlendAxis; 3]>::try_from(axes).ok().expect("a grid is 2D or 3D");
        let band = [channels, axes[0].side, axes[1].len, axes[2].len];
        let voxels = Block::new([0; 4], band).voxels();
        if !(1..=MAX_BAND_VOXELS).contains(&voxels) {
            let reason =
                format!("a band of {band:?} must have 1 to 2^31 voxels; blend a region at a time");
            return Err(if voxels == 0 {
                Error::Invalid(reason)
            } else {
                Error::OverLimit(reason)
            });
        }
        let (source, region) = grid.region(channels);
        let output = output(source, region)?;
        Ok(Self { grid: grid.clone(), axes, channels, band: None, tiles_added: 0, output })
    }

    /// Adds the `outputs` for the next tiles, which lie at `places`: a batch's own data.
    ///
    /// Tiles must come in the grid's order, so their loader must neither shuffle, shard nor pad.
    ///
    /// # Errors
    ///
    /// If `outputs` is not `[tiles, channels, ..tile shape]`, the tiles are out of order, or the
    /// file cannot be written.
    pub fn add<const D: usize>(&mut self, places: &[Place], outputs: Tensor<D>) -> Result<()> {
        let expected = [&[places.len(), self.channels], self.grid.tile_shape()].concat();
        if outputs.dims()[..] != expected {
            let found = outputs.dims();
            return Err(Error::Invalid(format!("the outputs are {found:?}, not {expected:?}")));
        }
        if let Some((number, place)) = (self.tiles_added..)
            .zip(places)
            .find(|&(number, &it)| self.grid.place(number) != Some(it))
        {
            let origin = place.origin;
            return Err(Error::Invalid(format!(
                "the tile at {origin:?} is not the grid's tile {number}"
            )));
        }
        let tile = self.grid.tile_shape();
        let tile = if let [y, x] = *tile { [y, 1, x] } else { from_fn(|axis| tile[axis]) };
        let outputs = outputs.without_autodiff().cast(DType::F32);
        let outputs = outputs.reshape([places.len(), self.channels, tile[0], tile[1], tile[2]]);
        let [a, b, c] = self.axes.each_ref().map(|axis| 0..axis.side);
        (0..places.len()).try_for_each(|number| {
            let inside = [number..number + 1, 0..self.channels, a.clone(), b.clone(), c.clone()];
            self.add_tile(outputs.clone().slice(inside).squeeze_dim(0))
        })
    }

    fn add_tile(&mut self, mut tile: Tensor<4>) -> Result<()> {
        let [first, rows, columns] = &self.axes;
        let (index, per_band) =
            (self.tiles_added as usize, rows.starts.len() * columns.starts.len());
        let numbers = [
            index / per_band,
            index % per_band / columns.starts.len(),
            index % columns.starts.len(),
        ];
        let device = tile.device();
        let zeros = |depth| zeros([self.channels, depth, rows.len, columns.len], &device);
        for (dim, (axis, number)) in (1..).zip(self.axes.iter().zip(numbers)) {
            let shape: [usize; 4] = from_fn(|other| if other == dim { axis.side } else { 1 });
            let weights = TensorData::new(axis.weights(number), shape);
            tile = tile * Tensor::from_data(weights, (&device, DType::F32));
        }
        let [y, x] = [rows.starts[numbers[1]], columns.starts[numbers[2]]];
        let window = [0..self.channels, 0..first.side, y..y + rows.side, x..x + columns.side];
        let band = self.band.take().unwrap_or_else(|| zeros(first.side));
        let sum = band.clone().slice(window.clone()) + tile;
        let band = band.slice_assign(window, sum);
        self.tiles_added += 1;
        if !(index + 1).is_multiple_of(per_band) {
            self.band = Some(band);
            return Ok(());
        }
        // No later tile reaches back before the next band's start.
        let start = first.starts[numbers[0]];
        let depth = first.starts.get(numbers[0] + 1).unwrap_or(&first.len) - start;
        let open = (depth < first.side).then(|| band.clone().narrow(1, depth, first.side - depth));
        self.band = open.map(|open| Tensor::cat(vec![open, zeros(depth)], 1));
        self.write(start, depth, &band.narrow(1, 0, depth).into_data().into_bytes())
    }

    fn write(&mut self, start: usize, depth: usize, bytes: &[u8]) -> Result<()> {
        let [len, rows, columns] = self.axes.each_ref().map(|axis| axis.len);
        match &mut self.output {
            BlendOutput::Memory(voxels) => {
                let slice_bytes = rows * columns * size_of::<f32>();
                let channels =
                    bytemuck::cast_slice_mut::<_, u8>(voxels).chunks_mut(len * slice_bytes);
                for (channel, part) in channels.zip(bytes.chunks(depth * slice_bytes)) {
                    channel[start * slice_bytes..][..part.len()].copy_from_slice(part);
                }
            }
            BlendOutput::File(writer, _) => {
                let block = match self.grid.shape().len() {
                    2 => Block::new([0, 0, start as i64, 0], [self.channels, 1, depth, columns]),
                    _ => Block::new([0, start as i64, 0, 0], [self.channels, depth, rows, columns]),
                };
                writer.write(block, bytes)?;
            }
        }
        Ok(())
    }

    /// Returns the blended volume, as CZYX or CYX.
    ///
    /// # Errors
    ///
    /// If a tile was not added, or the file cannot be finished.
    pub fn finish(self) -> Result<Volume> {
        let (added, all) = (self.tiles_added, self.grid.len());
        if added != all {
            return Err(Error::Invalid(format!(
                "only {added} of the grid's {all} tiles were added"
            )));
        }
        let shape = [&[self.channels], self.grid.shape()].concat();
        Ok(match self.output {
            BlendOutput::Memory(voxels) => {
                let (source, _) = self.grid.region(self.channels);
                Volume::from_vec_with_channels(&shape, voxels)?.placed_in(source, self.grid.frame())
            }
            BlendOutput::File(writer, path) => writer
                .finish()
                .and_then(|()| voxfeed_io::OpenOptions::default().channels_at(0).open(path))?,
        })
    }
}

fn zeros(shape: [usize; 4], device: &BurnDevice) -> Tensor<4> {
    Tensor::zeros(shape, (device, DType::F32))
}

impl BlendAxis {
    /// The weights of tile `number` along this axis. The grid is a product of its axes, so weights
    /// that add up to 1 along each do so in the volume too.
    fn weights(&self, number: usize) -> Vec<f32> {
        let side = self.side as f64;
        let gaussian = |at: usize| {
            (-0.5 * ((at as f64 + 0.5 - side / 2.0) / side / SIGMA_PER_SIDE).powi(2)).exp()
        };
        let weight = |at: usize| {
            let voxel = self.starts[number] + at;
            let begun = &self.starts[..self.starts.partition_point(|&start| start <= voxel)];
            let within =
                begun.iter().rev().map(|start| voxel - start).take_while(|&at| at < self.side);
            (gaussian(at) / within.map(gaussian).sum::<f64>()) as f32
        };
        (0..self.side).map(weight).collect()
    }
}
