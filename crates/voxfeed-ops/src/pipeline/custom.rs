//! All that a step is written with: `use voxfeed::pipeline::custom::*`.
//!
//! [`step!`] declares its settings, and [`Operation::record`] says what it launches. A
//! [`Pointwise`] function fuses with its neighbours.
//!
//! ```
//! # use voxfeed_ops as voxfeed;
//! use voxfeed::pipeline::{Catalogue, custom::*};
//!
//! step! {
//!     /// `max(x, floor)`.
//!     pub struct Floor as "floor" {
//!         required {
//!             /// The least value that is kept.
//!             floor: Parameter [-1e6..=1e6],
//!         }
//!     }
//! }
//!
//! impl Operation for Floor {
//!     fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
//!         step.each_image(|step, x| step.pointwise(self, draws, |draw| [draw.floor]).on(x))
//!     }
//! }
//!
//! #[cube]
//! impl Pointwise for Floor {
//!     fn apply(x: Voxels, site: &Site) -> Voxels {
//!         x.max(site.number(0usize))
//!     }
//! }
//!
//! fn main() -> Result<()> {
//!     let recipe = "[[step]]\n op = 'floor'\n floor = { uniform = [0, 1] }";
//!     Catalogue::new().with::<Floor>().recipe(recipe).map(drop)
//! }
//! ```

pub use cubecl::{self, prelude::*};
pub use voxfeed_kernels::{
    pointwise::{Pointwise, Site, SiteExpand, Voxels, all, are_present, limit},
    statistics::Summary,
    warp::{AffineMap as Map, Stage},
};

pub use super::{
    Auto, Axes, Axis, Border, Count, EachAxis, Labels, Parameter, PerAxis, PerChannel,
    graph::{Mapping, Motion, Node, Offset, Reach, Recorder},
    operation::Operation,
    settings::{Constant, DrawParameter, Draws, Setting, Settings, each_drawn, maps, or_zero},
};
#[doc(inline)]
pub use crate::__step as step;
pub use crate::{Error, Result, Role, image::ImageSpec};
