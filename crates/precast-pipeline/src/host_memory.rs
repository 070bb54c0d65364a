//! How much memory this process may use.

use std::path::Path;

/// The machine's memory in bytes, or the tightest limit of this process's cgroups if that is lower.
/// `None` where the system does not say.
pub fn host_memory() -> Option<u64> {
    limit_under(Path::new("/"))
}

fn limit_under(root: &Path) -> Option<u64> {
    let read = |path: &Path| std::fs::read_to_string(root.join(path)).unwrap_or_default();
    let meminfo = read(Path::new("proc/meminfo"));
    let total = meminfo.lines().find_map(|line| line.strip_prefix("MemTotal:")?.strip_suffix("kB"));
    let mut limits: Vec<u64> = total.and_then(|kib| kib.trim().parse().ok()).into_iter().collect();
    limits.iter_mut().for_each(|kib| *kib *= 1024);

    for line in read(Path::new("proc/self/cgroup")).lines() {
        let (mount, files, group): (_, &[&str], _) = match line.splitn(3, ':').collect::<Vec<_>>()[..] {
            // Above `memory.high` a process is not killed, but throttled until it misses its deadlines.
            [_, "", group] => ("sys/fs/cgroup", &["memory.max", "memory.high"], group),
            [_, controllers, group] if controllers.split(',').any(|name| name == "memory") => {
                ("sys/fs/cgroup/memory", &["memory.limit_in_bytes"], group)
            }
            _ => continue,
        };
        // A parent's limit binds too, and inside a container only the root of the path is mounted.
        for ancestor in Path::new(group.trim_start_matches('/')).ancestors() {
            for file in files {
                limits.extend(read(&Path::new(mount).join(ancestor).join(file)).trim().parse::<u64>());
            }
        }
    }
    limits.into_iter().min()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn limit(files: &[(&str, &str)]) -> Option<u64> {
        let root = tempfile::tempdir().unwrap();
        for (path, text) in [("proc/meminfo", "MemTotal:    1000 kB\nMemFree: 1 kB\n")].iter().chain(files) {
            let path = root.path().join(path);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        }
        limit_under(root.path())
    }

    #[test]
    fn the_tightest_limit_counts() {
        assert_eq!(limit(&[]), Some(1_024_000));
        let v2 = [
            ("proc/self/cgroup", "0::/a/b\n"),
            ("sys/fs/cgroup/a/b/memory.max", "max\n"),
            ("sys/fs/cgroup/a/memory.max", "5000\n"),
        ];
        assert_eq!(limit(&v2), Some(5000));
        assert_eq!(limit(&[&v2[..], &[("sys/fs/cgroup/a/b/memory.high", "4000\n")]].concat()), Some(4000));
        let v1 = |bytes| {
            let file = "sys/fs/cgroup/memory/memory.limit_in_bytes";
            limit(&[("proc/self/cgroup", "5:cpu:/x\n4:memory:/docker/x\n"), (file, bytes)])
        };
        assert_eq!(v1("7000\n"), Some(7000));
        assert_eq!(v1("9223372036854771712\n"), Some(1_024_000));
    }
}
