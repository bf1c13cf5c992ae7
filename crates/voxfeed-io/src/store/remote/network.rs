use std::{
    io,
    num::NonZero,
    sync::{Arc, Mutex, Weak},
    thread,
};

use tokio::runtime::{Builder, Runtime};

use crate::{Error, ErrorKind, Result, sync::lock};

const MAX_THREADS: usize = 8;
/// These read and write the disk cache.
const MAX_BLOCKING_THREADS: usize = 16;

/// The threads that connections live on. All remote volumes share them, and they end with the last.
pub(super) struct Network(Option<Runtime>);

impl Network {
    pub fn shared() -> io::Result<Arc<Self>> {
        static SHARED: Mutex<Weak<Network>> = Mutex::new(Weak::new());
        let mut shared = lock(&SHARED);
        if let Some(network) = shared.upgrade() {
            return Ok(network);
        }
        let runtime = Builder::new_multi_thread()
            .thread_name("voxfeed-net")
            .worker_threads(
                thread::available_parallelism().map_or(1, NonZero::get).min(MAX_THREADS),
            )
            .max_blocking_threads(MAX_BLOCKING_THREADS)
            .enable_all()
            .build()?;
        let network = Arc::new(Self(Some(runtime)));
        *shared = Arc::downgrade(&network);
        Ok(network)
    }

    /// Starts `task` at once. The result may be awaited on any executor.
    pub fn run<T: Send + 'static, F: Future<Output = Result<T>> + Send + 'static>(
        &self,
        task: F,
    ) -> impl Future<Output = Result<T>> + use<T, F> {
        let task = self.0.as_ref().expect("the runtime lives until it is dropped").spawn(task);
        async { task.await.map_err(|error| Error::new(ErrorKind::Other, error))? }
    }
}

impl Drop for Network {
    fn drop(&mut self) {
        // The last owner may be one of this runtime's own tasks, which cannot wait for itself.
        self.0.take().into_iter().for_each(Runtime::shutdown_background);
    }
}
