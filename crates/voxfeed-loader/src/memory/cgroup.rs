//! The memory limits of this process's control groups, as Slurm and containers set them.
//!
//! sysinfo reads these too, but counts cached files as used, and raises the limit on open files.

use std::{fs, path::Path};

use super::Level;

/// Where one version of control groups keeps its figures.
struct Layout {
    /// The controller's name in /proc/self/cgroup, and its folder.
    controller: &'static str,
    limits: &'static [&'static str],
    usage: &'static str,
    /// The lines of memory.stat that count cached files, which the kernel drops when it needs room.
    cached: [&'static str; 2],
}

const LAYOUTS: [Layout; 2] = [
    Layout {
        controller: "",
        limits: &["memory.max", "memory.high"],
        usage: "memory.current",
        cached: ["active_file", "inactive_file"],
    },
    Layout {
        controller: "memory",
        limits: &["memory.limit_in_bytes"],
        usage: "memory.usage_in_bytes",
        cached: ["total_active_file", "total_inactive_file"],
    },
];

/// The level of each group that limits this process to less than the machine's `total`.
pub(super) fn levels(total: usize) -> Vec<Level> {
    let memberships = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    levels_under(Path::new("/sys/fs/cgroup"), &memberships, total)
}

fn levels_under(root: &Path, memberships: &str, total: usize) -> Vec<Level> {
    let mut levels = Vec::new();
    for (controllers, group) in
        memberships.lines().filter_map(|line| line.split_once(':')?.1.split_once(":/"))
    {
        let has = |layout: &&Layout| controllers.split(',').any(|it| it == layout.controller);
        for layout in LAYOUTS.iter().filter(has) {
            // A container may see its own group as the root, so that the other folders are missing.
            let folders =
                Path::new(group).ancestors().map(|it| root.join(layout.controller).join(it));
            levels.extend(folders.filter_map(|folder| layout.level(&folder, total)));
        }
    }
    levels
}

impl Layout {
    fn level(&self, folder: &Path, most: usize) -> Option<Level> {
        let read = |name: &str| fs::read_to_string(folder.join(name)).ok();
        let number = |name: &str| read(name)?.trim().parse::<usize>().ok();
        let total = self.limits.iter().filter_map(|it| number(it)).min().filter(|&it| it < most)?;
        let statistics = read("memory.stat").unwrap_or_default();
        let cached = statistics.lines().filter_map(|line| {
            let (name, bytes) = line.split_once(' ')?;
            self.cached.contains(&name).then(|| bytes.parse::<usize>().ok())?
        });
        let used = number(self.usage).unwrap_or(0).saturating_sub(cached.sum());
        Some(Level { total, free: total.saturating_sub(used) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn levels(memberships: &str, files: &[(&str, &str)]) -> Vec<Level> {
        let root = tempfile::tempdir().unwrap();
        for (name, text) in files {
            let path = root.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        levels_under(root.path(), memberships, 1000)
    }

    #[test]
    fn a_limit_on_the_job_holds_for_its_task_and_cached_files_count_as_free() {
        let files = [
            ("job/task/memory.max", "max\n"),
            ("job/memory.max", "800\n"),
            ("job/memory.high", "max\n"),
            ("job/memory.current", "790\n"),
            ("job/memory.stat", "anon 200\nfile 590\ninactive_file 400\nactive_file 100\n"),
        ];
        assert_eq!(levels("0::/job/task\n", &files), [Level { total: 800, free: 510 }]);
    }

    #[test]
    fn a_container_of_version_1_sees_its_limit_at_the_root() {
        let files = [
            ("memory/memory.limit_in_bytes", "500\n"),
            ("memory/memory.usage_in_bytes", "300\n"),
            ("memory/memory.stat", "inactive_file 1\ntotal_inactive_file 50\n"),
        ];
        let memberships = "5:cpu,cpuacct:/docker/ab\n4:memory:/docker/ab\n";
        assert_eq!(levels(memberships, &files), [Level { total: 500, free: 250 }]);
        let unlimited = [("memory/memory.limit_in_bytes", "9223372036854771712\n")];
        assert_eq!(levels(memberships, &unlimited), []);
    }
}
