//! The convolution layers through Burn's autodiff: our kernels on CUDA, and Burn's on the CPU.
//!
//! Values are -1, 0 or 1, so that sums are exact in every type and in any order.

use burn::{
    module::{Module, Param, Quantizer},
    nn::{LinearConfig, PaddingConfig3d, conv as burns},
    store::ModuleRecord,
    tensor::{
        DType, Device, Tensor, TensorData, Tolerance,
        quantization::{Calibration, QuantValue},
    },
};
use itertools::iproduct;
use serde_json::{from_value, to_value};
use voxfeed::{
    kernels::conv::Window,
    nn::{
        Conv3d, Conv3dConfig, ConvTranspose3d, ConvTranspose3dConfig, InstanceNormConfig,
        cat_channels, linear,
    },
    rand::RngExt as _,
};

use super::reference::{Array, Problem, Sums, channel_sums};
use crate::support::{burn_device, device, rng};

fn signs(shape: [usize; 5], seed: u64) -> Array {
    let mut rng = rng(seed);
    Array::new(shape, || rng.random_range(-1..=1).into())
}

fn tensor(array: &Array, dtype: DType, device: &Device) -> Tensor<5> {
    let data = TensorData::new(array.values.clone(), array.shape).convert_dtype(dtype);
    Tensor::from_data(data, (device, dtype))
}

fn values<const D: usize>(tensor: Tensor<D>) -> Vec<f64> {
    tensor.into_data().convert::<f64>().try_into_vec().unwrap()
}

#[track_caller]
fn assert_is<const D: usize>(actual: Tensor<D>, dtype: DType, expected: Sums, case: &str) {
    assert_eq!(actual.dtype(), dtype, "{case}");
    let expected: Vec<_> = expected.sums.iter().map(|sum| sum.value).collect();
    assert_eq!(values(actual), expected, "{case}");
}

/// Pairs of an input's type and the parameters'. Burn tunes for minutes on CUDA, so `f32` has only a few tests there.
fn dtypes() -> Vec<(DType, DType)> {
    let mut dtypes =
        vec![(DType::BF16, DType::F32), (DType::F16, DType::F32), (DType::BF16, DType::BF16)];
    dtypes.extend(device().cuda_index().is_none().then_some((DType::F32, DType::F32)));
    dtypes
}

/// Checks a layer's output and gradients, where the input has type `dtype`.
fn check_layer(
    problem: Problem,
    is_transposed: bool,
    (dtype, parameters): (DType, DType),
    device: &Device,
) {
    let case = &format!("{problem:?}, transposed: {is_transposed}, {dtype:?}, {parameters:?}");
    let Window { size, stride, padding } = problem.window;
    let (fine, coarse) = (signs(problem.input, 1), signs(problem.output(), 2));
    let (input, output_gradient) = if is_transposed { (&coarse, &fine) } else { (&fine, &coarse) };
    let channels = [input.shape[1], output_gradient.shape[1]];
    let (weights, biases) = (signs(problem.weights(), 3), signs([1, channels[1], 1, 1, 1], 4));

    let leaf = tensor(input, dtype, device).require_grad();
    let weight = Param::from_tensor(tensor(&weights, parameters, device));
    let bias = Param::from_tensor(tensor(&biases, parameters, device).reshape([channels[1]]));
    let (output, expected_output, expected_gradient) = if is_transposed {
        let padding_out = std::array::from_fn(|axis| {
            (problem.input[2 + axis] + 2 * padding[axis] - size[axis]) % stride[axis]
        });
        let config = ConvTranspose3dConfig::new(channels, size).with_stride(stride);
        let mut layer = config.with_padding(padding).with_padding_out(padding_out).init(device);
        (layer.weight, layer.bias) = (weight.clone(), Some(bias.clone()));
        let expected = problem.convolve_transposed(&coarse, &weights, Some(&biases));
        (layer.forward(leaf.clone()), expected, problem.convolve(&fine, &weights, None))
    } else {
        let padding = PaddingConfig3d::Explicit(padding[0], padding[1], padding[2]);
        let config = Conv3dConfig::new(channels, size).with_stride(stride);
        let mut layer = config.with_padding(padding).init(device);
        (layer.weight, layer.bias) = (weight.clone(), Some(bias.clone()));
        let expected = problem.convolve(&fine, &weights, Some(&biases));
        (
            layer.forward(leaf.clone()),
            expected,
            problem.convolve_transposed(&coarse, &weights, None),
        )
    };
    assert_eq!(output.dims(), output_gradient.shape, "{case}");
    let gradients = (output.clone() * tensor(output_gradient, dtype, device)).backward();

    assert_is(output, dtype, expected_output, case);
    assert_is(leaf.grad(&gradients).unwrap(), dtype, expected_gradient, case);
    let expected = problem.weight_gradient(&fine, &coarse);
    assert_is(weight.grad(&gradients).unwrap(), parameters, expected, case);
    assert_is(bias.grad(&gradients).unwrap(), parameters, channel_sums(output_gradient), case);
}

