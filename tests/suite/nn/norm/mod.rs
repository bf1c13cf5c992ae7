//! Instance norm: the kernels and the layer, against a reference in `f64`.

mod kernels;
mod layer;
mod reference;
