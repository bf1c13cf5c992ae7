use burn::{
    module::{Module, Param},
    tensor::{DType, Tensor},
};
use itertools::iproduct;
use voxfeed::nn::{InstanceNorm, InstanceNormConfig};

use super::{
    kernels::{self, CHANNELS_FIRST},
    reference::{EPSILON, Problem, narrowed, widened},
};
use crate::support::{assert_close, burn_device, device, floats};

fn tensor<const D: usize>(values: &[f64], dtype: DType, shape: [usize; D]) -> Tensor<D> {
    let data = narrowed(values.to_vec(), dtype);
    Tensor::<1>::from_data(data, (&burn_device(), dtype)).reshape(shape).autodiff()
}

fn layer(problem: &Problem, affine: bool) -> InstanceNorm {
    let channels = problem.shape[1];
    let config = InstanceNormConfig::new(channels).with_epsilon(EPSILON).with_affine(affine);
    let [gamma, beta] = [&problem.gamma, &problem.beta]
        .map(|values| affine.then(|| Param::from_tensor(tensor(values, DType::F32, [channels]))));
    InstanceNorm { gamma, beta, ..config.init(&burn_device().autodiff()) }
}

/// The layer's output and gradients, for the problem's arrays as tensors of `shape`.
fn run<const D: usize>(problem: &Problem, affine: bool, shape: [usize; D]) -> Vec<Vec<f64>> {
    let (layer, dtype) = (layer(problem, affine), problem.dtype);
    let input = tensor(&problem.input, dtype, shape).require_grad();
    let output = match problem.slope {
        1.0 => layer.forward(input.clone()),
        slope => layer.forward_leaky_relu(input.clone(), slope),
    };
    let gradients = (output.clone() * tensor(&problem.output_gradient, dtype, shape)).backward();
    let input_gradient = input.grad(&gradients).unwrap();
    assert_eq!([output.dtype(), input_gradient.dtype()], [dtype; 2]);

    let mut results = vec![widened(output.into_data()), widened(input_gradient.into_data())];
    for parameter in [layer.gamma, layer.beta].into_iter().flatten() {
        let gradient = parameter.grad(&gradients).unwrap();
        assert_eq!(gradient.dtype(), DType::F32);
        results.push(widened(gradient.into_data()));
    }
    results
}

fn check<const D: usize>(problem: &Problem, affine: bool, shape: [usize; D]) {
    problem.check(&run(problem, affine, shape));
}

#[test]
fn outputs_and_gradients_agree_with_the_reference() {
    let dtypes = [DType::F32, DType::F16, DType::BF16];
    let shapes = [[2, 3, 3, 5, 7], [1, 16, 1, 9, 11], [3, 32, 4, 4, 4]];
    for (dtype, shape, affine, slope) in iproduct!(dtypes, shapes, [false, true], [1.0, 0.125]) {
        check(&Problem::new(shape, dtype, 0.0, affine, slope), affine, shape);
    }
}

/// Burn's kernels add in another order, which would show in the parameters' `f32` gradients.
#[test]
fn on_cuda_the_layer_gives_the_very_bits_of_our_kernels() {
    for dtype in [DType::BF16, DType::F16].into_iter().filter(|_| device().cuda_index().is_some()) {
        let problem = Problem::new([2, 16, 9, 10, 11], dtype, 0.0, true, 0.125);
        let expected = kernels::run(&problem, [CHANNELS_FIRST; 2]);
        assert!(run(&problem, true, problem.shape) == expected, "{dtype:?}");
    }
}

#[test]
fn an_input_of_another_rank_is_normalised_in_f32_too() {
    check(&Problem::new([2, 8, 1, 30, 31], DType::BF16, 20.0, true, 0.125), true, [2, 8, 30, 31]);
}

#[test]
fn a_record_moves_to_burns_layer_and_back() {
    let (shape, device) = ([2, 8, 3, 5, 7], burn_device().autodiff());
    let problem = Problem::new(shape, DType::F32, 0.0, true, 1.0);
    let (ours, input) = (layer(&problem, true), tensor(&problem.input, DType::F32, shape));
    let expected = widened(ours.forward(input.clone()).into_data());

    let burns = burn::nn::InstanceNormConfig::new(8).with_epsilon(EPSILON).init(&device);
    let burns = burns.load_record(ours.clone().into_record());
    assert_close(&floats(burns.forward(input.clone())), &expected, 1e-5);
    assert_eq!(ours.to_string(), burns.to_string());

    let back = InstanceNormConfig::new(8).with_epsilon(EPSILON).init(&device);
    assert_close(&floats(back.load_record(burns.into_record()).forward(input)), &expected, 1e-5);
}

#[test]
fn the_configuration_is_burns() {
    let burns = burn::nn::InstanceNormConfig::new(3);
    assert_eq!(InstanceNormConfig::new(3).to_string(), burns.to_string());
}

#[test]
#[should_panic(expected = "the norm takes 8 channels, not [1, 4, 2, 2, 2]")]
fn other_channels_are_refused() {
    let device = burn_device();
    let _ = InstanceNormConfig::new(8)
        .init(&device)
        .forward(Tensor::<5>::zeros([1, 4, 2, 2, 2], &device));
}
