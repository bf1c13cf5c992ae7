//! A contact sheet: a column for the input and for each draw, and a row for each middle slice.

use std::{
    array::from_fn,
    io::{self, Write},
    path::PathBuf,
};

use anyhow::{Result, ensure};
use voxfeed_io::{Block, DataType, Writer};
use voxfeed_ops::{Device, Image, Role, Seed, pipeline::Pipeline, sampler::Values};

use crate::{
    arguments::{InputWithNodata, List},
    load::{image_values, load_middle},
};

/// The pixels between slices.
const GAP: usize = 4;
const BACKGROUND: u8 = 255;
/// The share of the voxels at each end of the grey scale that is clipped.
const CLIPPED: f64 = 0.002;

#[derive(clap::Args)]
pub struct Arguments {
    /// The steps, in TOML
    #[arg(value_name = "RECIPE.toml")]
    recipe: PathBuf,
    #[command(flatten)]
    input: InputWithNodata,
    /// The picture to write
    #[arg(short, long, value_name = "SHEET.png")]
    output: PathBuf,
    /// The number of random draws
    #[arg(long, default_value_t = 5, value_name = "N", value_parser = clap::value_parser!(u8).range(1..=32))]
    draws: u8,
    /// The seed of the first draw. The next has the next seed, as for `apply`
    #[arg(long, default_value_t = 0, value_name = "N")]
    seed: u64,
    /// The box in the middle of IN that is shown [default: at most 128³, or 384²]
    #[arg(long, value_name = "Z,Y,X")]
    shape: Option<List<usize>>,
}

/// The first channel of a middle slice.
struct Slice {
    width: usize,
    pixels: Vec<f32>,
}

pub fn run(arguments: &Arguments, device: Option<Device>) -> Result<()> {
    let Arguments { recipe, input, output, draws, seed, shape } = arguments;
    let seeds = Vec::from_iter((0..*draws).map(|draw| Seed::new(seed.wrapping_add(draw.into()))));
    let plan = Pipeline::load(recipe)?.plan(&seeds)?;
    let volume = input.open()?;
    let (rank, [_, whole @ ..]) = (volume.info().axes.spatial_rank(), volume.info().shape);
    let mut most = [if rank == 2 { 384 } else { 128 }; 3];
    if let Some(shape) = shape {
        ensure!(shape.len() == rank, "--shape needs {rank} numbers, not {}", shape.len());
        most[3 - rank..].copy_from_slice(shape);
    }
    let lengths: [usize; 3] = from_fn(|axis| most[axis].min(whole[axis]));
    ensure!(!lengths.contains(&0), "a box of {:?} has nothing to show", &lengths[3 - rank..]);

    let before = load_middle(&volume, lengths, 1, Values::Float, device.clone())?;
    let copies = load_middle(&volume, lengths, seeds.len(), image_values(&volume, &plan), device)?;
    let after = plan.apply_to(copies, Role::Image)?;
    let (height, width, pixels) = sheet(&slices(&before)?, &slices(&after)?);
    let shape = [1, 1, height, width];
    let mut writer = Writer::computed(output, &volume, shape, DataType::U8)?.placed(None);
    writer.write(Block::new([0; 4], shape), &pixels)?;
    writer.finish()?;
    Ok(write!(io::stdout(), "{plan}")?)
}

/// Each sample's slices: across z, and in 3D across y and x too.
fn slices(image: &Image) -> Result<Vec<Vec<Slice>>> {
    let [_, channels, lengths @ ..] = image.array().shape();
    let strides = [lengths[1] * lengths[2], lengths[2], 1];
    let planes =
        &[[0, 1, 2], [1, 0, 2], [2, 0, 1]][..if image.spatial_rank() == 2 { 1 } else { 3 }];
    let slice = |sample: &[f32], [across, down, along]: [usize; 3]| {
        let start = |row| lengths[across] / 2 * strides[across] + row * strides[down];
        let row = |row| sample[start(row)..].iter().step_by(strides[along]).take(lengths[along]);
        Slice { width: lengths[along], pixels: (0..lengths[down]).flat_map(row).copied().collect() }
    };
    let voxels = image.to_vec()?;
    let samples = voxels.chunks(channels * lengths[0] * strides[0]);
    Ok(samples.map(|sample| planes.iter().map(|&plane| slice(sample, plane)).collect()).collect())
}

/// The values that become black and white.
fn grey_scale(columns: &[Vec<Slice>]) -> [f32; 2] {
    let pixels = columns.iter().flatten().flat_map(|slice| &slice.pixels).copied();
    let mut values = Vec::from_iter(pixels.filter(|value| value.is_finite()));
    values.sort_unstable_by(f32::total_cmp);
    let last = values.len().saturating_sub(1);
    let ends = |clipped| [clipped, last - clipped].map(|at| values.get(at).copied().unwrap_or(0.0));
    Some(ends((last as f64 * CLIPPED) as usize)).filter(|[low, high]| low < high).unwrap_or(ends(0))
}

/// The draws share a grey scale, so that they can be compared. The input has its own.
fn sheet(input: &[Vec<Slice>], draws: &[Vec<Slice>]) -> (usize, usize, Vec<u8>) {
    let all = || input.iter().chain(draws).flatten();
    let cell_width = all().map(|slice| slice.width).fold(0, usize::max) + GAP;
    let cell_height = all().map(|slice| slice.pixels.len() / slice.width).fold(0, usize::max) + GAP;
    let rows = input[0].len().max(draws[0].len());
    let (height, width) = (rows * cell_height - GAP, (1 + draws.len()) * cell_width - GAP);

    let mut pixels = vec![BACKGROUND; height * width];
    for (first_column, columns) in [(0, input), (1, draws)] {
        let [black, white] = grey_scale(columns);
        for (column, slices) in (first_column..).zip(columns) {
            for (row, slice) in slices.iter().enumerate() {
                let corner = row * cell_height * width + column * cell_width;
                for (to, from) in
                    pixels[corner..].chunks_mut(width).zip(slice.pixels.chunks(slice.width))
                {
                    for (pixel, value) in to.iter_mut().zip(from) {
                        *pixel = (255.0 * (value - black) / (white - black)).round() as u8;
                    }
                }
            }
        }
    }
    (height, width, pixels)
}
