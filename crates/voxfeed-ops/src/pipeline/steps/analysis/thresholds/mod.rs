//! Steps that turn an image into a mask by a threshold.

mod threshold;
mod threshold_adaptive;
mod threshold_otsu;

pub use threshold_adaptive::Average;

steps! {
    threshold: Threshold;
    threshold_adaptive: ThresholdAdaptive;
    threshold_otsu: ThresholdOtsu;
}
