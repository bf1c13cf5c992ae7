//! The convolutions as layers. They have the fields of Burn's, and so its records and its JSON.

use burn::{
    config::Config,
    module::{Content, DisplaySettings, Initializer, Module, ModuleDisplay, Param},
    nn::{PaddingConfig3d, conv as burns},
    tensor::{
        Device, Tensor,
        ops::{ConvOptions, ConvTransposeOptions},
    },
};

use super::{conv_transpose3d, conv3d};

/// The configuration of a [`Conv3d`], which stands in for [Burn's](burns::Conv3dConfig).
#[derive(Config, Debug)]
pub struct Conv3dConfig {
    /// The numbers of input and of output channels.
    pub channels: [usize; 2],
    /// The window's size along z, y and x.
    pub kernel_size: [usize; 3],
    /// The input voxels from one window to the next.
    #[config(default = "[1; 3]")]
    pub stride: [usize; 3],
    /// The input voxels from one weight of a window to the next.
    #[config(default = "[1; 3]")]
    pub dilation: [usize; 3],
    /// The number of groups of channels that are convolved separately.
    #[config(default = 1)]
    pub groups: usize,
    /// The zeros around the input.
    #[config(default = "PaddingConfig3d::Valid")]
    pub padding: PaddingConfig3d,
    /// Whether the layer has a bias.
    #[config(default = true)]
    pub bias: bool,
    /// How the parameters' first values are drawn.
    #[config(
        default = "Initializer::KaimingUniform { gain: 1.0 / 3f64.sqrt(), fan_out_only: false }"
    )]
    pub initializer: Initializer,
}

/// A layer that applies [`conv3d`], and stands in for [Burn's](burns::Conv3d).
#[derive(Module, Debug)]
#[module(custom_display)]
pub struct Conv3d {
    /// The weights, `[out, in / groups, z, y, x]`.
    pub weight: Param<Tensor<5>>,
    /// What is added to each output channel.
    pub bias: Option<Param<Tensor<1>>>,
    /// The input voxels from one window to the next.
    pub stride: [usize; 3],
    /// The window's size along z, y and x.
    pub kernel_size: [usize; 3],
    /// The input voxels from one weight of a window to the next.
    pub dilation: [usize; 3],
    /// The number of groups of channels that are convolved separately.
    pub groups: usize,
    /// The zeros around the input.
    #[module(skip)]
    pub padding: PaddingConfig3d,
}

impl Conv3dConfig {
    /// A new layer on `device`, with the parameters that Burn's would have.
    ///
    /// # Panics
    ///
    /// If `groups` does not divide the channels, or `Same` padding meets a window of even size.
    pub fn init(&self, device: &Device) -> Conv3d {
        burns::Conv3dConfig::from(self.clone()).init(device).into()
    }
}

impl Conv3d {
    /// Convolves `input`, which is `[N, in, Z, Y, X]`. The result has the type of `input`.
    ///
    /// # Panics
    ///
    /// If [`conv3d`] does. That includes `Same` padding that would differ between an axis's ends.
    pub fn forward(&self, input: Tensor<5>) -> Tensor<5> {
        let [_, _, extent @ ..] = input.dims();
        let padding = match self.padding {
            PaddingConfig3d::Valid => [(0, 0); 3],
            PaddingConfig3d::Explicit(z, y, x) => [(z, z), (y, y), (x, x)],
            PaddingConfig3d::Same => std::array::from_fn(|axis| {
                same_padding(extent[axis], self.kernel_size[axis], self.stride[axis])
            }),
        };
        let options =
            ConvOptions::new_with_padding(self.stride, padding, self.dilation, self.groups);
        conv3d(input, self.weight.val(), self.bias.as_ref().map(Param::val), options)
    }
}

/// The zeros before and after `length` voxels that give one output for each stride begun.
fn same_padding(length: usize, size: usize, stride: usize) -> (usize, usize) {
    let reach = length.checked_sub(1).map_or(0, |last| last / stride * stride + size);
    let total = reach.saturating_sub(length);
    (total / 2, total.div_ceil(2))
}

