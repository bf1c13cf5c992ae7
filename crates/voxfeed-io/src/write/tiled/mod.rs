//! Zarr that is written shard by shard, by any number of processes, and that outlasts a kill.
//!
//! The shards grow in a hidden *draft* beside the output, which is named after the job that makes
//! them. Each appears whole or not at all, so those that exist are the job's whole state. The
//! process that finds them all there gives the draft its metadata and the output's name.

mod bucket;
mod coarse;
mod folder;
mod layout;
mod ranks;
mod shards;
mod share;
mod store;

use std::{
    ops::{ControlFlow, Deref},
    path::{Path, PathBuf},
};

pub use layout::Layout;
use rayon::{ThreadPool, ThreadPoolBuilder};
pub use store::is_url;
use xxhash_rust::xxh3::Xxh3;

use self::{ranks::Rank, shards::Inventory, share::Share, store::DraftStore};
use super::replacing::check_apart;
use crate::{Block, Error, ErrorKind, RemoteOptions, Result, store::without_secrets};

/// It is part of a draft's name, so a draft of another version is not taken up.
const VERSION: u32 = 1;
/// Compression fills all cores, so it gives way to the threads that keep the device at work.
const NICENESS: i32 = 10;

/// How far an output has come when a run ends without an error.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Completion {
    /// The output is whole, and has its name.
    Whole,
    /// This rank has done its share. The last rank to end gives the output its name.
    OwnShare,
}

/// What a [`Draft`] is for, and which part of it this process makes.
#[derive(Clone, Debug, Default)]
#[allow(clippy::exhaustive_structs, reason = "callers build it")]
pub struct Job {
    /// A hash of all that decides the voxels. Only an equal job takes up a draft.
    pub key: u128,
    /// This process's number, counted from 0.
    pub rank: u32,
    /// The number of processes.
    pub world: u32,
    /// Whether this process also makes the other ranks' shares.
    pub does_all: bool,
    /// How a bucket is reached.
    pub remote: RemoteOptions,
}

/// An unfinished Zarr array or image, on a disk or in a bucket. Dropping it keeps its shards.
pub struct Draft {
    name: PathBuf,
    store: Box<dyn DraftStore>,
    layout: Layout,
    rank: Rank,
    /// `None` if another rank had claimed the draft, which leaves all that remains to that rank.
    share: Option<Share>,
    compressors: ThreadPool,
    /// The shards of earlier runs.
    earlier: Inventory,
}

impl Draft {
    /// Starts the draft of the output at `path`, or takes up the one that an equal job has left.
    ///
    /// # Errors
    ///
    /// If `path` would change the array's source, is not writable, or must not be replaced.
    pub fn open(path: impl AsRef<Path>, layout: Layout, job: &Job) -> Result<Self> {
        let path = path.as_ref();
        check_apart(path, &layout.array().source)?;
        let name = if is_url(path) {
            without_secrets(&path.to_string_lossy()).into()
        } else {
            path.to_owned()
        };
        let mut key = Xxh3::new();
        key.update(format!("{VERSION} {} {:?}", job.key, layout.metadata()).as_bytes());
        let open =
            || Self::in_store(store::open(path, key.digest128(), &job.remote)?, &name, layout, job);
        open().map_err(|error| error.at(name.display()))
    }

    fn in_store(
        store: Box<dyn DraftStore>,
        name: &Path,
        layout: Layout,
        job: &Job,
    ) -> Result<Self> {
        let (rank, earlier) = (Rank::of(job), Inventory::of(&*store)?);
        let share = |rank, world| Some(Share::new(layout.levels[0].counts(), rank, world));
        let share = match rank.has_claim(&*store)? {
            Some(false) => None,
            None if !job.does_all => share(job.rank, job.world),
            _ => share(0, 1),
        };
        if share.is_some_and(|it| it.takes_part()) {
            if store.has_rival() && store.list()?.is_empty() {
                tracing::warn!(
                    "{}: an unfinished run is not taken up, since its input files or its settings differ",
                    name.display()
                );
            }
            store.start().and_then(|()| rank.sign_in(&*store))?;
        }
        let pool =
            ThreadPoolBuilder::new().start_handler(|_| _ = rustix::process::nice(NICENESS)).build();
        let compressors = pool.map_err(|error| Error::caused_by(ErrorKind::OverLimit, error))?;
        Ok(Self { name: name.into(), store, layout, rank, share, compressors, earlier })
    }

    /// How the array is cut.
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// Whether this process has yet to write the shards that start at the origin of `block`.
    pub fn is_pending(&self, block: Block) -> bool {
        let place = self.place_of(block);
        self.share.is_some_and(|it| it.has(place)) && !self.has(&self.earlier, place)
    }

    /// At how many places this process has shards to write, and at how many they are still pending.
    pub fn counts(&self) -> (u64, u64) {
        let Some(share) = self.share else { return (0, 0) };
        let is_done = |&place: &[u64; 3]| share.has(place) && self.has(&self.earlier, place);
        let done = if self.earlier.is_empty() {
            0
        } else {
            self.layout.levels[0].places().filter(is_done).count()
        };
        (share.len(), share.len() - done as u64)
    }

