//! What NIfTI, NRRD, MetaImage and MRC share: a header, and then all voxels in a row, raw or as one
//! compressed stream. The voxels may also be in a file of their own.

mod payload;
mod shape;
mod source;
mod text;

pub(super) use self::{
    payload::Payload,
    shape::{AxisKind, DenseShape},
    source::DenseArray,
    text::TextHeader,
};
