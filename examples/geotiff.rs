//! Takes an LZW GeoTIFF to Burn, whole and in random crops. Its tiles cross the bus compressed.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use burn::Tensor;
use clap::Parser;
use voxfeed::{
    Decode, Device, Role, Sampler, Seed, io::OpenOptions, pipeline::steps::ToFloat, prelude::*,
};

/// Decodes a GeoTIFF on the device
#[derive(Parser)]
struct Arguments {
    /// The path or URL of an LZW TIFF
    scene: PathBuf,
    /// auto, cpu, cuda or cuda:N
    #[arg(long, default_value = "auto")]
    device: Device,
}

fn main() -> Result<()> {
    let Arguments { scene, device } = Arguments::parse();
    let scene = OpenOptions::default().decode(Decode::Device).open(scene)?;
    let [_, slices, height, width] = scene.info().shape;
    ensure!(slices == 1, "it is a stack of {slices} slices, not one scene");
    let burn_device = voxfeed::burn_device(&device);

    let stored = Sampler::with_cache(&device, 64 << 20)?.read(&scene, [0, 0], [height, width])?;
    let to_float = Pipeline::new().then(ToFloat::new()).plan(&[Seed::new(0)])?;
    let whole: Tensor<4> =
        voxfeed::to_tensor(to_float.apply_to(stored, Role::Image)?, &burn_device)?;
    let (shape, mean) = (whole.dims(), whole.mean().into_scalar::<f32>());
    println!("a tensor of {shape:?}, whose mean is {mean:.1}");

    let crops = RandomCrops::new([Case::new("scene", scene)], [256, 256], 64)?;
    let loader = DataLoader::builder(crops).batch_size(8).build(&burn_device)?;
    let mut shapes = Vec::new();
    for batch in loader.iter() {
        shapes.push(batch?.tensor::<4>("scene")?.dims());
    }
    println!("{} batches of {:?}\n{}", shapes.len(), shapes[0], loader.statistics());
    Ok(())
}
