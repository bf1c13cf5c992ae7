//! `voxfeed read`: a box, an affine frame or a curved surface of an array.

use std::{
    array::from_fn,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use voxfeed_io::{Block, DataType, Placement, Surface, Volume, Writer};
use voxfeed_ops::{
    Crop, Device, Image, Interpolation, Layers,
    sampler::{Sampler, Values},
};

use crate::{
    arguments::{List, SampledInput},
    job::Job,
};

/// Samples are taken in pieces of at most this many, so that memory does not grow with the output.
const PIECE_VOXELS: usize = 32 << 20;
/// Long steps touch more bricks for each sample, until every sample has bricks of its own.
const MAX_SPARSENESS: f64 = 256.0;
/// A surface's pieces are smaller, since each pixel has a position and a normal.
const SURFACE_PIECE_VOXELS: usize = 4 << 20;
const DEVICE_CACHE_BYTES: usize = 512 << 20;
/// Positions and steps past this are refused by the sampler too.
const MAX_COORDINATE: f64 = (1 << 30) as f64;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    input: SampledInput,
    /// What to write: .npy, .zarr, .tif, .nii, .nii.gz or .png
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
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
    /// Sample this curved surface. --origin and --shape are then Y,X in its pixels
    #[arg(long, value_name = "DIR.tifxyz", conflicts_with = "axes")]
    surface: Option<PathBuf>,
    /// The number of layers, centred on the surface
    #[arg(
        long,
        value_name = "N",
        default_value_t = 1,
        value_parser = clap::value_parser!(u16).range(1..),
        requires = "surface"
    )]
    layers: u16,
    /// The distance between layers along the normal, in voxels of level 0
    #[arg(
        long,
        value_name = "S",
        default_value_t = 1.0,
        allow_hyphen_values = true,
        requires = "surface"
    )]
    layer_step: f64,
    /// How --axes and --surface read between voxels [default: linear, or nearest for a PNG]
    #[arg(long, value_enum, ignore_case = true)]
    interpolation: Option<InterpolationChoice>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum InterpolationChoice {
    /// Blend the surrounding voxels, giving float32
    Linear,
    /// Take the nearest voxel, in the stored type
    Nearest,
}

pub fn run(arguments: &Arguments, device: Option<Device>) -> Result<()> {
    let read = Read { volume: arguments.input.open()?, arguments, device };
    match (&arguments.surface, &arguments.axes, read.volume.info().axes.spatial_rank()) {
        (Some(surface), ..) => read.surface(surface),
        (None, Some(axes), 2) => read.oriented::<2>(axes),
        (None, Some(axes), _) => read.oriented::<3>(axes),
        (None, None, 2) => read.aligned::<2>(),
        (None, None, _) => read.aligned::<3>(),
    }
}

struct Read<'a> {
    volume: Volume,
    arguments: &'a Arguments,
    device: Option<Device>,
}

