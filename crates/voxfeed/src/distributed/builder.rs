use std::{path::PathBuf, time::Duration};

use voxfeed_loader::Launch;

use super::{
    ProcessGroup,
    backend::Offer,
    control::{Identity, MeetingPoint, Watch, rendezvous},
};
use crate::{Device, Error, Result, Shard};

/// The settings of a [`ProcessGroup`].
#[derive(Clone, Debug)]
#[must_use]
pub struct ProcessGroupBuilder {
    shard: Option<Shard>,
    folder: Option<PathBuf>,
    timeout: Duration,
    catches_signals: bool,
}

impl ProcessGroup {
    /// Waits for all ranks of this job, with the default settings.
    ///
    /// # Errors
    ///
    /// Where [`ProcessGroupBuilder::join`] fails.
    pub fn join(device: &Device) -> Result<Self> {
        Self::builder().join(device)
    }

    /// Starts to set up a group.
    pub fn builder() -> ProcessGroupBuilder {
        let timeout = Duration::from_secs(600);
        ProcessGroupBuilder { shard: None, folder: None, timeout, catches_signals: true }
    }
}

impl ProcessGroupBuilder {
    /// This process's rank, and the number of ranks. The default is [`Shard::from_env`].
    ///
    /// Give your loaders the same shard.
    pub fn shard(mut self, shard: Shard) -> Self {
        self.shard = Some(shard);
        self
    }

    /// A folder that all ranks see, through which they find each other unless `MASTER_ADDR` is set.
    ///
    /// By default they meet at the first machine of a Slurm job, or else through the current folder.
    pub fn folder(mut self, folder: impl Into<PathBuf>) -> Self {
        self.folder = Some(folder.into());
        self
    }

    /// How long the ranks wait for one that has not come, or has not made the call that they are in.
    /// It is at least a second. The default is 10 minutes.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    /// Whether [`in_step`](ProcessGroup::in_step) makes the group
    /// [catch signals](ProcessGroup::catch_signals). By default it does.
    pub fn catch_signals(mut self, catches_signals: bool) -> Self {
        self.catches_signals = catches_signals;
        self
    }

    /// Waits for all ranks of this job, and connects this one's `device` to theirs.
    ///
    /// # Errors
    ///
    /// If a rank has not come before the timeout, or the ranks disagree on their number or on the
    /// kind of device. Also if this process is one of several, and has no NCCL for a GPU, or no MPI
    /// for the CPU.
    pub fn join(self, device: &Device) -> Result<ProcessGroup> {
        let Self { shard, folder, timeout, catches_signals } = self;
        if timeout < Duration::from_secs(1) {
            return Err(Error::Invalid(format!("a timeout of {timeout:?} is less than a second")));
        }
        let launch = shard.map_or_else(Launch::from_env, |shard| Ok(Launch::of(shard)))?;
        let mut group = if launch.shard.world() == 1 {
            ProcessGroup::alone()
        } else {
            let offer = Offer::new(device, launch.shard)?;
            let identity = Identity::new(launch.shard, offer.name());
            let point = MeetingPoint::choose(&launch, folder)?;
            let (peers, key) = rendezvous(&point, &identity, offer.key(), timeout)?;
            let watch = Watch::start(identity, peers, timeout)?;
            let backend = watch.guard(|| offer.connect(key, watch.health()))?;
            ProcessGroup::connected(launch.shard, watch, backend)
        };
        group.in_step_catches_signals = catches_signals;
        Ok(group)
    }
}
