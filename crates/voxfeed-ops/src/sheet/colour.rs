//! The colours of values, ids and missing voxels.

use std::array::from_fn;

pub(super) type Rgb = [u8; 3];

pub(super) const BLACK: Rgb = [0; 3];
pub(super) const WHITE: Rgb = [255; 3];

/// The share of the values at each end of a range that is clipped.
const CLIPPED: f64 = 0.002;

/// The values that become black and white.
pub(super) struct ValueRange([f32; 2]);

impl ValueRange {
    /// A range that leaves out the most extreme `values`, unless all others are equal.
    pub fn of(mut values: Vec<f32>) -> Self {
        let Some(last) = values.len().checked_sub(1) else { return Self([0.0; 2]) };
        let mut ends = |clipped| {
            [clipped, last - clipped].map(|at| *values.select_nth_unstable_by(at, f32::total_cmp).1)
        };
        let [low, high] = ends((last as f64 * CLIPPED) as usize);
        Self(if low < high { [low, high] } else { ends(0) })
    }

    pub fn brightness(&self, value: f32) -> u8 {
        let [black, white] = self.0;
        (255.0 * (value - black) / (white - black)).round() as u8
    }
}

/// A bright colour for `id`. Hues advance by the golden ratio, which keeps near ids far apart.
pub(super) fn of_id(id: i64) -> Rgb {
    let turn = id.wrapping_sub(1).cast_unsigned().wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let hue = 6.0 * (turn >> 48) as f32 / 65_536.0;
    [0.0, 4.0, 2.0].map(|shift| {
        let strength = (((hue + shift) % 6.0 - 3.0).abs() - 1.0).clamp(0.0, 1.0);
        (40.0 + 215.0 * strength) as u8
    })
}

/// A missing voxel at this pixel: a purple checkerboard.
pub(super) fn of_missing(row: usize, column: usize) -> Rgb {
    if (row / 4 + column / 4).is_multiple_of(2) { [120, 0, 140] } else { [60, 0, 70] }
}

/// A fill id at this pixel: slanted stripes, between which the image still shows.
pub(super) fn of_fill_id(row: usize, column: usize, image: Rgb) -> Rgb {
    match (row + column) % 8 {
        0 => WHITE,
        1 => BLACK,
        _ => image,
    }
}

/// The image with a third of `colour` in it.
pub(super) fn tinted(image: Rgb, colour: Rgb) -> Rgb {
    from_fn(|at| ((2 * u16::from(image[at]) + u16::from(colour[at])) / 3) as u8)
}
