//! What a loader needs besides a [`Queue`](crate::sampler::Queue), to prepare batches on one
//! thread, launch them on a second, and await them on a third.
//!
//! A loader compiles each batch into a [`BatchProgram`] and its reads. It pushes the reads into the
//! queue, starts the program on the images that come out, and puts a [`Fence`] behind it.
//!
//! For an array that is too large for the device, a [`TileRunner`] runs a [`TiledProgram`].

mod batch_program;
mod fence;
mod saved_recipe;

pub use batch_program::BatchProgram;
pub use fence::Fence;
pub use saved_recipe::{as_when_saved, is_same_recipe};

pub use crate::{
    crop::{Band, SharedGrid},
    pipeline::graph::{TileRunner, TiledProgram},
};
