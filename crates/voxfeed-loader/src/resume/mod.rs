//! Where a run has stopped, and how a later run recognises it as its own.

mod fingerprint;
mod state;

pub use fingerprint::Fingerprint;
pub(crate) use state::RunIdentity;
pub use state::State;
