//! Steps that blank what a label or a mask marks.

use rand::RngExt;
use voxfeed_kernels::{
    Rank,
    components::{Labelling, RandomSubset},
    labels::{blank, pick_foreground},
};

use super::{
    IDS, LABELS, MASKS, MAX_VALUE,
    blank_rectangle::{MAX_BOXES, is_within},
    components::connectivity,
};
use crate::{DataType, Seed, pipeline::custom::*};

/// Where `mask` is not 0, each image gets its sample's fill, and each label gets 0.
///
/// The mask is made once, and only if there is an array to blank.
fn blank_each(
    step: &mut Recorder,
    roles: &[Role],
    fills: &[Option<f64>],
    mask: impl Fn(&mut Recorder) -> Result<Node>,
) -> Result<()> {
    let mut made = None;
    step.each(roles, |step, x, role| {
        let mask = *made.insert(made.map_or_else(|| mask(step), Ok)?);
        let (own, theirs) = (step.form(x).lengths(), step.form(mask).lengths());
        if own != theirs {
            return Err(Error::Invalid(format!(
                "an array of {own:?} cannot be blanked by one of {theirs:?}; name the others with `on`"
            )));
        }
        let blanked = if role.holds_ids() {
            erase(step, x, mask)?
        } else {
            step.pointwise(&Fill, fills, |&fill| [fill]).field(mask).on(x)?
        };
        Ok((blanked, role))
    })
}

/// `x` with 0 wherever `mask` is not 0.
fn erase(step: &mut Recorder, x: Node, mask: Node) -> Result<Node> {
    step.minding_missing(|step| {
        step.kernel("blank", &[x, mask], step.form(x), |it| blank(&it[0], &it[1]))
    })
}

struct Fill;

#[cube]
impl Pointwise for Fill {
    fn apply(x: Voxels, site: &Site) -> Voxels {
        select_many(site.field(0usize).equal(&all(0.0f32)), x, site.number(0usize))
    }
}

/// 1 on the components of `ids` that a draw's `terms` choose, and else 0.
fn draw_lots<D: PartialEq>(
    step: &mut Recorder,
    ids: Node,
    neighbours: Option<usize>,
    keys: &[u64],
    draws: &[Option<D>],
    terms: impl Fn(&D) -> (f64, usize),
) -> Result<Node> {
    let (ids, form) = (step.objects(ids)?, step.form(ids).with_data_type(DataType::F32));
    let labelling = Labelling::new(connectivity(neighbours, form.rank())?).multi_label(true);
    let subset = RandomSubset::new(step.table(), labelling, keys, draws, terms);
    step.kernel("components", &[ids], form, move |ids| subset.launch(&ids[0]))
}

step! {
    /// Deletes whole objects from images and labels. An object is a connected component of one id.
    ///
    /// A mask stays, even if it has the objects, unless `on` names it.
    pub struct ObjectDropout as "object_dropout" {
        optional {
            /// The chance that an object goes.
            chance: Parameter [0.0..=1.0] = 0.5,
            /// The array that has the objects. Without a name, the first label.
            label: String = "",
            /// As for `connected_components`.
            connectivity: Option<usize> = None,
            /// What an image gets there. Labels get 0.
            fill: Parameter [-MAX_VALUE..=MAX_VALUE] = 0.0,
        }
    }
}

impl Operation for ObjectDropout {
    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        let (keys, fills) = (step.keys(), each_drawn(draws, |draw| draw.fill));
        blank_each(step, &[Role::Image, Role::Label], &fills, |step| {
            let ids = step.guide(&self.label, LABELS)?;
            let chosen = draw_lots(step, ids, self.connectivity, &keys, draws, |it| {
                (it.chance, usize::MAX)
            })?;
            step.sum_channels(chosen)
        })
    }
}

step! {
    /// Deletes small connected components of one id from labels and masks, in each channel on its own.
    ///
    /// Name an image with `on` to treat its channels as masks, as in nnU-Net's cascade.
    pub struct RemoveComponents as "remove_components" {
        optional {
            /// The largest share of the channel's voxels that a component may have, and still go.
            max_fraction: Parameter [0.0..=1.0] = 0.25,
            /// The chance that such a component goes.
            chance: Parameter [0.0..=1.0] = 0.5,
            /// As for `connected_components`.
            connectivity: Option<usize> = None,
        }
    }
}

