//! Follows many fibers at once, a step at a time.

pub mod eval;
mod guides;
mod judge;
mod map;
pub mod trace;

use anyhow::Result;
use voxfeed::Volume;

use crate::{fiber::Zyx, frame::Frame};

/// A longer chord lags behind in a bend, and a shorter one wobbles.
const MEMORY: f64 = 5.0;

/// A fiber as far as it has been followed.
#[derive(Clone)]
pub struct Trace {
    /// From the seed on.
    pub points: Vec<Zyx>,
    pub length: f64,
    /// At the last point.
    pub frame: Frame,
    first_heading: Zyx,
}

/// Where a trace goes next.
pub struct Advance {
    /// At least one.
    pub points: Vec<Zyx>,
    /// The chance that it will soon fail.
    pub hazard: f64,
}

/// Says where traces go.
pub trait Guide {
    fn advance(&mut self, volume: &Volume, frames: &[Frame]) -> Result<Vec<Advance>>;

    /// The heading is the direction of so many voxels of the trace.
    fn memory(&self) -> f64 {
        MEMORY
    }
}

impl Trace {
    pub fn new(frame: Frame) -> Self {
        Self { points: vec![frame.tip], length: 0.0, frame, first_heading: frame.heading }
    }

    fn extend(&mut self, points: Vec<Zyx>, memory: f64) {
        for point in points {
            self.length += point.distance(self.frame.tip);
            self.frame.tip = point;
            self.points.push(point);
        }
        let Frame { tip, heading, sideways: [_, normal] } = self.frame;
        self.frame = Frame::new(tip, (tip - self.behind(memory)).normalize_or(heading), normal);
    }

    /// The point `arc` before the tip. Before the seed, the trace ran straight.
    fn behind(&self, mut arc: f64) -> Zyx {
        for &[earlier, later] in self.points.array_windows().rev() {
            let length = earlier.distance(later);
            if arc < length {
                return later.lerp(earlier, arc / length);
            }
            arc -= length;
        }
        self.points[0] - self.first_heading * arc
    }
}

/// Advances all `traces` together. `accept` is given a trace's number and its next advance, which it
/// may shorten, and says whether the trace goes on after that.
pub fn follow(
    guide: &mut dyn Guide,
    volume: &Volume,
    traces: &mut [Trace],
    mut accept: impl FnMut(usize, &Trace, &mut Advance) -> bool,
) -> Result<()> {
    let mut living = Vec::from_iter(0..traces.len());
    while !living.is_empty() {
        let frames = Vec::from_iter(living.iter().map(|&number| traces[number].frame));
        let mut advances = guide.advance(volume, &frames)?.into_iter();
        living.retain(|&number| {
            let mut advance = advances.next().expect("each frame has an advance");
            let goes_on = accept(number, &traces[number], &mut advance);
            traces[number].extend(advance.points, guide.memory());
            goes_on
        });
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_heading_is_the_chord_of_the_last_voxels() {
        let [z, y, x] = Zyx::AXES;
        let mut trace = Trace::new(Frame::new(Zyx::ZERO, x, z));
        trace.extend(vec![y, 3.0 * y], 7.0);
        assert!(trace.frame.heading.abs_diff_eq(0.6 * y + 0.8 * x, 1e-12));
        trace.extend(vec![9.0 * y], 7.0);
        assert_eq!((trace.frame.heading, trace.frame.sideways[1], trace.length), (y, z, 9.0));
    }
}
