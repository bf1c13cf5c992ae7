//! A contact sheet of predicted and true fibers over their crops. The heading points up.

use std::iter;

use anyhow::Result;
use glam::DVec2;
use tiny_skia::{PixmapPaint, Transform};

use crate::{
    canvas::{Canvas, Rgb},
    data::Crossings,
    preset::Preset,
};

const COLUMNS: usize = 8;
const ROWS: usize = 2;
pub const EXAMPLES: usize = COLUMNS * ROWS;
/// About the pixels across a panel.
const PANEL_WIDTH: usize = 168;
const GAP: usize = 4;
const LINE_WIDTH: f32 = 3.0;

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
    let zoom = PANEL_WIDTH.div_ceil(preset.crop[1]);
    let [height, width, _] = preset.crop.map(|length| length * zoom + GAP);
    let mut sheet = Canvas::new([COLUMNS * width + GAP, ROWS * height + GAP], |_, _| 255)?;
    for (number, example) in examples.iter().enumerate() {
        let [left, top] =
            [number % COLUMNS * width, number / COLUMNS * height].map(|at| (at + GAP) as i32);
        let Canvas(panel) = panel(example, preset, zoom)?;
        sheet.0.draw_pixmap(
            left,
            top,
            panel.as_ref(),
            &PixmapPaint::default(),
            Transform::identity(),
            None,
        );
    }
    sheet.png()
}

/// The crop's middle slice that holds the heading, and the sideways axis along which the fiber strays furthest.
fn panel(example: &Example, preset: &Preset, zoom: usize) -> Result<Canvas> {
    let stray =
        example.truth.iter().flatten().fold(DVec2::ZERO, |most, offset| most.max(offset.abs()));
    let (side, [depth, rows, columns]) = (stray.max_position(), preset.crop);
    let (length, stride, middle) =
        [(rows, columns, columns / 2), (columns, 1, rows / 2 * columns)][side];
    let mut panel = Canvas::new([length * zoom, depth * zoom], |x, y| {
        let voxel =
            example.crop[(depth - 1 - y / zoom) * rows * columns + x / zoom * stride + middle];
        (70.0 + 45.0 * voxel) as u8
    })?;

    let tip = preset.tip_in_crop();
    let pixel = |(ahead, offset): (f64, DVec2)| {
        DVec2::new(tip[1 + side] + offset[side] + 0.5, depth as f64 - 0.5 - tip[0] - ahead)
            * zoom as f64
    };
    let mut trace = |offsets: &mut dyn Iterator<Item = Option<DVec2>>, colour| {
        let crossings =
            preset.planes.iter().zip(offsets).map_while(|(&ahead, offset)| Some((ahead, offset?)));
        panel.stroke(
            iter::once((0.0, DVec2::ZERO)).chain(crossings).map(pixel),
            colour,
            LINE_WIDTH,
        );
    };
    trace(&mut iter::repeat(Some(DVec2::ZERO)), STRAIGHT);
    trace(&mut example.truth.iter().copied(), TRUE);
    trace(&mut example.predicted.iter().copied().map(Some), PREDICTED);
    Ok(panel)
}