#[test]
fn outputs_and_gradients_agree_with_the_reference() {
    let problems = [
        Problem::new([2, 1, 5, 6, 7], 8, [3; 3], [1; 3], [1; 3]),
        Problem::new([2, 32, 4, 5, 6], 24, [3; 3], [2; 3], [1; 3]),
        Problem::new([1, 16, 4, 6, 9], 40, [2; 3], [2; 3], [0; 3]),
        Problem::new([2, 5, 3, 4, 5], 3, [1, 2, 3], [1, 2, 2], [0, 1, 2]),
        Problem::new([3, 130, 1, 1, 1], 1, [1; 3], [1; 3], [0; 3]),
    ];
    let devices = [burn_device().autodiff(), burn_device().autodiff().gradient_checkpointing()];
    for (problem, is_transposed, dtypes, device) in
        iproduct!(problems, [false, true], dtypes(), &devices)
    {
        check_layer(problem, is_transposed, dtypes, device);
    }
}

/// Burn's own `conv3d` on CUDA loses the first taps' gradient of this problem, in some runs.
#[test]
fn gradients_in_f32_are_right_every_time() {
    let problem = Problem::new([16, 16, 8, 6, 6], 32, [3; 3], [2; 3], [1; 3]);
    for _ in 0..if device().cuda_index().is_some() { 30 } else { 1 } {
        check_layer(problem, false, (DType::F32, DType::F32), &burn_device().autodiff());
    }
}

#[test]
fn a_window_may_be_narrower_than_its_stride_in_f32() {
    let problem = Problem::new([2, 3, 5, 6, 7], 4, [1; 3], [2; 3], [0; 3]);
    for is_transposed in [false, true] {
        check_layer(problem, is_transposed, (DType::F32, DType::F32), &burn_device().autodiff());
    }
}

#[test]
fn a_linear_layer_agrees_with_the_reference() {
    let device = burn_device().autodiff();
    for [rows, inputs, outputs] in [[7, 40, 24], [1, 1, 1], [131, 3, 70], [2, 200, 5]] {
        let problem = Problem::new([rows, inputs, 1, 1, 1], outputs, [1; 3], [1; 3], [0; 3]);
        let shapes = [problem.input, problem.weights(), [1, outputs, 1, 1, 1], problem.output()];
        let [input, weights, biases, of_output] = shapes.map(|shape| signs(shape, 5));
        let matrix = |array, dtype| tensor(array, dtype, &device).flatten::<2>(1, 4);
        let leaf = matrix(&input, DType::BF16).detach().require_grad();
        let weight = matrix(&weights, DType::F32).transpose().detach().require_grad();
        let bias = matrix(&biases, DType::F32).flatten::<1>(0, 1).detach().require_grad();

        let output = linear(leaf.clone(), weight.clone(), Some(bias.clone()));
        let gradients = (output.clone() * matrix(&of_output, DType::BF16)).backward();

        let case = &format!("{problem:?}");
        assert_is(output, DType::BF16, problem.convolve(&input, &weights, Some(&biases)), case);
        let expected = problem.convolve_transposed(&of_output, &weights, None);
        assert_is(leaf.grad(&gradients).unwrap(), DType::BF16, expected, case);
        let expected = problem.weight_gradient(&input, &of_output);
        assert_is(weight.grad(&gradients).unwrap().transpose(), DType::F32, expected, case);
        assert_is(bias.grad(&gradients).unwrap(), DType::F32, channel_sums(&of_output), case);
    }
}

#[test]
fn a_linear_layer_takes_empty_matrices() {
    let device = Device::flex();
    for [rows, inputs, outputs] in [[0, 3, 2], [4, 0, 2], [4, 3, 0]] {
        let [input, weight] =
            [[rows, inputs], [inputs, outputs]].map(|shape| Tensor::ones(shape, &device));
        let output = linear(input, weight, Some(Tensor::ones([outputs], &device)));
        assert_eq!(output.dims(), [rows, outputs]);
        assert_eq!(values(output), vec![1.0; rows * outputs]);
    }
}

