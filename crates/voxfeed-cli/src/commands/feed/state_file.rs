//! `feed --state`, which the ranks of a run may share.
//!
//! A launcher gives all ranks the same arguments, and they start and stop at their own pace. So
//! beside the state, the file notes how batches were partitioned among the ranks, where those
//! started, and how far each has come. Another partition is possible only once all have come
//! equally far.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    path::{self, Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use voxfeed_io::OutputFile;
use voxfeed_loader::{Shard, State};

/// Far more than a state and its recipe take.
const MAX_OWN_FILE_BYTES: u64 = 1 << 20;

pub struct StateFile {
    path: PathBuf,
    shard: Shard,
    batch: u64,
}

#[derive(Serialize, Deserialize)]
struct Contents {
    /// The state of the rank that saved last.
    #[serde(flatten)]
    state: State,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    ranks: Option<Ranks>,
}

#[derive(Serialize, Deserialize)]
struct Ranks {
    world: u32,
    /// The batch size, which older files of version 1 do not have.
    batch: Option<u64>,
    start: State,
    saved: BTreeMap<String, State>,
    /// The partition before this one, whose ranks had all come as far as `start`.
    replaced: Option<Partition>,
}

/// How batches are shared out: the world size, the batch size, and the cursor that the ranks
/// started from.
type Partition = (u32, Option<u64>, u64);

impl Ranks {
    fn of(&self, rank: u32) -> &State {
        self.saved.get(&rank.to_string()).unwrap_or(&self.start)
    }

    fn partition(&self) -> Partition {
        (self.world, self.batch, self.start.cursor())
    }

    fn are_partitioned_as(&self, world: u32, batch: u64) -> bool {
        let fits = |state: &State| {
            let taken = state.cursor().saturating_sub(self.start.cursor());
            taken.is_multiple_of(batch * u64::from(world))
        };
        self.world == world && self.batch.map_or(self.saved.values().all(fits), |own| own == batch)
    }
}

impl StateFile {
    pub fn new(path: &Path, shard: Shard, batch: usize) -> Result<Self> {
        // A link is followed, not replaced.
        let path = fs::canonicalize(path)
            .or_else(|_| {
                let path = path::absolute(path)?;
                let folder = fs::canonicalize(path.parent().unwrap_or(&path))?;
                std::io::Result::Ok(folder.join(path.file_name().unwrap_or_default()))
            })
            .with_context(|| path.display().to_string())?;
        Ok(Self { path, shard, batch: batch as u64 })
    }

    /// This rank's state, if the file exists.
    pub fn load(&self) -> Result<Option<State>> {
        let ranks = self.ranks().with_context(|| self.path.display().to_string())?;
        Ok(ranks.map(|ranks| ranks.of(self.shard.rank()).clone()))
    }

    /// Saves this rank's state. A run saves once before its first batch, which tells later ranks
    /// where to start.
    pub fn save(&self, state: State) -> Result<()> {
        if self.shard == Shard::WHOLE {
            return Ok(state.save(&self.path)?);
        }
        let update = || -> Result<()> {
            let lock = File::create(self.path.with_added_extension("lock"))?;
            lock.lock()?;
            let mut ranks = self.ranks()?.unwrap_or_else(|| self.starting_from(state.clone()));
            ranks.batch = Some(self.batch);
            ranks.saved.insert(self.shard.rank().to_string(), state.clone());
            let text = serde_json::to_string(&Contents { state, ranks: Some(ranks) })?;
            Ok(OutputFile::save(&self.path, text)?)
        };
        update().with_context(|| self.path.display().to_string())
    }

    fn starting_from(&self, start: State) -> Ranks {
        Ranks {
            world: self.shard.world(),
            batch: Some(self.batch),
            start,
            saved: BTreeMap::new(),
            replaced: None,
        }
    }

    /// How far the ranks of this run have come, if the file exists.
    fn ranks(&self) -> Result<Option<Ranks>> {
        if !self.path.exists() {
            return Ok(None);
        }
        let contents = read(&self.path).context("cannot read it as a loader's state")?;
        let Some(mut ranks) = contents.ranks else {
            return Ok(Some(self.starting_from(contents.state)));
        };
        if ranks.are_partitioned_as(self.shard.world(), self.batch) {
            return Ok(Some(ranks));
        }
        let settled =
            Ranks { replaced: Some(ranks.partition()), ..self.starting_from(contents.state) };
        let beside = if ranks.saved.len() == 1 { self.own_files_beside() } else { Vec::new() };
        // A rank that started before this one has rewritten its file, but had found the partition settled.
        let has_gone_on = |other: &Ranks| {
            (other.partition(), other.replaced, &other.start)
                == (settled.partition(), settled.replaced, &settled.start)
        };
        if beside.iter().any(has_gone_on) {
            return Ok(Some(settled));
        }
        let is_ours =
            |other: &Ranks| (other.partition(), &other.start) == (ranks.partition(), &ranks.start);
        let others =
            Vec::from_iter(beside.into_iter().filter(is_ours).flat_map(|other| other.saved));
        let others_agree = others.iter().all(|(_, state)| *state == settled.start);
        ranks.saved.extend(others);
        let (world, batch) = (ranks.world, ranks.batch.map(|batch| format!("--batch {batch}")));
        ensure!(
            others_agree && (0..world).all(|rank| *ranks.of(rank) == settled.start),
            "its {world} ranks stopped at different batches, or some never started, \
             so it resumes only on {world} ranks and with {}",
            batch.as_deref().unwrap_or("the same --batch")
        );
        Ok(Some(settled))
    }

    /// The files in this folder that each hold a single rank's state.
    fn own_files_beside(&self) -> Vec<Ranks> {
        let files = self.path.parent().into_iter().flat_map(fs::read_dir).flatten().flatten();
        let is_small = |it: fs::Metadata| it.is_file() && it.len() <= MAX_OWN_FILE_BYTES;
        files
            .filter(|file| file.metadata().is_ok_and(is_small))
            .filter_map(|file| read(&file.path()).ok()?.ranks)
            .filter(|it| it.saved.len() == 1)
            .collect()
    }
}

fn read(path: &Path) -> Result<Contents> {
    Ok(serde_json::from_str(fs::read_to_string(path)?.trim_start_matches('\u{feff}'))?)
}
