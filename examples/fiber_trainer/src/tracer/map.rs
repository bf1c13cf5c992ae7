//! A picture of traces, seen along the axis in which they are flattest.
//!
//! Sheets are bent, so no slice would show the fibers. Each pixel lies at the depth of the traces near it.

use anyhow::Result;
use glam::DVec2;
use itertools::iproduct;
use voxfeed::{Crop, Role, Sampler, Seed, Values, Volume, prelude::*};

use crate::{
    canvas::{Canvas, Rgb},
    fiber::{Zyx, lengths},
    frame::Frame,
};

/// The pixels along the longer side.
const SIDE: f64 = 768.0;
/// In voxels, around the traces.
const MARGIN: f64 = 12.0;
/// How many pixels away a point still pulls the depth towards its own.
const PULL: i64 = 48;
const COLOURS: [Rgb; 6] =
    [[255, 140, 20], [40, 200, 90], [70, 160, 255], [240, 80, 170], [240, 220, 40], [40, 220, 220]];

/// The PNG file. There is at least one line.
pub fn draw(
    lines: &[Vec<Zyx>],
    seeds: &[Frame],
    volume: &Volume,
    sampler: &mut Sampler,
) -> Result<Vec<u8>> {
    let points = || lines.iter().flatten().copied();
    let travel: Zyx =
        lines.iter().flat_map(|line| line.array_windows()).map(|&[a, b]| (b - a).abs()).sum();
    let (low, high) = (points().fold(Zyx::MAX, Zyx::min), points().fold(Zyx::MIN, Zyx::max));
    let deep = (travel + (high - low)).min_position();
    let [down, across] = [[1, 2], [0, 2], [0, 1]][deep];
    let flat = |point: Zyx| DVec2::new(point[across], point[down]);

    let last = Zyx::from(lengths(volume).map(|length| length as f64 - 1.0));
    let corner = flat((low - MARGIN).max(Zyx::ZERO));
    let extent = (flat((high + MARGIN).min(last)) - corner).max(DVec2::ONE);
    let zoom = SIDE / extent.max_element();
    let [width, height] = (extent * zoom).ceil().to_array().map(|length| length as usize);
    let pixel = |point: Zyx| (flat(point) - corner) * zoom;

    // A faint pull to the mean depth decides the pixels that are far from every trace.
    let mean = points().map(|point| point[deep]).sum::<f64>() / points().count() as f64;
    let mut pulls = vec![DVec2::new(mean, 1.0) * 1e-9; width * height];
    for point in points() {
        let centre = pixel(point);
        let near = |at: f64, length: usize| {
            (at as i64 - PULL).max(0)..(at as i64 + PULL).min(length as i64)
        };
        for (y, x) in iproduct!(near(centre.y, height), near(centre.x, width)) {
            let distance = centre.distance_squared(DVec2::new(x as f64, y as f64));
            let fade = (1.0 - distance / (PULL * PULL) as f64).max(0.0);
            pulls[y as usize * width + x as usize] +=
                DVec2::new(point[deep], 1.0) * (fade / (distance + zoom)).powi(2);
        }
    }
    let places = pulls.iter().enumerate().map(|(at, pull)| {
        let flat = corner + DVec2::new((at % width) as f64, (at / width) as f64) / zoom;
        let mut place = [pull.x / pull.y; 3];
        (place[across], place[down]) = flat.into();
        place
    });
    let voxels = sampler.sample(&[Crop::points(volume, places)], Values::Float)?;
    let stretch =
        Pipeline::new().then(Normalize::new(Normalization::Percentile)).plan(&[Seed::new(0)])?;
    let greys = stretch.apply_to(voxels, Role::Image)?.to_vec::<f32>()?;

    let mut canvas = Canvas::new([width, height], |x, y| (200.0 * greys[y * width + x]) as u8)?;
    for (line, colour) in lines.iter().zip(COLOURS.into_iter().cycle()) {
        canvas.stroke(line.iter().map(|&point| pixel(point)), colour, 2.5);
    }
    seeds.iter().for_each(|seed| canvas.stroke([pixel(seed.tip)], [255; 3], 7.0));
    canvas.png()
}
