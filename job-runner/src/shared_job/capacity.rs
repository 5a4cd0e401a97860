//! How many runs a shared Job has at work at once. A run that only waits takes memory, and no worker.

use std::time::Duration;

use job_runner_engine::os::usage::Usage;

/// How often runs are measured.
pub const TICK: Duration = Duration::from_millis(500);
/// A run is waiting once it has used at most [`IDLE_CPU_TICKS`] in each of this many.
const QUIET_TICKS: u32 = 2;
const IDLE_CPU_TICKS: u64 = 1;
/// More only share the same cores, and a helm is idle for about half of an install.
const MOST_WORKERS: u64 = 4;
/// What is allowed for a run that may yet grow.
const BYTES_FOR_WORKER: u64 = 256 << 20;

/// What is known of one run.
#[derive(Clone, Copy, Default)]
pub struct Load {
    usage: Usage,
    quiet_ticks: u32,
}

impl Load {
    pub fn measured(self, usage: Usage) -> Self {
        let is_quiet = usage.cpu_ticks <= self.usage.cpu_ticks + IDLE_CPU_TICKS;
        Self { usage, quiet_ticks: if is_quiet { self.quiet_ticks + 1 } else { 0 } }
    }

    pub fn is_waiting(self) -> bool {
        self.quiet_ticks >= QUIET_TICKS
    }
}

/// Whether another run may start beside these.
pub fn has_capacity(loads: &[Load], memory_limit: u64) -> bool {
    let at_work = loads.iter().filter(|load| !load.is_waiting()).count() as u64;
    let used: u64 = loads.iter().map(|load| load.usage.memory_bytes).sum();
    at_work < (memory_limit / BYTES_FOR_WORKER).clamp(1, MOST_WORKERS) && used <= memory_limit / 8 * 5
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A run that has been measured with these totals of CPU time.
    fn load(cpu_ticks: &[u64], mebibytes: u64) -> Load {
        let usage = |cpu_ticks: &u64| Usage { cpu_ticks: *cpu_ticks, memory_bytes: mebibytes << 20 };
        cpu_ticks.iter().map(usage).fold(Load::default(), Load::measured)
    }

    #[test]
    fn workers_and_memory_bound_the_runs_and_waiting_costs_no_worker() {
        let (busy, waiting) = (load(&[9, 9, 20], 30), load(&[9, 10, 10], 30));
        for (loads, limit, expected) in [
            (vec![], 32, true),
            (vec![busy; 3], 1024, true),
            (vec![busy; 4], 1024, false),
            (vec![Load::default(); 4], 64 << 10, false),
            (vec![busy], 256, false),
            (vec![waiting; 15], 1024, true),
            (vec![waiting; 6], 256, false),
            (vec![load(&[9], 700)], 1024, false),
        ] {
            assert_eq!(has_capacity(&loads, limit << 20), expected, "{} runs in {limit} MiB", loads.len());
        }
    }
}
