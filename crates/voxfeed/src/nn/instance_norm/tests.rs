//! The way from a tensor to the kernels and back, on CubeCL's CPU device, beside Burn's `flex`.

use burn::tensor::{TensorData, Tolerance};

use super::*;

fn values<const D: usize>(shape: [usize; D], device: &Device) -> Tensor<D> {
    let len: usize = shape.iter().product();
    let values: Vec<f32> = (0..len).map(|at| ((at * at + len) % 37) as f32 / 8.0 - 2.0).collect();
    Tensor::from_data(TensorData::new(values, shape), device)
}

/// The output, and the gradients of the input and of any parameters.
fn results(
    forward: fn(&InstanceNorm, Tensor<5>, f64) -> Tensor<5>,
    affine: bool,
    device: &Device,
) -> Vec<TensorData> {
    let mut layer = InstanceNormConfig::new(8).with_affine(affine).init(device);
    if affine {
        layer.gamma = Some(Param::from_tensor(values([8], device)));
        layer.beta = Some(Param::from_tensor(values([8], device).flip([0])));
    }
    let input = values([2, 3, 4, 5, 8], device).require_grad();
    // Balanced checkpointing computes this product again in the backward pass.
    let output = forward(&layer, (input.clone() * 2.0).movedim(4, 1), 0.25);
    let gradients = (output.clone() * values(output.dims(), device)).backward();
    let parameters = [layer.gamma, layer.beta].into_iter().flatten();
    [output.into_data(), input.grad(&gradients).unwrap().into_data()]
        .into_iter()
        .chain(parameters.map(|parameter| parameter.grad(&gradients).unwrap().into_data()))
        .collect()
}

#[test]
fn our_kernels_give_burns_output_and_gradients() {
    let device = Device::cpu().autodiff();
    for (affine, device) in [(false, device.clone()), (true, device.gradient_checkpointing())] {
        let ours = results(InstanceNorm::on_our_kernels, affine, &device);
        let burns = results(InstanceNorm::on_burns_kernels, affine, &Device::flex().autodiff());
        for (ours, burns) in ours.iter().zip(&burns) {
            ours.assert_approx_eq::<f32>(burns, Tolerance::absolute(1e-4));
        }
    }
}
