//! Times, peaks of memory, and verdicts on targets.

use std::{
    sync::atomic::{AtomicUsize, Ordering},
    time::Instant,
};

use helm_job_tests::Cmd;

static MISSED: AtomicUsize = AtomicUsize::new(0);

pub fn seconds(command: Cmd) -> f64 {
    let started = Instant::now();
    command.ok();
    started.elapsed().as_secs_f64()
}

/// The time, and the peak resident MiB of the process itself without its children, sampled each millisecond.
pub fn seconds_and_mib(command: Cmd) -> (f64, f64) {
    let started = Instant::now();
    let running = command.spawn();
    let status = format!("/proc/{}/status", running.id());
    let peak = || {
        std::fs::read_to_string(&status)
            .ok()?
            .split("VmHWM:")
            .nth(1)?
            .split_whitespace()
            .next()?
            .parse::<f64>()
            .ok()
    };
    let samples =
        std::iter::from_fn(|| peak().inspect(|_| std::thread::sleep(std::time::Duration::from_millis(1))));
    let kib = samples.last().unwrap_or(0.0);
    running.wait().exits(0);
    (started.elapsed().as_secs_f64(), kib / 1024.0)
}

pub fn median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}

/// Also counts a miss.
pub fn verdict(figure: f64, target: f64) -> &'static str {
    if figure <= target {
        return "met";
    }
    MISSED.fetch_add(1, Ordering::Relaxed);
    "MISSED"
}

pub fn missed_targets() -> usize {
    MISSED.load(Ordering::Relaxed)
}
