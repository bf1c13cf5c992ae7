//! Convolutions as functions, and the choice between our kernels and Burn's.

mod autodiff;
mod extension;
mod fallback;
mod layers;
mod linear;
#[cfg(all(test, feature = "cpu"))]
mod tests;

use burn::{
    backend::{Dispatch, cubecl::dtype_to_elem_type},
    tensor::{
        DType, Tensor,
        ops::{ConvOptions, ConvTransposeOptions},
    },
};
use voxfeed_kernels::conv::{Window, fits, has_matrix_units};

use self::{
    extension::{ConvOps, Optional},
    fallback::Fallback,
};
pub use self::{
    layers::{Conv3d, Conv3dConfig, ConvTranspose3d, ConvTranspose3dConfig},
    linear::linear,
};
use super::bridge::{cuda_client, is_half};

/// A 3D convolution, which stands in for [Burn's](burn::tensor::module::conv3d).
///
/// `input` is `[N, in, Z, Y, X]`, `weight` is `[out, in / groups, z, y, x]`, and `bias` is `[out]`.
/// The result has the type of `input`, whatever the parameters' type. The [module](crate::nn) says
/// when voxfeed's kernels run.
///
/// # Panics
///
/// Where Burn's does: if the shapes do not fit each other, the padding is asymmetric, or the device
/// is out of memory.
pub fn conv3d(
    input: Tensor<5>,
    weight: Tensor<5>,
    bias: Option<Tensor<1>>,
    options: impl Into<ConvOptions<3>>,
) -> Tensor<5> {
    let (operands, options) = (Operands { input, weight, bias }, options.into());
    match Convolution::plain(&operands, &options).filter(|_| operands.suit_matrix_units()) {
        Some(convolution) => convolution.run(operands),
        None => fallback::conv3d(operands.in_one_type(), options),
    }
}

/// A transposed 3D convolution, which stands in for [Burn's](burn::tensor::module::conv_transpose3d).
///
/// `input` is `[N, in, Z, Y, X]`, `weight` is `[in, out / groups, z, y, x]`, and `bias` is `[out]`.
/// The result has the type of `input`, whatever the parameters' type. The [module](crate::nn) says
/// when voxfeed's kernels run.
///
/// # Panics
///
/// Where Burn's does: if the shapes do not fit each other, or the device is out of memory.
pub fn conv_transpose3d(
    input: Tensor<5>,
    weight: Tensor<5>,
    bias: Option<Tensor<1>>,
    options: ConvTransposeOptions<3>,
) -> Tensor<5> {
    let operands = Operands { input, weight, bias };
    match Convolution::transposed(&operands, &options).filter(|_| operands.suit_matrix_units()) {
        Some(convolution) => convolution.run(operands),
        None => fallback::conv_transpose3d(operands.in_one_type(), options),
    }
}

#[derive(Clone)]
struct Operands<const D: usize = 5> {
    input: Tensor<D>,
    weight: Tensor<D>,
    bias: Option<Tensor<1>>,
}

impl<const D: usize> Operands<D> {
    fn suit_matrix_units(&self) -> bool {
        let is_readable = |dtype| is_half(dtype) || dtype == DType::F32;
        let dtype = self.input.dtype();
        is_half(dtype)
            && is_readable(self.weight.dtype())
            && self.bias.as_ref().is_none_or(|bias| is_readable(bias.dtype()))
            && cuda_client(&self.input)
                .is_some_and(|client| has_matrix_units(&client, dtype_to_elem_type(dtype)))
    }

    /// Casts the parameters to the input's type, as Burn's convolutions need them.
    fn in_one_type(self) -> Self {
        let input = self.input.dequantize();
        let weight = self.weight.dequantize().cast(input.dtype());
        let bias = self.bias.map(|bias| bias.dequantize().cast(input.dtype()));
        Self { input, weight, bias }
    }
}

/// A convolution whose options and shapes the kernels cover.
#[derive(Clone, Copy, Debug)]
struct Convolution {
    window: Window,
    is_transposed: bool,
    output_shape: [usize; 5],
}

impl Convolution {
    fn plain(operands: &Operands, options: &ConvOptions<3>) -> Option<Self> {
        let [samples, channels, extent @ ..] = operands.input.dims();
        let [outputs, inputs, size @ ..] = operands.weight.dims();
        let window = Window { size, stride: options.stride, padding: options.padding_begin() };
        let is_dense = options.groups == 1 && options.dilation == [1; 3];
        if !is_dense || options.is_asymmetric() || !window.is_covered() || channels != inputs {
            return None;
        }
        let [depth, height, width] = window.output_extent(extent)?;
        let output_shape = [samples, outputs, depth, height, width];
        Self { window, is_transposed: false, output_shape }.if_sizes_suit(operands)
    }

    fn transposed(operands: &Operands, options: &ConvTransposeOptions<3>) -> Option<Self> {
        let [samples, channels, extent @ ..] = operands.input.dims();
        let [inputs, outputs, size @ ..] = operands.weight.dims();
        let window = Window { size, stride: options.stride, padding: options.padding };
        let is_dense = options.groups == 1 && options.dilation == [1; 3];
        if !is_dense || !window.is_covered() || channels != inputs {
            return None;
        }
        let length = |axis: usize| {
            let last_start = extent[axis].checked_sub(1)?.checked_mul(window.stride[axis])?;
            let end = last_start.checked_add(size[axis])?.checked_add(options.padding_out[axis])?;
            end.checked_sub(window.padding[axis].checked_mul(2)?)
        };
        let [depth, height, width] = [length(0)?, length(1)?, length(2)?];
        // With a `padding_out` of a whole stride or more, this is the adjoint of no convolution.
        if window.output_extent([depth, height, width]) != Some(extent) {
            return None;
        }
        let output_shape = [samples, outputs, depth, height, width];
        Self { window, is_transposed: true, output_shape }.if_sizes_suit(operands)
    }

    fn if_sizes_suit(self, Operands { input, weight, bias }: &Operands) -> Option<Self> {
        let shapes = [input.dims(), weight.dims(), self.output_shape];
        let suit = shapes.into_iter().all(|shape| !shape.contains(&0) && fits(shape))
            && bias.as_ref().is_none_or(|bias| bias.dims() == [self.output_shape[1]]);
        suit.then_some(self)
    }

    /// Runs our kernels, on any CubeCL device.
    fn run(self, operands: Operands) -> Tensor<5> {
        Kernels::Ours(self).run(operands)
    }
}

/// Whose kernels compute a convolution and its gradients.
#[derive(Clone, Debug)]
enum Kernels {
    Ours(Convolution),
    Burns(Fallback),
}

impl Kernels {
    fn output_shape(&self) -> [usize; 5] {
        match self {
            Self::Ours(convolution) => convolution.output_shape,
            Self::Burns(fallback) => fallback.output_shape,
        }
    }

    fn run(self, Operands { input, weight, bias }: Operands) -> Tensor<5> {
        let (input, weight) = (input.into_dispatch(), weight.into_dispatch());
        let bias = Optional::new(bias.map(Tensor::into_dispatch));
        Tensor::from_dispatch(Dispatch::voxfeed_conv(input, weight, bias, self))
    }
}
