use voxfeed_kernels::warp::{Blend, Regrid};

use crate::pipeline::{
    custom::*,
    graph::blend_at,
    steps::shared::resolution::{nearest, scaled},
};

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
    fn offset(&self) -> Offset {
        Offset::Carried
    }

    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        step.each_image(|step, x| {
            let lengths = step.spec(x).lengths();
            let cells = each_drawn(draws, |draw| scaled(lengths, draw.scale));
            let regrid = Regrid::new(step.table(), [lengths; 2], &cells, |cells, axis, index| {
                blend(lengths[axis], cells[axis], index)
            });
            step.filter("regrid", x, move |x| regrid.launch(x))
        })
    }
}

fn blend(length: usize, cells: usize, index: usize) -> Blend {
    let (near, far, weight) = blend_at((index as f64 + 0.5) * cells as f64 / length as f64 - 0.5);
    let voxel = |cell: usize| nearest(length, cells, cell.min(cells - 1));
    (voxel(near), voxel(far), if far < cells { weight } else { 0.0 })
}
