//! Where the pieces of a tiled run go: into the draft of a Zarr array, or into one file.

use std::{
    ops::Deref,
    path::Path,
    sync::{Arc, Mutex},
};

use voxfeed_io::{
    Block, RemoteOptions, Writer,
    tiled::{Completion, Draft, Job, Layout, is_url},
};
use voxfeed_kernels::{
    DeviceArray,
    filter::{Gaps, Pooling, downsample_present},
};
use voxfeed_ops::{Bytes, Device, Image};

use super::monitor::Monitor;
use crate::{Result, Shard, lock};

/// Who shares a Zarr output, and how its bucket is reached.
#[derive(Clone, Debug, Default)]
pub(super) struct Access {
    /// `None` takes the shard from the launcher's variables.
    pub shard: Option<Shard>,
    pub remote: RemoteOptions,
    /// Whether this process stands in for ranks that have not come.
    does_all: bool,
}

impl Access {
    pub fn job(&self, key: u128) -> Result<Job> {
        let (shard, remote) = (self.shard.map_or_else(Shard::from_env, Ok)?, self.remote.clone());
        Ok(Job { key, rank: shard.rank(), world: shard.world(), does_all: self.does_all, remote })
    }

    /// Finishes the output that `write` makes this process's share of.
    ///
    /// A launcher's ranks may each have an output of their own. So if no other has opened the
    /// draft by then, this process writes the rest too.
    pub fn complete(
        &self,
        device: &Device,
        monitor: &mut Monitor,
        mut write: impl FnMut(&Self, &mut Monitor) -> Result<Output>,
    ) -> Result<Completion> {
        let output = write(self, monitor)?;
        let mut completion = output.finish(device, monitor)?;
        if let (Completion::OwnShare, None, Destination::Zarr(draft)) =
            (completion, self.shard, &*output)
            && draft.has_no_other_rank()?
        {
            tracing::info!("no other rank works on this output, so this one writes the rest");
            monitor.status.restart();
            completion = write(&Self { does_all: true, ..self.clone() }, monitor)?
                .finish(device, monitor)?;
        }
        if completion == Completion::OwnShare {
            tracing::info!("this rank has done its share; the output appears when all ranks have");
        }
        Ok(completion)
    }
}

/// Whether the output at `path` is Zarr. Any other format in a bucket is refused.
pub(super) fn is_zarr(path: &Path) -> Result<bool> {
    let is_zarr = path.extension().is_some_and(|it| it.eq_ignore_ascii_case("zarr"));
    if is_url(path) && !is_zarr {
        let refusal = voxfeed_io::Error::unsupported("only a .zarr can be written to a bucket");
        return Err(refusal.at(voxfeed_io::store::without_secrets(&path.to_string_lossy())).into());
    }
    Ok(is_zarr)
}

#[allow(clippy::large_enum_variant, reason = "a run has one, behind an `Arc`")]
pub(super) enum Destination {
    Zarr(Draft),
    /// The writer is gone once the run has ended.
    File(Layout, Mutex<Option<Writer>>),
}

/// The caller's hold on a [`Destination`]. Dropping it removes an unfinished file, even if other
/// threads are still at work.
pub(super) struct Output(pub Arc<Destination>);

impl Output {
    pub fn file(path: &Path, layout: Layout) -> Result<Self> {
        let writer = Writer::of_array(path, layout.array().clone())?;
        Ok(Self(Arc::new(Destination::File(layout, Mutex::new(Some(writer))))))
    }

    pub fn zarr(draft: Draft) -> Self {
        if let (all, pending) = draft.counts()
            && pending < all
        {
            tracing::info!("resuming: {} of {all} shards are done", all - pending);
        }
        Self(Arc::new(Destination::Zarr(draft)))
    }

    /// Gives the output its name, if it is whole. The coarsest levels of a pyramid are made on `device`.
    pub fn finish(&self, device: &Device, monitor: &mut Monitor) -> Result<Completion> {
        monitor.status.advance(1.0);
        monitor.check()?;
        Ok(match &*self.0 {
            Destination::File(_, writer) => {
                let writer = lock(writer).take().expect("only its holder takes the writer");
                writer.finish_unless(|| monitor.report()).map(|()| Completion::Whole)?
            }
            Destination::Zarr(draft) => {
                let halve = |[channels, z, y, x]: [usize; 4],
                             voxels: &[u8]|
                 -> voxfeed_ops::Result<Bytes> {
                    let fine = Image::of_bytes(
                        device,
                        &[1, channels, z, y, x],
                        self.layout().array().data_type(),
                        voxels,
                    )?;
                    Ok(self.halve(fine.array())?.into_bytes()?)
                };
                draft.finish(halve, || monitor.report())?
            }
        })
    }
}

impl Deref for Output {
    type Target = Destination;

    fn deref(&self) -> &Destination {
        &self.0
    }
}

impl Drop for Output {
    fn drop(&mut self) {
        if let Destination::File(_, writer) = &*self.0 {
            lock(writer).take();
        }
    }
}

impl Destination {
    pub fn layout(&self) -> &Layout {
        match self {
            Self::Zarr(draft) => draft.layout(),
            Self::File(layout, _) => layout,
        }
    }

    /// Whether this process has yet to write the `piece`.
    pub fn is_pending(&self, piece: Block) -> bool {
        if let Self::Zarr(draft) = self { draft.is_pending(piece) } else { true }
    }

    /// How many pieces this process has yet to write.
    pub fn pending(&self) -> u64 {
        let (shape, piece) = (self.layout().array().shape(), self.layout().shard_shape());
        match self {
            Self::Zarr(draft) => draft.counts().1,
            Self::File(..) => (0..4).map(|axis| shape[axis].div_ceil(piece[axis]) as u64).product(),
        }
    }

    /// The next level of a pyramid.
    pub fn halve(&self, voxels: &DeviceArray) -> voxfeed_ops::Result<DeviceArray> {
        let pooling = if self.layout().array().is_labels() { Pooling::Mode } else { Pooling::Mean };
        Ok(downsample_present(voxels, pooling, Gaps::None)?)
    }

    /// Stores the voxels of a `piece` at each nested level. With no level, it has the fill value.
    pub fn write(&self, piece: Block, levels: &[Bytes]) -> voxfeed_io::Result<()> {
        match self {
            Self::Zarr(draft) => draft.write(piece, levels),
            Self::File(layout, writer) => {
                let (fill, writer) = (layout.array().fill(), &mut *lock(writer));
                match (writer, levels.first()) {
                    (Some(writer), Some(voxels)) => writer.write(piece, voxels),
                    // A new file is all zeros.
                    (Some(writer), None) if fill.iter().any(|&byte| byte != 0) => {
                        writer.write(piece, &fill.repeat(piece.voxels()))
                    }
                    _ => Ok(()),
                }
            }
        }
    }
}
