//! Instance norm, and the choice between voxfeed's kernels and Burn's.

mod autodiff;
mod extension;
#[cfg(all(test, feature = "cpu"))]
mod tests;

use burn::{
    backend::Dispatch,
    config::Config,
    module::{Content, DisplaySettings, Module, ModuleDisplay, Param},
    tensor::{DType, Device, Tensor, activation::leaky_relu},
};
use voxfeed_kernels::norm::fits;

use self::extension::InstanceNormOps;
use super::bridge::{cuda_client, is_half};

/// The settings of an [`InstanceNorm`], which are those of Burn's.
#[derive(Config, Debug)]
pub struct InstanceNormConfig {
    /// The channels of the input.
    pub num_channels: usize,
    /// What is added to the variance before its root is taken.
    #[config(default = 1e-5)]
    pub epsilon: f64,
    /// Whether each channel has a learnt scale and offset, which start as 1 and 0.
    #[config(default = true)]
    pub affine: bool,
}

impl InstanceNormConfig {
    /// A new layer on `device`.
    pub fn init(&self, device: &Device) -> InstanceNorm {
        let Self { num_channels, epsilon, affine } = *self;
        let burn::nn::InstanceNorm { gamma, beta, .. } =
            burn::nn::InstanceNormConfig { num_channels, epsilon, affine }.init(device);
        InstanceNorm { gamma, beta, num_channels, epsilon, affine }
    }
}

/// Instance norm, with the fields and the record of Burn's.
///
/// Each channel of each sample becomes `(input − mean) / sqrt(variance + epsilon) · gamma + beta`.
/// A 16-bit input is normalised in `f32`, and the output has the input's type.
///
/// voxfeed's kernels take a `bf16` or `f16` input of rank 5 on CUDA, and leave the output
/// channels-last in memory. They are fastest on a channels-last input with a multiple of 8 channels.
/// Any other input goes to Burn's kernels, as does one that is empty or too large for [`fits`].
#[derive(Module, Debug)]
#[module(custom_display)]
pub struct InstanceNorm {
    /// The scale of each channel.
    pub gamma: Option<Param<Tensor<1>>>,
    /// The offset of each channel.
    pub beta: Option<Param<Tensor<1>>>,
    /// The channels of the input.
    pub num_channels: usize,
    /// What is added to the variance before its root is taken.
    pub epsilon: f64,
    /// Whether the layer applies `gamma` and `beta`.
    pub affine: bool,
}

impl InstanceNorm {
    /// Normalises an `input` of `[N, C, ...]`.
    ///
    /// # Panics
    ///
    /// If `C` is not `num_channels`, or the layer is `affine` but lacks a parameter.
    pub fn forward<const D: usize>(&self, input: Tensor<D>) -> Tensor<D> {
        self.forward_leaky_relu(input, 1.0)
    }

    /// Normalises an `input` of `[N, C, ...]`, and multiplies the negative results by `slope`.
    ///
    /// On voxfeed's kernels the activation costs no further pass over the tensor, and autodiff keeps
    /// nothing more for it. The activation equals Burn's [`leaky_relu`], whose derivative at 0 is 1.
    /// So a `slope` of 0 gives the values of a ReLU, but not its derivative of 0 there.
    ///
    /// # Panics
    ///
    /// If `C` is not `num_channels`, or the layer is `affine` but lacks a parameter.
    pub fn forward_leaky_relu<const D: usize>(&self, input: Tensor<D>, slope: f64) -> Tensor<D> {
        let (dims, channels) = (input.dims(), self.num_channels);
        assert!(dims.get(1) == Some(&channels), "the norm takes {channels} channels, not {dims:?}");
        let input = input.dequantize();
        let size_suits = !dims.contains(&0) && dims[..].try_into().is_ok_and(fits);
        if size_suits && is_half(input.dtype()) && cuda_client(&input).is_some() {
            self.on_our_kernels(input, slope)
        } else {
            self.on_burns_kernels(input, slope)
        }
    }

    fn on_our_kernels<const D: usize>(&self, input: Tensor<D>, slope: f64) -> Tensor<D> {
        let [gamma, beta] = self.parameters(DType::F32).unwrap_or_else(|| {
            let options = (&input.device(), DType::F32);
            [1.0, 0.0].map(|value| Tensor::full([self.num_channels], value, options))
        });
        let (output, _coefficients) = Dispatch::voxfeed_instance_norm(
            input.into_dispatch(),
            gamma.into_dispatch(),
            beta.into_dispatch(),
            self.epsilon as f32,
            slope as f32,
        );
        Tensor::from_dispatch(output)
    }

    fn on_burns_kernels<const D: usize>(&self, input: Tensor<D>, slope: f64) -> Tensor<D> {
        let (dtype, Self { num_channels, epsilon, .. }) = (input.dtype(), self);
        let wide = if is_half(dtype) { DType::F32 } else { dtype };
        // Burn's own affine would need parameters of the input's type.
        let plain = burn::nn::InstanceNormConfig::new(*num_channels).with_epsilon(*epsilon);
        let mut output = plain.with_affine(false).init(&input.device()).forward(input.cast(wide));
        if let Some([gamma, beta]) = self.parameters(wide) {
            let shape: [usize; D] =
                std::array::from_fn(|axis| if axis == 1 { *num_channels } else { 1 });
            output = output * gamma.reshape(shape) + beta.reshape(shape);
        }
        if slope != 1.0 {
            output = leaky_relu(output, slope);
        }
        output.cast(dtype)
    }

    /// Gamma and beta as `dtype`, if the layer is affine.
    fn parameters(&self, dtype: DType) -> Option<[Tensor<1>; 2]> {
        let value = |parameter: &Option<Param<Tensor<1>>>| {
            let parameter = parameter.as_ref().expect("an affine norm needs a gamma and a beta");
            parameter.val().dequantize().cast(dtype)
        };
        self.affine.then(|| [&self.gamma, &self.beta].map(value))
    }
}

impl ModuleDisplay for InstanceNorm {
    fn custom_settings(&self) -> Option<DisplaySettings> {
        DisplaySettings::new().with_new_line_after_attribute(false).optional()
    }

    fn custom_content(&self, content: Content) -> Option<Content> {
        let content = content.add("num_channels", &self.num_channels);
        content.add("epsilon", &self.epsilon).add("affine", &self.affine).optional()
    }
}
