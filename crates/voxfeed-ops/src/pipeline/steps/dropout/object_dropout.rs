use crate::pipeline::{
    custom::*,
    steps::shared::{
        blanking::blank_each, checks::MAX_VALUE, components::choose_components, roles::LABELS,
    },
};

step! {
    /// Deletes whole objects from images and labels. An object is a connected component of one id.
    ///
    /// A mask stays, even if it has the objects, unless `on` names it.
    pub struct ObjectDropout as "object_dropout" {
        optional {
            /// The chance that an object is deleted.
            chance: Parameter [0.0..=1.0] = 0.5,
            /// The array that has the objects. Without a name, the first label.
            label: String = "",
            /// A voxel's neighbours: 4 or 8 in 2D, and 6, 18 or 26 in 3D. By default, the fewest.
            connectivity: Option<usize> = None,
            /// The value that an image gets where it is blanked. Labels get 0.
            fill: Parameter [-MAX_VALUE..=MAX_VALUE] = 0.0,
        }
    }
}

impl Operation for ObjectDropout {
    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        let (keys, fills) = (step.keys(), each_drawn(draws, |draw| draw.fill));
        blank_each(step, &[Role::Image, Role::Label], &fills, |step| {
            let ids = step.guide(&self.label, LABELS)?;
            let chosen = choose_components(step, ids, self.connectivity, &keys, draws, |it| {
                (it.chance, usize::MAX)
            })?;
            step.sum_channels(chosen)
        })
    }
}
