//! Steps that change each value in one way all over a channel.

mod brightness_add;
mod brightness_multiply;
mod clahe;
mod clamp;
mod clip_outliers;
mod contrast;
mod equalize;
mod gamma;
mod invert;
mod normalize;
mod random_tone_curve;

pub use normalize::Normalization;

steps! {
    brightness_add: BrightnessAdd;
    brightness_multiply: BrightnessMultiply;
    clahe: Clahe;
    clamp: Clamp;
    clip_outliers: ClipOutliers;
    contrast: Contrast;
    equalize: Equalize;
    gamma: Gamma;
    invert: Invert;
    normalize: Normalize;
    random_tone_curve: RandomToneCurve;
}
