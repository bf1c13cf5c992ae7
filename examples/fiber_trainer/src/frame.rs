//! The frame at a trace's tip, and where a fiber crosses the planes ahead of it.

use glam::{DQuat, DVec2};
use voxfeed::{Crop, Volume};

use crate::{
    fiber::{Curve, Zyx},
    preset::Preset,
};

/// The heading is the direction of this many voxels of annotation before the tip.
pub const HEADING_ARC: f64 = 12.0;
/// A crossing counts within this multiple of the last plane's distance, in arc length.
const SEARCH_FACTOR: f64 = 2.5;

/// An orthonormal frame: the heading, and two sideways directions.
#[derive(Clone, Copy, Debug)]
pub struct Frame {
    pub tip: Zyx,
    pub heading: Zyx,
    pub sideways: [Zyx; 2],
}

impl Frame {
    /// The frame whose last axis is nearest to `normal`. `heading` is a unit vector.
    pub fn new(tip: Zyx, heading: Zyx, normal: Zyx) -> Self {
        let u = normal.reject_from_normalized(heading);
        let u = if u.length() < 1e-3 { heading.any_orthonormal_vector() } else { u.normalize() };
        // v = h × u in XYZ, which ZYX mirrors.
        Self { tip, heading, sideways: [u.cross(heading), u] }
    }

    /// The frame at `arc` along `curve`, which must be at least [`HEADING_ARC`].
    pub fn on(curve: &Curve, arc: f64) -> Self {
        let tip = curve.at(arc);
        // Only a curve that has doubled back exactly has no heading, and then any will do.
        Self::new(tip, (tip - curve.at(arc - HEADING_ARC)).normalize_or(Zyx::X), Zyx::ZERO)
    }

    /// The place of a crop's first voxel, and its three axes.
    pub fn lattice(&self, preset: &Preset) -> (Zyx, [Zyx; 3]) {
        let [ahead, v, u] = preset.tip_in_crop();
        (self.point(-ahead, -DVec2::new(v, u)), [self.heading, self.sideways[0], self.sideways[1]])
    }

    pub fn crop(&self, volume: &Volume, preset: &Preset) -> Crop {
        let (origin, axes) = self.lattice(preset);
        Crop::oriented(volume, origin.into(), axes.map(Into::into), preset.crop)
    }

    /// Moves the tip sideways.
    pub fn pushed(self, offset: DVec2) -> Self {
        Self { tip: self.point(0.0, offset), ..self }
    }

    /// Tilts the heading towards `slope`.
    pub fn tilted(self, slope: DVec2) -> Self {
        let turn =
            DQuat::from_rotation_arc(self.heading, (self.point(1.0, slope) - self.tip).normalize());
        Self {
            heading: turn * self.heading,
            sideways: self.sideways.map(|side| turn * side),
            ..self
        }
    }

    /// Turns the frame about its heading by `angle`, and mirrors it if asked.
    pub fn rolled(self, angle: f64, mirror: bool) -> Self {
        let ([v, u], (sin, cos)) = (self.sideways, angle.sin_cos());
        let sign = if mirror { -1.0 } else { 1.0 };
        Self { sideways: [v * cos + u * sin, (u * cos - v * sin) * sign], ..self }
    }

    /// How far ahead `point` lies, and its sideways offset.
    pub fn locate(&self, point: Zyx) -> (f64, DVec2) {
        let offset = point - self.tip;
        (offset.dot(self.heading), self.sideways.map(|side| offset.dot(side)).into())
    }

    /// The inverse of [`locate`](Self::locate).
    pub fn point(&self, ahead: f64, offset: DVec2) -> Zyx {
        self.tip + self.heading * ahead + self.sideways[0] * offset.x + self.sideways[1] * offset.y
    }

    /// For each of the rising distances in `planes`, where `curve` first crosses it after `arc`.
    pub fn crossings(&self, curve: &Curve, arc: f64, planes: &[f64]) -> Vec<Option<DVec2>> {
        let reach = SEARCH_FACTOR * planes.last().unwrap_or(&0.0);
        let ahead: Vec<_> =
            curve.between(arc, arc + reach).map(|point| self.locate(point)).collect();
        let crossing = |&plane: &f64| {
            let [(near, from), (far, to)] = ahead
                .array_windows()
                .find(|[(near, _), (far, _)]| *near < plane && plane <= *far)?;
            Some(from.lerp(*to, (plane - near) / (far - near)))
        };
        planes.iter().map(crossing).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Sideways distances at `planes`, for a curve that runs up to the origin and then through `ahead`.
    fn distances(ahead: &[[f64; 3]], planes: &[f64]) -> Vec<Option<f64>> {
        let points = [[-12.0, 0.0, 0.0], [0.0; 3]].iter().chain(ahead).copied().map(Zyx::from);
        let curve = Curve::new(points.collect()).unwrap();
        let crossings = Frame::on(&curve, 12.0).rolled(1.0, true).crossings(&curve, 12.0, planes);
        crossings
            .iter()
            .map(|offset| offset.map(|offset| (offset.length() * 1e6).round() / 1e6))
            .collect()
    }

    #[test]
    fn a_frame_is_right_handed_in_xyz_and_tilts_as_a_whole() {
        let [z, y, x] = Zyx::AXES;
        let frame = Frame::new(Zyx::ZERO, x, y + x);
        assert_eq!(frame.sideways, [z, y]);
        let tilted = frame.tilted(DVec2::X);
        assert!(tilted.heading.abs_diff_eq((x + z).normalize(), 1e-12));
        let (ahead, offset) = tilted.locate(tilted.point(3.0, DVec2::new(1.0, 2.0)));
        assert!(offset.extend(ahead).abs_diff_eq(Zyx::new(1.0, 2.0, 3.0), 1e-12));
    }

    #[test]
    fn crossings_are_interpolated_and_stop_with_the_curve() {
        assert_eq!(distances(&[[5.0, 1.5, 2.0]], &[2.0, 4.0, 6.0]), [Some(1.0), Some(2.0), None]);
    }

    #[test]
    fn the_first_forward_crossing_wins() {
        let zigzag = [[3.0, 0.0, 0.0], [1.0, 1.0, 0.0], [9.0, 1.0, 0.0]];
        assert_eq!(distances(&zigzag, &[2.0, 8.0]), [Some(0.0), Some(1.0)]);
    }

    #[test]
    fn a_crossing_after_a_long_detour_does_not_count() {
        assert_eq!(distances(&[[0.0, 7.0, 0.0], [9.0, 7.0, 0.0]], &[2.0, 4.0]), [Some(7.0), None]);
    }
}
