//! Missing voxels, which in an array of floats are the NaNs and infinities: hiding them from a
//! filter, and marking them again in its result.

mod restore;
mod stand_in;

pub use restore::restore;
pub use stand_in::{stand_in, stand_in_at};
