//! Namespaces of which something held a moment ago, where no watch tells.

use std::{collections::HashMap, sync::Mutex, time::Duration};

use tokio::time::Instant;

pub struct RecentNamespaces {
    lifetime: Duration,
    until: Mutex<HashMap<String, Instant>>,
}

impl RecentNamespaces {
    pub fn kept_for(lifetime: Duration) -> Self {
        Self { lifetime, until: Mutex::default() }
    }

    pub fn has(&self, name: &str, now: Instant) -> bool {
        self.until.lock().unwrap().get(name).is_some_and(|until| now < *until)
    }

    pub fn note(&self, name: &str, at: Instant) {
        let mut all = self.until.lock().unwrap();
        all.retain(|_, until| at < *until);
        all.insert(name.into(), at + self.lifetime);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_note_holds_for_its_namespace_and_for_a_moment() {
        let lifetime = Duration::from_secs(1);
        let (recent, start) = (RecentNamespaces::kept_for(lifetime), Instant::now());
        recent.note("a", start);
        assert!(recent.has("a", start + lifetime / 2));
        assert!(!recent.has("b", start));
        assert!(!recent.has("a", start + lifetime));

        recent.note("b", start + lifetime);
        assert_eq!(Vec::from_iter(recent.until.lock().unwrap().keys()), ["b"]);
    }
}
