//! Mapped files, which may be cut while they are read.
//!
//! Touching a page past a file's end raises SIGBUS, which would end the process. Within
//! [`FileMapping::read`], a handler puts zeros in the file's place, and the read is an error.

use std::{
    cell::Cell,
    ffi::{c_int, c_void},
    fs::File,
    io,
    mem::MaybeUninit,
    path::Path,
    ptr,
    sync::{
        Arc, LazyLock, OnceLock,
        atomic::{AtomicBool, AtomicU64, Ordering::SeqCst, compiler_fence},
    },
};

use memmap2::Mmap;
use positioned_io::ReadAt;
use quick_cache::sync::Cache;

use super::local::{has_changed, has_disappeared};
use crate::Result;

/// No system has larger pages.
const MAX_PAGE_BYTES: usize = 64 << 10;
/// Linux gives a process 65,530 mappings by default, and the allocator needs some of them.
const MAX_MAPPINGS: usize = 4096;

/// The files that were read last, by the ids of their [`LazyMapping`]s.
static MAPPINGS: LazyLock<Cache<u64, FileMapping>> = LazyLock::new(|| Cache::new(MAX_MAPPINGS));

thread_local! {
    /// The mapping that this thread is reading.
    static GUARDED: Cell<*const Shared> = const { Cell::new(ptr::null()) };
}

/// What SIGBUS did before our handler came.
static EARLIER: OnceLock<libc::sigaction> = OnceLock::new();

#[derive(Clone)]
pub(crate) struct FileMapping(Arc<Shared>);

struct Shared {
    map: Mmap,
    /// Where a byte near the end is, and its value. A cut within the last page raises no signal, but turns this to 0.
    canary: (usize, u8),
    is_cut: AtomicBool,
}

/// A file that is mapped when it is first read, and stays so unless many others are read after it.
pub(crate) struct LazyMapping {
    id: u64,
}

impl LazyMapping {
    pub fn new() -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        Self { id: NEXT_ID.fetch_add(1, SeqCst) }
    }

    /// The mapping of the file at `path`, which must still have `file_len` bytes.
    pub fn get(&self, path: &Path, file_len: u64) -> Result<FileMapping> {
        MAPPINGS.get_or_insert_with(&self.id, || FileMapping::new(path, file_len))
    }
}

impl Drop for LazyMapping {
    fn drop(&mut self) {
        MAPPINGS.remove(&self.id);
    }
}

impl FileMapping {
    fn new(path: &Path, file_len: u64) -> Result<Self> {
        EARLIER.get_or_init(install_handler);
        let file = match File::open(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Err(has_disappeared()),
            file => file?,
        };
        // SAFETY: the map is read-only, and its bytes are only ever copied, within `read`. So a change to the
        // file can give other voxels or an error, and nothing worse.
        let map = unsafe { Mmap::map(&file)? };
        if map.len() as u64 != file_len {
            return Err(has_changed());
        }
        let start = map.len().saturating_sub(MAX_PAGE_BYTES);
        let mut end = vec![0; map.len() - start];
        file.read_exact_at(start as u64, &mut end)?;
        let last = end.len().checked_sub(1).ok_or_else(has_changed)?;
        let at = end.iter().rposition(|&byte| byte != 0).unwrap_or(last);
        Ok(Self(Arc::new(Shared { map, canary: (start + at, end[at]), is_cut: false.into() })))
    }

    pub fn len(&self) -> usize {
        self.0.map.len()
    }

    /// Lets `copy` take from the file's bytes, and fails if the file was no longer whole when that ended.
    pub fn read<T>(&self, copy: impl FnOnce(&[u8]) -> T) -> Result<T> {
        struct Restore(*const Shared);
        impl Drop for Restore {
            fn drop(&mut self) {
                compiler_fence(SeqCst);
                GUARDED.set(self.0);
            }
        }

        let (Shared { map, canary: (at, value), is_cut }, _restore) =
            (&*self.0, Restore(GUARDED.replace(&*self.0)));
        // The handler runs on this thread, so only the compiler could reorder what it sees.
        compiler_fence(SeqCst);
        let copied = copy(map);
        // SAFETY: the byte lies in the map. The read is volatile since the file may have changed it.
        let canary = unsafe { ptr::from_ref(&map[*at]).read_volatile() };
        compiler_fence(SeqCst);
        if canary != *value || is_cut.load(SeqCst) {
            return Err(has_changed());
        }
        Ok(copied)
    }
}

fn install_handler() -> libc::sigaction {
    // SAFETY: zeros are a valid `sigaction`, and the handler has the signature that `SA_SIGINFO` asks for.
    unsafe {
        let [mut ours, mut earlier] = [MaybeUninit::<libc::sigaction>::zeroed().assume_init(); 2];
        ours.sa_sigaction = on_bus_error as *const () as usize;
        ours.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
        libc::sigaction(libc::SIGBUS, &ours, &mut earlier);
        earlier
    }
}

extern "C" fn on_bus_error(signal: c_int, info: *mut libc::siginfo_t, _: *mut c_void) {
    // SAFETY: the system passes a valid `info`, and `read` keeps its mapping alive while the pointer is set.
    let (address, guarded) =
        unsafe { ((*info).si_addr().cast_const().cast(), GUARDED.get().as_ref()) };
    if let Some(Shared { map, is_cut, .. }) =
        guarded.filter(|it| it.map.as_ptr_range().contains(&address))
    {
        // The flag comes first, so that no thread can copy zeros and find it unset.
        is_cut.store(true, SeqCst);
        let (start, flags) = (
            map.as_ptr().cast_mut().cast(),
            libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED,
        );
        // SAFETY: this replaces just our own map, by readable pages that are unmapped as it would be.
        if unsafe { libc::mmap(start, map.len(), libc::PROT_READ, flags, -1, 0) }
            != libc::MAP_FAILED
        {
            return;
        }
    }
    // SAFETY: both calls are allowed in a handler. The fault is not ours, so it meets what it would have met without us.
    unsafe {
        let default = MaybeUninit::zeroed().assume_init();
        libc::sigaction(signal, EARLIER.get().unwrap_or(&default), ptr::null_mut());
        // A fault happens again by itself, but a signal that was sent does not.
        if (*info).si_code <= 0 {
            libc::raise(signal);
        }
    }
}
