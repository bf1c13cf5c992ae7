//! The dataset: crops around tips on annotated fibers, each with the crossings ahead of it.

use std::{f64::consts::TAU, ops::Range};

use anyhow::{Result, ensure};
use glam::DVec2;
use voxfeed::prelude::*;

use crate::{
    fiber::{Curve, Zyx},
    frame::{Frame, HEADING_ARC},
    preset::Preset,
    scan::Scan,
};

/// The name of the crop in a batch.
pub const CROP: &str = "ct";
/// A tip has at least this much annotation ahead, so that nearly every tip has a target.
const LEAST_ARC_AHEAD: f64 = 4.0;

/// Where the fiber crosses each plane ahead of a tip, if it does.
pub type Crossings = Vec<Option<DVec2>>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Spacing {
    /// Tips are drawn at random, and their frames rolled and mirrored.
    Random,
    /// Tips are evenly spaced, and nothing depends on the seed.
    Even,
}

pub struct Tips {
    /// Every curve in both directions.
    curves: Vec<(Volume, Curve)>,
    stretches: Vec<Stretch>,
    preset: Preset,
    spacing: Spacing,
    len: u64,
}

/// Part of a curve, on which every point can be a tip.
struct Stretch {
    curve: usize,
    arcs: Range<f64>,
    /// The length of this stretch and all before it.
    total: f64,
}

impl Tips {
    pub fn new(scans: &[Scan], preset: Preset, spacing: Spacing, len: u64) -> Result<Self> {
        let (mut curves, mut stretches, mut total) = (Vec::new(), Vec::new(), 0.0);
        for Scan { volume, fibers } in scans {
            let before = stretches.len();
            for curve in fibers
                .iter()
                .flat_map(|fiber| &fiber.curves)
                .flat_map(|curve| [curve.clone(), curve.reversed()])
            {
                for arcs in usable_arcs(&curve, volume) {
                    total += arcs.end - arcs.start;
                    stretches.push(Stretch { curve: curves.len(), arcs, total });
                }
                curves.push((volume.clone(), curve));
            }
            ensure!(
                stretches.len() > before,
                "{}: no fiber of {} voxels or more runs through this volume; are the coordinates in its voxels?",
                volume.info().location,
                HEADING_ARC + LEAST_ARC_AHEAD
            );
        }
        Ok(Self { curves, stretches, preset, spacing, len })
    }

    /// The curve and the arc length at `share` of all stretches laid end to end.
    fn tip(&self, share: f64) -> (&Volume, &Curve, f64) {
        let last = self.stretches.len() - 1;
        let along = share * self.stretches[last].total;
        let stretch = &self.stretches
            [self.stretches.partition_point(|stretch| stretch.total < along).min(last)];
        let (volume, curve) = &self.curves[stretch.curve];
        (volume, curve, stretch.arcs.end - (stretch.total - along))
    }
}

impl Dataset for Tips {
    type Data = Crossings;

    fn len(&self) -> u64 {
        self.len
    }

    async fn sample(
        &self,
        index: u64,
        context: &mut voxfeed::Context,
    ) -> Result<Sample<Crossings>, BoxError> {
        let rng = context.rng();
        let (share, roll, mirror) = match self.spacing {
            Spacing::Random => (rng.random(), rng.random_range(0.0..TAU), rng.random()),
            Spacing::Even => ((index as f64 + 0.5) / self.len as f64, 0.0, false),
        };
        let (volume, curve, arc) = self.tip(share);
        let frame = Frame::on(curve, arc).rolled(roll, mirror);

        let axes = [frame.heading, frame.sideways[0], frame.sideways[1]];
        let to_tip: Zyx =
            axes.iter().zip(self.preset.tip_in_crop()).map(|(axis, steps)| axis * steps).sum();
        let crop = Crop::oriented(
            volume,
            (frame.tip - to_tip).into(),
            axes.map(Into::into),
            self.preset.crop,
        );
        Ok(Sample::new(frame.crossings(curve, arc, self.preset.planes)).image(CROP, crop))
    }
}

/// The arc lengths at which `curve` is inside `volume`, with enough of it behind and ahead.
fn usable_arcs(curve: &Curve, volume: &Volume) -> impl Iterator<Item = Range<f64>> {
    let [_, shape @ ..] = volume.info().shape;
    curve.nodes().zip(curve.nodes().skip(1)).filter_map(move |((start, from), (end, to))| {
        let mut arcs = start.max(HEADING_ARC)..end.min(curve.length() - LEAST_ARC_AHEAD);
        for axis in 0..3 {
            // Parallel to a face, these are infinite, and keep all of the segment or none of it.
            let arc_at =
                |face: f64| start + (face - from[axis]) / (to[axis] - from[axis]) * (end - start);
            let (one, other) = (arc_at(-0.5), arc_at(shape[axis] as f64 - 0.5));
            arcs = arcs.start.max(one.min(other))..arcs.end.min(one.max(other));
        }
        (!arcs.is_empty()).then_some(arcs)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tips_lie_inside_the_volume_with_annotation_behind_them() {
        let volume = Volume::from_vec(&[4, 4, 64], vec![0u8; 1024]).unwrap();
        let arcs = |from: [f64; 3], to: [f64; 3]| {
            let curve = Curve::new(vec![from.into(), to.into()]).unwrap();
            usable_arcs(&curve, &volume).map(|arcs| (arcs.start, arcs.end)).collect::<Vec<_>>()
        };
        assert_eq!(arcs([1.0, 1.0, 0.0], [1.0, 1.0, 32.0]), [(12.0, 28.0)]);
        assert_eq!(arcs([1.0, 1.0, -32.0], [1.0, 1.0, 96.0]), [(31.5, 95.5)]);
        assert_eq!(arcs([9.0, 1.0, 0.0], [9.0, 1.0, 32.0]), []);
    }
}
