//! Steps whose brightness or contrast varies with the place.

mod bias_field;
mod brightness_gradient;
mod illumination;
mod local_contrast;
mod local_gamma;
mod plasma;
mod slice_illumination;
mod vignetting;

pub use illumination::Light;

steps! {
    bias_field: BiasField;
    brightness_gradient: BrightnessGradient;
    illumination: Illumination;
    local_contrast: LocalContrast;
    local_gamma: LocalGamma;
    plasma: PlasmaBrightnessContrast, PlasmaShadow;
    slice_illumination: SliceIllumination;
    vignetting: Vignetting;
}
