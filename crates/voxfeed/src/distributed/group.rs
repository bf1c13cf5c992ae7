use std::{
    cell::{Cell, OnceCell, RefCell},
    fmt::{self, Display},
    hash::{Hash, Hasher},
    thread,
};

use voxfeed_io::StopSignals;
use xxhash_rust::xxh3::Xxh3;

use super::{backend::Backend, control::Watch};
use crate::{Result, Shard};

/// Every call begins with a sum of this many numbers, so that ranks that are out of step get an
/// error, and not each other's data.
const HEADER_LEN: usize = 64;
/// The header has the call's signature and the count of interrupted ranks. Values fill the rest.
const HEADER_FIELDS: usize = 2;

/// The ranks that train one model together.
///
/// All ranks must make the same calls in the same order, and each call returns once all have made
/// it. Dropping the group waits until all ranks drop theirs, so that no launcher ends the job while
/// rank 0 is still saving.
///
/// # Failures
///
/// If a rank dies, falls silent, leaves early, or stays behind for longer than the
/// [timeout](super::ProcessGroupBuilder::timeout), the other ranks' calls fail with an error that
/// names that rank. So do all later calls.
///
/// # Examples
///
/// ```
/// use voxfeed::{ProcessGroup, distributed::local_device};
///
/// let group = ProcessGroup::join(&local_device()?)?;
/// let [ranks] = group.sum([1.0])?;
/// assert_eq!(ranks, f64::from(group.shard().world()));
/// # Ok::<(), voxfeed::Error>(())
/// ```
pub struct ProcessGroup {
    shard: Shard,
    connection: Option<Connection>,
    signals: OnceCell<StopSignals>,
    pub(super) in_step_catches_signals: bool,
    is_interrupted: Cell<bool>,
    /// Why the latest batch has failed. If this rank then leaves, the others are told.
    pub(super) batch_failure: RefCell<Option<String>>,
}

struct Connection {
    watch: Watch,
    backend: Box<dyn Backend>,
}

impl ProcessGroup {
    /// A group of this process alone, whatever has started it. It catches signals only if asked to.
    pub fn alone() -> Self {
        Self {
            shard: Shard::WHOLE,
            connection: None,
            signals: OnceCell::new(),
            in_step_catches_signals: false,
            is_interrupted: Cell::new(false),
            batch_failure: RefCell::default(),
        }
    }

    pub(super) fn connected(shard: Shard, watch: Watch, backend: Box<dyn Backend>) -> Self {
        let mut group = Self::alone();
        (group.shard, group.connection) = (shard, Some(Connection { watch, backend }));
        group
    }

    /// This process's rank, and the number of ranks.
    pub fn shard(&self) -> Shard {
        self.shard
    }

    /// Whether this is rank 0, which should be the one to write files and to print.
    pub fn is_first(&self) -> bool {
        self.shard.rank() == 0
    }

    /// From now on and while the group lives, the first Ctrl-C, SIGTERM or SIGHUP only
    /// [interrupts](Self::is_interrupted) the ranks. A second one ends the process.
    ///
    /// [`in_step`](Self::in_step) calls this, so only a loop without that needs to.
    pub fn catch_signals(&self) {
        self.signals.get_or_init(StopSignals::catch);
    }

    /// Whether any rank had [caught a signal](Self::catch_signals) by the ranks' latest call.
    ///
    /// All ranks get the same answer at the same place in the program, so they can stop together.
    pub fn is_interrupted(&self) -> bool {
        self.is_interrupted.get() || self.connection.is_none() && self.has_signal()
    }

    /// The sum over all ranks of each of `values`, which are an array or a `Vec`.
    ///
    /// # Errors
    ///
    /// If the group has [failed](Self#failures), or the ranks give different numbers of values.
    pub fn sum<V: AsMut<[f64]>>(&self, mut values: V) -> Result<V> {
        self.begin("sum", (), values.as_mut())?;
        Ok(values)
    }

