//! From a compressed file in the operating system's cache to an image on the device.

mod lzw;
mod scene;

use std::path::Path;

use anyhow::{Result, ensure};
use rand::RngExt;
use serde_json::json;
use voxfeed_benches::{Contest, Settings};
use voxfeed_io::{Decode, OpenOptions};
use voxfeed_ops::{
    Crop, Image, Seed,
    sampler::{Sampler, Values},
};

use crate::scene::Scene;

fn main() -> Result<()> {
    let settings = Settings::read()?;
    let mut contest = Contest::new(&settings, include_str!("../peers/decode.py"))?;
    contest.begin("decode");
    let scene = Scene::new(if settings.is_tiny { 600 } else { 9500 });
    for (tile, has_predictor) in [(512, true), (256, false)] {
        let name = format!(
            "LZW, tiles of {tile}, {}",
            if has_predictor { "predictor 2" } else { "no predictor" }
        );
        if settings.selects(&name) {
            let path = settings.folder.join(format!("scene-{tile}.tif"));
            let bytes = scene.write_geotiff(&path, tile, has_predictor)?;
            compare(&mut contest, &name, &scene, (&path, bytes), &["GDAL", "nvTIFF"])?;
        }
    }
    let name = "Blosc-LZ4, chunks of 512";
    if settings.selects(name) {
        let path = settings.folder.join("scene.zarr");
        let bytes = scene.write_zarr(&path, 512)?;
        compare(&mut contest, name, &scene, (&path, bytes), &[])?;
    }
    contest.report.save(&settings)
}

fn compare(
    contest: &mut Contest,
    name: &str,
    scene: &Scene,
    (path, stored_bytes): (&Path, usize),
    peers: &[&str],
) -> Result<()> {
    let reading = |decode| -> Result<_> {
        let mut sampler = Sampler::new(&contest.settings.device)?;
        // Opened anew, it is in none of our caches.
        Ok(move || -> Result<Image> {
            let volume = OpenOptions::default().decode(decode).open(path)?;
            Ok(sampler.read(&volume, [0; 2], [scene.side; 2])?)
        })
    };
    let (mut on_host, mut on_device) = (reading(Decode::Host)?, reading(Decode::Device)?);
    let image = on_device()?;
    for image in [&image, &on_host()?] {
        ensure!(image.download()?[..] == scene.voxels, "{name} does not read as it was written");
    }
    for peer in peers {
        let task = json!({"library": peer, "file": path});
        contest.check(task, &image, |theirs: Vec<u8>| Ok(theirs == scene.voxels))?;
    }
    contest.compare(
        &format!("{name}, {:.0} MB", stored_bytes as f64 / 1e6),
        stored_bytes + scene.voxels.len(),
        &mut [("device", &mut || on_device().map(drop)), ("host", &mut || on_host().map(drop))],
    )?;
    compare_parts(contest, name, scene, path)
}

/// What `Decode::Auto` rests on: boxes, and crops that go through the brick cache.
fn compare_parts(contest: &mut Contest, name: &str, scene: &Scene, path: &Path) -> Result<()> {
    for (count, share) in [(1, 16), (1, 5), (8, 37), (64, 37)] {
        let side = scene.side / share;
        let reading = |decode| -> Result<_> {
            let mut sampler = Sampler::with_cache(&contest.settings.device, 128 << 20)?;
            let mut rng = Seed::new(0).rng();
            Ok(move || -> Result<()> {
                let volume = OpenOptions::default().decode(decode).open(path)?;
                let mut origin = || [(); 2].map(|()| rng.random_range(0..scene.side - side) as i64);
                if count == 1 {
                    return Ok(sampler.read(&volume, origin(), [side; 2]).map(drop)?);
                }
                let crops = (0..count).map(|_| Crop::aligned(&volume, origin(), [side; 2]));
                Ok(sampler.sample(&Vec::from_iter(crops), Values::Stored).map(drop)?)
            })
        };
        let (mut on_host, mut on_device) = (reading(Decode::Host)?, reading(Decode::Device)?);
        contest.compare(
            &format!("{name}: {count} × {side}²"),
            count * scene.voxels.len() / share.pow(2),
            &mut [("device", &mut on_device), ("host", &mut on_host)],
        )?;
    }
    Ok(())
}
