//! The `phantom` command: a synthetic scroll of bent sheets, each woven of two layers of fibers.

mod render;
mod weave;

use std::path::{Path, PathBuf};

use anyhow::Result;
use voxfeed::{
    DataType, Device, Seed,
    io::{Axes, Block, Writer},
};

use self::{render::Scanner, weave::Weave};
use crate::{
    annotation::{Dataset, Title, nml},
    fiber::Zyx,
    save::{create_folder, save_with},
};

/// The slices that are rendered at once: one layer of chunks.
const SLAB: usize = 128;

#[derive(clap::Args)]
pub struct Arguments {
    /// The folder for scroll.zarr and fibers.nml
    #[arg(long, value_name = "DIR")]
    output: PathBuf,
    /// Voxels along each axis
    #[arg(long, default_value_t = 192, value_parser = clap::value_parser!(u16).range(48..=1024))]
    size: u16,
    /// Seeds the bends and the noise
    #[arg(long, default_value_t = 0)]
    seed: u64,
}

pub fn run(&Arguments { ref output, size, seed }: &Arguments, device: &Device) -> Result<()> {
    create_folder(output)?;
    let phantom = Phantom::new(size.into(), seed);
    phantom.write(&output.join("scroll.zarr"), device)?;
    let fibers = phantom.fibers(1);
    let dataset = Dataset { name: Some("phantom".into()), scale: None };
    let lines = Vec::from_iter(fibers.iter().map(|line| (Title::default(), line.clone())));
    save_with(&output.join("fibers.nml"), |file| nml::write(file, &dataset, &lines))?;
    println!(
        "Wrote a phantom of {size}³ voxels and {} fibers to {}",
        fibers.len(),
        output.display()
    );
    Ok(())
}

pub struct Phantom {
    weave: Weave,
    noise: Seed,
}

impl Phantom {
    pub fn new(size: usize, seed: u64) -> Self {
        let seed = Seed::new(seed);
        Self { weave: Weave::new(size, seed.child(0)), noise: seed.child(1) }
    }

    /// In uncompressed chunks of 128³, as the real scrolls are stored.
    pub fn write(&self, path: &Path, device: &Device) -> Result<()> {
        let (size, scanner) = (self.weave.size, Scanner::new(&self.weave, device)?);
        let shape = [1, size, size, size];
        let mut writer = Writer::uncompressed_zarr(path, Axes::Zyx, shape, DataType::U8)?;
        for slab in Block::new([0; 4], shape).split([1, SLAB, size, size]) {
            let (first, depth) = (slab.origin[1] as usize, slab.shape[1]);
            let voxels = scanner.scan(first..first + depth, self.noise.child(first as u64))?;
            writer.write(slab, &voxels.into_bytes()?)?;
        }
        Ok(writer.finish()?)
    }

    /// The nodes of one true fiber in `every`. As in real annotations, they run on outside the volume.
    pub fn fibers(&self, every: usize) -> Vec<Vec<Zyx>> {
        self.weave.fibers(every)
    }
}
