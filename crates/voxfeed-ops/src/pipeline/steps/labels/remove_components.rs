use crate::pipeline::{
    custom::*,
    steps::shared::{blanking::erase, components::choose_components, roles::IDS},
};

step! {
    /// Deletes small connected components of one id from labels and masks, in each channel on its
    /// own.
    ///
    /// Name an image with `on` to treat its channels as masks, as in nnU-Net's cascade.
    pub struct RemoveComponents as "remove_components" {
        optional {
            /// The largest share of the channel's voxels that a component may have, and still be
            /// deleted.
            max_fraction: Parameter [0.0..=1.0] = 0.25,
            /// The chance that a small component is deleted.
            chance: Parameter [0.0..=1.0] = 0.5,
            /// A voxel's neighbours: 4 or 8 in 2D, and 6, 18 or 26 in 3D. By default, the fewest.
            connectivity: Option<usize> = None,
        }
    }
}

impl Operation for RemoveComponents {
    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        step.each(IDS, |step, x, role| {
            let voxels = step.spec(x).lengths().iter().product::<usize>() as f64;
            let terms = |draw: &Self::Drawn| (draw.chance, (draw.max_fraction * voxels) as usize);
            let chosen = choose_components(step, x, self.connectivity, &step.keys(), draws, terms)?;
            Ok((erase(step, x, chosen)?, role))
        })
    }
}
