//! The kernels as two operations of Burn's CubeCL back end: the forward pass, and all gradients.

use burn::backend::{
    Backend, ExtensionType, backend_extension, cubecl::dtype_to_elem_type,
    fusion::custom::TensorSpec, tensor::FloatTensor,
};
use burn_cubecl::{CubeBackend, tensor::CubeTensor};
use voxfeed_kernels::{
    Result,
    conv::{arranged, channel_sums, convolve, convolve_transposed, parameter_gradients},
};

use super::{Convolution, Kernels};
use crate::nn::bridge::{or_panic, to_array, to_tensor, to_vector};

/// An `Option` of a tensor, in the form that Burn's fusion can pass to an operation and back.
#[derive(ExtensionType)]
#[extension_type(fusion)]
pub(super) enum Optional<B: Backend> {
    Present(FloatTensor<B>),
    Absent,
}

impl<B: Backend> Optional<B> {
    pub fn new(tensor: Option<FloatTensor<B>>) -> Self {
        tensor.map_or(Self::Absent, Self::Present)
    }

    pub fn into_option(self) -> Option<FloatTensor<B>> {
        match self {
            Self::Present(tensor) => Some(tensor),
            Self::Absent => None,
        }
    }
}

/// The shape and type of each gradient that is wanted.
#[derive(Clone, Debug)]
pub(super) struct Wanted {
    pub input: Option<TensorSpec>,
    pub weight: Option<TensorSpec>,
    pub bias: Option<TensorSpec>,
}

impl Wanted {
    fn metadata(&self) -> (OptionalMetadata, OptionalMetadata, OptionalMetadata) {
        [&self.input, &self.weight, &self.bias]
            .map(|spec| spec.clone().map_or(OptionalMetadata::Absent, OptionalMetadata::Present))
            .into()
    }
}

#[backend_extension(Cube, Autodiff, Fusion)]
pub(super) trait ConvOps: Backend {
    #[fusion(dtype = input, shape = kernels.output_shape().into())]
    fn voxfeed_conv(
        input: FloatTensor<Self>,
        weight: FloatTensor<Self>,
        #[extension_type] bias: Optional<Self>,
        kernels: Kernels,
    ) -> FloatTensor<Self>;
}

#[backend_extension(Cube, Fusion)]
pub(super) trait ConvGradientOps: Backend {
    /// The `wanted` gradients of the input, the weight and the bias.
    ///
    /// The input's gradient needs `weight`, and the weight's needs `input`.
    #[fusion(meta = |_gradient, _input, _weight, _kernels, wanted| wanted.metadata())]
    fn voxfeed_conv_gradients(
        output_gradient: FloatTensor<Self>,
        #[extension_type] input: Optional<Self>,
        #[extension_type] weight: Optional<Self>,
        kernels: Kernels,
        wanted: Wanted,
    ) -> (Optional<Self>, Optional<Self>, Optional<Self>);
}

impl ConvOps for CubeBackend {
    fn voxfeed_conv(
        input: CubeTensor,
        weight: CubeTensor,
        bias: Optional<Self>,
        kernels: Kernels,
    ) -> CubeTensor {
        let bias = bias.into_option();
        match kernels {
            Kernels::Ours(convolution) => or_panic(forward(input, weight, bias, convolution)),
            Kernels::Burns(fallback) => fallback.forward(input, weight, bias),
        }
    }
}

impl ConvGradientOps for CubeBackend {
    fn voxfeed_conv_gradients(
        output_gradient: CubeTensor,
        input: Optional<Self>,
        weight: Optional<Self>,
        kernels: Kernels,
        wanted: Wanted,
    ) -> (Optional<Self>, Optional<Self>, Optional<Self>) {
        let (input, weight) = (input.into_option(), weight.into_option());
        let gradients = match kernels {
            Kernels::Ours(convolution) => {
                or_panic(gradients(output_gradient, input, weight, convolution, wanted))
            }
            Kernels::Burns(fallback) => fallback.gradients(output_gradient, input, weight, wanted),
        };
        gradients.map(Optional::new).into()
    }
}

fn forward(
    input: CubeTensor,
    weight: CubeTensor,
    bias: Option<CubeTensor>,
    Convolution { window, is_transposed, output_shape: [_, _, extent @ ..] }: Convolution,
) -> Result<CubeTensor> {
    let device = input.device.clone();
    let (input, weight) = (to_array(input)?, to_array(weight)?);
    let bias = bias.map(to_array).transpose()?;
    let output = if is_transposed {
        convolve_transposed(&input, &weight, bias.as_ref(), window, extent)?
    } else {
        convolve(&input, &weight, bias.as_ref(), window)?
    };
    Ok(to_tensor(output, &device))
}

fn gradients(
    output_gradient: CubeTensor,
    input: Option<CubeTensor>,
    weight: Option<CubeTensor>,
    Convolution { window, is_transposed, .. }: Convolution,
    wanted: Wanted,
) -> Result<[Option<CubeTensor>; 3]> {
    let device = output_gradient.device.clone();
    let output_gradient = arranged(&to_array(output_gradient)?)?;
    let (mut of_input, mut of_weight, mut of_bias) = (None, None, None);
    let mut sums = None;
    if let Some((spec, input)) = wanted.weight.zip(input) {
        let (input, element) = (to_array(input)?, dtype_to_elem_type(spec.dtype));
        let gradients = if is_transposed {
            parameter_gradients(&output_gradient, &input, window, element)?
        } else {
            parameter_gradients(&input, &output_gradient, window, element)?
        };
        of_weight = Some(to_tensor(gradients.weights, &device));
        sums = (!is_transposed).then_some(gradients.bias);
    }
    if let Some(spec) = wanted.bias {
        let element = dtype_to_elem_type(spec.dtype);
        let sums = match sums.filter(|sums| sums.element() == element) {
            Some(sums) => sums,
            None => channel_sums(&output_gradient, element)?,
        };
        of_bias = Some(to_vector(&sums, &device));
    }
    if let Some((spec, weight)) = wanted.input.zip(weight) {
        let (weight, [_, _, extent @ ..]) = (to_array(weight)?, spec.shape.dims::<5>());
        let gradient = if is_transposed {
            convolve(&output_gradient, &weight, None, window)?
        } else {
            convolve_transposed(&output_gradient, &weight, None, window, extent)?
        };
        of_input = Some(to_tensor(gradient, &device));
    }
    Ok([of_input, of_weight, of_bias])
}
