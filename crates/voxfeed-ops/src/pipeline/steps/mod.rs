//! voxfeed's own steps. docs/recipes.md says what they all share.

mod affine;
mod brightness_add;
mod brightness_multiply;
mod colour;
mod components;
mod contours;
mod contrast;
mod crop_pad;
mod distance_transform;
mod edges;
mod elastic;
mod filters;
mod flip;
mod gamma;
mod gaussian_blur;
mod gaussian_noise;
mod histogram;
mod local_contrast;
mod local_smoothing;
mod low_resolution;
mod median_filter;
mod morphology;
mod normalize;
mod peaks;
mod ridges;
mod rotate90;
mod separable;
mod sharpen;
mod skeleton;
mod tensor;
mod threshold;
mod transpose;
mod window;

pub use edges::Along;
pub use morphology::Footprint;
pub use normalize::Normalization;
pub use threshold::Average;
pub use voxfeed_kernels::{morphology::Metric, skeleton::Thinning};

use super::settings::Settings;
use crate::Role;

/// The largest magnitude of a value that a step adds, multiplies by or fills with.
const MAX_VALUE: f64 = 1e9;

/// The roles that a step takes unless it names its arrays.
const IMAGES: &[Role] = &[Role::Image];
const GREY: &[Role] = &[Role::Image, Role::ScalarField];
const MASKS: &[Role] = &[Role::Mask];

/// Refuses settings whose `part`, which has the `names`, is drawn.
fn check_fixed<S: Settings, T: PartialEq>(
    settings: &S,
    names: &str,
    part: impl Fn(&S::Drawn) -> T,
) -> Result<(), String> {
    let is_fixed = part(&settings.least()) == part(&settings.greatest());
    is_fixed.then_some(()).ok_or_else(|| format!("{names} must be the same for every sample"))
}

macro_rules! register {
    ($($module:ident: $($step:ident),+;)*) => {
        $(pub use $module::{$($step),+};)*

        pub(super) fn register(catalogue: super::Catalogue) -> super::Catalogue {
            catalogue$($(.with::<$step>())+)*
        }
    };
}

register! {
    affine: Affine;
    brightness_add: BrightnessAdd;
    brightness_multiply: BrightnessMultiply;
    colour: GreyToRgb, HsvToRgb, RgbToGrey, RgbToHsv, ToFloat;
    components: Colorize, FillHoles, Label, Regions;
    contours: Contours, DrawContours;
    contrast: Contrast;
    crop_pad: CropPad;
    distance_transform: DistanceTransform;
    edges: Canny, Harris, Laplace, Scharr, Sobel;
    elastic: Elastic;
    filters: Downsample, GaussianDerivative, MaximumFilter, MinimumFilter, SeparableFilter, UniformFilter;
    flip: Flip;
    gamma: Gamma;
    gaussian_blur: GaussianBlur;
    gaussian_noise: GaussianNoise;
    histogram: Clahe, Equalize;
    local_contrast: LocalContrast;
    local_smoothing: LocalSmoothing;
    low_resolution: LowResolution;
    median_filter: MedianFilter;
    morphology: Close, Dilate, Erode, MorphologicalGradient, Open;
    normalize: Normalize;
    peaks: Peaks;
    ridges: Frangi, Hessian, Sato;
    rotate90: Rotate90;
    sharpen: Sharpen;
    skeleton: Polylines, PruneSpurs, Thin;
    tensor: Coherence, Eigenvalues, Eigenvectors, StructureTensor;
    threshold: Threshold, ThresholdAdaptive, ThresholdOtsu;
    transpose: Transpose;
}
