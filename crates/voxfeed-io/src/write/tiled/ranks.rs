//! What the ranks of a job tell each other through its draft: that they have come, and who publishes.
//!
//! Nobody waits for a claim. A run has each rank once, so a rank that finds a claim of its own knows
//! that a killed run has left it.

use std::collections::HashSet;

use super::{
    Job,
    store::{CLAIM, DraftStore},
};
use crate::Result;

/// One of the processes that share a draft.
#[derive(Clone, Copy)]
pub(super) struct Rank {
    number: u32,
    world: u32,
}

impl Rank {
    pub fn of(job: &Job) -> Self {
        Self { number: job.rank, world: job.world.max(1) }
    }

    pub fn is_alone(self) -> bool {
        self.world == 1
    }

    fn key_of(self, number: u32) -> String {
        format!("ranks/{number}-of-{}", self.world)
    }

    pub fn sign_in(self, store: &dyn DraftStore) -> Result<()> {
        if self.is_alone() { Ok(()) } else { store.put(&self.key_of(self.number), Vec::new()) }
    }

    /// Whether another rank has published the draft that this one has signed, or is about to.
    pub fn is_overtaken(self, store: &dyn DraftStore) -> Result<bool> {
        Ok(!self.is_alone()
            && (self.has_claim(store)? == Some(false)
                || store.get(&self.key_of(self.number))?.is_none()))
    }

    /// Whether this rank has signed in, and no other.
    pub fn is_only(self, store: &dyn DraftStore) -> Result<bool> {
        let keys = HashSet::<_>::from_iter(store.list()?);
        Ok((0..self.world).filter(|&number| keys.contains(&self.key_of(number))).eq([self.number]))
    }

    /// Whether the claim is this rank's, if there is one. That of an earlier, larger run has one heir.
    pub fn has_claim(self, store: &dyn DraftStore) -> Result<Option<bool>> {
        let number = |text: &[u8]| str::from_utf8(text).ok()?.parse::<u32>().ok();
        Ok(store.get(CLAIM)?.map(|text| number(&text).unwrap_or(0) % self.world == self.number))
    }

    /// Tries to become the one process that publishes the draft.
    pub fn claim(self, store: &dyn DraftStore) -> Result<bool> {
        store.claim(self.number.to_string())?;
        Ok(self.has_claim(store)? == Some(true))
    }
}
