//! The part of `nccl.h` that we call, loaded at run time.
//!
//! cudarc's bindings do not look for `libnccl.so.2`, the only name in PyPI's package, and they panic
//! where the library is missing.

use std::{
    ffi::{CStr, c_char, c_int, c_void},
    ptr,
    sync::OnceLock,
};

use cudarc::driver::sys::CUstream;
use libloading::Library;
use voxfeed_io::{Error, ErrorKind, Result, full_message};

const FILE_NAME: &str = "libnccl.so.2";

/// `ncclComm_t`.
pub type Comm = *mut c_void;
/// `ncclResult_t`.
pub type Status = c_int;
pub const SUCCESS: Status = 0;
/// `ncclSum` of `ncclRedOp_t`.
pub const SUM: c_int = 0;

/// `ncclDataType_t`.
#[derive(Clone, Copy)]
#[repr(C)]
pub enum DataType {
    U8 = 1,
    F32 = 7,
    F64 = 8,
}

/// `ncclUniqueId`: the address at which the ranks of one communicator meet.
#[repr(C)]
pub struct UniqueId(pub [u8; 128]);

/// The arguments are the input, the output, the count, the type, an operation or a root rank, the
/// communicator and the stream.
pub type Collective = unsafe extern "C" fn(
    *const c_void,
    *mut c_void,
    usize,
    DataType,
    c_int,
    Comm,
    CUstream,
) -> Status;

pub struct Nccl {
    get_unique_id: unsafe extern "C" fn(*mut UniqueId) -> Status,
    get_error_string: unsafe extern "C" fn(Status) -> *const c_char,
    get_last_error: unsafe extern "C" fn(Comm) -> *const c_char,
    pub comm_init_rank: unsafe extern "C" fn(*mut Comm, c_int, UniqueId, c_int) -> Status,
    pub comm_get_async_error: unsafe extern "C" fn(Comm, *mut Status) -> Status,
    pub comm_abort: unsafe extern "C" fn(Comm) -> Status,
    pub comm_destroy: unsafe extern "C" fn(Comm) -> Status,
    pub all_reduce: Collective,
    pub broadcast: Collective,
    _library: Library,
}

impl Nccl {
    /// The library stays loaded, since its threads outlive their communicators.
    pub fn get() -> Result<&'static Self> {
        static LOADED: OnceLock<Result<Nccl, libloading::Error>> = OnceLock::new();
        LOADED.get_or_init(Self::load).as_ref().map_err(|cause| {
            Error::unsupported(format!(
                "GPUs need NCCL 2.13 or later; install it, or add the folder of {FILE_NAME} to \
                 LD_LIBRARY_PATH ({})",
                full_message(cause)
            ))
        })
    }

    fn load() -> Result<Self, libloading::Error> {
        // SAFETY: NCCL is made to be loaded by any thread, and each field has the type that `nccl.h`
        // gives its symbol. The functions live as long as the library beside them.
        unsafe {
            let library = Library::new(FILE_NAME)?;
            Ok(Self {
                get_unique_id: *library.get("ncclGetUniqueId")?,
                get_error_string: *library.get("ncclGetErrorString")?,
                get_last_error: *library.get("ncclGetLastError")?,
                comm_init_rank: *library.get("ncclCommInitRank")?,
                comm_get_async_error: *library.get("ncclCommGetAsyncError")?,
                comm_abort: *library.get("ncclCommAbort")?,
                comm_destroy: *library.get("ncclCommDestroy")?,
                all_reduce: *library.get("ncclAllReduce")?,
                broadcast: *library.get("ncclBroadcast")?,
                _library: library,
            })
        }
    }

    pub fn unique_id(&self) -> Result<UniqueId> {
        let mut id = UniqueId([0; 128]);
        // SAFETY: the call only fills `id`.
        self.check(unsafe { (self.get_unique_id)(&raw mut id) })?;
        Ok(id)
    }

    pub fn check(&self, status: Status) -> Result<()> {
        if status == SUCCESS {
            return Ok(());
        }
        // SAFETY: both functions give a static C string, and the second ignores its argument.
        let [kind, detail] = unsafe {
            [(self.get_error_string)(status), (self.get_last_error)(ptr::null_mut())]
                .map(|text| CStr::from_ptr(text).to_string_lossy())
        };
        let reason = format!("NCCL: {kind}: {detail}");
        Err(Error::new(ErrorKind::Device, reason.trim_end_matches([':', ' ', '\n'])))
    }
}