    /// Stores the shards that start at the origin of `block`, with all channels. `levels` has the
    /// voxels of each of the [nested levels](Layout::nested_levels), or nothing for the fill value.
    ///
    /// # Errors
    ///
    /// If `block` is not those shards, a level does not fill its own, or they cannot be stored.
    pub fn write(&self, block: Block, levels: &[impl Deref<Target = [u8]>]) -> Result<()> {
        let (place, finest) = (self.place_of(block), &self.layout.levels[0]);
        let is_shard = block.intersect(&finest.spec.bounds()) == Some(block)
            && finest.block_at(place) == block;
        if !is_shard || ![0, self.layout.nested].contains(&levels.len()) {
            return Err(self.error(Error::invalid_input(format!(
                "{block:?} in {} levels is no shard",
                levels.len()
            ))));
        }
        let write =
            |number| shards::write(self, number, place, levels.get(number).map(Deref::deref));
        self.unless_overtaken((0..self.layout.nested).try_for_each(write))
    }

    /// A rank may write on while another publishes the same shards, and takes the draft away.
    fn unless_overtaken(&self, outcome: Result<()>) -> Result<()> {
        outcome.or_else(|error| if self.is_overtaken() { Ok(()) } else { Err(self.error(error)) })
    }

    /// Whether another rank publishes the output, or has done so.
    fn is_overtaken(&self) -> bool {
        self.rank.is_overtaken(&*self.store).unwrap_or(false)
    }

    /// Whether no other rank has opened the draft so far.
    ///
    /// # Errors
    ///
    /// If the draft cannot be read or written.
    pub fn has_no_other_rank(&self) -> Result<bool> {
        let (store, rank) = (&*self.store, self.rank);
        let is_only = || match self.share {
            None => Ok(false),
            Some(share) if share.takes_part() => rank.is_only(store),
            Some(_) => {
                store.start().and_then(|()| rank.sign_in(store)).and_then(|()| rank.is_only(store))
            }
        };
        is_only().or_else(|error| self.unless_overtaken(Err(error)).map(|()| false))
    }

    /// What a run of this job has [noted](Self::set_note) under `name`.
    ///
    /// # Errors
    ///
    /// If the draft cannot be read.
    pub fn note(&self, name: &str) -> Result<Option<Vec<u8>>> {
        Ok(self.store.get(name).map_err(|error| self.error(error))?.map(Vec::from))
    }

    /// Keeps `bytes` under `name`, for later runs and other ranks.
    ///
    /// # Errors
    ///
    /// If the draft cannot be written.
    pub fn set_note(&self, name: &str, bytes: Vec<u8>) -> Result<()> {
        self.unless_overtaken(self.store.put(name, vec![bytes]))
    }

    /// Makes the draft the output, if all ranks have written their shards.
    ///
    /// `halve` is given a CZYX shape and its voxels, and returns half as many, rounded up, along each
    /// of Z, Y and X. `progress` is asked now and then whether to go on.
    ///
    /// # Errors
    ///
    /// If the only process has left shards out, `halve` fails, `progress` breaks off, or the output
    /// cannot be written or must not be replaced. The draft then stays.
    pub fn finish<B: Deref<Target = [u8]>, E: From<Error>>(
        &self,
        mut halve: impl FnMut([usize; 4], &[u8]) -> Result<B, E>,
        mut progress: impl FnMut() -> ControlFlow<()>,
    ) -> Result<Completion, E> {
        let goes_on = &mut || progress().is_continue();
        if !self.share.is_some_and(|it| it.takes_part())
            || !self.stored()?.is_whole(&self.layout, self.layout.nested)
        {
            return Ok(self.left_to_others()?);
        }
        let mut coarse = self.layout.nested..self.layout.levels.len();
        if let Err(error) =
            coarse.try_for_each(|number| self.make_level(number, &mut halve, goes_on))
        {
            // Two ranks that end together both make these levels, and the first takes the draft away.
            return if self.is_overtaken() { Ok(Completion::OwnShare) } else { Err(error) };
        }
        let failed = |error: Error| self.error(error);
        match self.rank.claim(&*self.store) {
            Ok(true) => {}
            Err(error) if !self.is_overtaken() => return Err(failed(error).into()),
            _ => return Ok(self.left_to_others()?),
        }
        // What was claimed may be a new draft, which a late rank has begun since.
        let stored = self.stored()?;
        if !stored.is_whole(&self.layout, self.layout.levels.len()) {
            self.store.drop_claim().map_err(failed)?;
            return Ok(self.left_to_others()?);
        }
        self.store.publish(stored.into_files(), self.layout.metadata(), goes_on).map_err(failed)?;
        Ok(Completion::Whole)
    }

    fn left_to_others(&self) -> Result<Completion> {
        let taken =
            || self.error(Error::new(ErrorKind::Other, "another run has taken away its draft"));
        if self.rank.is_alone() { Err(taken()) } else { Ok(Completion::OwnShare) }
    }

    fn stored(&self) -> Result<Inventory> {
        Inventory::of(&*self.store).map_err(|error| self.error(error))
    }

    fn has(&self, stored: &Inventory, place: [u64; 3]) -> bool {
        (0..self.layout.nested).all(|number| stored.has(&self.layout, number, place))
    }

    fn place_of(&self, block: Block) -> [u64; 3] {
        std::array::from_fn(|axis| {
            block.origin[1 + axis] as u64 / self.layout.levels[0].shard[1 + axis] as u64
        })
    }

    /// Errors name the output, since the user never sees the draft.
    fn error(&self, cause: impl Into<Error>) -> Error {
        cause.into().at(self.name.display())
    }
}
