use std::array::from_fn;

use rand::RngExt;
use serde::{Deserialize, Serialize};

use crate::pipeline::{
    custom::*,
    steps::shared::{
        blanking::{MAX_BOXES, is_within},
        checks::MAX_VALUE,
    },
};

/// What [`BlankRectangle`] writes into a box.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Filling {
    /// The step's `fill`.
    Constant,
    /// The mean that the channel has in the box.
    Mean,
    /// The median that the channel has in the box.
    Median,
}

impl Constant for Filling {
    const KIND: &'static str = r#""constant", "mean" or "median""#;
}

step! {
    /// Overwrites boxes, each at a uniformly drawn place where it lies wholly inside the image.
    ///
    /// The channels and images of a sample share the boxes, which may overlap.
    pub struct BlankRectangle as "blank_rectangle" {
        required {
            /// How many boxes a sample gets.
            count: Count [0.0..=MAX_BOXES],
            /// A box's lengths, in voxels. A box is cut to the image.
            size: PerAxis<Count> [1.0..=1e6],
        }
        optional {
            /// What a box is filled with. Statistics are of the step's input.
            filling: Filling = Filling::Constant,
            /// The constant that is written.
            fill: Parameter [-MAX_VALUE..=MAX_VALUE] = 0.0,
        }
    }
}

impl Operation for BlankRectangle {
    fn check(&self) -> Result<(), String> {
        if self.filling != Filling::Constant && self.fill.bounds() != [0.0; 2] {
            return Err("fill is for filling = \"constant\"".into());
        }
        Ok(())
    }

    fn offset(&self) -> Offset {
        if self.filling == Filling::Constant { Offset::Counts } else { Offset::Carried }
    }

    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        let places = step.draw_more(draws, |draw, rng| {
            (draw.clone(), Vec::from_iter((0..draw.count).map(|_| rng.random::<[f64; 3]>())))
        });
        step.each_image(|step, x| {
            let lengths = step.spec(x).lengths().map(|length| length as f64);
            (0..self.greatest().count as usize).try_fold(x, |blanked, number| {
                let own = |(draw, places): &(Self::Drawn, Vec<[f64; 3]>)| {
                    Some(Rectangle::new(lengths, draw.size, *places.get(number)?, draw.fill))
                };
                let boxes = Vec::from_iter(places.iter().map(|it| it.as_ref().and_then(own)));
                let statistic = match self.filling {
                    Filling::Constant => {
                        return step.pointwise(self, &boxes, |it| it.numbers(it.fill)).on(blanked);
                    }
                    Filling::Mean => {
                        let mean = step.weighted_mean(x, |step, x| {
                            step.pointwise(&BoxWeighted, &boxes, |it| it.numbers(it.rarity)).on(x)
                        })?;
                        let extremes = step.extremes(x)?;
                        step.pointwise(&InRange, &boxes, |_| [1.0]).statistics(extremes).on(mean)?
                    }
                    Filling::Median => {
                        let inside =
                            step.pointwise(&Inside, &boxes, |it| it.numbers(f64::NAN)).on(x)?;
                        step.quantiles(inside, &vec![[0.5]; draws.len()], false)?
                    }
                };
                step.pointwise(&Level, &boxes, |it| it.numbers(0.0))
                    .statistics(statistic)
                    .on(blanked)
            })
        })
    }
}

#[derive(PartialEq)]
struct Rectangle {
    start: [f64; 3],
    size: [f64; 3],
    fill: f64,
    /// The image's voxels for each voxel of the box.
    rarity: f64,
}

impl Rectangle {
    fn new(lengths: [f64; 3], size: [i32; 3], place: [f64; 3], fill: f64) -> Self {
        let size: [f64; 3] = from_fn(|axis| lengths[axis].min(size[axis].into()));
        let start = from_fn(|axis| (place[axis] * (lengths[axis] - size[axis] + 1.0)).floor());
        let rarity = (0..3).map(|axis| lengths[axis] / size[axis].max(1.0)).product();
        Self { start, size, fill, rarity }
    }

    fn numbers(&self, value: f64) -> [f64; 7] {
        let ([z, y, x], [depth, height, width]) = (self.start, self.size);
        [value, z, y, x, depth, height, width]
    }
}

#[cube]
fn choose(site: &Site, inside: Voxels, outside: Voxels) -> Voxels {
    let mut within = all(1.0f32);
    #[unroll]
    for axis in 0..3usize {
        let (start, length) = (site.number(comptime!(1 + axis)), site.number(comptime!(4 + axis)));
        within *= is_within(site, axis, start, length);
    }
    select_many(within.equal(&all(0.0f32)), outside, inside)
}

/// Weights the voxels so that their plain mean is the mean in the box.
struct BoxWeighted;
/// Puts its number outside the box.
struct Inside;
/// Puts its first statistic into the box.
struct Level;
/// Clamps to the extremes, so that a rounded mean leaves a constant channel level.
struct InRange;

#[cube]
impl Pointwise for BlankRectangle {
    fn apply(x: Voxels, site: &Site) -> Voxels {
        choose(site, site.number(0usize), x)
    }
}

#[cube]
impl Pointwise for BoxWeighted {
    fn apply(x: Voxels, site: &Site) -> Voxels {
        choose(site, x * site.number(0usize), all(0.0f32))
    }
}

#[cube]
impl Pointwise for Inside {
    fn apply(x: Voxels, site: &Site) -> Voxels {
        choose(site, x, site.number(0usize))
    }
}

#[cube]
impl Pointwise for Level {
    fn apply(x: Voxels, site: &Site) -> Voxels {
        choose(site, site.statistic(0usize), x)
    }
}

#[cube]
impl Pointwise for InRange {
    fn apply(x: Voxels, site: &Site) -> Voxels {
        limit(x, site.minimum(), site.maximum())
    }
}
