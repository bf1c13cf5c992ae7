use std::path::Path;

use serde::{Deserialize, Serialize};
use voxfeed_ops::loading::is_same_recipe;

use crate::{
    Error, Result,
    versioned_file::{self, Version},
};

const VERSION: u32 = 1;

/// How far a run has come: what was consumed, not what was prefetched.
///
/// A state holds no batch size, rank or world size, so those may change on resuming. Ranks that
/// have taken equally many batches have equal states. A state also works with serde, inside a
/// checkpoint.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct State {
    version: Version<VERSION>,
    epoch: u64,
    cursor: u64,
    run: RunIdentity,
}

/// All that decides which samples a run yields.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct RunIdentity {
    pub seed: u64,
    pub shuffle: bool,
    pub samples: u64,
    /// Hashes are text, because many JSON readers round large numbers.
    pub dataset: String,
    pub voxels: Option<String>,
    /// The recipe is kept whole, so that it can be compared in a release that writes recipes
    /// differently.
    pub recipe: String,
}

impl State {
    pub(crate) fn new(epoch: u64, cursor: u64, run: RunIdentity) -> Self {
        Self { version: Version, epoch, cursor, run }
    }

    /// Reads what [`save`](Self::save) wrote.
    ///
    /// # Errors
    ///
    /// If the file is missing or cannot be read, is damaged, or has a newer version.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        versioned_file::load(path.as_ref(), "a loader's state", VERSION)
    }

    /// Writes the state as JSON. A file at `path` is replaced whole or not at all.
    ///
    /// # Errors
    ///
    /// If the file cannot be written.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        versioned_file::save(self, path.as_ref())
    }

    /// The epoch of the next batch, counted from 0.
    pub fn epoch(&self) -> u64 {
        self.epoch
    }

    /// How many samples of the [`epoch`](Self::epoch) all ranks together have consumed.
    pub fn cursor(&self) -> u64 {
        self.cursor
    }

    pub(crate) fn recipe(&self) -> &str {
        &self.run.recipe
    }

    pub(crate) fn check_belongs_to(&self, run: &RunIdentity) -> Result<()> {
        let saved = &self.run;
        let is_same_recipe = is_same_recipe(&saved.recipe, &run.recipe);
        let difference = if saved.seed != run.seed {
            format!("seed {}, not {}", saved.seed, run.seed)
        } else if saved.shuffle != run.shuffle {
            format!("shuffle = {}", saved.shuffle)
        } else if saved.samples != run.samples {
            format!("another dataset, of {} samples and not {}", saved.samples, run.samples)
        } else if saved.dataset != run.dataset {
            "another dataset: its volumes, crop shape or settings differ".into()
        } else if saved.voxels.is_some() && run.voxels.is_some() && saved.voxels != run.voxels {
            "another dataset: its voxels differ".into()
        } else if !is_same_recipe && saved.recipe.is_empty() {
            "no recipe".into()
        } else if !is_same_recipe {
            format!("another recipe:\n{}", saved.recipe.trim_end())
        } else if self.cursor > run.samples {
            format!("a cursor of {}, past the end of its {} samples", self.cursor, run.samples)
        } else {
            return Ok(());
        };
        Err(Error::ForeignState(difference))
    }
}
