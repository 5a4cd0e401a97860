//! Waiting for conditions.

use std::time::{Duration, Instant};

/// Polls until `probe` gives a value, for at most two minutes.
#[track_caller]
pub fn eventually<T>(what: &str, probe: impl FnMut() -> Option<T>) -> T {
    poll(Duration::from_secs(120), probe).unwrap_or_else(|| panic!("gave up waiting for {what}"))
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    eventually(what, || holds().then_some(()));
}

/// Polls until `probe` gives a value or the time is up.
pub fn poll<T>(limit: Duration, mut probe: impl FnMut() -> Option<T>) -> Option<T> {
    let start = Instant::now();
    loop {
        let found = probe();
        if found.is_some() || start.elapsed() > limit {
            return found;
        }
        std::thread::sleep(
            (start.elapsed() / 20).clamp(Duration::from_millis(20), Duration::from_millis(250)),
        );
    }
}
