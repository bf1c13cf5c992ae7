//! Functions of one voxel, any number of which run in one launch.
//!
//! A function is a type that implements [`Pointwise`]. A [`Call`] gives it each sample's numbers,
//! and an [`Expression`] is an array with some calls that are still to be made. It can be stored,
//! or [summarised](crate::statistics::summarise) without being stored.

#![allow(missing_docs, reason = "CubeCL's macros add undocumented public items")]

mod call;
mod expression;
mod site;
mod wanted;
mod width;

pub use call::Call;
use cubecl::prelude::*;
pub(crate) use expression::DeviceExpression;
pub use expression::Expression;
pub use site::{Site, SiteExpand};
pub use wanted::WantedChannels;
pub(crate) use width::Width;

define_size!(pub Lanes);

/// A vector of neighbouring voxels of a row. How many depends on the device and the row's length.
pub type Voxels = Vector<f32, Lanes>;

/// A function of each voxel on its own.
///
/// ```
/// use cubecl::prelude::*;
/// use voxfeed_kernels::pointwise::{Pointwise, Site, SiteExpand, Voxels};
///
/// struct Gain;
///
/// #[cube]
/// impl Pointwise for Gain {
///     fn apply(x: Voxels, site: &Site) -> Voxels {
///         x * site.number(0usize)
///     }
/// }
/// # fn main() {}
/// ```
#[cube]
pub trait Pointwise: 'static {
    /// The new value of the voxels `x`.
    fn apply(x: Voxels, site: &Site) -> Voxels;
}

/// A vector with `value` in every lane.
#[cube]
pub fn all(value: f32) -> Voxels {
    Vector::new(value)
}

/// Clamps `x` between `low` and `high`. Unlike CubeCL's `clamp`, this leaves a NaN as it is.
#[cube]
pub fn limit(x: Voxels, low: Voxels, high: Voxels) -> Voxels {
    select_many(x.less_than(&low), low, select_many(x.greater_than(&high), high, x))
}

/// For each lane, whether its voxel is finite, and so not missing.
#[cube]
pub fn are_present(x: Voxels) -> Vector<bool, Lanes> {
    x.abs().less_than(&all(f32::INFINITY))
}
