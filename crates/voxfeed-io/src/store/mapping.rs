//! A mapped file that may be cut while it is read.
//!
//! Touching a page past a file's end raises SIGBUS, which would end the process. Within
//! [`Mapping::guard`], a handler puts zeros in the file's place instead, and the read is an error.

use std::{
    cell::Cell,
    ffi::{c_int, c_void},
    fs::File,
    io,
    mem::MaybeUninit,
    path::Path,
    ptr,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, Ordering::SeqCst, compiler_fence},
    },
};

use bytes::Bytes;
use memmap2::Mmap;
use positioned_io::ReadAt;

/// No system has larger pages.
const MAX_PAGE_BYTES: usize = 64 << 10;

thread_local! {
    /// The mapping that this thread is reading.
    static GUARDED: Cell<*const Shared> = const { Cell::new(ptr::null()) };
}

/// What SIGBUS did before our handler came.
static EARLIER: OnceLock<libc::sigaction> = OnceLock::new();

#[derive(Clone)]
pub(crate) struct Mapping(Arc<Shared>);

struct Shared {
    map: Mmap,
    /// Where a byte near the end is, and its value. A cut within the last page raises no signal, but turns this to 0.
    canary: (usize, u8),
    is_cut: AtomicBool,
}

impl AsRef<[u8]> for Mapping {
    fn as_ref(&self) -> &[u8] {
        &self.0.map
    }
}

impl Mapping {
    pub fn new(path: &Path) -> io::Result<Self> {
        EARLIER.get_or_init(install_handler);
        let file = File::open(path)?;
        // SAFETY: the map is read-only, and its bytes are only ever copied, within `guard`. So a change to the
        // file can give other voxels or an error, and nothing worse.
        let map = unsafe { Mmap::map(&file)? };
        let start = map.len().saturating_sub(MAX_PAGE_BYTES);
        let mut end = vec![0; map.len() - start];
        file.read_exact_at(start as u64, &mut end)?;
        let last = end.len().checked_sub(1).ok_or(io::ErrorKind::UnexpectedEof)?;
        let at = end.iter().rposition(|&byte| byte != 0).unwrap_or(last);
        Ok(Self(Arc::new(Shared { map, canary: (start + at, end[at]), is_cut: false.into() })))
    }

    /// They must be read only within [`guard`](Self::guard).
    pub fn bytes(&self) -> Bytes {
        Bytes::from_owner(self.clone())
    }

    /// Runs `read`, and says whether the file was still whole when that ended.
    pub fn guard(&self, read: impl FnOnce()) -> Result<(), String> {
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
        read();
        // SAFETY: the byte lies in the map. The read is volatile since the file may have changed it.
        let canary = unsafe { ptr::from_ref(&map[*at]).read_volatile() };
        compiler_fence(SeqCst);
        if canary != *value || is_cut.load(SeqCst) {
            return Err("its file was cut short or rewritten while it was in use".into());
        }
        Ok(())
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
    // SAFETY: the system passes a valid `info`, and `guard` keeps its mapping alive while the pointer is set.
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
