//! voxfeed's own steps.
//!
//! A step's number may be a distribution, such as a range, and is then drawn for each sample.
//! [`Transform`](super::Transform) gives every step its chance, and the arrays that it acts on.

mod adaptation;
mod affine;
mod blank_rectangle;
mod blurs;
mod brightness_add;
mod brightness_gradient;
mod brightness_multiply;
mod channel_misalignment;
mod channels;
mod clip_outliers;
mod clouds;
mod colour;
mod components;
mod contours;
mod contrast;
mod crop_pad;
mod deep_supervision;
mod distance_transform;
mod dropout;
mod edges;
mod elastic;
mod filters;
mod flip;
mod foreground_crop;
mod fourier;
mod gamma;
mod gaussian_blur;
mod gaussian_noise;
mod grid_dropout;
mod histogram;
mod illumination;
mod invert;
mod label_morphology;
mod local_contrast;
mod local_gamma;
mod local_smoothing;
mod low_resolution;
mod median_filter;
mod morphology;
mod noise;
mod normalize;
mod peaks;
mod pseudo_2d;
mod relabel;
mod ridges;
mod ringing_overshoot;
mod rotate90;
mod separable;
mod sharpen;
mod sheet_compression;
mod skeleton;
mod smear;
mod strip_geometry;
mod surface_perturb;
mod tensor;
mod thick_slice;
mod threshold;
mod tone_curve;
mod transpose;
mod unsharp_mask;
mod window;
mod zoom_blur;

pub use adaptation::Adaptation;
pub use blank_rectangle::Filling;
pub use edges::Along;
pub use illumination::Light;
use itertools::iproduct;
pub use label_morphology::Morph;
pub use morphology::Footprint;
pub use noise::Noise;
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
const IDS: &[Role] = &[Role::Label, Role::Mask];
const LABELS: &[Role] = &[Role::Label];
const GRIDS: &[Role] = &[
    Role::Image,
    Role::Label,
    Role::Mask,
    Role::ScalarField,
    Role::VectorField,
    Role::NormalField,
];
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

/// Every ZYX offset of at most `radius` along each of `rank` axes.
fn offsets_within(radius: i32, rank: usize) -> impl Iterator<Item = [i32; 3]> {
    let depth = if rank == 3 { radius } else { 0 };
    iproduct!(-depth..=depth, -radius..=radius, -radius..=radius).map(Into::into)
}

/// A ZYX `direction` at unit length, within `rank` axes. If it has none there, it is along x.
fn unit(direction: [f64; 3], rank: usize) -> glam::DVec3 {
    let direction = glam::DVec3::from(direction);
    (if rank == 3 { direction } else { direction.with_x(0.0) }).normalize_or(glam::DVec3::Z)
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
    adaptation: HistogramMatching, PixelDistributionAdaptation;
    affine: Affine;
    blank_rectangle: BlankRectangle;
    blurs: Defocus, MotionBlur, OrientedBlur;
    brightness_add: BrightnessAdd;
    brightness_gradient: BrightnessGradient;
    brightness_multiply: BrightnessMultiply;
    channel_misalignment: ChannelMisalignment;
    clip_outliers: ClipOutliers;
    clouds: BiasField, PlasmaBrightnessContrast, PlasmaShadow;
    colour: GreyToRgb, HsvToRgb, RgbToGrey, RgbToHsv, ToFloat;
    components: Colorize, ConnectedComponents, FillHoles, RegionProperties;
    contours: Contours, DrawContours;
    contrast: Contrast;
    crop_pad: CropPad;
    deep_supervision: DeepSupervision;
    distance_transform: DistanceTransform;
    dropout: ForegroundDropout, MaskImage, ObjectDropout, RemoveComponents;
    edges: Canny, Harris, Laplace, Scharr, Sobel;
    elastic: Elastic;
    filters: Downsample, GaussianDerivative, MaximumFilter, MinimumFilter, SeparableFilter, UniformFilter;
    flip: Flip;
    foreground_crop: ForegroundCrop;
    fourier: Fda, GibbsRinging;
    gamma: Gamma;
    gaussian_blur: GaussianBlur;
    gaussian_noise: GaussianNoise;
    grid_dropout: GridDropout, StripeMasking;
    histogram: Clahe, Equalize;
    illumination: Illumination, SliceIllumination, Vignetting;
    invert: Invert;
    label_morphology: Morphology, RandomBinaryOperator;
    local_contrast: LocalContrast;
    local_gamma: LocalGamma;
    local_smoothing: LocalSmoothing;
    low_resolution: LowResolution;
    median_filter: MedianFilter;
    morphology: Close, Dilate, Erode, MorphologicalGradient, Open;
    noise: AdditiveNoise, MultiplicativeNoise, RicianNoise, SaltAndPepper, ShotNoise;
    normalize: Normalize;
    peaks: Peaks;
    pseudo_2d: FromPseudo2d, ToPseudo2d;
    relabel: OneHot, Regions, ReplaceLabel;
    ridges: Frangi, Hessian, RidgeTrace, Sato;
    ringing_overshoot: RingingOvershoot;
    rotate90: Rotate90;
    sharpen: Sharpen;
    sheet_compression: SheetCompression;
    skeleton: MedialSurface, Polylines, PruneSpurs, Thin;
    smear: Smear;
    strip_geometry: StripGeometry;
    surface_perturb: SurfacePerturb;
    tensor: Coherence, Eigenvalues, Eigenvectors, StructureTensor;
    thick_slice: ThickSlice;
    threshold: Threshold, ThresholdAdaptive, ThresholdOtsu;
    tone_curve: RandomToneCurve;
    transpose: Transpose;
    unsharp_mask: UnsharpMask;
    zoom_blur: ZoomBlur;
}
