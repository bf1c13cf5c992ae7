//! A U-Net's skip connections.

use burn::{
    backend::{
        Autodiff, Backend, Dispatch, TensorMetadata,
        autodiff::{
            checkpoint::{base::Checkpointer, strategy::CheckpointStrategy},
            grads::Gradients,
            ops::{Backward, Ops, OpsKind},
        },
        backend_extension,
        tensor::FloatTensor,
    },
    tensor::{Slice, Tensor},
};
use burn_cubecl::{CubeBackend, tensor::CubeTensor};
use voxfeed_kernels::conv::{fits, join_channels};

use super::bridge::{cuda_client, is_half, or_panic, to_array, to_tensor};

/// `Tensor::cat(vec![first, second], 1)`, with a result and gradients that lie channels-last in memory.
///
/// Burn's own gives channels-first gradients, which the layers before it would have to copy back.
///
/// # Panics
///
/// If the tensors differ in more than their channels, or the device is out of memory.
pub fn cat_channels(first: Tensor<5>, second: Tensor<5>) -> Tensor<5> {
    let (mut shape, other) = (first.dims(), second.dims());
    let has_both = !shape.contains(&0) && !other.contains(&0);
    let are_alike =
        (shape[0], &shape[2..], first.dtype()) == (other[0], &other[2..], second.dtype());
    shape[1] += other[1];
    if has_both
        && are_alike
        && fits(shape)
        && is_half(first.dtype())
        && cuda_client(&first).is_some()
    {
        return run(first, second, shape);
    }
    Tensor::cat(vec![first.movedim(1, 4), second.movedim(1, 4)], 4).movedim(4, 1)
}

/// Runs our kernel, on any CubeCL device. Burn's fused `cat` copies one element at a time.
fn run(first: Tensor<5>, second: Tensor<5>, shape: [usize; 5]) -> Tensor<5> {
    Tensor::from_dispatch(Dispatch::voxfeed_cat(
        first.into_dispatch(),
        second.into_dispatch(),
        shape,
    ))
}

#[backend_extension(Cube, Autodiff, Fusion)]
trait CatOps: Backend {
    #[fusion(dtype = first, shape = (*shape).into())]
    fn voxfeed_cat(
        first: FloatTensor<Self>,
        second: FloatTensor<Self>,
        shape: [usize; 5],
    ) -> FloatTensor<Self>;
}

impl CatOps for CubeBackend {
    fn voxfeed_cat(first: CubeTensor, second: CubeTensor, _shape: [usize; 5]) -> CubeTensor {
        let device = first.device.clone();
        let [first, second] = [first, second].map(to_array).map(or_panic);
        to_tensor(or_panic(join_channels(&first, &second)), &device)
    }
}

impl<B: CatOps, C: CheckpointStrategy> CatOps for Autodiff<B, C> {
    fn voxfeed_cat(
        first: FloatTensor<Self>,
        second: FloatTensor<Self>,
        shape: [usize; 5],
    ) -> FloatTensor<Self> {
        let (parents, seam) = ([first.node(), second.node()], first.shape()[1]);
        let joined = B::voxfeed_cat(first.into_primitive(), second.into_primitive(), shape);
        match Backward::<B, 2>::prepare::<C>(CatBackward, parents).compute_bound().stateful() {
            OpsKind::Tracked(step) => step.finish(seam, joined),
            OpsKind::UnTracked(step) => step.finish(joined),
        }
    }
}

#[derive(Debug)]
struct CatBackward;

impl<B: Backend> Backward<B, 2> for CatBackward {
    /// The channels of the first tensor.
    type State = usize;

    fn backward(self, ops: Ops<usize, 2>, grads: &mut Gradients, _: &mut Checkpointer) {
        let gradient = B::float_permute(grads.consume::<B>(&ops.node), &[0, 2, 3, 4, 1]);
        let shape = gradient.shape().dims::<5>();
        for (parent, channels) in ops.parents.into_iter().zip([0..ops.state, ops.state..shape[4]]) {
            if let Some(parent) = parent {
                let mut slices = shape.map(|length| Slice::from(0..length));
                slices[4] = channels.into();
                let part = B::float_slice(gradient.clone(), &slices);
                grads.register::<B>(parent.id, B::float_permute(part, &[0, 4, 1, 2, 3]));
            }
        }
    }
}

#[cfg(all(test, feature = "cpu"))]
mod tests {
    use burn::tensor::{DType, Device, TensorData};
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
    fn the_result_and_the_gradients_are_burns_and_lie_channels_last() {
        let device = Device::cpu().autodiff();
        let counting = |channels: usize| {
            let values = Vec::from_iter((0..120 * channels).map(|at| (at % 97) as f32));
            let data = TensorData::new(values, [2, 3, 4, 5, channels]);
            Tensor::<5>::from_data(data, &device).cast(DType::F16).movedim(4, 1).detach()
        };
        let ours: fn(_, _) -> _ = |first, second| run(first, second, [2, 11, 3, 4, 5]);
        for cat in [cat_channels, ours] {
            let parts = [3, 8].map(|channels| counting(channels).require_grad());
            let joined = cat(parts[0].clone(), parts[1].clone());
            assert_eq!(channel_stride(joined.clone()), 1);
            assert_eq!(joined.to_data(), Tensor::cat(parts.to_vec(), 1).into_data());
            let gradients = (joined * counting(11)).backward();
            let found = parts.map(|part| part.grad(&gradients).unwrap());
            assert_eq!(Tensor::cat(found.to_vec(), 1).into_data(), counting(11).into_data());
            assert_eq!(found.map(channel_stride), [1, 1]);
        }
    }
}