impl Operation for RemoveComponents {
    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        step.each(IDS, |step, x, role| {
            let voxels = step.form(x).lengths().iter().product::<usize>() as f64;
            let terms = |draw: &Self::Drawn| (draw.chance, (draw.max_fraction * voxels) as usize);
            let chosen = draw_lots(step, x, self.connectivity, &step.keys(), draws, terms)?;
            Ok((erase(step, x, chosen)?, role))
        })
    }
}

/// `count` voxels of each sample of `mask` that are not 0, as `[N, rank, 1, 1, count]`.
pub(super) fn pick(
    step: &mut Recorder,
    mask: Node,
    keys: &[u64],
    count: usize,
    rank: usize,
) -> Result<Node> {
    let stream = |&key| Seed::new(key).child(0).rng().random_iter::<u32>().take(count);
    let randoms = Vec::from_iter(keys.iter().flat_map(stream));
    let form = step.form(mask).with_channels(rank).statistics(count);
    step.kernel("foreground", &[mask], form, move |mask| {
        pick_foreground(&mask[0], &randoms, count, Rank::new(rank)?)
    })
}

step! {
    /// Blanks the foreground of images and labels within boxes that are centred on foreground voxels.
    ///
    /// Each centre is drawn evenly from the voxels where the label is not 0. The background stays, and so
    /// does a mask, unless `on` names it.
    pub struct ForegroundDropout as "foreground_dropout" {
        required {
            /// How many boxes a sample gets.
            count: Count [0.0..=MAX_BOXES],
            /// Their lengths, in voxels. An even one reaches further back than forwards.
            size: PerAxis<Count> [1.0..=1e6],
        }
        optional {
            /// The array that has the foreground. Without a name, the first label.
            label: String = "",
            /// What an image gets there. Labels get 0.
            fill: Parameter [-MAX_VALUE..=MAX_VALUE] = 0.0,
        }
    }
}

impl Operation for ForegroundDropout {
    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        let (keys, fills) = (step.keys(), each_drawn(draws, |draw| draw.fill));
        let most = self.greatest().count.max(1) as usize;
        // The mask of a sample that does not fire must be cleared too.
        let boxes =
            draws.iter().map(|it| Some(it.as_ref().map_or((0, [1; 3]), |it| (it.count, it.size))));
        let boxes = Vec::from_iter(boxes);
        blank_each(step, &[Role::Image, Role::Label], &fills, |step| {
            let ids = step.guide(&self.label, LABELS)?;
            let foreground = step.foreground(ids)?;
            let centres = pick(step, foreground, &keys, most, 3)?;
            let centres = step.reshape(centres, step.form(foreground).statistics(3 * most))?;
            let numbers = |&(count, [z, y, x]): &(i32, [i32; 3])| [count, z, y, x].map(f64::from);
            step.pointwise(self, &boxes, numbers).statistics(centres).on(foreground)
        })
    }
}

/// The statistics are all centres' z, then y, then x.
#[cube]
impl Pointwise for ForegroundDropout {
    fn apply(x: Voxels, site: &Site) -> Voxels {
        let statistics = site.statistic_count();
        let most = comptime!(statistics / 3);
        let mut covered = all(0.0f32);
        #[unroll]
        for number in 0..most {
            let is_drawn = site.number(0usize) - all(comptime!(number as f32));
            let mut within = limit(is_drawn, all(0.0f32), all(1.0f32));
            #[unroll]
            for axis in 0..3usize {
                let length = site.number(comptime!(1 + axis));
                let centre = site.statistic(comptime!(axis * most + number));
                within *= is_within(site, axis, centre - (length * all(0.5f32)).floor(), length);
            }
            covered += within;
        }
        x * covered
    }
}

step! {
    /// Sets each image to a constant wherever a mask is 0 in all its channels.
    pub struct MaskImage as "mask_image" {
        optional {
            /// The array that says what is kept. Without a name, the first mask.
            mask: String = "",
            /// The constant.
            fill: Parameter [-MAX_VALUE..=MAX_VALUE] = 0.0,
        }
    }
}

impl Operation for MaskImage {
    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        let fires = Vec::from_iter(draws.iter().map(|draw| Some(draw.is_some())));
        blank_each(step, &[Role::Image], &each_drawn(draws, |draw| draw.fill), |step| {
            let mask = step.guide(&self.mask, MASKS)?;
            let kept = step.foreground(mask)?;
            step.pointwise(self, &fires, |&fires| [fires.into()]).on(kept)
        })
    }
}

#[cube]
impl Pointwise for MaskImage {
    fn apply(x: Voxels, site: &Site) -> Voxels {
        select_many(x.equal(&all(0.0f32)), site.number(0usize), all(0.0f32))
    }
}
