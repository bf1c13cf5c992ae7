//! The subcommands. Each has its `Arguments`, and a `run` that main.rs calls.

pub mod apply;
pub mod convert;
pub mod doctor;
pub mod feed;
pub mod info;
pub mod label;
pub mod mesh;
pub mod ops;
pub mod preview;
pub mod read;
pub mod stats;
