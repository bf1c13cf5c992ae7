use voxfeed_kernels::warp::Regrid;

use crate::pipeline::{
    custom::*,
    steps::shared::{
        resolution::{nearest, scaled},
        roles::GRIDS,
    },
};

step! {
    /// Keeps only some slices along one axis, and repeats each to fill the gaps.
    ///
    /// The axis shrinks as in `low_resolution`, and grows again by the nearest slice. Labels, masks
    /// and fields follow, and points stay.
    pub struct ThickSlice as "thick_slice" {
        required {
            /// The share of the slices that are kept.
            scale: Parameter [0.0..=1.0],
        }
        optional {
            /// The axis to work along. By default it is the first spatial one.
            axis: Option<Axis> = None,
        }
    }
}

impl Operation for ThickSlice {
    fn offset(&self) -> Offset {
        Offset::Carried
    }

    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        step.each(GRIDS, |step, x, role| {
            // All arrays take the axis and the slices of the largest.
            let grid = step.grid()?;
            let (along, lengths) =
                (Axis::or_first(self.axis, grid.rank())?, step.spec(x).lengths());
            let cells = each_drawn(draws, |draw| scaled(grid.lengths(), [draw.scale; 3])[along]);
            let regrid = Regrid::new(step.table(), [lengths; 2], &cells, |&cells, axis, index| {
                let kept = nearest(lengths[axis], cells, nearest(cells, lengths[axis], index));
                (if axis == along { kept } else { index }, 0, 0.0)
            });
            let kept = step
                .minding_missing(|step| step.filter("regrid", x, move |x| regrid.launch_near(x)));
            Ok((kept?, role))
        })
    }
}
