use voxfeed_kernels::{
    Rank,
    components::{self, Connectivity, Labelling},
    features, labels, morphology,
};

use crate::{
    DataType,
    pipeline::{custom::*, graph::Objects},
};

/// By default, neighbours share a face.
pub(super) fn connectivity(neighbours: Option<usize>, rank: usize) -> Result<Connectivity> {
    Ok(Connectivity::with_neighbours(neighbours.unwrap_or(2 * rank), rank)?)
}

/// The labels, and the number of components before each channel.
fn label(step: &mut Recorder, x: Node, neighbours: Option<usize>) -> Result<[Node; 2]> {
    let form = step.form(x);
    let offsets = Form::new(&[1, 1, 1, form.samples() * form.channels() + 1], DataType::U32)?;
    let recipe = (connectivity(neighbours, form.rank())?, step.is_at_label());
    step.shared(x, recipe, |step, &(connectivity, is_label)| {
        step.launch(
            "components",
            &[x],
            [form.with_data_type(DataType::U32), offsets],
            move |_, x| {
                let found =
                    Labelling::new(connectivity).multi_label(is_label).launch_alone(&x[0])?;
                Ok([found.labels().clone(), found.offsets().clone()])
            },
        )
    })
}

step! {
    /// `scipy.ndimage.label`: a `uint32` id for each connected component of a mask.
    ///
    /// In a label, a component has one id, so two that touch stay apart. A label that has a fill id keeps it, as `int64`.
    pub struct ConnectedComponents as "connected_components" {
        optional {
            /// A voxel's neighbours: 4 or 8 in 2D, and 6, 18 or 26 in 3D. Without it, the fewest.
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

step! {
    /// A list of a mask's components, or of a label's ids: sample, channel, id, size, box start, box end, centroid.
    ///
    /// The last three have a column for each axis, and a box's end is one past its last voxel.
    /// An id has one row, whether or not its voxels are connected. Ids above 2⁵³ are refused.
    pub struct RegionProperties as "region_properties" {
        optional {
            /// As for `connected_components`.
            connectivity: Option<usize> = None,
        }
    }
}

impl Operation for RegionProperties {
    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        step.analyse_masks(draws, Objects::AsGiven, Role::List, |step, x| {
            let rank = Rank::new(step.form(x).rank())?;
            if step.is_at_label() {
                let as_mask = Labelling::new(connectivity(self.connectivity, rank.get())?);
                let may_be_mask = step.guesses_roles();
                return step.kernel("regions", &[x], Form::LIST, move |x| {
                    if !may_be_mask || labels::has_several_ids(&x[0])? {
                        return components::list_objects(&x[0], rank);
                    }
                    let found = as_mask.launch_alone(&x[0])?;
                    components::list_regions(found.labels(), found.offsets(), rank)
                });
            }
            let found = label(step, x, self.connectivity)?;
            step.kernel("regions", &found, Form::LIST, move |it| {
                components::list_regions(&it[0], &it[1], rank)
            })
        })
    }
}

step! {
    /// Paints each id of a label in a colour of its own, as RGB from 0 to 1. 0 and an ignored id are black.
    pub struct Colorize as "colorize" {}
}

impl Operation for Colorize {
    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        step.analyse(draws, &[Role::Label], Role::Image, |step, x| {
            let (x, form) = (step.without_ignored(x)?, step.form(x));
            let form = form.with_channels(3 * form.channels()).with_data_type(DataType::F32);
            step.kernel("colours", &[x], form, |x| features::colorize(&x[0]))
        })
    }
}

step! {
    /// `scipy.ndimage.binary_fill_holes`: adds the background that does not reach the edge.
    pub struct FillHoles as "fill_holes" {
        optional {
            /// That of the background, as for `connected_components`.
            connectivity: Option<usize> = None,
        }
    }
}

impl Operation for FillHoles {
    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        step.analyse_masks(draws, Objects::MustLieApart, Role::Mask, |step, x| {
            let rank = Rank::new(step.form(x).rank())?;
            let connectivity = connectivity(self.connectivity, rank.get())?;
            step.mask("components", &[x], move |x| {
                morphology::fill_holes(&x[0], connectivity, rank)
            })
        })
    }
}
