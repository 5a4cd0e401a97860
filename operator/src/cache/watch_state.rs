//! Whether a watch has started, and whether it keeps failing.

use std::{sync::Mutex, time::Duration};

use tokio::{sync::SetOnce, time::Instant};

/// A watch that has resumed says nothing until an object changes, so this long without a failure is recovery.
const RECOVERED_AFTER: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct WatchState {
    /// Set once the first list is complete.
    pub filled: SetOnce<()>,
    streak: Mutex<Option<Streak>>,
}

/// Failures in a row.
#[derive(Clone, Copy)]
struct Streak {
    first: Instant,
    last: Instant,
    length: u32,
    /// A list has begun since, and says when it succeeds however long it takes.
    is_listing: bool,
}

impl WatchState {
    fn current_streak(&self, now: Instant) -> Option<Streak> {
        self.streak.lock().unwrap().filter(|streak| streak.is_listing || now - streak.last < RECOVERED_AFTER)
    }

    pub fn note_list_begun(&self, now: Instant) {
        let streak = self.current_streak(now);
        *self.streak.lock().unwrap() = streak.map(|streak| Streak { is_listing: true, ..streak });
    }

    pub fn note_success(&self) {
        *self.streak.lock().unwrap() = None;
    }

    /// Gives the pause before the next attempt: half a second, doubling up to 3 s. Any longer, and changes
    /// go unseen after the API server is back.
    pub fn note_failure(&self, now: Instant) -> Duration {
        let (first, before) =
            self.current_streak(now).map_or((now, 0), |streak| (streak.first, streak.length));
        *self.streak.lock().unwrap() =
            Some(Streak { first, last: now, length: before.saturating_add(1), is_listing: false });
        Duration::from_millis((500 << before.min(3)).min(3000))
    }

    pub fn is_failing(&self, now: Instant) -> bool {
        self.current_streak(now).is_some()
    }

    /// Zero for a watch that works.
    pub fn failing_for(&self, now: Instant) -> Duration {
        self.current_streak(now).map(|streak| streak.last - streak.first).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_broken_watch_is_tried_again_within_three_seconds_and_is_failing_until_that_stops() {
        let (state, start) = (WatchState::default(), Instant::now());
        let at = |seconds| start + Duration::from_secs(seconds);
        let pauses = [0, 1, 2, 4, 7].map(|second| state.note_failure(at(second)).as_millis());
        assert_eq!(pauses, [500, 1000, 2000, 3000, 3000]);
        assert_eq!([9, 17].map(|second| state.failing_for(at(second)).as_secs()), [7, 0]);
        assert_eq!([30, 31].map(|second| state.note_failure(at(second)).as_millis()), [500, 1000]);
        state.note_list_begun(at(32));
        state.note_failure(at(90));
        assert_eq!(state.failing_for(at(91)).as_secs(), 60);
        state.note_success();
        assert!(state.failing_for(at(92)).is_zero());
    }
}
