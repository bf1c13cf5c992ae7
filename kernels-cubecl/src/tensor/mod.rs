//! Structure tensors at single points. Whole images need only [filters](crate::filter) and a
//! [`Combine`](crate::combine::Combine).

mod mean;
mod normal;
mod sites;
mod window;

pub use normal::sheet_normals;
pub use window::structure_tensor_at;
