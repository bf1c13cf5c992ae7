//! Pixels: putting them side by side, and writing them.

use std::{fmt, path::Path};

use voxfeed_io::{Axes, Block, DataType, Writer};

use super::colour::{Rgb, WHITE};
use crate::Result;

#[derive(Clone)]
pub(super) struct Picture {
    pub width: usize,
    pub pixels: Vec<Rgb>,
}

impl Picture {
    fn height(&self) -> usize {
        self.pixels.len() / self.width
    }

    /// A table of pictures, of which there is at least one, with `gap` pixels between its cells.
    pub fn of_columns(columns: &[Vec<Self>], gap: usize) -> Self {
        let rows = columns.iter().map(Vec::len).fold(0, usize::max);
        let row_height = |row| {
            let cells = columns.iter().filter_map(|column| column.get(row));
            cells.map(Self::height).fold(0, usize::max)
        };
        let column_width =
            |column: &Vec<Self>| column.iter().map(|cell| cell.width).fold(0, usize::max);
        let (tops, height) = starts((0..rows).map(row_height), gap);
        let (lefts, width) = starts(columns.iter().map(column_width), gap);

        let mut pixels = vec![WHITE; height * width];
        for (column, left) in columns.iter().zip(lefts) {
            for (cell, top) in column.iter().zip(&tops) {
                let lines = pixels[top * width + left..].chunks_mut(width);
                for (to, from) in lines.zip(cell.pixels.chunks(cell.width)) {
                    to[..cell.width].copy_from_slice(from);
                }
            }
        }
        Self { width, pixels }
    }

    pub fn save(&self, path: &Path) -> Result<()> {
        let is_grey = self.pixels.iter().all(|&[red, green, blue]| red == green && green == blue);
        let (axes, channels) = if is_grey { (Axes::Yx, 1) } else { (Axes::Cyx, 3) };
        let plane = |channel| self.pixels.iter().map(move |pixel: &Rgb| pixel[channel]);
        let shape = [channels, 1, self.height(), self.width];
        let mut writer = Writer::create(path, axes, shape, DataType::U8)?;
        writer.write(Block::new([0; 4], shape), &Vec::from_iter((0..channels).flat_map(plane)))?;
        Ok(writer.finish()?)
    }
}

/// Where cells of these `lengths` start when `gap` lies between them, and where the last one ends.
fn starts(lengths: impl Iterator<Item = usize>, gap: usize) -> (Vec<usize>, usize) {
    let (mut starts, mut next) = (Vec::new(), 0);
    for length in lengths {
        starts.push(next);
        next += length + gap;
    }
    (starts, next - gap)
}

impl fmt::Debug for Picture {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} × {} pixels", self.width, self.height())
    }
}
