use rand::RngExt;

use crate::pipeline::{custom::*, steps::shared::profiles::profile_sum};

step! {
    /// Dark bands of slices, as from a flickering source.
    ///
    /// Each band is centred on a uniformly drawn slice c, and multiplies slice i by
    /// `1 − strength·2^(−(2·(i − c) / width)²)`.
    pub struct SliceIllumination as "slice_illumination" {
        required {
            /// How many bands a sample gets.
            defects: Count [0.0..=256.0],
            /// A band's full width at half its depth, in slices.
            width: Parameter [0.1..=1e4],
        }
        optional {
            /// The share of the light that is lost in a band's middle.
            strength: Parameter [0.0..=1.0] = 0.5,
            /// The axis to work along. By default it is the first spatial one.
            axis: Option<Axis> = None,
        }
    }
}

impl Operation for SliceIllumination {
    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        let bands = step.draw_more(draws, |draw, rng| {
            (draw.clone(), Vec::<f64>::from_iter(rng.random_iter().take(draw.defects as usize)))
        });
        step.each_image(|step, x| {
            let (lengths, banded) =
                (step.spec(x).lengths(), Axis::or_first(self.axis, step.spec(x).rank())?);
            let gains = each_drawn(&bands, |(draw, places)| {
                band_gains(lengths[banded], places, draw.width, draw.strength)
            });
            let gain = |gains: &Vec<f64>, axis, index: usize| {
                if axis == banded { gains[index] } else { 0.0 }
            };
            step.pointwise(self, draws, |_| [1.0]).profiles(lengths, &gains, gain).on(x)
        })
    }
}

/// The gain of each of `len` slices, under bands at the `places` from 0 to 1.
fn band_gains(len: usize, places: &[f64], width: f64, strength: f64) -> Vec<f64> {
    // Beyond three widths, the loss is below what `f32` can show.
    let reach = len.min((3.0 * width) as usize);
    let gain_at = |offset| 1.0 - strength * libm::exp2(-(2.0 * offset as f64 / width).powi(2));
    let (band, mut gains) = (Vec::from_iter((0..=reach).map(gain_at)), vec![1.0; len]);
    for centre in places.iter().map(|place| (place * len as f64) as usize) {
        for slice in centre.saturating_sub(reach)..len.min(centre + reach + 1) {
            gains[slice] *= band[slice.abs_diff(centre)];
        }
    }
    gains
}

#[cube]
impl Pointwise for SliceIllumination {
    fn apply(x: Voxels, site: &Site) -> Voxels {
        x * profile_sum(site)
    }
}