/// The configuration of a [`ConvTranspose3d`], which stands in for
/// [Burn's](burns::ConvTranspose3dConfig).
#[derive(Config, Debug)]
pub struct ConvTranspose3dConfig {
    /// The numbers of input and of output channels.
    pub channels: [usize; 2],
    /// The window's size along z, y and x.
    pub kernel_size: [usize; 3],
    /// The output voxels from one window to the next.
    #[config(default = "[1; 3]")]
    pub stride: [usize; 3],
    /// The output voxels from one weight of a window to the next.
    #[config(default = "[1; 3]")]
    pub dilation: [usize; 3],
    /// The number of groups of channels that are convolved separately.
    #[config(default = 1)]
    pub groups: usize,
    /// The voxels that are cut from both ends of each axis of the output.
    #[config(default = "[0; 3]")]
    pub padding: [usize; 3],
    /// The voxels that are added to the far end of each axis of the output.
    #[config(default = "[0; 3]")]
    pub padding_out: [usize; 3],
    /// Whether the layer has a bias.
    #[config(default = true)]
    pub bias: bool,
    /// How the parameters' first values are drawn.
    #[config(
        default = "Initializer::KaimingUniform { gain: 1.0 / 3f64.sqrt(), fan_out_only: false }"
    )]
    pub initializer: Initializer,
}

/// A layer that applies [`conv_transpose3d`], and stands in for [Burn's](burns::ConvTranspose3d).
#[derive(Module, Debug)]
#[module(custom_display)]
pub struct ConvTranspose3d {
    /// The weights, `[in, out / groups, z, y, x]`.
    pub weight: Param<Tensor<5>>,
    /// What is added to each output channel.
    pub bias: Option<Param<Tensor<1>>>,
    /// The output voxels from one window to the next.
    pub stride: [usize; 3],
    /// The window's size along z, y and x.
    pub kernel_size: [usize; 3],
    /// The output voxels from one weight of a window to the next.
    pub dilation: [usize; 3],
    /// The number of groups of channels that are convolved separately.
    pub groups: usize,
    /// The voxels that are cut from both ends of each axis of the output.
    pub padding: [usize; 3],
    /// The voxels that are added to the far end of each axis of the output.
    pub padding_out: [usize; 3],
    /// The numbers of input and of output channels.
    pub channels: [usize; 2],
}

impl ConvTranspose3dConfig {
    /// A new layer on `device`, with the parameters that Burn's would have.
    ///
    /// # Panics
    ///
    /// If `groups` does not divide the channels.
    pub fn init(&self, device: &Device) -> ConvTranspose3d {
        burns::ConvTranspose3dConfig::from(self.clone()).init(device).into()
    }
}

impl ConvTranspose3d {
    /// Applies the layer to `input`, which is `[N, in, Z, Y, X]`. The result has the type of `input`.
    ///
    /// # Panics
    ///
    /// If [`conv_transpose3d`] does.
    pub fn forward(&self, input: Tensor<5>) -> Tensor<5> {
        let Self { stride, padding, padding_out, dilation, groups, .. } = *self;
        let options = ConvTransposeOptions::new(stride, padding, padding_out, dilation, groups);
        conv_transpose3d(input, self.weight.val(), self.bias.as_ref().map(Param::val), options)
    }
}

/// Converts between our type and Burn's of the same name, in both directions.
macro_rules! convert {
    ($name:ident: $($field:ident),+) => {
        impl From<burns::$name> for $name {
            fn from(burns::$name { $($field),+ }: burns::$name) -> Self {
                Self { $($field),+ }
            }
        }

        impl From<$name> for burns::$name {
            fn from($name { $($field),+ }: $name) -> Self {
                Self { $($field),+ }
            }
        }
    };
}

convert!(Conv3dConfig: channels, kernel_size, stride, dilation, groups, padding, bias, initializer);
convert!(Conv3d: weight, bias, stride, kernel_size, dilation, groups, padding);
convert!(ConvTranspose3dConfig:
    channels, kernel_size, stride, dilation, groups, padding, padding_out, bias, initializer);
convert!(ConvTranspose3d:
    weight, bias, stride, kernel_size, dilation, groups, padding, padding_out, channels);

/// Prints each layer as Burn prints its own.
macro_rules! display {
    ($($name:ident),+) => {$(
        impl ModuleDisplay for $name {
            fn custom_settings(&self) -> Option<DisplaySettings> {
                burns::$name::from(self.clone()).custom_settings()
            }

            fn custom_content(&self, content: Content) -> Option<Content> {
                burns::$name::from(self.clone()).custom_content(content)
            }
        }
    )+};
}

display!(Conv3d, ConvTranspose3d);
