//! Guard zones around each allocation, which catch a kernel that goes out of bounds in a test.
//!
//! With `VOXFEED_TEST_BOUNDS=1`, the zones and the fresh allocation between them are filled with a
//! poison. A stray read then gives an absurd value, and a stray write is found when the allocation
//! is dropped. CubeCL's own checks are no help, since its LLVM back end never applies them.

use std::{
    backtrace::Backtrace,
    cell::Cell,
    env, fmt,
    io::{self, Write},
    ops::{Range, RangeInclusive},
    process,
    sync::LazyLock,
    thread,
};

use cubecl::{bytes::Bytes, prelude::Client, server::Handle};

/// A multiple of every device's alignment, and more than a slice of most arrays in tests.
const ZONE_BYTES: u64 = 16 << 10;
/// The inside of a larger allocation gets no poison, so that a cache costs only what it uses.
const MAX_POISONED_BYTES: usize = 4 << 20;
/// Repeated, each byte is a huge index, and a huge float of any width. A NaN would pass for missing.
const POISONS: RangeInclusive<u8> = 0x71..=0x7b;

/// Whether allocations are guarded.
pub(super) fn is_on() -> bool {
    static IS_ON: LazyLock<bool> =
        LazyLock::new(|| env::var_os("VOXFEED_TEST_BOUNDS").is_some_and(|value| value == "1"));
    *IS_ON
}

/// The zones before and after one allocation.
pub(super) struct Guards {
    client: Client,
    /// The bytes between the zones. CubeCL rounds a handle's own size up.
    bytes: u64,
    poison: u8,
    origin: Backtrace,
}

impl Guards {
    /// Allocates `bytes` between two zones. The handle covers only those bytes.
    pub fn allocate(client: &Client, bytes: usize) -> (Handle, Self) {
        let (whole, poison) = (client.empty(bytes + 2 * ZONE_BYTES as usize), next_poison());
        let guards = Self {
            client: client.clone(),
            bytes: bytes as u64,
            poison,
            origin: Backtrace::capture(),
        };
        let fill = |part: &Handle| {
            client.write(part, Bytes::from_bytes_vec(vec![poison; part.size_in_used() as usize]));
        };
        if bytes <= MAX_POISONED_BYTES {
            fill(&whole);
        } else {
            guards.zones(&whole).iter().for_each(fill);
        }
        (part(&whole, ZONE_BYTES..ZONE_BYTES + guards.bytes), guards)
    }

    /// Waits for the kernels of the stream that allocated `handle`, and aborts if a zone was written.
    ///
    /// A panic would not do: the loader turns those into errors, which a test may be expecting.
    pub fn verify(self, handle: &Handle) {
        // A device that has failed tells nothing, and reports that with its results.
        let read = || self.client.read(self.zones(handle).into());
        let Ok(zones) = handle.stream.executes(read) else { return };
        let bytes = self.bytes;
        for (zone, start) in zones.iter().zip([-ZONE_BYTES.cast_signed(), bytes.cast_signed()]) {
            if let Some(at) = zone.iter().position(|&byte| byte != self.poison) {
                // Unlike `eprintln!`, this gets past a test's captured output.
                let _ = writeln!(
                    io::stderr(),
                    "a kernel wrote out of bounds, at byte {} of a buffer of {bytes} bytes, which \
                     thread `{}` has dropped. RUST_BACKTRACE=1 shows where it was allocated:\n{}",
                    start + at as i64,
                    thread::current().name().unwrap_or("unnamed"),
                    self.origin,
                );
                process::abort();
            }
        }
    }

    fn zones(&self, handle: &Handle) -> [Handle; 2] {
        [0, ZONE_BYTES + self.bytes].map(|start| part(handle, start..start + ZONE_BYTES))
    }
}

impl fmt::Debug for Guards {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "guards of {:#x}", self.poison)
    }
}

/// Poisons take turns, or a copy from past one buffer's end to past another's would change nothing.
fn next_poison() -> u8 {
    thread_local!(static LATEST: Cell<u8> = const { Cell::new(*POISONS.end()) });
    let next = Some(LATEST.get() + 1).filter(|next| POISONS.contains(next));
    LATEST.set(next.unwrap_or(*POISONS.start()));
    LATEST.get()
}

/// The bytes in `range` of the whole allocation that `handle` lies in.
fn part(handle: &Handle, range: Range<u64>) -> Handle {
    let mut part = handle.clone();
    (part.offset_start, part.offset_end) = (Some(range.start), Some(handle.size() - range.end));
    part
}
