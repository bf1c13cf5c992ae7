use std::{num::NonZero, path::Path, sync::Arc, thread};

use tokio::runtime::{Builder, Handle, Runtime};

use crate::{Block, Error, Gatherer, Result, Volume};

/// Reads blocks of volumes into host memory, on threads of its own that end when it is dropped.
pub struct Reader {
    /// `None` only during `drop`.
    runtime: Option<Runtime>,
    handle: Handle,
    gatherer: Arc<Gatherer>,
}

/// Settings for a [`Reader`].
#[derive(Clone, Debug)]
#[must_use]
pub struct ReaderBuilder {
    workers: usize,
    cache_bytes: usize,
}

impl ReaderBuilder {
    const MAX_WORKERS: usize = 1024;

    /// How many chunks are decoded at once, from 1 to 1,024. The default is the number of cores.
    pub fn workers(mut self, workers: usize) -> Self {
        self.workers = workers;
        self
    }

    /// The budget for decoded chunks in host memory. The default is 512 MiB.
    pub fn cache_bytes(mut self, bytes: usize) -> Self {
        self.cache_bytes = bytes;
        self
    }

    /// Starts the reader's threads.
    pub fn build(self) -> Result<Reader> {
        if !(1..=Self::MAX_WORKERS).contains(&self.workers) {
            let reason = format!("{} is not between 1 and {}", self.workers, Self::MAX_WORKERS);
            return Err(Error::invalid("workers", reason));
        }
        let runtime = Builder::new_multi_thread()
            .thread_name("voxfeed-io")
            .worker_threads(self.workers)
            .max_blocking_threads(self.workers)
            .enable_all()
            .build()
            .map_err(|cause| Error::io(Path::new("I/O threads"), cause))?;
        Ok(Reader {
            handle: runtime.handle().clone(),
            runtime: Some(runtime),
            gatherer: Gatherer::new(self.cache_bytes),
        })
    }
}

impl Reader {
    /// The default settings.
    pub fn builder() -> ReaderBuilder {
        ReaderBuilder {
            workers: thread::available_parallelism().map_or(1, NonZero::get),
            cache_bytes: 512 << 20,
        }
    }

    /// The runtime that reads. Futures of the [`Gatherer`] are spawned here.
    pub fn runtime(&self) -> &Handle {
        &self.handle
    }

    /// The asynchronous side of this reader.
    pub fn gatherer(&self) -> &Arc<Gatherer> {
        &self.gatherer
    }

    /// The voxels of `block` in C order and the stored type. Outside the array they are its fill value.
    pub fn read(&self, volume: &Volume, block: Block) -> Result<Vec<u8>> {
        let info = volume.info();
        let length = block.voxels().saturating_mul(info.data_type.size());
        let mut voxels = bytemuck::allocation::try_zeroed_vec(length).map_err(|()| {
            Error::invalid(
                &info.location,
                format!("a box of {:?} does not fit in memory", info.axes.select(block.shape)),
            )
        })?;
        let _context = self.handle.enter();
        let blocks = [(volume.clone(), block)];
        let gather = tokio::task::coop::unconstrained(self.gatherer.gather(&blocks, &mut voxels));
        futures::executor::block_on(gather).into_iter().collect::<Result<()>>()?;
        Ok(voxels)
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        // Dropping a runtime joins its threads, which tokio forbids inside another runtime.
        if let Some(runtime) = self.runtime.take()
            && Handle::try_current().is_ok()
        {
            runtime.shutdown_background();
        }
    }
}
