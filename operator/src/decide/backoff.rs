//! The pause before something is tried again.

use std::time::Duration;

/// 10 s, doubling up to 10 min.
pub fn backoff(retries_so_far: u32) -> Duration {
    Duration::from_secs((10 << retries_so_far.min(6)).min(600))
}
