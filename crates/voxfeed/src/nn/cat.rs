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

#[cfg(all(test, feature = "cpu"))]
mod tests {
    use burn::tensor::{Device, TensorData};
    use burn_cubecl::{Cube, CubeBackend};
    use burn_fusion::get_client;

    use super::*;

    /// The elements from one of a voxel's channels to the next, in memory.
    fn channel_stride(tensor: Tensor<5>) -> usize {
        let tensor = tensor.without_autodiff().try_into_primitive::<Cube>().unwrap();
        let fusion = get_client::<CubeBackend>(&cubecl::Device::Cpu(Default::default()));
        fusion.resolve_tensor_float::<CubeBackend>(tensor).meta.strides()[1]
    }

    #[test]
    fn the_result_and_the_gradients_lie_channels_last() {
        let device = Device::cpu().autodiff();
        let channels_last = |channels: usize| {
            let data = TensorData::new(vec![1f32; 120 * channels], [2, 3, 4, 5, channels]);
            Tensor::<5>::from_data(data, &device).movedim(4, 1).detach()
        };
        let parts = [3, 8].map(|channels| channels_last(channels).require_grad());
        let joined = cat_channels(parts.clone());
        assert_eq!(channel_stride(joined.clone()), 1);
        let gradients = (joined * channels_last(11)).backward();
        assert_eq!(parts.map(|part| channel_stride(part.grad(&gradients).unwrap())), [1, 1]);
    }
}
