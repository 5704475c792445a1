//! How much memory this process can have.

use std::fs;
use std::path::Path;
use std::sync::LazyLock;

/// The machine's memory, or the least limit of the process's cgroups if that is less.
pub(super) fn memory_bytes() -> u64 {
    static BYTES: LazyLock<u64> = LazyLock::new(|| {
        let membership = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
        cgroup_limits(Path::new("/sys/fs/cgroup"), &membership).into_iter().fold(physical_bytes(), u64::min)
    });
    *BYTES
}

fn physical_bytes() -> u64 {
    // SAFETY: `sysconf` takes a number and touches no memory.
    let [pages, page_bytes] =
        [libc::_SC_PHYS_PAGES, libc::_SC_PAGESIZE].map(|name| unsafe { libc::sysconf(name) });
    u64::try_from(pages.saturating_mul(page_bytes)).unwrap_or(u64::MAX)
}

/// The limits of the cgroups below `root` that `membership` names, and of those around them.
fn cgroup_limits(root: &Path, membership: &str) -> Vec<u64> {
    let mut limits = Vec::new();
    for line in membership.lines() {
        let (mount, file, group) = match line.splitn(3, ':').collect::<Vec<_>>()[..] {
            [_, "", group] => ("", "memory.max", group),
            [_, controllers, group] if controllers.split(',').any(|name| name == "memory") => {
                ("memory", "memory.limit_in_bytes", group)
            }
            _ => continue,
        };
        for group in Path::new(group.trim_start_matches('/')).ancestors() {
            let text = fs::read_to_string(root.join(mount).join(group).join(file)).unwrap_or_default();
            limits.extend(text.trim().parse::<u64>());
        }
    }
    limits
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn limits_are_found_in_both_versions_and_in_enclosing_groups() {
        let root = tempfile::tempdir().unwrap();
        for (file, text) in [
            ("jobs/memory.max", "4096\n"),
            ("jobs/skep/memory.max", "max\n"),
            ("other/memory.max", "1\n"),
            ("memory/memory.limit_in_bytes", "8192\n"),
        ] {
            let path = root.path().join(file);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        assert_eq!(cgroup_limits(root.path(), "0::/jobs/skep\n"), [4096]);
        assert_eq!(cgroup_limits(root.path(), "5:cpu:/other\n4:memory:/docker/abc\n"), [8192]);
    }
}
