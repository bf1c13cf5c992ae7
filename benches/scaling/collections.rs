//! What a collection of many small files costs to open, and to load from.

use std::{
    fs,
    path::{Path, PathBuf},
    time::Instant,
};

use anyhow::Result;
use rand::{RngExt, SeedableRng, rngs::StdRng};
use voxfeed::{
    DataType,
    io::{Axes, Block, OpenOptions, Writer},
    prelude::*,
};
use voxfeed_benches::{Holdings, Settings};

/// Opens 100,000 images of 64² as the cases of a dataset.
pub fn open(settings: &Settings, extension: &str) -> Result<()> {
    let count = if settings.is_tiny { 100 } else { 100_000 };
    let paths = images(&settings.folder, extension, count, 64)?;
    // This brings them into the operating system's cache.
    paths.iter().try_for_each(|path| fs::read(path).map(drop))?;
    let (before, start) = (Holdings::now()?, Instant::now());
    let crops = RandomCrops::new(cases(&paths)?, [32; 2], 1)?;
    let (seconds, after) = (start.elapsed().as_secs_f64(), Holdings::now()?);
    let bytes_each = (after.mib - before.mib) * f64::from(1 << 20) / count as f64;
    let handles = after.files.saturating_sub(before.files);
    println!("{count} files: {seconds:.2} s, {bytes_each:.0} bytes each, {handles} handles held\n");
    drop(crops);
    Ok(())
}

/// Crops of 2,000 PNGs of 512², whose pixels are far more than the caches hold.
pub fn png_crops(settings: &Settings) -> Result<RandomCrops> {
    let (count, side) = if settings.is_tiny { (8, 64) } else { (2000, 512) };
    let paths = images(&settings.folder, "png", count, side)?;
    Ok(RandomCrops::new(cases(&paths)?, [side / 2; 2], 2 * count as u64)?)
}

fn cases(paths: &[PathBuf]) -> Result<Vec<Case>> {
    let volumes = OpenOptions::default().open_all(paths)?;
    Ok(volumes.into_iter().map(|volume| Case::new("ct", volume)).collect())
}

/// Copies of a 2D image of noise. Later runs find them in `root`.
fn images(root: &Path, extension: &str, count: usize, side: usize) -> Result<Vec<PathBuf>> {
    let folder = root.join(format!("{count}-{extension}-files-of-{side}"));
    let paths = Vec::from_iter((0..count).map(|at| folder.join(format!("{at:06}.{extension}"))));
    if !paths[count - 1].exists() {
        fs::create_dir_all(&folder)?;
        let image = Block::new([0; 4], [1, 1, side, side]);
        let pixels: Vec<u8> = StdRng::seed_from_u64(0).random_iter().take(image.voxels()).collect();
        let mut writer = Writer::create(&paths[0], Axes::Yx, image.shape, DataType::U8)?;
        writer.write(image, &pixels)?;
        writer.finish()?;
        paths[1..].iter().try_for_each(|path| fs::copy(&paths[0], path).map(drop))?;
    }
    Ok(paths)
}