#[test]
fn parameters_may_be_quantised() {
    let device = Device::flex();
    let scheme = device.settings().quantization.scheme.with_value(QuantValue::Q8S);
    let exact = (
        Conv3dConfig::new([4, 4], [1, 1, 4]).init(&device),
        InstanceNormConfig::new(4).init(&device),
        LinearConfig::new(8, 4).init(&device),
    );
    let quantised =
        exact.clone().quantize_weights(&mut Quantizer::new(Calibration::MinMax, scheme));
    assert!(matches!(quantised.2.weight.val().dtype(), DType::QFloat(_)));

    for dtype in [DType::F32, DType::BF16] {
        let input = tensor(&signs([1, 4, 1, 2, 4], 10), dtype, &device);
        let [expected, actual] = [&exact, &quantised].map(|(conv, norm, dense)| {
            let (rows, bias) = (input.clone().reshape([4, 8]), dense.bias.as_ref().map(Param::val));
            [
                conv.forward(input.clone()).into_data(),
                norm.forward(input.clone()).into_data(),
                linear(rows, dense.weight.val(), bias).into_data(),
            ]
        });
        for (actual, expected) in actual.into_iter().zip(expected) {
            assert_eq!(actual.dtype(), dtype);
            let [actual, expected] = [actual, expected].map(TensorData::convert::<f32>);
            actual.assert_approx_eq::<f32>(&expected, Tolerance::absolute(0.05));
        }
    }
}

#[test]
fn channels_are_joined_as_burn_joins_them() {
    let device = burn_device().autodiff();
    let of = |channels, seed| tensor(&signs([2, channels, 3, 1, 5], seed), DType::BF16, &device);
    for [first, second] in [[3, 8], [8, 16]] {
        let parts = [of(first, 1).require_grad(), of(second, 2).require_grad()];
        let joined = cat_channels(parts[0].clone(), parts[1].clone());
        let gradients = (joined.clone() * of(first + second, 3)).backward();
        assert_eq!(values(joined), values(Tensor::cat(parts.to_vec(), 1)));
        let found = parts.map(|part| part.grad(&gradients).unwrap());
        assert_eq!(values(Tensor::cat(found.to_vec(), 1)), values(of(first + second, 3)));
    }
}

/// Burn's own kernels would round the gradient to 16 bits, so this also shows that ours run.
#[test]
fn on_cuda_the_gradients_of_f32_parameters_keep_all_their_digits() {
    for dtype in [DType::BF16, DType::F16].into_iter().filter(|_| device().cuda_index().is_some()) {
        let device = burn_device().autodiff();
        let ones = Tensor::ones([1, 1, 3, 27, 27], (&device, dtype));
        let plain = Conv3dConfig::new([1, 1], [1; 3]).init(&device);
        let transposed = ConvTranspose3dConfig::new([1, 1], [1; 3]).init(&device);
        let gradients = (plain.forward(ones.clone()) + transposed.forward(ones)).backward();
        for weight in [plain.weight, transposed.weight] {
            assert_eq!(values(weight.grad(&gradients).unwrap()), [2187.0]);
        }
        let weight = Tensor::ones([1, 1], &device).require_grad();
        let output = linear(Tensor::ones([2187, 1], (&device, dtype)), weight.clone(), None);
        assert_eq!(values(weight.grad(&output.backward()).unwrap()), [2187.0]);
    }
}

#[test]
fn what_our_kernels_do_not_cover_gives_burns_results() {
    let (device, dtype) = (burn_device(), DType::F16);
    let input = tensor(&signs([1, 4, 5, 5, 7], 6), dtype, &device);
    let weight = |shape| Param::from_tensor(tensor(&signs(shape, 7), dtype, &device));

    let plain = || Conv3dConfig::new([4, 2], [3; 3]).with_bias(false);
    for config in [
        plain().with_groups(2).with_padding(PaddingConfig3d::Same),
        plain().with_dilation([1, 2, 1]),
        Conv3dConfig { kernel_size: [1, 4, 5], ..plain().with_stride([1, 1, 3]) },
    ] {
        let mut layer = config.init(&device);
        layer.weight = weight(layer.weight.dims());
        let expected = burns::Conv3d::from(layer.clone()).forward(input.clone());
        assert_eq!(layer.forward(input.clone()).into_data(), expected.into_data(), "{config}");
    }
    let transposed = || ConvTranspose3dConfig::new([4, 2], [2; 3]).with_bias(false);
    for config in [
        transposed().with_groups(2),
        transposed().with_dilation([1, 1, 2]).with_padding_out([0, 0, 1]),
        transposed().with_padding([1; 3]).with_padding_out([0, 1, 0]),
    ] {
        let mut layer = config.init(&device);
        layer.weight = weight(layer.weight.dims());
        let expected = burns::ConvTranspose3d::from(layer.clone()).forward(input.clone());
        assert_eq!(layer.forward(input.clone()).into_data(), expected.into_data(), "{config}");
    }
}

