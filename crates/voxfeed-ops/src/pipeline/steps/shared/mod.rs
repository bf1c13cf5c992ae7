//! What several steps have in common. No step lies here.

pub mod blanking;
pub mod channels;
pub mod checks;
pub mod components;
pub mod derivatives;
pub mod directions;
pub mod footprint;
pub mod foreground;
pub mod fourier;
pub mod gaussian;
pub mod id_groups;
pub mod id_morphology;
pub mod neighbours;
pub mod pose;
pub mod profiles;
pub mod random_field;
pub mod reference;
pub mod rescale;
pub mod resizing;
pub mod resolution;
pub mod ridges;
pub mod roles;
pub mod separable;
pub mod stripes;
pub mod weighted_blur;
pub mod window;
