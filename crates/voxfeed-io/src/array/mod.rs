//! What describes an array, whatever its format: axes, shape, type, place and metadata.

pub(crate) mod axes;
mod block;
mod data_type;
pub(crate) mod extra_metadata;
mod geo_keys;
mod info;
mod placement;
mod units;
mod world;

pub use self::{
    axes::Axes,
    block::Block,
    data_type::{DataType, Element},
    info::{ArrayInfo, Scaling, StatedPlacement},
    placement::Placement,
    units::unit_ratio,
    world::{PhotoPixels, World},
};
pub(crate) use self::{
    data_type::is_all,
    geo_keys::GeoKeys,
    units::{axis_ratios, unit_of_length},
    world::{FROM_LPS, NiftiForms, XyzPlace},
};
