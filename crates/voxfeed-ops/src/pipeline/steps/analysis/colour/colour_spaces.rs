//! Conversions between grey, RGB and HSV.

use voxfeed_kernels::combine::Formula;

use crate::pipeline::{
    custom::*,
    steps::shared::{checks::MAX_VALUE, roles::IMAGES},
};

macro_rules! conversions {
    ($($(#[doc = $doc:literal])+ $step:ident as $name:literal: $formula:ident,)*) => {$(
        step! {
            $(#[doc = $doc])+
            pub struct $step as $name {}
        }

        impl Operation for $step {
            fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
                step.analyse(draws, IMAGES, None, |step, x| convert(step, x, Formula::$formula))
            }
        }
    )*};
}

conversions! {
    /// Converts RGB to grey, as scikit-image's `rgb2gray`: `0.2125 R + 0.7154 G + 0.0721 B`. Alpha
    /// is dropped.
    RgbToGrey as "rgb_to_grey": Grey,
    /// Converts RGB to HSV, as scikit-image's `rgb2hsv`. Hue and saturation run from 0 to 1, and
    /// alpha stays.
    RgbToHsv as "rgb_to_hsv": ToHsv,
    /// Converts HSV to RGB, as scikit-image's `hsv2rgb`. Alpha stays.
    HsvToRgb as "hsv_to_rgb": FromHsv,
}

fn convert(step: &mut Recorder, x: Node, formula: Formula) -> Result<Node> {
    let x = step.floats(x)?;
    match step.spec(x).channels() {
        channels @ (3 | 4) => step.combine(formula, &[x]).group(channels).floats(),
        other => Err(Error::Invalid(format!("a colour has 3 or 4 channels, not {other}"))),
    }
}

step! {
    /// Repeats a grey channel as RGB, as scikit-image's `gray2rgb`, or with an alpha its
    /// `gray2rgba`.
    pub struct GreyToRgb as "grey_to_rgb" {
        optional {
            /// The value of a fourth channel.
            alpha: Option<f64> = None,
        }
    }
}

impl Operation for GreyToRgb {
    fn check(&self) -> Result<(), String> {
        let is_in_range = self.alpha.is_none_or(|alpha| alpha.abs() <= MAX_VALUE);
        is_in_range.then_some(()).ok_or_else(|| format!("alpha must be within ±{MAX_VALUE}"))
    }

    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        let formula = if self.alpha.is_some() { Formula::Rgba } else { Formula::Rgb };
        step.analyse(draws, IMAGES, None, |step, x| match step.spec(x).channels() {
            1 => {
                let grey = step.floats(x)?;
                step.combine(formula, &[grey])
                    .numbers(draws, |it| [it.alpha.unwrap_or(0.0)])
                    .floats()
            }
            other => Err(Error::Invalid(format!("a grey image has 1 channel, not {other}"))),
        })
    }
}
