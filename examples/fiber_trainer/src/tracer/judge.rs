//! The seeds and the failure rule that all guides are measured by.

use std::ops::Range;

use anyhow::Result;
use serde::Serialize;
use voxfeed::Volume;

use super::{Guide, Trace, follow};
use crate::{
    fiber::{Curve, Fiber, Zyx},
    frame::{Frame, HEADING_ARC},
    neighbours::{CLEARANCE, Neighbours, TOLERANCE, TOUCH},
};

/// Seeds lie this far apart along a fiber, and have at least half as much of it ahead.
const SEED_PITCH: f64 = 64.0;
/// How far along the fiber one step may get.
const MAX_STRIDE: f64 = 16.0;

/// Seeds on some fibers of a volume.
pub struct Trial {
    volume: Volume,
    neighbours: Neighbours,
    seeds: Vec<Seed>,
}

struct Seed {
    fiber: u64,
    curve: Curve,
    /// From the seed to where the fiber ends or leaves the volume.
    arcs: Range<f64>,
}

/// How one trace has fared.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Outcome {
    /// Along the true fiber.
    pub length: f64,
    pub ending: Option<Ending>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ending {
    Arrived,
    Stopped,
    Strayed,
    Jumped,
}

#[derive(Serialize)]
pub struct Score {
    /// In the volume's voxels, along the true fiber.
    pub mean_length: f64,
    pub jump_share: f64,
    pub stray_share: f64,
    pub stop_share: f64,
    pub arrival_share: f64,
}

impl Score {
    pub fn of(outcomes: &[Outcome]) -> Self {
        let count = outcomes.len() as f64;
        let share =
            |ending| outcomes.iter().filter(|it| it.ending == Some(ending)).count() as f64 / count;
        Self {
            mean_length: outcomes.iter().map(|outcome| outcome.length).sum::<f64>() / count,
            jump_share: share(Ending::Jumped),
            stray_share: share(Ending::Strayed),
            stop_share: share(Ending::Stopped),
            arrival_share: share(Ending::Arrived),
        }
    }
}

impl Trial {
    /// At most `most` seeds, evenly spread over `fibers` in both directions. `bystanders` get none.
    pub fn new(volume: &Volume, fibers: &[Fiber], bystanders: &[Fiber], most: usize) -> Self {
        let paths =
            fibers.iter().flat_map(|fiber| fiber.both_ways().map(|curve| (fiber.id, curve)));
        let paths = Vec::from_iter(paths);
        let mut places = Vec::new();
        for path @ (_, curve) in &paths {
            for run in curve.runs_inside(volume) {
                let arcs =
                    (0..).map(|number| run.start + HEADING_ARC + f64::from(number) * SEED_PITCH);
                places.extend(
                    arcs.take_while(|arc| arc + SEED_PITCH / 2.0 <= run.end)
                        .map(|arc| (path, arc..run.end)),
                );
            }
        }
        let count = most.min(places.len());
        let seed = |number: usize| {
            // One from each stratum, but not always its first, which might always run forwards.
            let offset = number * 7919 % places.len();
            let ((fiber, curve), arcs) = &places[(number * places.len() + offset) / count];
            Seed { fiber: *fiber, curve: curve.clone(), arcs: arcs.clone() }
        };
        let neighbours = Neighbours::new(fibers.iter().chain(bystanders), volume);
        Self { volume: volume.clone(), neighbours, seeds: (0..count).map(seed).collect() }
    }

    /// How far each seed could be followed.
    pub fn lengths(&self) -> impl Iterator<Item = f64> {
        self.seeds.iter().map(|seed| seed.arcs.end - seed.arcs.start)
    }

    /// Follows each seed to its first failure, or until its hazard is above `max_hazard`.
    pub fn run(&self, guide: &mut dyn Guide, max_hazard: f64) -> Result<Vec<Outcome>> {
        let start = |seed: &Seed| Trace::new(Frame::on(&seed.curve, seed.arcs.start));
        let mut traces = Vec::from_iter(self.seeds.iter().map(start));
        let mut outcomes = vec![Outcome { length: 0.0, ending: None }; traces.len()];
        follow(guide, &self.volume, &mut traces, |number, trace, advance| {
            let (seed, outcome) = (&self.seeds[number], &mut outcomes[number]);
            outcome.ending = if advance.hazard > max_hazard {
                Some(Ending::Stopped)
            } else if trace.length > 2.0 * outcome.length + SEED_PITCH {
                // It circles beside the fiber.
                Some(Ending::Strayed)
            } else {
                advance
                    .points
                    .iter()
                    .find_map(|&point| self.judge(seed, point, &mut outcome.length))
            };
            outcome.ending.is_none()
        })?;
        Ok(outcomes)
    }

    /// Adds to `length` if `point` is still on the fiber.
    fn judge(
        &self,
        Seed { fiber, curve, arcs }: &Seed,
        point: Zyx,
        length: &mut f64,
    ) -> Option<Ending> {
        let reached = arcs.start + *length;
        let arc = curve
            .nearest(point, (reached - TOLERANCE).max(0.0)..(reached + MAX_STRIDE).min(arcs.end));
        let distance = curve.at(arc).distance(point);
        if distance > CLEARANCE && self.neighbours.has_other(*fiber, point, TOUCH) {
            return Some(Ending::Jumped);
        }
        if distance > TOLERANCE {
            let is_nearer_to_other = self.neighbours.has_other(*fiber, point, distance);
            return Some(if is_nearer_to_other { Ending::Jumped } else { Ending::Strayed });
        }
        *length = length.max(arc - arcs.start);
        (arc >= arcs.end - 1e-6).then_some(Ending::Arrived)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        testing::{fiber, volume},
        tracer::guides::Straight,
    };

    /// Of a straight trace along x from x = 12, beside the given neighbours.
    fn outcome(own: &[[f64; 3]], others: &[Fiber]) -> Outcome {
        let trial = Trial::new(&volume([9, 40, 100], |_| 0.0), &[fiber(own)], others, 1);
        trial.run(&mut Straight, 1.0).unwrap()[0]
    }

    #[test]
    fn a_trace_arrives_strays_or_jumps() {
        let arrival = outcome(&[[4.0, 9.0, 0.0], [4.0, 9.0, 500.0]], &[]);
        assert_eq!(arrival, Outcome { length: 87.5, ending: Some(Ending::Arrived) });

        // It bends away at x = 40, and the trace is 3.6 from it at 46 and 4.8 at 48.
        let bent = [[4.0, 9.0, 0.0], [4.0, 9.0, 40.0], [4.0, 39.0, 80.0]];
        let beside = |y: f64| [fiber(&[[4.0, y, 0.0], [4.0, y, 99.0]])];
        for (others, length, ending) in [
            (beside(1.0), 28.0 + 4.8, Ending::Strayed),
            (beside(5.0), 28.0 + 4.8, Ending::Jumped),
            (beside(8.0), 28.0 + 1.6, Ending::Jumped),
        ] {
            let found = outcome(&bent, &others);
            assert!(
                (found.length - length).abs() < 1e-9 && found.ending == Some(ending),
                "{found:?}"
            );
        }
    }
}