impl Read<'_> {
    fn aligned<const D: usize>(&self) -> Result<()> {
        let info = self.volume.info();
        let mut origin = [0; 4];
        origin[4 - D..].copy_from_slice(&self.whole_origin::<D>()?);
        let shape = self.shape::<D>(info.shape)?;
        let (block, piece) = (Block::new(origin, shape), piece_shape::<D>(shape, PIECE_VOXELS));
        let moved = |piece: Block| {
            Block::new(from_fn(|axis| origin[axis] + piece.origin[axis]), piece.shape)
        };
        if info.scaling.is_some() {
            return self.sample(shape, piece, Some(block.frame()), |volume, piece| {
                Crop::of_block(volume, moved(piece))
            });
        }
        if self.volume.decodes_on_device()
            && self.volume.with_mask_as_nodata().id() == self.volume.id()
        {
            let create =
                || Writer::derived(&self.arguments.output, &self.volume, shape, info.data_type);
            return self.write(create, shape, piece, Some(block.frame()), |sampler, piece| {
                let origin = from_fn(|axis| moved(piece).origin[4 - D + axis]);
                sampler.read::<D>(&self.volume, origin, from_fn(|axis| piece.shape[4 - D + axis]))
            });
        }
        Job::run(|job| {
            Ok(Writer::copy_box(&self.arguments.output, &self.volume, block, |done| {
                job.report(done)
            })?)
        })
    }

    fn oriented<const D: usize>(&self, axes: &[f64]) -> Result<()> {
        let (origin, shape) = (self.origin::<D>()?, self.shape::<D>(self.volume.info().shape)?);
        let given = axes.len();
        ensure!(given == D * D, "--axes needs {} numbers for a {D}D array, not {given}", D * D);
        let axes = coordinates("--axes", axes)?;
        let axes: [[f64; D]; D] = from_fn(|axis| from_fn(|dim| axes[axis * D + dim]));

        let steps = axes.map(|axis| axis.into_iter().fold(0.0, f64::hypot));
        let sparseness = steps.into_iter().fold(1.0, f64::max).powi(3).min(MAX_SPARSENESS);
        let piece = piece_shape::<D>(shape, (PIECE_VOXELS as f64 / sparseness) as usize);
        let in_zyx = |values: [f64; D]| {
            from_fn(|dim| (dim + D).checked_sub(3).map_or(0.0, |dim| values[dim]))
        };
        let steps = from_fn(|axis| {
            (axis + D).checked_sub(3).map_or([1.0, 0.0, 0.0], |axis| in_zyx(axes[axis]))
        });
        self.sample(shape, piece, Some(Placement::new(steps, in_zyx(origin))), |volume, piece| {
            let moved = |dim: usize| {
                (0..D).map(|axis| axes[axis][dim] * piece.origin[4 - D + axis] as f64).sum::<f64>()
            };
            let shape = from_fn(|axis| piece.shape[4 - D + axis]);
            Crop::oriented(volume, from_fn(|dim| origin[dim] + moved(dim)), axes, shape)
        })
    }

    fn surface(&self, folder: &Path) -> Result<()> {
        let Arguments { input, output, layers, layer_step, .. } = self.arguments;
        let info = self.volume.info();
        ensure!(info.axes.spatial_rank() == 3, "{}: --surface needs a 3D array", info.location);
        coordinates("--layer-step", &[*layer_step])?;
        let surface = Surface::open_with(folder, &input.array.reach()?)?;
        if let (Ok(output), Ok(folder)) = (output.canonicalize(), folder.canonicalize()) {
            let is_own_file = ["x.tif", "y.tif", "z.tif", "mask.tif"]
                .iter()
                .any(|name| output == folder.join(name));
            ensure!(!is_own_file, "{}: writing here would change the surface", output.display());
        }

        let ([rows, columns], count) = (surface.shape(), usize::from(*layers));
        let origin = self.whole_origin::<2>()?;
        let shape = self.shape::<2>([info.shape[0], count, rows, columns])?;
        self.sample(shape, piece_shape::<2>(shape, SURFACE_PIECE_VOXELS), None, |volume, piece| {
            let ([.., y, x], [.., rows, columns]) = (piece.origin, piece.shape);
            let (origin, layers) =
                ([origin[0] + y, origin[1] + x], Layers::centred(count, *layer_step));
            Crop::surface(volume, &surface, origin, [rows, columns], layers)
        })
    }

    /// Writes an array of `shape`, each piece of which is the sample of a crop. `frame` places it
    /// in the volume.
    fn sample(
        &self,
        shape: [usize; 4],
        piece_shape: [usize; 4],
        frame: Option<Placement>,
        crop_of: impl Fn(&Volume, Block) -> Crop,
    ) -> Result<()> {
        let Arguments { output, interpolation, .. } = self.arguments;
        // A PNG cannot hold floats.
        let is_png = output.extension().is_some_and(|it| it.eq_ignore_ascii_case("png"));
        let blends = interpolation.map_or(!is_png, |it| matches!(it, InterpolationChoice::Linear));
        let is_stored = !blends && self.volume.info().scaling.is_none();
        let (volume, values) = match is_stored {
            true => (Writer::storable(output, &self.volume), Values::Stored),
            false => (&self.volume, Values::Float),
        };
        let create = || match is_stored {
            true => Writer::derived(output, volume, shape, volume.info().data_type),
            false => Writer::computed(output, volume, shape, DataType::F32),
        };
        let interpolation = if blends { Interpolation::Linear } else { Interpolation::Nearest };
        self.write(create, shape, piece_shape, frame, |sampler, piece| {
            sampler.sample(&[crop_of(volume, piece).interpolation(interpolation)], values)
        })
    }

    /// Writes an array of `shape`, whose pieces are made on the device.
    fn write(
        &self,
        create: impl FnOnce() -> voxfeed_io::Result<Writer>,
        shape: [usize; 4],
        piece_shape: [usize; 4],
        frame: Option<Placement>,
        make: impl Fn(&mut Sampler, Block) -> voxfeed_ops::Result<Image>,
    ) -> Result<()> {
        Job::run(|job| {
            let mut writer = create()?.placed(frame);
            let device = self.device.clone().map_or_else(Device::best, Ok)?;
            let mut sampler = Sampler::with_cache(&device, DEVICE_CACHE_BYTES)?;
            let (whole, mut done) = (Block::new([0; 4], shape), 0);
            for piece in whole.split(piece_shape) {
                writer.write(piece, &make(&mut sampler, piece)?.into_bytes()?)?;
                done += piece.voxels();
                job.check(done as f64 / whole.voxels() as f64)?;
            }
            Ok(writer.finish()?)
        })
    }

    fn origin<const D: usize>(&self) -> Result<[f64; D]> {
        match &self.arguments.origin {
            Some(origin) => self.per_axis("--origin", coordinates("--origin", origin)?),
            None => Ok([0.0; D]),
        }
    }

    fn whole_origin<const D: usize>(&self) -> Result<[i64; D]> {
        let origin = self.origin()?;
        ensure!(
            origin.iter().all(|index| index.fract() == 0.0),
            "a fractional --origin needs --axes"
        );
        Ok(origin.map(|index| index as i64))
    }

    /// `whole`, with `--shape` in place of its last axes.
    fn shape<const D: usize>(&self, mut whole: [usize; 4]) -> Result<[usize; 4]> {
        if let Some(lengths) = &self.arguments.shape {
            whole[4 - D..].copy_from_slice(&self.per_axis::<_, D>("--shape", lengths)?);
        }
        Ok(whole)
    }

    fn per_axis<T: Copy, const D: usize>(&self, flag: &str, values: &[T]) -> Result<[T; D]> {
        let what = if self.arguments.surface.is_some() { "surface" } else { "array" };
        let message =
            || format!("{flag} needs {D} numbers for a {D}D {what}, not {}", values.len());
        values.try_into().ok().with_context(message)
    }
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

/// Cuts the last `D` axes to a compact box. Its sides are powers of two, which line up with chunks.
fn piece_shape<const D: usize>(mut shape: [usize; 4], voxels: usize) -> [usize; 4] {
    while Block::new([0; 4], shape).voxels() > voxels {
        match shape[4 - D..].iter_mut().rev().max() {
            Some(longest) if *longest > 1 => *longest = 1 << (*longest - 1).ilog2(),
            _ => break,
        }
    }
    shape
}
