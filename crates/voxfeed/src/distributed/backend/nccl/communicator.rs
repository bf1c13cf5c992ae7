//! One rank's end of an NCCL communicator, with a CUDA stream of its own.

use std::{
    ffi::{c_int, c_void},
    mem, ptr,
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use cudarc::driver::{CudaContext, CudaStream, DevicePtrMut, DeviceRepr, DriverError};
use voxfeed_io::{Error, ErrorKind, Result};

use super::library::{Collective, Comm, DataType, Nccl, SUCCESS, SUM, UniqueId};
use crate::{Shard, distributed::control::Health};

/// A wait spins for this long, since most collectives end sooner than a sleep would.
const SPIN: Duration = Duration::from_millis(5);
const NAP: Duration = Duration::from_micros(100);

/// Elements in the GPU's memory.
#[derive(Clone, Copy)]
pub struct Span {
    pub start: *mut c_void,
    pub count: usize,
    pub data_type: DataType,
}

pub struct Communicator {
    nccl: &'static Nccl,
    /// Null once it is aborted.
    comm: Comm,
    stream: Arc<CudaStream>,
    health: Arc<Health>,
}

impl Communicator {
    /// Waits for all ranks. It binds the GPU to this thread, which must make all further calls.
    pub fn open(gpu: usize, shard: Shard, id: UniqueId, health: Arc<Health>) -> Result<Self> {
        // This is the primary context, which CubeCL uses too.
        let stream = CudaContext::new(gpu).and_then(|it| it.new_stream()).map_err(driver_error)?;
        let (nccl, mut comm) = (Nccl::get()?, ptr::null_mut());
        let [world, rank] = [shard.world(), shard.rank()].map(u32::cast_signed);
        // SAFETY: the call only writes `comm`, and the GPU's context is current.
        nccl.check(unsafe { (nccl.comm_init_rank)(&raw mut comm, world, id, rank) })?;
        Ok(Self { nccl, comm, stream, health })
    }

    /// Replaces each span by its sum over the ranks.
    ///
    /// # Safety
    ///
    /// The spans must be memory of this GPU that nothing else uses during the call.
    pub unsafe fn sum_in_place(&mut self, spans: &[Span]) -> Result<()> {
        // SAFETY: the caller vouches for the spans.
        unsafe { self.run(self.nccl.all_reduce, SUM, spans) }
    }

    pub fn sum(&mut self, values: &mut [f64]) -> Result<()> {
        self.run_on_copy(self.nccl.all_reduce, SUM, values, DataType::F64)
    }

    pub fn broadcast(&mut self, bytes: &mut [u8]) -> Result<()> {
        self.run_on_copy(self.nccl.broadcast, 0, bytes, DataType::U8)
    }

    /// `data_type` is that of `T`.
    fn run_on_copy<T: DeviceRepr>(
        &mut self,
        collective: Collective,
        operand: c_int,
        values: &mut [T],
        data_type: DataType,
    ) -> Result<()> {
        let stream = Arc::clone(&self.stream);
        let mut copy = stream.clone_htod(values).map_err(driver_error)?;
        let start = ptr::with_exposed_provenance_mut(copy.device_ptr_mut(&stream).0 as usize);
        // SAFETY: the span is `copy`, which is ours, and which our stream has filled by then.
        unsafe {
            self.run(collective, operand, &[Span { start, count: values.len(), data_type }])
        }?;
        stream.memcpy_dtoh(&copy, values).and_then(|()| stream.synchronize()).map_err(driver_error)
    }

    /// Once this returns, with an error or without, the GPU is done with the spans.
    ///
    /// # Safety
    ///
    /// As for [`sum_in_place`](Self::sum_in_place).
    unsafe fn run(&mut self, collective: Collective, operand: c_int, spans: &[Span]) -> Result<()> {
        if self.comm.is_null() {
            return Err(Error::new(ErrorKind::Device, "NCCL has failed before"));
        }
        let launch = |&Span { start, count, data_type }: &Span| {
            let stream = self.stream.cu_stream();
            // SAFETY: the communicator is alive, and the caller vouches for the span. NCCL works in
            // place where the input is the output.
            self.nccl.check(unsafe {
                collective(start, start, count, data_type, operand, self.comm, stream)
            })
        };
        let outcome = spans.iter().try_for_each(launch).and_then(|()| self.wait());
        outcome.inspect_err(|_| self.end(self.nccl.comm_abort))
    }

    /// Polls, because a kernel of NCCL waits forever for a dead rank, and so would a synchronize.
    fn wait(&self) -> Result<()> {
        let (started, done) =
            (Instant::now(), self.stream.record_event(None).map_err(driver_error)?);
        while !done.try_is_complete().map_err(driver_error)? {
            self.health.check()?;
            self.check_network()?;
            if started.elapsed() < SPIN { thread::yield_now() } else { thread::sleep(NAP) }
        }
        self.check_network()
    }

    fn check_network(&self) -> Result<()> {
        let mut status = SUCCESS;
        // SAFETY: the communicator is alive, and the call only writes `status`.
        self.nccl.check(unsafe { (self.nccl.comm_get_async_error)(self.comm, &raw mut status) })?;
        self.nccl.check(status)
    }

    fn end(&mut self, abort_or_destroy: unsafe extern "C" fn(Comm) -> c_int) {
        let comm = mem::replace(&mut self.comm, ptr::null_mut());
        if !comm.is_null() {
            // SAFETY: the communicator is alive, and no longer reachable through `self`.
            unsafe { abort_or_destroy(comm) };
        }
    }
}

impl Drop for Communicator {
    fn drop(&mut self) {
        // Destroying may wait for the other ranks.
        let has_failed = self.health.check().is_err();
        self.end(if has_failed { self.nccl.comm_abort } else { self.nccl.comm_destroy });
    }
}

fn driver_error(cause: DriverError) -> Error {
    Error::caused_by(ErrorKind::Device, cause)
}
