use crate::pipeline::{custom::*, graph::Objects, steps::shared::components::label};

step! {
    /// `scipy.ndimage.label`: a `uint32` id for each connected component of a mask.
    ///
    /// In a label, a component has one id, so two that touch stay apart. A label that has a fill id
    /// keeps it, as `int64`.
    pub struct ConnectedComponents as "connected_components" {
        optional {
            /// A voxel's neighbours: 4 or 8 in 2D, and 6, 18 or 26 in 3D. By default, the fewest.
            connectivity: Option<usize> = None,
        }
    }
}

impl Operation for ConnectedComponents {
    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        step.analyse_masks(draws, Objects::AsGiven, Role::Label, |step, x| {
            Ok(label(step, x, self.connectivity)?[0])
        })
    }
}
