//! What processes use of the machine. Everything here is empty where there is no /proc.

use nix::unistd::Pid;

struct Process {
    id: Pid,
    parent: Pid,
    /// With those of the children that it has waited for.
    cpu_ticks: u64,
}

/// The processes that there were at one moment.
pub struct Processes(Vec<Process>);

#[derive(Clone, Copy, Default)]
pub struct Usage {
    /// Hundredths of a second.
    pub cpu_ticks: u64,
    /// Without the pages of programs, which processes share.
    pub memory_bytes: u64,
}

fn read_process(entry: std::fs::DirEntry) -> Option<Process> {
    let id = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?);
    let stat = std::fs::read(entry.path().join("stat")).ok()?;
    let stat = String::from_utf8_lossy(&stat);
    // The name before the last parenthesis can hold anything.
    let fields: Vec<_> = stat.rsplit_once(") ")?.1.split(' ').collect();
    let cpu_ticks = fields.get(11..15)?.iter().filter_map(|ticks| ticks.parse::<u64>().ok()).sum();
    Some(Process { id, parent: Pid::from_raw(fields[1].parse().ok()?), cpu_ticks })
}

/// The number after `name` at the start of a line of a file.
fn counter(file: &str, name: &str) -> Option<u64> {
    let text = std::fs::read_to_string(file).ok()?;
    text.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next()?.parse().ok())
}

impl Processes {
    pub fn now() -> Self {
        Self(std::fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(read_process).collect())
    }

    pub fn descendants(&self, ancestor: Pid) -> Vec<Pid> {
        let (mut others, mut found, mut parents) = (Vec::from_iter(&self.0), Vec::new(), vec![ancestor]);
        while let Some(parent) = parents.pop() {
            for child in others.extract_if(.., |other| other.parent == parent) {
                found.push(child.id);
                parents.push(child.id);
            }
        }
        found
    }

    /// Of a process and its descendants.
    pub fn usage(&self, root: Pid) -> Usage {
        let tree = [self.descendants(root), vec![root]].concat();
        let kibibytes = tree.iter().filter_map(|id| counter(&format!("/proc/{id}/status"), "RssAnon:"));
        Usage {
            cpu_ticks: self.0.iter().filter(|it| tree.contains(&it.id)).map(|it| it.cpu_ticks).sum(),
            memory_bytes: kibibytes.sum::<u64>() << 10,
        }
    }
}

/// Of this container, in bytes.
pub fn memory_limit() -> Option<u64> {
    ["/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"]
        .iter()
        .find_map(|file| counter(file, ""))
}

/// How many processes of this container the kernel has killed for want of memory.
pub fn oom_kills() -> u64 {
    let files = ["/sys/fs/cgroup/memory.events", "/sys/fs/cgroup/memory/memory.oom_control"];
    files.iter().find_map(|file| counter(file, "oom_kill ")).unwrap_or(0)
}
