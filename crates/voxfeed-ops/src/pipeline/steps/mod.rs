//! voxfeed's own steps.
//!
//! A step's number may be a distribution, such as a range, and is then drawn for each sample.
//! [`Transform`](super::Transform) gives every step its chance, and the arrays that it acts on.

// To add a step:
//
// 1. Write it in a file of its own name, in the folder of its kind. Code that another step needs
//    too goes into `shared`.
// 2. In that folder's mod.rs, give it a `mod` line (rustfmt skips modules that a macro declares)
//    and a line in `steps!`. That exports it, and lists it for recipes and `voxfeed ops`.
// 3. Give it a case in benches/catalogue/cases.toml, or for analysis in
//    tests/suite/pipeline/catalogue/analysis.toml. The tests that hold for every step take it there.

/// Exports the steps in a folder's files, and lists their types.
macro_rules! steps {
    ($($file:ident: $($step:ident),+;)+) => {
        $(pub use $file::{$($step),+};)+

        pub(super) fn step_types() -> Vec<crate::pipeline::step_type::StepType> {
            vec![$($(crate::pipeline::step_type::StepType::of::<$step>()),+),+]
        }
    };
}

/// Exports the steps in a folder's subfolders, and lists their types.
macro_rules! folders {
    ($($folder:ident),+) => {
        $(pub use $folder::*;)+

        pub(super) fn step_types() -> Vec<crate::pipeline::step_type::StepType> {
            [$($folder::step_types()),+].concat()
        }
    };
}

mod analysis;
mod artifacts;
mod blur;
mod dropout;
mod geometry;
mod intensity;
mod labels;
mod lighting;
mod noise;
mod reference;
mod shared;

pub use shared::{derivatives::Along, footprint::Footprint, id_morphology::Morph};
pub use voxfeed_kernels::{morphology::Metric, skeleton::Thinning};

folders!(
    analysis, artifacts, blur, dropout, geometry, intensity, labels, lighting, noise, reference
);
