//! Lines over grey pictures.

use anyhow::{Context, Result};
use glam::DVec2;
use tiny_skia::{
    LineCap, LineJoin, Paint, PathBuilder, Pixmap, PremultipliedColorU8, Stroke, Transform,
};

pub type Rgb = [u8; 3];

pub struct Canvas(pub Pixmap);

impl Canvas {
    /// `grey` is given each pixel's x and y.
    pub fn new([width, height]: [usize; 2], grey: impl Fn(usize, usize) -> u8) -> Result<Self> {
        let mut pixmap =
            Pixmap::new(width as u32, height as u32).context("the picture is empty")?;
        for (at, pixel) in pixmap.pixels_mut().iter_mut().enumerate() {
            let grey = grey(at % width, at / width);
            *pixel = PremultipliedColorU8::from_rgba(grey, grey, grey, 255).expect("it is opaque");
        }
        Ok(Self(pixmap))
    }

    /// A single point gives a dot.
    pub fn stroke(
        &mut self,
        points: impl IntoIterator<Item = DVec2>,
        [red, green, blue]: Rgb,
        width: f32,
    ) {
        let mut path = PathBuilder::new();
        for point in points.into_iter().map(|point| point.as_vec2()) {
            if path.is_empty() {
                path.move_to(point.x, point.y);
            }
            path.line_to(point.x, point.y);
        }
        let mut paint = Paint::default();
        paint.set_color_rgba8(red, green, blue, 255);
        let stroke = Stroke {
            width,
            line_cap: LineCap::Round,
            line_join: LineJoin::Round,
            ..Stroke::default()
        };
        if let Some(path) = path.finish() {
            self.0.stroke_path(&path, &paint, &stroke, Transform::identity(), None);
        }
    }

    pub fn png(&self) -> Result<Vec<u8>> {
        Ok(self.0.encode_png()?)
    }
}
