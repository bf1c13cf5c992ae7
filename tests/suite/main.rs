//! Tests that need a device or cross crates, in one binary because each link of Burn is slow.
//!
//! They run on the device that `VOXFEED_TEST_DEVICE` names: `cpu` (the default), `cuda` or `cuda:N`.

mod cache;
mod downsample;
mod geometry;
mod kernels;
mod loader;
mod pipeline;
mod real_data;
mod reference;
mod sampler;
mod streams;
mod support;
mod surface;
