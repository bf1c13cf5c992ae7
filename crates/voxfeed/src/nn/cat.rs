//! A U-Net's skip connections.

use burn::tensor::Tensor;

/// `Tensor::cat(tensors, 1)`, with a result and gradients that lie channels-last in memory.
///
/// Burn's own gives channels-first gradients, which the layers before it would have to copy back.
///
/// # Panics
///
/// If there is no tensor, or they differ in more than their channels.
pub fn cat_channels(tensors: impl IntoIterator<Item = Tensor<5>>) -> Tensor<5> {
    Tensor::cat(tensors.into_iter().map(|tensor| tensor.movedim(1, 4)).collect(), 4).movedim(4, 1)
}