    /// The mean over all ranks' samples, given the `mean` over this rank's `samples`. It is NaN if
    /// no rank has any.
    ///
    /// # Errors
    ///
    /// If the group has [failed](Self#failures).
    pub fn mean(&self, mean: f64, samples: usize) -> Result<f64> {
        // The mean of no samples may be NaN.
        let mut sums =
            if samples == 0 { [0.0; 2] } else { [mean * samples as f64, samples as f64] };
        self.begin("mean", (), &mut sums)?;
        Ok(sums[0] / sums[1])
    }

    /// Waits until all ranks have come here.
    ///
    /// # Errors
    ///
    /// If the group has [failed](Self#failures).
    pub fn barrier(&self) -> Result<()> {
        self.begin("barrier", (), &mut [])
    }

    /// Rank 0's `bytes`, such as a checkpoint that only rank 0 has read. Other ranks' are ignored.
    ///
    /// # Errors
    ///
    /// If the group has [failed](Self#failures).
    pub fn broadcast_bytes(&self, mut bytes: Vec<u8>) -> Result<Vec<u8>> {
        let mut len = [if self.is_first() { bytes.len() as f64 } else { 0.0 }];
        self.begin("broadcast", (), &mut len)?;
        bytes.resize(len[0] as usize, 0);
        self.exchange(bytes, |backend, bytes| backend.broadcast(bytes))
    }

    /// Makes the group fail, so that the other ranks end with an error that quotes `reason`.
    ///
    /// Without this call they learn only that this rank has left.
    pub fn abort(&self, reason: impl Display) {
        self.connection.iter().for_each(|it| it.watch.abort(&reason));
    }

    /// Checks that all ranks are in the same `call` with the same `arguments`, and sums `values`.
    pub(super) fn begin(&self, call: &str, arguments: impl Hash, values: &mut [f64]) -> Result<()> {
        if self.connection.is_none() {
            return Ok(());
        }
        let mut hasher = Xxh3::new();
        (call, arguments, values.len()).hash(&mut hasher);
        // Sums of 32-bit numbers over 2²⁰ ranks are exact in `f64`.
        let signature = f64::from(hasher.finish() as u32);
        let (first, rest) = values.split_at_mut(values.len().min(HEADER_LEN - HEADER_FIELDS));
        let mut header = vec![signature, self.has_signal().into()];
        header.extend(&*first);
        header.resize(HEADER_LEN, 0.0);

        let header = self.exchange(header, |backend, header| backend.sum(header))?;
        if header[0] != signature * f64::from(self.shard.world()) {
            return Err(self.fail(voxfeed_io::Error::invalid_input(format!(
                "the ranks are out of step: another has not called `{call}` here, or has given it \
                 other shapes"
            ))));
        }
        self.is_interrupted.set(self.is_interrupted.get() || header[1] > 0.0);
        first.copy_from_slice(&header[HEADER_FIELDS..][..first.len()]);
        if !rest.is_empty() {
            rest.copy_from_slice(&self.exchange(rest.to_vec(), |backend, it| backend.sum(it))?);
        }
        Ok(())
    }

    /// Passes `data` through a collective of the back end. A process that is alone keeps its data.
    pub(super) fn exchange<T>(
        &self,
        data: T,
        collective: impl FnOnce(&dyn Backend, T) -> voxfeed_io::Result<T>,
    ) -> Result<T> {
        match &self.connection {
            Some(Connection { watch, backend }) => {
                Ok(watch.guard(|| collective(&**backend, data))?)
            }
            None => Ok(data),
        }
    }

    /// Tells the other ranks of this one's `error`, and gives it back.
    pub(super) fn fail(&self, error: voxfeed_io::Error) -> crate::Error {
        self.abort(&error);
        error.into()
    }

    fn has_signal(&self) -> bool {
        self.signals.get().is_some_and(StopSignals::has_come)
    }
}

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        if thread::panicking() {
            self.abort("it panicked");
        }
        if let Some(connection) = &self.connection {
            connection.watch.leave(self.batch_failure.take());
        }
    }
}

impl fmt::Debug for ProcessGroup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ProcessGroup").field("shard", &self.shard).finish_non_exhaustive()
    }
}
