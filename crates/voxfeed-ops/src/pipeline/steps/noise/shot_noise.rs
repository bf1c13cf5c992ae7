use crate::pipeline::{
    custom::*,
    steps::shared::{checks::MAX_VALUE, rescale::dark_level},
};

/// From this mean on, Poisson counts come from an expansion of their quantiles.
const LARGE_MEAN: f32 = 12.0;

/// Below `LARGE_MEAN`, a count is higher than this with a chance of less than 10⁻⁸.
const MAX_SMALL_COUNT: u32 = 36;

step! {
    /// Photon noise: `Poisson(photons·x) / photons`.
    ///
    /// If a channel has negative values, as Hounsfield units do, x is measured from its least
    /// value. From a mean of 12 on, the counts' distribution function is right to 10⁻³.
    pub struct ShotNoise as "shot_noise" {
        required {
            /// The mean count where x is 1. The fewer, the stronger the noise.
            photons: Parameter [1e-6..=MAX_VALUE],
        }
    }
}

impl Operation for ShotNoise {
    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        step.each_image(|step, x| {
            let extremes = step.extremes(x)?;
            step.pointwise(self, draws, |draw| [draw.photons]).statistics(extremes).on(x)
        })
    }
}

/// A Poisson count by inversion, in a fixed number of rounds.
#[cube]
fn small_count(mean: Voxels, uniform: Voxels) -> Voxels {
    let mut chance = (-mean).exp();
    let mut rest = uniform - chance;
    let mut count = all(0.0f32);
    #[unroll]
    for next in 1..comptime!(MAX_SMALL_COUNT + 1) {
        chance *= mean * all(comptime!(1.0 / next as f32));
        // Rounding may leave a little of `uniform` over, which must not run on to the last round.
        chance = select_many(chance.less_than(&all(1e-9f32)), all(0.0f32), chance);
        let goes_on = rest.min(chance).greater_than(&all(0.0f32));
        count += select_many(goes_on, all(1.0f32), all(0.0f32));
        rest -= chance;
    }
    count
}

#[cube]
impl Pointwise for ShotNoise {
    fn apply(x: Voxels, site: &Site) -> Voxels {
        let mean = (x - dark_level(site)).abs() * site.number(0usize);
        // Cornish and Fisher's expansion, as Giles (2016) gives it.
        let (w, root) = (site.normal(1u32), mean.sqrt());
        let skew = (all(2.0f32) + w * w) * (all(1.0f32 / 6.0f32) - w / (all(72.0f32) * root));
        let mut count = limit((mean + root * w + skew).floor(), all(0.0f32), all(f32::INFINITY));
        let is_small = mean.less_than(&all(LARGE_MEAN));
        if select_many(is_small, all(1.0f32), all(0.0f32)).vector_sum() > 0.0 {
            let small = small_count(mean.min(all(LARGE_MEAN)), site.uniform(0u32));
            count = select_many(is_small, small, count);
        }
        dark_level(site) + count / site.number(0usize)
    }
}
