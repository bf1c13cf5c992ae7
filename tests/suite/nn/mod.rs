//! The layers of `voxfeed::nn`, and their kernels.

mod arrays;
mod kernels;
mod layers;
mod norm;
mod reference;
