//! The roles that a step takes unless it names its arrays.

use crate::pipeline::custom::*;

pub const IMAGES: &[Role] = &[Role::Image];

pub const GREY: &[Role] = &[Role::Image, Role::ScalarField];

pub const IDS: &[Role] = &[Role::Label, Role::Mask];

pub const LABELS: &[Role] = &[Role::Label];

pub const GRIDS: &[Role] = &[
    Role::Image,
    Role::Label,
    Role::Mask,
    Role::ScalarField,
    Role::VectorField,
    Role::NormalField,
];

pub const MASKS: &[Role] = &[Role::Mask];
