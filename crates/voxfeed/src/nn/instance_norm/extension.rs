//! The kernels as two operations of Burn's CubeCL back end: the forward pass, and all gradients.

use burn::{
    backend::{Backend, backend_extension, fusion::custom::TensorSpec, tensor::FloatTensor},
    tensor::DType,
};
use burn_cubecl::{CubeBackend, tensor::CubeTensor};
use voxfeed_kernels::norm::{Affine, Normalized, instance_norm, instance_norm_gradients};

use crate::nn::bridge::{or_panic, to_array, to_tensor, to_vector};

#[backend_extension(Cube, Autodiff, Fusion)]
pub(super) trait InstanceNormOps: Backend {
    /// The output, and the coefficients that the gradients need. `gamma` and `beta` are `f32`.
    #[fusion(meta = |input, _gamma, _beta, _epsilon, _slope| forward_specs(input))]
    fn voxfeed_instance_norm(
        input: FloatTensor<Self>,
        gamma: FloatTensor<Self>,
        beta: FloatTensor<Self>,
        epsilon: f32,
        slope: f32,
    ) -> (FloatTensor<Self>, FloatTensor<Self>);
}

#[backend_extension(Cube, Fusion)]
pub(super) trait InstanceNormGradientOps: Backend {
    /// The gradients of the input, of gamma and of beta.
    #[fusion(meta = |input, _coefficients, _gradient, _slope| gradient_specs(input))]
    fn voxfeed_instance_norm_gradients(
        input: FloatTensor<Self>,
        coefficients: FloatTensor<Self>,
        output_gradient: FloatTensor<Self>,
        slope: f32,
    ) -> (FloatTensor<Self>, FloatTensor<Self>, FloatTensor<Self>);
}

fn forward_specs(input: &TensorSpec) -> (TensorSpec, TensorSpec) {
    let shape = Normalized::coefficients_shape(input.shape.dims());
    (input.clone(), TensorSpec::new(shape.into(), DType::F32))
}

fn gradient_specs(input: &TensorSpec) -> (TensorSpec, TensorSpec, TensorSpec) {
    let parameter = TensorSpec::new([input.shape[1]].into(), DType::F32);
    (input.clone(), parameter.clone(), parameter)
}

impl InstanceNormOps for CubeBackend {
    fn voxfeed_instance_norm(
        input: CubeTensor,
        gamma: CubeTensor,
        beta: CubeTensor,
        epsilon: f32,
        slope: f32,
    ) -> (CubeTensor, CubeTensor) {
        let device = input.device.clone();
        let [input, gamma, beta] = [input, gamma, beta].map(to_array).map(or_panic);
        let affine = Affine { gamma: &gamma, beta: &beta };
        let Normalized { output, coefficients } =
            or_panic(instance_norm(&input, affine, epsilon, slope));
        (to_tensor(output, &device), to_tensor(coefficients, &device))
    }
}

impl InstanceNormGradientOps for CubeBackend {
    fn voxfeed_instance_norm_gradients(
        input: CubeTensor,
        coefficients: CubeTensor,
        output_gradient: CubeTensor,
        slope: f32,
    ) -> (CubeTensor, CubeTensor, CubeTensor) {
        let device = input.device.clone();
        let [input, coefficients, output_gradient] =
            [input, coefficients, output_gradient].map(to_array).map(or_panic);
        let gradients =
            or_panic(instance_norm_gradients(&input, &coefficients, slope, &output_gradient));
        let [gamma, beta] = [gradients.gamma, gradients.beta].map(|it| to_vector(&it, &device));
        (to_tensor(gradients.input, &device), gamma, beta)
    }
}
