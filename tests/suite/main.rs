//! Tests that need a device or cross crates, in one binary because each link of Burn is slow.
//!
//! They run on the device that `VOXFEED_TEST_DEVICE` names: `cpu` (the default), `cuda` or `cuda:N`.

mod analysis;
mod blend;
mod bounds;
mod budgets;
mod burn_loader;
mod cache;
mod cases;
mod classes;
mod collections;
mod datasets;
mod decode;
mod downsample;
mod errors;
mod failure;
mod finishing;
mod geometry;
mod kernels;
mod loader;
mod locality;
mod nn;
mod pipeline;
mod primitives;
mod probes;
mod real_data;
mod reference;
mod resume;
mod sampler;
mod sheet;
mod soundness;
mod stored;
mod streams;
mod support;
mod surface;
mod tiling;
