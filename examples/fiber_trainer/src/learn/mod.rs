//! The model, and all that trains it.

mod checkpoint;
mod learner;
mod loss;
mod metrics;
mod model;
mod picture;
mod ranks;
mod report;
mod settings;
mod start;
pub mod train;
mod validate;
mod weights;

pub use self::{
    checkpoint::Checkpoint,
    learner::Learner,
    model::{Network, to_host},
    settings::Job,
    weights::Weights,
};
