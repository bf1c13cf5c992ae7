//! Buffers that another framework's kernels may read.

use std::{
    sync::{Condvar, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use super::{DeviceArray, DevicePointer};

/// The bytes of the loans that have ended, but whose buffers a GPU may still read.
static HELD_BYTES: Mutex<usize> = Mutex::new(0);
static RELEASED: Condvar = Condvar::new();

/// Keeps an array's buffer from being reused while another framework has it.
///
/// PyTorch and CuPy drop a tensor while their kernels on it are still queued. So after a loan is
/// dropped, its buffer is held until the GPU has finished all that was queued by then. That counts
/// every stream, since a borrower need not stay on the one that it has named.
#[cfg_attr(not(feature = "cuda"), allow(dead_code, reason = "on the CPU it is only dropped"))]
pub struct Loan(Option<(DeviceArray, DevicePointer)>);

impl Loan {
    /// Lends `array`, which lies at `pointer`.
    pub fn new(array: DeviceArray, pointer: DevicePointer) -> Self {
        // The array goes along, since Burn writes in place to a buffer that no other handle holds.
        Self(Some((array, pointer)))
    }

    /// Waits until ended loans hold at most `bytes`. Gives `false` if `timeout` passes first.
    ///
    /// A borrower can queue kernels far ahead of the GPU. Unless the lender waits here, each of
    /// those holds a buffer.
    pub fn wait_until_held_within(bytes: usize, timeout: Duration) -> bool {
        let waited = RELEASED.wait_timeout_while(held_bytes(), timeout, |held| *held > bytes);
        !waited.unwrap_or_else(PoisonError::into_inner).1.timed_out()
    }
}

fn held_bytes() -> MutexGuard<'static, usize> {
    HELD_BYTES.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Drop for Loan {
    fn drop(&mut self) {
        #[cfg(feature = "cuda")]
        if let Some((array, pointer)) = self.0.take()
            && let Some(index) = pointer.cuda_index()
        {
            held::until_gpu_is_done(index, (array, pointer));
        }
    }
}

#[cfg(feature = "cuda")]
mod held {
    use std::{
        mem,
        sync::{LazyLock, mpsc},
        thread,
    };

    use super::{DeviceArray, DevicePointer, RELEASED, held_bytes};
    use crate::memory::driver::GpuFence;

    type Buffer = (DeviceArray, DevicePointer);

    static RELEASER: LazyLock<mpsc::Sender<(GpuFence, Buffer)>> = LazyLock::new(|| {
        let (sender, held) = mpsc::channel();
        let name = "voxfeed-loans".into();
        // Without the thread, sending fails.
        let _ = thread::Builder::new().name(name).spawn(|| held.into_iter().for_each(release));
        sender
    });

    pub(super) fn until_gpu_is_done(index: u16, buffer: Buffer) {
        match GpuFence::new(index) {
            Ok(None) => {}
            Ok(Some(fence)) => {
                *held_bytes() += bytes_of(&buffer);
                RELEASER.send((fence, buffer)).unwrap_or_else(|unsent| release(unsent.0));
            }
            // The GPU has failed, or this is a forked child. Nothing tells when the buffer is free.
            Err(_) => mem::forget(buffer),
        }
    }

    fn release((fence, buffer): (GpuFence, Buffer)) {
        let bytes = bytes_of(&buffer);
        fence.wait();
        drop(buffer);
        *held_bytes() -= bytes;
        RELEASED.notify_all();
    }

    fn bytes_of((array, _): &Buffer) -> usize {
        array.len() * array.element().size()
    }
}
