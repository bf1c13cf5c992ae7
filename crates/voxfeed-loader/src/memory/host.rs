//! How much host memory this process may have.

use std::fs;

use rustix::process::{Resource, getrlimit};
use sysinfo::{MemoryRefreshKind, System};

use super::{Level, Room, cgroup};

/// The room within the machine, the control groups and `ulimit -v`. All but the last are taken to
/// be shared by so many `ranks`.
pub(super) fn room(ranks: usize) -> Room {
    let mut system = System::new();
    system.refresh_memory_specifics(MemoryRefreshKind::nothing().with_ram());
    let (total, free) = (system.total_memory() as usize, system.available_memory() as usize);
    let groups = cgroup::levels(total).into_iter().map(|level| Room::on_host(level, ranks));
    let limits = groups.chain(address_space().map(|level| Room::on_host(level, 1)));
    limits.fold(Room::on_host(Level { total, free }, ranks), |tightest, room| Room {
        share: tightest.share.min(room.share),
        spare: tightest.spare.min(room.spare),
    })
}

fn address_space() -> Option<Level> {
    let total = getrlimit(Resource::As).current? as usize;
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let kib: usize = status.split_once("VmSize:")?.1.split_whitespace().next()?.parse().ok()?;
    Some(Level { total, free: total.saturating_sub(kib << 10) })
}

/// Returns freed memory to the system, which glibc's allocator would keep for this process.
pub(super) fn release_freed_memory() {
    // SAFETY: any thread may call this at any time.
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    unsafe {
        libc::malloc_trim(0)
    };
}
