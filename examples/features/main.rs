//! Runs recipe.toml on a colour image: grey, blur, Sobel, Canny, Harris, peaks and contours. It
//! writes a picture of each result.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use clap::Parser;
use itertools::{Itertools, iproduct};
use voxfeed::{
    Arrays, DataType, Device, Image, Role, Sampler, Seed, Values,
    analysis::apply,
    io::{Axes, Block, Writer},
    pipeline::steps::ToFloat,
    prelude::*,
};

/// Finds the edges, corners and contours of an image
#[derive(Parser)]
struct Arguments {
    /// A 2D RGB image of 8 bits [default: some shapes]
    image: Option<String>,
    /// The folder for the pictures
    #[arg(long, default_value_os_t = env::temp_dir().join("voxfeed-features"))]
    output: PathBuf,
    /// auto, cpu, cuda or cuda:N
    #[arg(long, default_value = "auto")]
    device: Device,
}

fn main() -> Result<()> {
    let Arguments { image, output, device } = Arguments::parse();
    let colour = match image {
        Some(path) => {
            let volume = Volume::open(path)?;
            let [.., height, width] = volume.info().shape;
            let whole = Crop::aligned(&volume, [0, 0], [height, width]);
            Sampler::with_cache(&device, 64 << 20)?.sample(&[whole], Values::Float)?
        }
        None => shapes(&device)?,
    };
    let pipeline = Pipeline::from_toml(include_str!("recipe.toml"))?;
    let arrays = Arrays::default().with("colour", Role::Image, colour);
    pipeline.explain(&arrays)?.iter().for_each(|launch| println!("{launch}"));
    let results = pipeline.apply(arrays, &[Seed::new(0)])?;

    fs::create_dir_all(&output)?;
    let picture = |name| Picture::of(results.get(name).context("the recipe lacks a result")?);
    for (name, role, image) in results.iter() {
        match role {
            Role::List => println!("{name}: {} rows", image.shape()[2]),
            _ => picture(name)?.save(&output.join(format!("{name}.png")))?,
        }
    }
    let (mut marked, corners) = (picture("colour")?, results.get("corners").context("no corners")?);
    for &[_sample, _channel, y, x, _value] in corners.to_vec::<f64>()?.as_chunks().0 {
        marked.mark(y as usize, x as usize);
    }
    marked.save(&output.join("corners.png"))?;
    println!("The pictures are in {}", output.display());
    Ok(())
}

/// A frame, a disc and a triangle.
fn shapes(device: &Device) -> Result<Image> {
    let pixel = |(channel, y, x): (usize, i32, i32)| {
        let is_frame = (20..50).contains(&(y - 90).abs().max((x - 80).abs()));
        let is_disc = (y - 130).pow(2) + (x - 210).pow(2) < 45 * 45;
        let is_triangle = y < 150 && 2 * (x - 330).abs() < y - 40;
        let shape = [is_frame, is_disc, is_triangle].iter().position(|&is_inside| is_inside);
        shape.map_or(30.0, |shape| if shape == channel { 250.0f32 } else { 130.0 })
    };
    let pixels = iproduct!(0..3, 0..200, 0..420).map(pixel).collect_vec();
    Ok(Image::upload(device, &[1, 3, 200, 420], &pixels)?)
}

struct Picture {
    shape: [usize; 4],
    levels: Vec<u8>,
}

impl Picture {
    /// Stretched from black to white.
    fn of(image: &Image) -> Result<Self> {
        let (values, [_, shape @ ..]) =
            (apply(ToFloat::new(), image)?.to_vec::<f32>()?, image.array().shape());
        let (low, high) = values.iter().copied().minmax().into_option().unwrap_or_default();
        let levels =
            values.iter().map(|value| (255.0 * (value - low) / (high - low)) as u8).collect();
        Ok(Self { shape, levels })
    }

    /// With a white square.
    fn mark(&mut self, y: usize, x: usize) {
        let [channels, _, height, width] = self.shape;
        let around = |at: usize, length: usize| at.saturating_sub(2)..length.min(at + 3);
        for (channel, y, x) in iproduct!(0..channels, around(y, height), around(x, width)) {
            self.levels[(channel * height + y) * width + x] = u8::MAX;
        }
    }

    fn save(&self, path: &Path) -> Result<()> {
        let mut writer = Writer::create(path, Axes::Cyx, self.shape, DataType::U8)?;
        writer.write(Block::new([0; 4], self.shape), &self.levels)?;
        Ok(writer.finish()?)
    }
}