#[test]
fn same_padding_is_burns() {
    let device = Device::flex();
    let input = tensor(&signs([1, 2, 5, 4, 7], 8), DType::F32, &device);
    for (size, stride) in [([3; 3], [1; 3]), ([3, 1, 5], [2; 3]), ([1, 3, 3], [3, 1, 3])] {
        let config = Conv3dConfig::new([2, 3], size).with_stride(stride);
        let layer = config.with_padding(PaddingConfig3d::Same).init(&device);
        let output = layer.forward(input.clone()).into_data();
        assert_eq!(output, burns::Conv3d::from(layer).forward(input.clone()).into_data());
    }
}

#[test]
#[should_panic(expected = "Asymmetric")]
fn same_padding_that_differs_between_the_ends_is_refused_as_burn_refuses_it() {
    let config = Conv3dConfig::new([1, 1], [3; 3]).with_stride([2; 3]);
    let layer = config.with_padding(PaddingConfig3d::Same).init(&burn_device());
    layer.forward(Tensor::zeros([1, 1, 4, 4, 4], (&burn_device(), DType::BF16)));
}

#[test]
fn configurations_and_printed_layers_are_burns() {
    let device = Device::flex();
    let (ours, theirs) =
        (Conv3dConfig::new([2, 4], [1, 2, 3]), burns::Conv3dConfig::new([2, 4], [1, 2, 3]));
    assert_eq!(ours.to_string(), theirs.to_string());
    let ours: Conv3dConfig = from_value(to_value(&theirs).unwrap()).unwrap();
    assert_eq!(ours.init(&device).to_string(), theirs.init(&device).to_string());

    let ours = ConvTranspose3dConfig::new([2, 4], [1, 2, 3]);
    let theirs = burns::ConvTranspose3dConfig::new([2, 4], [1, 2, 3]);
    assert_eq!(ours.to_string(), theirs.to_string());
    let ours: ConvTranspose3dConfig = from_value(to_value(&theirs).unwrap()).unwrap();
    assert_eq!(ours.init(&device).to_string(), theirs.init(&device).to_string());
}

#[derive(Module, Debug)]
struct OurModel {
    down: Conv3d,
    up: ConvTranspose3d,
}

#[derive(Module, Debug)]
struct BurnsModel {
    down: burns::Conv3d,
    up: burns::ConvTranspose3d,
}

#[test]
fn a_record_moves_between_our_layers_and_burns() {
    let device = Device::flex();
    let down = Conv3dConfig::new([2, 4], [2; 3]).with_stride([2; 3]).with_bias(false);
    let up = ConvTranspose3dConfig::new([4, 3], [2; 3]).with_stride([2; 3]);
    let new_ours = || OurModel { down: down.init(&device), up: up.init(&device) };
    let new_theirs = || BurnsModel { down: down.init(&device).into(), up: up.init(&device).into() };
    let stored =
        |record: ModuleRecord| ModuleRecord::from_bytes(record.into_bytes().unwrap()).unwrap();
    let input = tensor(&signs([1, 2, 4, 4, 6], 9), DType::F32, &device);
    let of_ours = |model: &OurModel| values(model.up.forward(model.down.forward(input.clone())));
    let of_theirs =
        |model: &BurnsModel| values(model.up.forward(model.down.forward(input.clone())));

    let (ours, theirs) = (new_ours(), new_theirs());
    let (our_output, their_output) = (of_ours(&ours), of_theirs(&theirs));
    assert_ne!(our_output, their_output);
    assert_eq!(
        of_theirs(&new_theirs().try_load_record(stored(ours.into_record())).unwrap()),
        our_output
    );
    assert_eq!(
        of_ours(&new_ours().try_load_record(stored(theirs.into_record())).unwrap()),
        their_output
    );
}
