//! A contact sheet of predicted and true fibers over their crops. The heading points up.

use std::iter;

use anyhow::Result;
use glam::DVec2;

use crate::{preset::Preset, tips::Crossings};

const COLUMNS: usize = 8;
const ROWS: usize = 2;
pub const EXAMPLES: usize = COLUMNS * ROWS;
/// Pixels per voxel.
const ZOOM: usize = 7;
const GAP: usize = 4;
const LINE_RADIUS: f64 = 1.6;

type Rgb = [u8; 3];
const STRAIGHT: Rgb = [90, 120, 200];
const TRUE: Rgb = [40, 200, 90];
const PREDICTED: Rgb = [255, 140, 20];

pub struct Example {
    /// Z-scored.
    pub crop: Vec<f32>,
    pub truth: Crossings,
    pub predicted: Vec<DVec2>,
}

/// The PNG file.
pub fn draw(examples: &[Example], preset: &Preset) -> Result<Vec<u8>> {
    let (cell_width, cell_height) = (preset.crop[1] * ZOOM + GAP, preset.crop[0] * ZOOM + GAP);
    let (width, height) = (COLUMNS * cell_width + GAP, ROWS * cell_height + GAP);
    let mut sheet = vec![[255; 3]; width * height];
    for (number, example) in examples.iter().enumerate() {
        let panel = Panel::of(example, preset);
        let (left, top) =
            (number % COLUMNS * cell_width + GAP, number / COLUMNS * cell_height + GAP);
        for (y, row) in (top..).zip(panel.pixels.chunks(panel.width).rev()) {
            sheet[y * width + left..][..row.len()].copy_from_slice(row);
        }
    }

    let mut file = Vec::new();
    let mut encoder = png::Encoder::new(&mut file, width as u32, height as u32);
    encoder.set_color(png::ColorType::Rgb);
    encoder.write_header()?.write_image_data(sheet.as_flattened())?;
    Ok(file)
}

/// One example, seen along a sideways axis. Rows run along the heading.
struct Panel {
    pixels: Vec<Rgb>,
    width: usize,
}

impl Panel {
    fn of(example: &Example, preset: &Preset) -> Self {
        // Show the sideways axis along which the fiber strays furthest.
        let stray =
            example.truth.iter().flatten().fold(DVec2::ZERO, |most, offset| most.max(offset.abs()));
        let side = stray.max_position();
        let mut panel = Self::slice(&example.crop, preset.crop, side);

        let tip = preset.tip_in_crop();
        let pixel = |(ahead, offset): (f64, DVec2)| {
            (DVec2::new(tip[1 + side] + offset[side], tip[0] + ahead) + 0.5) * ZOOM as f64
        };
        let mut trace = |offsets: &mut dyn Iterator<Item = Option<DVec2>>, colour| {
            let crossings = preset
                .planes
                .iter()
                .zip(offsets)
                .map_while(|(&ahead, offset)| Some((ahead, offset?)));
            let points: Vec<DVec2> =
                iter::once((0.0, DVec2::ZERO)).chain(crossings).map(pixel).collect();
            panel.stroke(&points, colour);
        };
        trace(&mut iter::repeat(Some(DVec2::ZERO)), STRAIGHT);
        trace(&mut example.truth.iter().copied(), TRUE);
        trace(&mut example.predicted.iter().copied().map(Some), PREDICTED);
        panel
    }

    /// The crop's middle slice that holds the heading and sideways axis `side`.
    fn slice(crop: &[f32], [depth, rows, columns]: [usize; 3], side: usize) -> Self {
        let (length, stride, middle) =
            [(rows, columns, columns / 2), (columns, 1, rows / 2 * columns)][side];
        let width = length * ZOOM;
        let grey = |pixel: usize| {
            let voxel = crop
                [pixel / width / ZOOM * rows * columns + pixel % width / ZOOM * stride + middle];
            [(70.0 + 45.0 * voxel) as u8; 3]
        };
        Self { pixels: (0..depth * ZOOM * width).map(grey).collect(), width }
    }

    fn stroke(&mut self, points: &[DVec2], colour: Rgb) {
        for (number, pixel) in self.pixels.iter_mut().enumerate() {
            let centre =
                DVec2::new((number % self.width) as f64, (number / self.width) as f64) + 0.5;
            let distance = |&[from, to]: &[DVec2; 2]| {
                let share =
                    ((centre - from).dot(to - from) / from.distance_squared(to)).clamp(0.0, 1.0);
                centre.distance(from.lerp(to, share))
            };
            let nearest = points.array_windows().map(distance).fold(f64::INFINITY, f64::min);
            let cover = (LINE_RADIUS + 0.5 - nearest).clamp(0.0, 1.0);
            *pixel = std::array::from_fn(|band| {
                (f64::from(pixel[band]) * (1.0 - cover) + f64::from(colour[band]) * cover) as u8
            });
        }
    }
}
