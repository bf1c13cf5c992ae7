//! What a prediction from a frame is scored against.

use glam::{DMat3, DVec2, Vec3};

use super::Tip;
use crate::{fiber::Zyx, frame::Frame, neighbours::CLEARANCE, preset::Preset};

/// Where the fiber crosses each plane ahead of a tip, if it does.
pub type Crossings = Vec<Option<DVec2>>;
/// In the voxels of a crop.
pub type Segment = [Vec3; 2];

#[derive(Debug, Default)]
pub struct Targets {
    pub crossings: Crossings,
    /// The parts of the fiber itself in or near the crop.
    pub own: Vec<Segment>,
    /// The segments of the neighbouring fibers.
    pub others: Vec<Segment>,
}

impl Targets {
    pub fn new(tip: &Tip, frame: &Frame, preset: &Preset) -> Self {
        let (origin, [h, v, u]) = frame.lattice(preset);
        let (axes, last) =
            (DMat3::from_cols(h, v, u), Zyx::from(preset.crop.map(|it| (it - 1) as f64)));
        let (centre, reach) = (origin + axes * last / 2.0, axes.abs() * (last / 2.0 + CLEARANCE));
        let to_crop = axes.transpose();

        let crossings = frame.crossings(tip.curve, tip.arc, &preset.planes);
        let mut targets = Self { crossings, ..Self::default() };
        for piece in tip.neighbours.around(centre, reach) {
            let [from, to] = piece.ends.map(|end| to_crop * (end - origin));
            if from.max(to).min_element() >= -CLEARANCE
                && (from.min(to) - last).max_element() <= CLEARANCE
            {
                let list =
                    if piece.fiber == tip.fiber { &mut targets.own } else { &mut targets.others };
                list.push([from.as_vec3(), to.as_vec3()]);
            }
        }
        targets
    }

    /// For each plane, its two offsets and whether they are valid.
    pub fn planes(&self) -> impl Iterator<Item = f32> {
        let plane =
            |offset: &Option<DVec2>| offset.map_or(Vec3::ZERO, |it| it.as_vec2().extend(1.0));
        self.crossings.iter().map(plane).flat_map(|plane| plane.to_array())
    }
}
