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
    datasets::CollectionBuilder,
    io::{Axes, Block, Writer},
    prelude::*,
};
use voxfeed_benches::{Holdings, Settings};

/// Opens 100,000 images of 64² from a pattern, as the cases of a dataset.
pub fn open(settings: &Settings, extension: &str) -> Result<()> {
    let count = if settings.is_tiny { 100 } else { 100_000 };
    let images = files(&settings.folder, &format!(".{extension}"), count, 64)?;
    measure(Collection::builder(images), count)
}

/// Opens 50,000 images and their 50,000 labels, whose names have a suffix.
pub fn open_labelled(settings: &Settings) -> Result<()> {
    let count = if settings.is_tiny { 50 } else { 50_000 };
    let [images, labels] = [".png", "_seg.png"].map(|end| files(&settings.folder, end, count, 64));
    measure(Collection::builder(images?).labels(labels?), 2 * count)
}

fn measure(cases: CollectionBuilder, count: usize) -> Result<()> {
    let (before, start) = (Holdings::now()?, Instant::now());
    let crops = RandomCrops::new(cases.open()?, [32; 2], 1)?;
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
    let cases = Collection::open(files(&settings.folder, ".png", count, side)?)?;
    Ok(RandomCrops::new(cases, [side / 2; 2], 2 * count as u64)?)
}

/// Crops of 100,000 labelled PNGs, each of which is indexed and measured when it is first drawn.
pub fn labelled_crops(settings: &Settings) -> Result<RandomCrops> {
    let count = if settings.is_tiny { 20 } else { 100_000 };
    let [images, labels] = [".png", "_seg.png"].map(|end| files(&settings.folder, end, count, 64));
    let cases = Collection::labelled(images?, labels?)?.normalized(Intensities::by_case())?;
    let crops = RandomCrops::new(cases, [32; 2], count as u64)?.foreground(0.33)?;
    println!("{:.0} MiB before the loader", Holdings::now()?.mib);
    Ok(crops)
}

/// The pattern of copies of a 2D image of noise, whose names have this `end`. Later runs find them in `root`.
fn files(root: &Path, end: &str, count: usize, side: usize) -> Result<PathBuf> {
    let folder = root.join(format!("{count}-{}-files-of-{side}", &end[1..]));
    let path = |at: usize| folder.join(format!("{at:06}{end}"));
    if !path(count - 1).exists() {
        fs::create_dir_all(&folder)?;
        let image = Block::new([0; 4], [1, 1, side, side]);
        let pixels: Vec<u8> = StdRng::seed_from_u64(0).random_iter().take(image.voxels()).collect();
        let mut writer = Writer::create(path(0), Axes::Yx, image.shape, DataType::U8)?;
        writer.write(image, &pixels)?;
        writer.finish()?;
        (1..count).try_for_each(|at| fs::copy(path(0), path(at)).map(drop))?;
    }
    // This brings them into the operating system's cache.
    (0..count).try_for_each(|at| fs::read(path(at)).map(drop))?;
    Ok(folder.join(format!("*{end}")))
}
