//! The way from a tensor to the kernels and back, on CubeCL's CPU device, which emulates them.
//!
//! All values are small integers, so results must equal those of Burn's `flex` back end in `f32`.

use burn::tensor::{Device, TensorData, module};

use super::*;

fn integers<const D: usize>(shape: [usize; D], dtype: DType, device: &Device) -> Tensor<D> {
    let len: usize = shape.iter().product();
    let values: Vec<f32> = (0..len).map(|at| ((at * at + len) % 37 % 5) as f32 - 2.0).collect();
    Tensor::from_data(TensorData::new(values, shape).convert_dtype(dtype), (device, dtype))
}

fn floats<const D: usize>(tensor: Tensor<D>) -> Vec<f32> {
    tensor.into_data().convert::<f32>().try_into_vec().unwrap()
}

fn operands(input: [usize; 5], weight: [usize; 5], bias: Option<usize>) -> Operands {
    let device = Device::flex();
    let bias = bias.map(|len| Tensor::zeros([len], &device));
    Operands { input: Tensor::zeros(input, &device), weight: Tensor::zeros(weight, &device), bias }
}

fn plain_options() -> ConvOptions<3> {
    ConvOptions::new([1, 2, 1], [0, 1, 1], [1; 3], 1)
}

fn transposed_options() -> ConvTransposeOptions<3> {
    ConvTransposeOptions::new([1, 2, 1], [0, 1, 1], [0, 1, 0], [1; 3], 1)
}

#[derive(Clone, Copy, Debug)]
struct Pass {
    is_transposed: bool,
    /// Whether the input, the weight and the bias want a gradient.
    tracked: [bool; 3],
    weight: DType,
    bias: Option<DType>,
    /// Whether the operands are views: a permuted and sliced input, and a permuted weight.
    has_views: bool,
}

impl Pass {
    const ALL_TRACKED: Self = Self {
        is_transposed: false,
        tracked: [true; 3],
        weight: DType::F32,
        bias: Some(DType::F32),
        has_views: false,
    };

    /// The output, and the gradients of the input, the weight and the bias.
    fn results(self, device: &Device, has_our_kernels: bool) -> [Option<Vec<f32>>; 4] {
        let dtype = |ours| if has_our_kernels { ours } else { DType::F32 };
        let (inputs, outputs) = if self.is_transposed { (5, 3) } else { (3, 5) };
        let (input, weight) = match self.has_views {
            true => ([3, 2, 3, 4, inputs], [1, 2, 3, 3, 5]),
            false => ([2, inputs, 2, 3, 4], [5, 3, 1, 2, 3]),
        };
        let input = integers(input, dtype(DType::F16), device).set_require_grad(self.tracked[0]);
        let weight = integers(weight, dtype(self.weight), device).set_require_grad(self.tracked[1]);
        let bias = self
            .bias
            .map(|bias| integers([outputs], dtype(bias), device).set_require_grad(self.tracked[2]));

        // Balanced checkpointing computes this product again in the backward pass.
        let mut operands =
            Operands { input: input.clone() * 2.0, weight: weight.clone(), bias: bias.clone() };
        if self.has_views {
            operands.input = operands.input.narrow(0, 1, 2).permute([0, 4, 1, 2, 3]);
            operands.weight = operands.weight.permute([4, 3, 0, 1, 2]);
        }
        let output = self.forward(operands, has_our_kernels);
        assert_eq!(output.dtype(), input.dtype());
        if !self.tracked.contains(&true) {
            return [Some(floats(output)), None, None, None];
        }
        let gradients =
            (output.clone() * integers(output.dims(), output.dtype(), device)).backward();
        let [of_input, of_weight] = [input, weight].map(|leaf| {
            leaf.grad(&gradients).inspect(|it| assert_eq!(it.dtype(), leaf.dtype())).map(floats)
        });
        let of_bias = bias.and_then(|leaf| {
            leaf.grad(&gradients).inspect(|it| assert_eq!(it.dtype(), leaf.dtype())).map(floats)
        });
        [Some(floats(output)), of_input, of_weight, of_bias]
    }

    fn forward(self, operands: Operands, has_our_kernels: bool) -> Tensor<5> {
        let Operands { input, weight, bias } = operands.clone();
        match (has_our_kernels, self.is_transposed) {
            (true, false) => Convolution::plain(&operands, &plain_options()).unwrap().run(operands),
            (true, true) => {
                Convolution::transposed(&operands, &transposed_options()).unwrap().run(operands)
            }
            (false, false) => module::conv3d(input, weight, bias, plain_options()),
            (false, true) => module::conv_transpose3d(input, weight, bias, transposed_options()),
        }
    }

    /// Checks this pass as a convolution and as a transposed one.
    fn check(self, device: &Device) {
        for is_transposed in [false, true] {
            let pass = Self { is_transposed, ..self };
            let expected = pass.results(&Device::flex().autodiff(), false);
            assert_eq!(pass.results(device, true), expected, "{pass:?}");
        }
    }
}

#[test]
fn exactly_the_tracked_operands_get_gradients_under_both_strategies() {
    for device in [Device::cpu().autodiff(), Device::cpu().autodiff().gradient_checkpointing()] {
        for bits in 0..8 {
            let tracked = [1, 2, 4].map(|bit| bits & bit != 0);
            Pass { tracked, ..Pass::ALL_TRACKED }.check(&device);
        }
    }
}

