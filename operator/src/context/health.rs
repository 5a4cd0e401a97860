//! Whether a restart would help, and whether the operator could do its work.

use std::{sync::Mutex, time::Duration};

use tokio::time::Instant;

const STUCK_AFTER: Duration = Duration::from_secs(120);
const CUT_OFF_AFTER: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Health {
    /// When the main loop last turned. A standby has none.
    turned: Mutex<Option<Instant>>,
    /// Since when HelmCharts cannot be read.
    cut_off: Mutex<Option<Instant>>,
}

pub type Verdict = Result<&'static str, &'static str>;

impl Health {
    pub fn beat(&self) {
        *self.turned.lock().unwrap() = Some(Instant::now());
    }

    pub fn note_contact(&self, succeeded: bool) {
        let mut since = self.cut_off.lock().unwrap();
        *since = (!succeeded).then(|| since.unwrap_or_else(Instant::now));
    }

    pub fn liveness(&self, now: Instant) -> Verdict {
        match *self.turned.lock().unwrap() {
            Some(turned) if now - turned > STUCK_AFTER => Err("the main loop has stopped"),
            _ => Ok("ok"),
        }
    }

    /// `stale_for` is that of the cache, once it is filled.
    pub fn readiness(&self, stale_for: Option<Duration>, now: Instant) -> Verdict {
        match *self.cut_off.lock().unwrap() {
            _ if stale_for.is_none() => Err("a watch has not started; the log says why"),
            Some(since) if now - since >= CUT_OFF_AFTER => {
                Err("HelmCharts cannot be read; check the API server, the CRDs and the operator's RBAC")
            }
            _ if stale_for >= Some(CUT_OFF_AFTER) => Err("a watch keeps failing; the log says why"),
            _ => Ok("ok"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lost_api_server_fails_readiness_and_only_a_stuck_loop_fails_liveness() {
        let (health, after) = (Health::default(), |seconds| Instant::now() + Duration::from_secs(seconds));
        let fresh = Some(Duration::ZERO);
        assert!(health.readiness(None, after(0)).is_err());
        health.note_contact(false);
        assert!(health.readiness(fresh, after(5)).is_ok() && health.readiness(fresh, after(31)).is_err());
        assert!(health.liveness(after(999)).is_ok());
        health.note_contact(true);
        health.beat();
        assert!(health.readiness(fresh, after(31)).is_ok());
        assert!(health.readiness(Some(CUT_OFF_AFTER), after(31)).is_err());
        assert!(health.liveness(after(60)).is_ok() && health.liveness(after(121)).is_err());
    }
}
