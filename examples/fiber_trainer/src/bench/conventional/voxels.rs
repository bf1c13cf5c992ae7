//! A crop and its geometry target, on one thread.

use anyhow::Result;
use glam::{DMat3, Vec3};
use itertools::iproduct;

use super::store::Store;
use crate::{
    data::Targets,
    fiber::Zyx,
    frame::Frame,
    neighbours::{CLEARANCE, Piece, TOUCH},
    preset::Preset,
};

/// Reads the enclosing box, and samples it trilinearly.
pub fn sample(store: &Store, frame: &Frame, preset: &Preset) -> Result<Vec<f32>> {
    let (origin, [h, v, u]) = frame.lattice(preset);
    let (axes, half) =
        (DMat3::from_cols(h, v, u), Zyx::from(preset.crop.map(|it| (it - 1) as f64 / 2.0)));
    let (centre, reach) = (origin + axes * half, axes.abs() * half + 0.01);
    let first = (centre - reach).floor();
    let shape = ((centre + reach).floor() - first + 2.0).to_array().map(|length| length as usize);
    let voxels = store.read(first.as_i64vec3().into(), shape)?;

    let ([depth, height, width], row, slice) = (preset.crop, shape[2], shape[1] * shape[2]);
    let (mut crop, step) = (Vec::with_capacity(preset.voxels()), u.as_vec3());
    for (k, j) in iproduct!(0..depth, 0..height) {
        let start = (origin - first + h * k as f64 + v * j as f64).as_vec3();
        crop.extend((0..width as i32).map(|i| {
            let place = start + step * i as f32;
            let corner = place.as_ivec3();
            let (share, [z, y, x]) =
                (place - corner.as_vec3(), corner.to_array().map(|at| at as usize));
            let cell = &voxels[z * slice + y * row + x..][..slice + row + 2];
            let lerp = |from: f32, to: f32, share: f32| from + (to - from) * share;
            let along = |at: usize| lerp(cell[at].into(), cell[at + 1].into(), share[2]);
            let across = |at: usize| lerp(along(at), along(at + row), share[1]);
            lerp(across(0), across(slice), share[0])
        }));
    }
    Ok(crop)
}

pub fn neighbours(targets: &Targets, preset: &Preset) -> Vec<u8> {
    let (mut mask, [_, height, width]) = (vec![0; preset.voxels()], preset.crop);
    for (segments, radius, value) in [(&targets.others, TOUCH, 1), (&targets.own, CLEARANCE, 0)] {
        for ends @ [from, to] in segments.iter().map(|ends| ends.map(Vec3::as_dvec3)) {
            let (piece, low, high) =
                (Piece { fiber: 0, ends }, from.min(to) - radius, from.max(to) + radius);
            let reach = |axis: usize| {
                low[axis].ceil() as usize..((high[axis] + 1.0) as usize).min(preset.crop[axis])
            };
            for (z, y, x) in iproduct!(reach(0), reach(1), reach(2)) {
                if piece.distance(Zyx::new(z as f64, y as f64, x as f64)) <= radius {
                    mask[(z * height + y) * width + x] = value;
                }
            }
        }
    }
    mask
}
