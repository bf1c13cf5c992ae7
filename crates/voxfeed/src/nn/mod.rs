//! Layers that stand in for Burn's, with faster kernels on CUDA.
//!
//! To move a model over, change its `use` lines, and give it `bf16` or `f16` input. The layers have
//! Burn's configurations, fields and records, and work with its autodiff and its optimisers.
//!
//! ```
//! use burn::{Tensor, nn::PaddingConfig3d};
//! use voxfeed::nn::Conv3dConfig;
//!
//! let device = voxfeed::burn_device(&voxfeed::Device::best()?);
//! let layer = Conv3dConfig::new([1, 8], [3; 3]).with_padding(PaddingConfig3d::Same).init(&device);
//! let output = layer.forward(Tensor::zeros([2, 1, 6, 6, 6], &device));
//! assert_eq!(output.dims(), [2, 8, 6, 6, 6]);
//! # Ok::<(), voxfeed::Error>(())
//! ```
//!
//! # Precision
//!
//! A convolution computes in the type of its input. Its parameters may stay in `f32`, and their
//! gradients then are `f32` too. So to train in mixed precision, give the model `bf16` batches.
//!
//! # Which kernels run
//!
//! A convolution runs on voxfeed's kernels if all of this holds, and otherwise on Burn's:
//!
//! - The input is `bf16` or `f16`, on a CUDA device with matrix units for that type.
//! - The window has a size of 1 to 3 and a stride of 1 or 2 along each axis.
//! - It has one group and no dilation, and any `padding_out` is less than the stride.
//! - No tensor is empty, or too large for [`fits`](crate::kernels::conv::fits).
//!
//! voxfeed's kernels sum in `f32`. They take tensors with any strides, and their results lie
//! channels-last in memory, which is how the next layer reads fastest.
//!
//! [`InstanceNorm`] keeps that layout and the input's type, and can apply a leaky ReLU in the same pass.

mod bridge;
mod cat;
mod conv;
mod instance_norm;

pub use cat::cat_channels;
pub use conv::{
    Conv3d, Conv3dConfig, ConvTranspose3d, ConvTranspose3dConfig, conv_transpose3d, conv3d, linear,
};
pub use instance_norm::{InstanceNorm, InstanceNormConfig};
