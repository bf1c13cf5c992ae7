//! `feed --state`, which the ranks of a run may share.
//!
//! A launcher gives all ranks the same arguments, and they start and stop at their own pace. So
//! beside the state, the file notes where the ranks set out and how far each has come.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::Write,
    path::{self, Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use voxfeed_loader::{Shard, State};

pub struct StateFile {
    path: PathBuf,
    shard: Shard,
}

#[derive(Serialize, Deserialize)]
struct Contents {
    /// That of the rank which saved last.
    #[serde(flatten)]
    state: State,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    ranks: Option<Ranks>,
}

#[derive(Serialize, Deserialize)]
struct Ranks {
    world: u32,
    /// A copy under another name is a plain state, for any rank to start from.
    path: PathBuf,
    start: State,
    saved: BTreeMap<String, State>,
}

impl StateFile {
    pub fn new(path: &Path, shard: Shard) -> Result<Self> {
        // A link is followed, not replaced.
        let path = fs::canonicalize(path)
            .or_else(|_| {
                let path = path::absolute(path)?;
                let folder = fs::canonicalize(path.parent().unwrap_or(&path))?;
                std::io::Result::Ok(folder.join(path.file_name().unwrap_or_default()))
            })
            .with_context(|| path.display().to_string())?;
        Ok(Self { path, shard })
    }

    /// This rank's state, if the file exists.
    pub fn load(&self) -> Result<Option<State>> {
        let Some(Contents { state, ranks }) = self.read()? else { return Ok(None) };
        let Some(Ranks { world, start, mut saved, .. }) = ranks else { return Ok(Some(state)) };
        if world == self.shard.world() {
            return Ok(Some(saved.remove(&self.shard.rank().to_string()).unwrap_or(start)));
        }
        ensure!(
            saved.values().all(|other| *other == state),
            "{}: its {world} ranks stopped at different batches, so it resumes only on {world}",
            self.path.display()
        );
        Ok(Some(state))
    }

    /// A run saves once before its first batch, which tells later ranks where to start.
    pub fn save(&self, state: State) -> Result<()> {
        if self.shard == Shard::WHOLE {
            return Ok(state.save(&self.path)?);
        }
        let update = || -> Result<()> {
            let lock = File::create(self.path.with_added_extension("lock"))?;
            lock.lock()?;
            let (world, path) = (self.shard.world(), self.path.clone());
            let ranks =
                self.read()?.and_then(|contents| contents.ranks).filter(|it| it.world == world);
            let mut ranks = ranks.unwrap_or(Ranks {
                world,
                path,
                start: state.clone(),
                saved: BTreeMap::new(),
            });
            ranks.saved.insert(self.shard.rank().to_string(), state.clone());
            let text = serde_json::to_string(&Contents { state, ranks: Some(ranks) })?;
            // The lock makes this name ours.
            let draft_path = self.path.with_added_extension("draft");
            let mut draft = File::create(&draft_path)?;
            draft.write_all(text.as_bytes()).and_then(|()| draft.sync_all())?;
            Ok(fs::rename(draft_path, &self.path)?)
        };
        update().with_context(|| self.path.display().to_string())
    }

    fn read(&self) -> Result<Option<Contents>> {
        if !self.path.exists() {
            return Ok(None);
        }
        let read = || -> Result<Contents> {
            Ok(serde_json::from_str(
                fs::read_to_string(&self.path)?.trim_start_matches('\u{feff}'),
            )?)
        };
        let context = || format!("{}: cannot read it as a loader's state", self.path.display());
        let Contents { state, ranks } = read().with_context(context)?;
        Ok(Some(Contents { state, ranks: ranks.filter(|ranks| ranks.path == self.path) }))
    }
}
