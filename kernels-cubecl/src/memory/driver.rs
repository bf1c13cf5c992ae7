//! Calls of CUDA's driver that CubeCL does not offer, for buffers that other frameworks use too.

use std::{ptr, sync::Arc};

use cudarc::driver::{
    CudaContext, CudaEvent, DriverError, result,
    sys::{self, CUevent_flags},
};

/// Runs `work` in the primary context of GPU `index`, which CubeCL and other frameworks share.
fn in_context<T>(
    index: u16,
    work: impl FnOnce(&Arc<CudaContext>) -> Result<T, DriverError>,
) -> Result<T, DriverError> {
    let earlier = result::ctx::get_current()?;
    let outcome = CudaContext::new(index.into()).and_then(|context| work(&context));
    // SAFETY: the context was current on this thread. PyTorch takes it for its current GPU.
    unsafe { result::ctx::set_current(earlier.unwrap_or(ptr::null_mut())) }?;
    outcome
}

/// An event behind all that any stream of GPU `index` has queued so far.
///
/// A driver older than CUDA 12.5 has no such event. This then waits for that work, and gives `None`.
pub(super) fn event_behind_all_streams(index: u16) -> Result<Option<CudaEvent>, DriverError> {
    type RecordEvent = unsafe extern "C" fn(sys::CUcontext, sys::CUevent) -> sys::CUresult;

    in_context(index, |context| {
        // SAFETY: that is the function's signature in cuda.h.
        let Ok(record) = (unsafe { sys::culib().get::<RecordEvent>(b"cuCtxRecordEvent\0") }) else {
            return context.synchronize().map(|()| None);
        };
        let event = context.new_event(Some(CUevent_flags::CU_EVENT_BLOCKING_SYNC))?;
        // SAFETY: the event is alive, and belongs to the context.
        unsafe { record(context.cu_ctx(), event.cu_event()) }.result()?;
        Ok(Some(event))
    })
}

/// Copies `bytes` within GPU `index`, behind the work of its legacy default stream, and waits.
///
/// # Safety
///
/// Both addresses must start so many bytes of that GPU's memory.
pub(super) unsafe fn copy(index: u16, from: u64, to: u64, bytes: usize) -> Result<(), DriverError> {
    // SAFETY: the caller has promised the buffers, and the default stream always exists.
    in_context(index, |_| unsafe {
        result::memcpy_dtod_async(to, from, bytes, ptr::null_mut())?;
        result::stream::synchronize(ptr::null_mut())
    })
}
