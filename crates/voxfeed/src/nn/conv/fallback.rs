//! Convolutions on Burn's CubeCL kernels, around two faults of Burn 0.22.
//!
//! - For the weight's gradient, its tuner may choose an implicit GEMM that checks the bounds of the
//!   wrong axis of its output (`WeightLayout` of cubek-convolution 0.3). Where the taps times the
//!   input channels do not fill the last tile, the surplus columns write zeros over the first taps'
//!   gradient, in a race with the right values. [`Fallback`] never lets it choose that kernel.
//! - Its transposed convolution, which also gives an input's gradient, finds no input along an axis
//!   whose window is narrower than its stride. Such a window is widened with zeros.

use std::array::from_fn;

use burn::{
    backend::ops::{FloatTensorOps, ModuleOps},
    tensor::{
        Tensor, module,
        ops::{ConvOptions, ConvTransposeOptions},
    },
};
use burn_cubecl::{
    CubeBackend,
    kernel::conv::{ConvStrategy, conv_data_backward, conv_weight_backward},
    tensor::CubeTensor,
};

use super::{Kernels, Operands, extension::Wanted};
use crate::nn::bridge::is_on_cubecl;

/// Burn's `conv3d`, for operands of one type.
pub(super) fn conv3d(mut operands: Operands, options: ConvOptions<3>) -> Tensor<5> {
    if is_on_cubecl(&operands.input) {
        let (weight, extra_reach) = widened(operands.weight, options.stride, options.dilation);
        operands = Operands { input: with_zeros(operands.input, extra_reach), weight, ..operands };
        if let Some(fallback) = Fallback::new(&operands, &options) {
            return Kernels::Burns(fallback).run(operands);
        }
    }
    module::conv3d(operands.input, operands.weight, operands.bias, options)
}

/// Burn's `conv_transpose3d`, for operands of one type.
pub(super) fn conv_transpose3d(
    Operands { input, weight, bias }: Operands,
    options: ConvTransposeOptions<3>,
) -> Tensor<5> {
    let (weight, extra_reach) = match is_on_cubecl(&input) {
        true => widened(weight, options.stride, options.dilation),
        false => (weight, [0; 3]),
    };
    let output = module::conv_transpose3d(input, weight, bias, options);
    (2..).zip(extra_reach).filter(|&(_, extra)| extra > 0).fold(output, |output, (axis, extra)| {
        let length = output.dims()[axis].saturating_sub(extra);
        output.narrow(axis, 0, length)
    })
}

/// `weight` with a window that spans its stride, and how many voxels further that reaches.
fn widened(weight: Tensor<5>, stride: [usize; 3], dilation: [usize; 3]) -> (Tensor<5>, [usize; 3]) {
    let [_, _, size @ ..] = weight.dims();
    let taps = from_fn(|axis| stride[axis].div_ceil(dilation[axis]).saturating_sub(size[axis]));
    (with_zeros(weight, taps), from_fn(|axis| taps[axis] * dilation[axis]))
}

/// `tensor` with so many zeros after the end of z, y and x.
fn with_zeros(tensor: Tensor<5>, counts: [usize; 3]) -> Tensor<5> {
    (2..).zip(counts).filter(|&(_, count)| count > 0).fold(tensor, |tensor, (axis, count)| {
        let mut shape = tensor.dims();
        shape[axis] = count;
        let zeros = Tensor::zeros(shape, (&tensor.device(), tensor.dtype()));
        Tensor::cat(vec![tensor, zeros], axis)
    })
}

/// A convolution whose weight's gradient is computed as a convolution too.
#[derive(Clone, Debug)]
pub(super) struct Fallback {
    options: ConvOptions<3>,
    pub output_shape: [usize; 5],
}

impl Fallback {
    /// `None` for what Burn refuses or has nothing to compute for, and for several groups, which the
    /// faulty kernel declines.
    fn new(Operands { input, weight, bias }: &Operands, options: &ConvOptions<3>) -> Option<Self> {
        let ([samples, channels, extent @ ..], [outputs, inputs, size @ ..]) =
            (input.dims(), weight.dims());
        let length = |axis: usize| {
            let padded = extent[axis] + 2 * options.padding[axis].0;
            let reach = options.dilation[axis] * size[axis].checked_sub(1)?;
            Some(padded.checked_sub(reach + 1)?.checked_div(options.stride[axis])? + 1)
        };
        let output_shape = [samples, outputs, length(0)?, length(1)?, length(2)?];
        let fits = options.groups == 1
            && !options.is_asymmetric()
            && channels == inputs
            && bias.as_ref().is_none_or(|bias| bias.dims() == [outputs])
            && !input.dims().contains(&0)
            && outputs > 0;
        fits.then(|| Self { options: options.clone(), output_shape })
    }

    pub fn forward(
        self,
        input: CubeTensor,
        weight: CubeTensor,
        bias: Option<CubeTensor>,
    ) -> CubeTensor {
        CubeBackend::conv3d(input, weight, bias, self.options)
    }

    /// The `wanted` gradients of the input, the weight and the bias.
    pub fn gradients(
        self,
        output_gradient: CubeTensor,
        input: Option<CubeTensor>,
        weight: Option<CubeTensor>,
        wanted: Wanted,
    ) -> [Option<CubeTensor>; 3] {
        let (gradient, options) = (|| output_gradient.clone(), || self.options.clone());
        let of_input = wanted.input.zip(weight).map(|(spec, weight)| {
            conv_data_backward(gradient(), weight, spec.shape, options(), ConvStrategy::default())
        });
        let of_weight = wanted.weight.zip(input).map(|(spec, input)| {
            conv_weight_backward(input, gradient(), spec.shape, options(), ConvStrategy::Direct)
        });
        let of_bias = wanted.bias.map(|spec| {
            CubeBackend::float_reshape(
                CubeBackend::float_sum_dims(gradient(), &[0, 2, 3, 4]),
                spec.shape,
            )
        });
        let [of_input, of_weight] = [of_input, of_weight]
            .map(|it| it.transpose().expect("Burn's direct convolution takes any shape"));
        [of_input, of_weight, of_bias]
    }
}