#[test]
fn each_parameter_gets_a_gradient_of_its_own_type() {
    for bias in [None, Some(DType::F16), Some(DType::F32)] {
        Pass { weight: DType::F16, bias, ..Pass::ALL_TRACKED }.check(&Device::cpu().autodiff());
    }
}

#[test]
fn operands_may_be_views() {
    Pass { has_views: true, ..Pass::ALL_TRACKED }.check(&Device::cpu().autodiff());
}

#[test]
fn the_kernels_run_without_autodiff() {
    Pass { tracked: [false; 3], ..Pass::ALL_TRACKED }.check(&Device::cpu());
}

#[test]
fn the_input_may_be_broadcast_and_know_no_autodiff() {
    let gradient = |device: Device, dtype, has_our_kernels| {
        let input = integers([1, 3, 1, 3, 4], dtype, &device).expand([2, 3, 2, 3, 4]);
        let weight = integers([5, 3, 1, 2, 3], DType::F32, &device.autodiff()).require_grad();
        let operands = Operands { input, weight: weight.clone(), bias: None };
        let output = Pass::ALL_TRACKED.forward(operands, has_our_kernels);
        floats(weight.grad(&output.backward()).unwrap())
    };
    let expected = gradient(Device::flex(), DType::F32, false);
    assert_eq!(gradient(Device::cpu(), DType::F16, true), expected);
}

#[test]
fn burns_kernels_give_the_results_of_flex_also_where_a_window_is_narrower_than_its_stride() {
    let (stride, padding, dilation) = ([1, 2, 3], [0, 1, 1], [2, 1, 1]);
    let results = |device: Device, is_transposed: bool| {
        let (inputs, outputs) = if is_transposed { (5, 3) } else { (3, 5) };
        let [input, weight] = [[2, inputs, 3, 4, 5], [5, 3, 2, 1, 3]]
            .map(|shape| integers(shape, DType::F32, &device).require_grad());
        let bias = integers([outputs], DType::F32, &device).require_grad();
        let (x, w, b) = (input.clone(), weight.clone(), Some(bias.clone()));
        let output = match is_transposed {
            true => conv_transpose3d(
                x,
                w,
                b,
                ConvTransposeOptions::new(stride, padding, [0, 1, 0], dilation, 1),
            ),
            false => conv3d(x, w, b, ConvOptions::new(stride, padding, dilation, 1)),
        };
        let all = (output.clone() * integers(output.dims(), DType::F32, &device)).backward();
        let [of_input, of_weight] = [input, weight].map(|leaf| floats(leaf.grad(&all).unwrap()));
        [floats(output), of_input, of_weight, floats(bias.grad(&all).unwrap())]
    };
    for is_transposed in [false, true] {
        let expected = results(Device::flex().autodiff(), is_transposed);
        assert_eq!(results(Device::cpu().autodiff(), is_transposed), expected, "{is_transposed}");
    }
}

#[test]
fn what_the_kernels_do_not_cover_is_left_to_burn() {
    let (input, weight) = ([1, 4, 5, 5, 5], [4, 4, 3, 3, 3]);
    let is_covered = |operands: &Operands, stride, dilation, groups| {
        let (stride, dilation) = ([1, 1, stride], [1, 1, dilation]);
        let plain = ConvOptions::new(stride, [0; 3], dilation, groups);
        let transposed = ConvTransposeOptions::new(stride, [0; 3], [0; 3], dilation, groups);
        [Convolution::plain(operands, &plain), Convolution::transposed(operands, &transposed)]
            .map(|convolution| convolution.is_some())
    };
    let usual = operands(input, weight, Some(4));
    assert_eq!(is_covered(&usual, 2, 1, 1), [true; 2]);
    for (stride, dilation, groups) in [(3, 1, 1), (1, 2, 1), (1, 1, 2)] {
        assert_eq!(is_covered(&usual, stride, dilation, groups), [false; 2]);
    }
    for unusual in [
        operands(input, [4, 4, 3, 4, 3], None),
        operands(input, [3, 3, 3, 3, 3], None),
        operands(input, weight, Some(3)),
        operands([0, 4, 5, 5, 5], weight, None),
        operands([1, 4, 5, 0, 5], weight, None),
    ] {
        assert_eq!(is_covered(&unusual, 1, 1, 1), [false; 2]);
    }
    assert_eq!(is_covered(&operands([1, 4, 5, 2, 5], weight, None), 1, 1, 1), [false, true]);

    let asymmetric = ConvOptions::new_with_padding([1; 3], [(0, 1); 3], [1; 3], 1);
    assert!(Convolution::plain(&usual, &asymmetric).is_none());
    for (padding, padding_out) in [(0, 2), (6, 0)] {
        let options = ConvTransposeOptions::new([2; 3], [padding; 3], [padding_out; 3], [1; 3], 1);
        assert!(Convolution::transposed(&usual, &options).is_none());
    }
    let on_the_cpu = Operands { input: integers(input, DType::F16, &Device::cpu()), ..usual };
    assert!(!on_the_cpu.suit_matrix_units());
}
