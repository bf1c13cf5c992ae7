use crate::pipeline::{
    custom::*,
    steps::shared::{
        blanking::{MAX_BOXES, blank_each, is_within},
        checks::MAX_VALUE,
        foreground::pick,
        roles::LABELS,
    },
};

step! {
    /// Blanks the foreground of images and labels within boxes that are centred on foreground
    /// voxels.
    ///
    /// Each centre is drawn evenly from the voxels where the label is not 0. The background stays,
    /// and so does a mask, unless `on` names it.
    pub struct ForegroundDropout as "foreground_dropout" {
        required {
            /// How many boxes a sample gets.
            count: Count [0.0..=MAX_BOXES],
            /// A box's lengths, in voxels. An even one reaches further back than forwards.
            size: PerAxis<Count> [1.0..=1e6],
        }
        optional {
            /// The array that has the foreground. Without a name, the first label.
            label: String = "",
            /// The value that an image gets where it is blanked. Labels get 0.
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
            let centres = step.reshape(centres, step.spec(foreground).statistics(3 * most))?;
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
