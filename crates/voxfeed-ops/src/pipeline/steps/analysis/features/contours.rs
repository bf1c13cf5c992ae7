use voxfeed_io::DataType;
use voxfeed_kernels::features;

use crate::pipeline::{custom::*, graph::Objects};

#[derive(PartialEq)]
struct Largest(usize);

fn trace(step: &mut Recorder, x: Node, top: Option<usize>) -> Result<[Node; 2]> {
    step.shared(x, Largest(top.unwrap_or(usize::MAX)), |step, &Largest(limit)| {
        step.paths("contours", x, move |x| features::contours(x, limit))
    })
}

step! {
    /// OpenCV's `findContours` of a 2D mask, as a list. Each channel's largest comes first.
    ///
    /// A row is the sample, channel, first point, number of points, the id of the 8-connected
    /// component, 1 for a hole in it, `contourArea` and `arcLength`. The points are in
    /// `NAME.points`.
    pub struct Contours as "contours" {
        optional {
            /// The most results that are kept in each channel.
            top: Option<usize> = None,
        }
    }
}

impl Operation for Contours {
    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        step.analyse_masks(draws, Objects::MustLieApart, Role::List, |step, x| {
            let paths = trace(step, x, self.top)?;
            Ok(step.with_points(paths))
        })
    }
}

step! {
    /// A label with 1 on the first of a mask's `contours`, 2 on the second, and so on.
    pub struct DrawContours as "draw_contours" {
        optional {
            /// The most contours that are drawn in each channel.
            top: Option<usize> = None,
        }
    }
}

impl Operation for DrawContours {
    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        step.analyse_masks(draws, Objects::MustLieApart, Role::Label, |step, x| {
            let (paths, spec) =
                (trace(step, x, self.top)?, step.spec(x).with_data_type(DataType::U32));
            step.kernel("drawing", &paths, spec, move |it| {
                features::draw_paths(&it[0], &it[1], spec.axes)
            })
        })
    }
}
