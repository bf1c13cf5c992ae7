use voxfeed_kernels::warp::{Blend, Regrid};

use crate::pipeline::custom::*;

step! {
    /// Shrinks each image by taking the nearest voxels, and enlarges it again trilinearly.
    ///
    /// An axis of n voxels shrinks to `max(1, round(scale·n))` cells, with ties to even.
    pub struct LowResolution as "low_resolution" {
        required {
            /// The coarse grid's share of each axis' voxels.
            scale: PerAxis [0.0..=1.0],
        }
    }
}

impl Operation for LowResolution {
    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        step.each_image(|step, x| {
            let lengths = step.form(x).lengths();
            let cells = each_drawn(draws, |draw| {
                [0, 1, 2].map(|axis| (draw.scale[axis] * lengths[axis] as f64).round_ties_even())
            });
            let regrid = Regrid::new(step.table(), lengths, &cells, |cells, axis, index| {
                blend(lengths[axis], cells[axis].max(1.0), index)
            });
            step.filter("regrid", x, move |x| regrid.launch(x))
        })
    }
}

fn blend(length: usize, cells: f64, index: usize) -> Blend {
    let place = ((index as f64 + 0.5) * cells / length as f64 - 0.5).clamp(0.0, cells - 1.0);
    let (cell, cells) = (place as usize, cells as usize);
    let voxel = |cell: usize| (2 * cell.min(cells - 1) + 1) * length / (2 * cells);
    (voxel(cell), voxel(cell + 1), place - cell as f64)
}
