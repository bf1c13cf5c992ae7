//! voxfeed's own steps. docs/recipes.md says what they all share.

mod affine;
mod brightness_add;
mod brightness_multiply;
mod contrast;
mod crop_pad;
mod elastic;
mod flip;
mod gamma;
mod gaussian_blur;
mod gaussian_noise;
mod local_contrast;
mod local_smoothing;
mod low_resolution;
mod median_filter;
mod normalize;
mod rotate90;
mod sharpen;
mod transpose;
mod window;

pub use normalize::Normalization;

/// The largest magnitude of a value that a step adds, multiplies by or fills with.
const MAX_VALUE: f64 = 1e9;

macro_rules! register {
    ($($module:ident::$step:ident,)*) => {
        $(pub use $module::$step;)*

        pub(super) fn register(catalogue: super::Catalogue) -> super::Catalogue {
            catalogue$(.with::<$step>())*
        }
    };
}

register! {
    affine::Affine,
    brightness_add::BrightnessAdd,
    brightness_multiply::BrightnessMultiply,
    contrast::Contrast,
    crop_pad::CropPad,
    elastic::Elastic,
    flip::Flip,
    gamma::Gamma,
    gaussian_blur::GaussianBlur,
    gaussian_noise::GaussianNoise,
    local_contrast::LocalContrast,
    local_smoothing::LocalSmoothing,
    low_resolution::LowResolution,
    median_filter::MedianFilter,
    normalize::Normalize,
    rotate90::Rotate90,
    sharpen::Sharpen,
    transpose::Transpose,
}
