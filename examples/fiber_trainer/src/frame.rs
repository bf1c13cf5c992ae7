//! The frame at a trace's tip, and where a fiber crosses the planes ahead of it.

use glam::DVec2;

use crate::fiber::{Curve, Zyx};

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
    /// The frame at `arc` along `curve`, which must be at least [`HEADING_ARC`].
    pub fn on(curve: &Curve, arc: f64) -> Self {
        let tip = curve.at(arc);
        // Only a curve that has doubled back exactly has no heading, and then any will do.
        let heading = (tip - curve.at(arc - HEADING_ARC)).normalize_or(Zyx::X);
        Self { tip, heading, sideways: heading.any_orthonormal_pair().into() }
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
