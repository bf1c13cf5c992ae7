//! Satellite scenes with nodata under clouds and in one corner, and maps of their land cover at
//! half the resolution.

use std::{
    fs::File,
    path::{Path, PathBuf},
};

use anyhow::Result;
use glam::Vec3;
use tiff::{
    encoder::{
        TiffEncoder, TiffValue,
        colortype::{ColorType, Gray8, RGB16},
    },
    tags::Tag,
};
use voxfeed::{Seed, prelude::*};

use super::positions;

const SIDE: usize = 192;
/// The red, green and blue of water, forest, fields and towns, as 10,000 times their reflectance.
const COLOURS: [[u16; 3]; 4] =
    [[350, 600, 1200], [400, 900, 450], [1400, 1300, 600], [1500, 1450, 1500]];
/// A projected CRS whose pixels are areas: UTM zone 33 north.
const GEO_KEYS: [u16; 16] = [1, 1, 0, 3, 1024, 0, 1, 1, 1025, 0, 1, 1, 3072, 0, 1, 32633];

pub fn scenes(folder: &Path) -> Result<[PathBuf; 2]> {
    for name in ["images", "labels"] {
        std::fs::create_dir(folder.join(name))?;
    }
    for (number, name) in (0..).zip(["coast", "hills", "plain", "valley"]) {
        let mut rng = Seed::new(number).rng();
        let parcels = [(); 48].map(|()| {
            let [x, y] = [(); 2].map(|()| rng.random_range(0.0..SIDE as f32));
            (Vec3::new(x, y, 0.0), rng.random_range(0..COLOURS.len()))
        });
        let class = |at: Vec3| {
            let distance = |parcel: &&(Vec3, usize)| parcel.0.distance_squared(at) as u32;
            parcels.iter().min_by_key(distance).map_or(0, |parcel| parcel.1)
        };
        let is_clouded = |at: Vec3| parcels[..10].iter().any(|parcel| parcel.0.distance(at) < 8.0);
        let pixel = |at: Vec3| match at.x + 0.5 * at.y < 0.45 * SIDE as f32 || is_clouded(at) {
            true => [0; 3],
            false => COLOURS[class(at)].map(|band| band + rng.random_range(0..400)),
        };
        let image = Vec::from_iter(positions([1, SIDE, SIDE]).flat_map(pixel));
        let map = positions([1, SIDE / 2, SIDE / 2]).map(|at| class(2.0 * at + 0.5) as u8);
        let east = 400_000.0 + 5_000.0 * number as f64;
        let path = |kind: &str| folder.join(format!("{kind}/{name}.tif"));
        write::<RGB16>(&path("images"), SIDE, east, &image, "0")?;
        write::<Gray8>(&path("labels"), SIDE / 2, east, &Vec::from_iter(map), "255")?;
    }
    Ok(["images/*.tif", "labels/*.tif"].map(|pattern| folder.join(pattern)))
}

/// Writes a square of `side` pixels, which covers the same ground as `SIDE` pixels of 10 metres.
fn write<C: ColorType>(
    path: &Path,
    side: usize,
    east: f64,
    pixels: &[C::Inner],
    nodata: &str,
) -> Result<()>
where
    [C::Inner]: TiffValue,
{
    let metres = 10.0 * SIDE as f64 / side as f64;
    let mut file = TiffEncoder::new(File::create(path)?)?;
    let mut image = file.new_image::<C>(side as u32, side as u32)?;
    let tags = image.encoder();
    tags.write_tag(Tag::ModelPixelScaleTag, &[metres, metres, 0.0][..])?;
    tags.write_tag(Tag::ModelTiepointTag, &[0.0, 0.0, 0.0, east, 5_300_000.0, 0.0][..])?;
    tags.write_tag(Tag::GeoKeyDirectoryTag, &GEO_KEYS[..])?;
    tags.write_tag(Tag::GdalNodata, nodata)?;
    Ok(image.write_data(pixels)?)
}
