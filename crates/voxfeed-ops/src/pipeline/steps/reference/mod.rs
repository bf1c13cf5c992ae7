//! Steps that give an image the values of a reference image.

mod fda;
mod histogram_matching;
mod pixel_distribution_adaptation;

pub use pixel_distribution_adaptation::Adaptation;

steps! {
    fda: Fda;
    histogram_matching: HistogramMatching;
    pixel_distribution_adaptation: PixelDistributionAdaptation;
}
