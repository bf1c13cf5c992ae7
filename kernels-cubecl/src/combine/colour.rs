//! scikit-image's conversions. Hue runs from 0 to 1.

use cubecl::prelude::*;

use crate::pointwise::{Voxels, all, limit};

#[cube]
pub(super) fn luminance(rgb: &Sequence<Voxels>) -> Voxels {
    all(0.2125f32) * rgb[0usize] + all(0.7154f32) * rgb[1usize] + all(0.0721f32) * rgb[2usize]
}

#[cube]
pub(super) fn to_hsv(rgb: &Sequence<Voxels>, hsv: &mut Sequence<Voxels>) {
    let (red, green, blue, zero) = (rgb[0usize], rgb[1usize], rgb[2usize], all(0.0f32));
    let value = red.max(green).max(blue);
    let chroma = value - red.min(green).min(blue);
    let unless_blue =
        select_many(green.equal(&value), all(2.0f32) * chroma + blue - red, green - blue);
    let sixths = select_many(blue.equal(&value), all(4.0f32) * chroma + red - green, unless_blue);
    let hue = sixths / (all(6.0f32) * chroma);
    hsv.push(select_many(chroma.equal(&zero), zero, hue - hue.floor()));
    hsv.push(select_many(chroma.equal(&zero), zero, chroma / value));
    hsv.push(value);
    keep_alpha(rgb, hsv);
}

#[cube]
pub(super) fn from_hsv(hsv: &Sequence<Voxels>, rgb: &mut Sequence<Voxels>) {
    #[unroll]
    for channel in 0..3usize {
        // A channel is darkest around the hue opposite its own.
        let turns = hsv[0usize] - all(comptime!(channel as f32 / 3.0));
        let from_opposite = (turns - turns.floor() - all(0.5f32)).abs();
        let darkness = limit(all(2.0f32) - all(6.0f32) * from_opposite, all(0.0f32), all(1.0f32));
        rgb.push(hsv[2usize] * (all(1.0f32) - hsv[1usize] * darkness));
    }
    keep_alpha(hsv, rgb);
}

#[cube]
fn keep_alpha(from: &Sequence<Voxels>, to: &mut Sequence<Voxels>) {
    #[unroll]
    for alpha in 3..from.len() {
        to.push(from[alpha]);
    }
}
