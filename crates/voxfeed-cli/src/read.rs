use std::{array::from_fn, path::PathBuf};

use anyhow::{Context, Result, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use voxfeed_io::{Block, DataType, Reader, Volume, Writer};
use voxfeed_ops::{
    Crop, Device,
    sampler::{Sampler, Values},
};

use crate::list::List;

/// The output is made in pieces of about this size, so that memory does not grow with it.
const PIECE_BYTES: usize = 128 << 20;
const DEVICE_CACHE_BYTES: usize = 512 << 20;
/// Positions and steps past this are refused by the sampler too.
const MAX_COORDINATE: f64 = (1 << 30) as f64;

#[derive(clap::Args)]
pub struct Arguments {
    /// A Zarr array or a .npy file
    #[arg(value_name = "IN")]
    input: PathBuf,
    /// The file to write: .npy or .zarr
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    /// The level of the pyramid. A bare array has only level 0
    #[arg(long, default_value_t = 0)]
    level: usize,
    /// The position of the first voxel. It may be fractional with --axes [default: 0,0,0]
    #[arg(long, value_name = "Z,Y,X", allow_hyphen_values = true, requires = "shape")]
    origin: Option<List<f64>>,
    /// The voxels along each axis [default: the whole array]
    #[arg(long, value_name = "Z,Y,X", allow_hyphen_values = true)]
    shape: Option<List<usize>>,
    #[arg(
        long,
        value_name = "A,B,C,D,E,F,G,H,I",
        allow_hyphen_values = true,
        requires = "shape",
        help = "The step along each output axis: out[k,j,i] is the volume at origin + k·(A,B,C) + j·(D,E,F) + i·(G,H,I)"
    )]
    axes: Option<List<f64>>,
    /// How --axes reads between voxels
    #[arg(long, value_enum, default_value = "linear", ignore_case = true)]
    interpolation: Interpolation,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Interpolation {
    /// Blend the surrounding voxels, giving float32
    Linear,
    /// Take the nearest voxel, in the stored type
    Nearest,
}

pub fn run(arguments: &Arguments, device: Option<Device>) -> Result<()> {
    let volume = Volume::open(&arguments.input)?;
    ensure!(
        arguments.level == 0,
        "{}: there is no level {}, only level 0",
        volume.info().location,
        arguments.level
    );
    match volume.info().axes.spatial_rank() {
        2 => read::<2>(&volume, arguments, device),
        _ => read::<3>(&volume, arguments, device),
    }
}

fn read<const D: usize>(
    volume: &Volume,
    arguments: &Arguments,
    device: Option<Device>,
) -> Result<()> {
    let info = volume.info();
    let origin = arguments
        .origin
        .as_deref()
        .map_or(Ok([0.0; D]), |origin| per_axis("--origin", coordinates("--origin", origin)?))?;
    let mut shape = info.shape;
    if let Some(lengths) = &arguments.shape {
        shape[4 - D..].copy_from_slice(&per_axis::<_, D>("--shape", lengths)?);
    }
    let create = |data_type| Writer::create(&arguments.output, info.axes, shape, data_type);

    let Some(axes) = &arguments.axes else {
        ensure!(
            origin.iter().all(|index| index.fract() == 0.0),
            "a fractional --origin needs --axes"
        );
        let reader = Reader::builder().build()?;
        return write_pieces(create(info.data_type)?, shape, info.data_type, |mut piece| {
            piece.origin[4 - D..]
                .iter_mut()
                .zip(origin)
                .for_each(|(index, origin)| *index += origin as i64);
            Ok(reader.read(volume, piece)?)
        });
    };

    ensure!(
        axes.len() == D * D,
        "--axes needs {} numbers for a {D}D array, not {}",
        D * D,
        axes.len()
    );
    let axes = coordinates("--axes", axes)?;
    let axes: [[f64; D]; D] = from_fn(|axis| from_fn(|dim| axes[axis * D + dim]));
    let (values, data_type) = match arguments.interpolation {
        Interpolation::Linear => (Values::Float, DataType::F32),
        Interpolation::Nearest => (Values::Stored, info.data_type),
    };
    let writer = create(data_type)?;
    let mut sampler =
        Sampler::with_cache(&device.map_or_else(Device::best, Ok)?, DEVICE_CACHE_BYTES)?;
    write_pieces(writer, shape, data_type, |piece| {
        let moved = |dim: usize| {
            (0..D).map(|axis| axes[axis][dim] * piece.origin[4 - D + axis] as f64).sum::<f64>()
        };
        let crop = Crop::oriented(
            volume,
            from_fn(|dim| origin[dim] + moved(dim)),
            axes,
            from_fn(|axis| piece.shape[4 - D + axis]),
        );
        Ok(sampler.sample(&[crop], values)?.download()?)
    })
}

fn coordinates<'a>(flag: &str, values: &'a [f64]) -> Result<&'a [f64]> {
    for value in values {
        ensure!(
            value.abs() <= MAX_COORDINATE,
            "{flag} holds {value}; its numbers must be finite and within ±2^30"
        );
    }
    Ok(values)
}

fn per_axis<T: Copy, const D: usize>(flag: &str, values: &[T]) -> Result<[T; D]> {
    values
        .try_into()
        .ok()
        .with_context(|| format!("{flag} needs {D} numbers for a {D}D array, not {}", values.len()))
}

/// Fills `writer` with what `voxels_of` gives for each piece of the output.
fn write_pieces<B: std::ops::Deref<Target = [u8]>>(
    mut writer: Writer,
    shape: [usize; 4],
    data_type: DataType,
    mut voxels_of: impl FnMut(Block) -> Result<B>,
) -> Result<()> {
    let whole = Block::new([0; 4], shape);
    let style = ProgressStyle::with_template("{wide_bar} {bytes}/{total_bytes}, {eta} left")?;
    let progress = ProgressBar::new((whole.voxels() * data_type.size()) as u64).with_style(style);
    for piece in whole.split(piece_shape(shape, data_type)) {
        let voxels = voxels_of(piece)?;
        writer.write(piece, &voxels)?;
        progress.inc(voxels.len() as u64);
    }
    progress.finish_and_clear();
    Ok(writer.finish()?)
}

/// All channels of a compact box. Its sides are powers of two, which usually line up with chunks.
fn piece_shape(mut shape: [usize; 4], data_type: DataType) -> [usize; 4] {
    while Block::new([0; 4], shape).voxels() * data_type.size() > PIECE_BYTES {
        match shape[1..].iter_mut().rev().max() {
            Some(longest) if *longest > 1 => *longest = longest.next_power_of_two() / 2,
            _ => break,
        }
    }
    shape
}
