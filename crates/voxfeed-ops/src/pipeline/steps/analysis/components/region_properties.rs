use voxfeed_kernels::{
    Rank,
    components::{self, Labelling},
    labels,
};

use crate::pipeline::{
    custom::*,
    graph::Objects,
    steps::shared::components::{connectivity, label},
};

step! {
    /// A list of a mask's components, or of a label's ids: sample, channel, id, size, box start,
    /// box end, centroid.
    ///
    /// The last three have a column for each axis, and a box's end is one past its last voxel.
    /// An id has one row, whether or not its voxels are connected. Ids above 2⁵³ are refused.
    pub struct RegionProperties as "region_properties" {
        optional {
            /// A voxel's neighbours: 4 or 8 in 2D, and 6, 18 or 26 in 3D. By default, the fewest.
            connectivity: Option<usize> = None,
        }
    }
}

impl Operation for RegionProperties {
    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        step.analyse_masks(draws, Objects::AsGiven, Role::List, |step, x| {
            let rank = Rank::new(step.spec(x).rank())?;
            if step.is_at_label() {
                let as_mask = Labelling::new(connectivity(self.connectivity, rank.get())?);
                let may_be_mask = step.guesses_roles();
                return step.kernel("regions", &[x], ImageSpec::LIST, move |x| {
                    if !may_be_mask || labels::has_several_ids(&x[0])? {
                        return components::list_objects(&x[0], rank);
                    }
                    let found = as_mask.launch_alone(&x[0])?;
                    components::list_regions(found.labels(), found.offsets(), rank)
                });
            }
            let found = label(step, x, self.connectivity)?;
            step.kernel("regions", &found, ImageSpec::LIST, move |it| {
                components::list_regions(&it[0], &it[1], rank)
            })
        })
    }
}
