//! Calls of CUDA's driver that CubeCL does not offer, for buffers that other frameworks use too.

use std::{
    ptr,
    sync::{LazyLock, Mutex, MutexGuard, PoisonError},
};

use cudarc::driver::{
    CudaContext, CudaEvent, DriverError, result,
    sys::{self, CUevent_flags},
};

type RecordEvent = unsafe extern "C" fn(sys::CUcontext, sys::CUevent) -> sys::CUresult;

/// `cuCtxRecordEvent`, which a driver older than CUDA 12.5 lacks.
static RECORD_EVENT: LazyLock<Option<RecordEvent>> = LazyLock::new(|| {
    // SAFETY: that is the function's signature in cuda.h, and the library is never unloaded.
    unsafe { sys::culib().get(b"cuCtxRecordEvent\0") }.ok().map(|function| *function)
});
/// Events that have passed. Making one takes locks of the driver, for which launches then wait.
static SPARE_EVENTS: Mutex<Vec<CudaEvent>> = Mutex::new(Vec::new());

/// Runs `work`, and gives this thread its context back. PyTorch takes that for its current GPU.
fn keeping_context<T>(work: impl FnOnce() -> Result<T, DriverError>) -> Result<T, DriverError> {
    let earlier = result::ctx::get_current()?;
    let outcome = work();
    // SAFETY: the context was current on this thread.
    unsafe { result::ctx::set_current(earlier.unwrap_or(ptr::null_mut())) }?;
    outcome
}

/// The end of all that any stream of a GPU had queued at some moment.
pub(super) struct GpuFence(CudaEvent);

impl GpuFence {
    /// A fence behind all work on GPU `index`. With an old driver, this waits for that work instead.
    pub fn new(index: u16) -> Result<Option<Self>, DriverError> {
        // This is the primary context, which CubeCL and other frameworks share.
        let context = || CudaContext::new(index.into());
        keeping_context(|| {
            let Some(record) = *RECORD_EVENT else {
                return context()?.synchronize().map(|()| None);
            };
            let is_its_own =
                |event: &mut CudaEvent| event.context().ordinal() == usize::from(index);
            let spare = spare_events().extract_if(.., is_its_own).next();
            let event = match spare {
                Some(event) => event,
                None => context()?.new_event(Some(CUevent_flags::CU_EVENT_BLOCKING_SYNC))?,
            };
            event.context().bind_to_thread()?;
            // SAFETY: the event is alive, and belongs to the context.
            unsafe { record(event.context().cu_ctx(), event.cu_event()) }.result()?;
            Ok(Some(Self(event)))
        })
    }

    /// Sleeps until the GPU has passed the fence, or has failed and so runs nothing more.
    pub fn wait(self) {
        let _ = keeping_context(|| self.0.synchronize());
        spare_events().push(self.0);
    }
}

fn spare_events() -> MutexGuard<'static, Vec<CudaEvent>> {
    SPARE_EVENTS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Copies `bytes` within GPU `index`, behind the work of its legacy default stream, and waits.
///
/// # Safety
///
/// Both addresses must start so many bytes of that GPU's memory.
pub(super) unsafe fn copy(index: u16, from: u64, to: u64, bytes: usize) -> Result<(), DriverError> {
    keeping_context(|| {
        let _current = CudaContext::new(index.into())?;
        // SAFETY: the caller has promised the buffers, and the default stream always exists.
        unsafe {
            result::memcpy_dtod_async(to, from, bytes, ptr::null_mut())?;
            result::stream::synchronize(ptr::null_mut())
        }
    })
}
