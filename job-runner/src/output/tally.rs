//! The line that a command over several releases ends with.

use helm_job_api::{Outcome, Reason, Report};

#[derive(Default)]
pub struct Tally(Vec<(Outcome, Reason)>);

impl Tally {
    pub fn add(&mut self, report: &Report) {
        self.0.push((report.outcome, report.reason));
    }

    /// `expected` is how many releases the command set out with. `None` if there is only one.
    pub fn line(&self, expected: usize) -> Option<String> {
        let total = expected.max(self.0.len());
        let of_outcome = |outcome: Outcome| {
            let mut reasons: Vec<_> =
                self.0.iter().filter(|it| it.0 == outcome).map(|it| it.1.to_string()).collect();
            reasons.sort();
            let counts = reasons.chunk_by(String::eq).map(|same| format!("{} {}", same.len(), same[0]));
            let word = outcome.to_string().to_lowercase();
            (!reasons.is_empty())
                .then(|| format!("{} {word} ({})", reasons.len(), Vec::from_iter(counts).join(", ")))
        };
        let outcomes = [Outcome::Succeeded, Outcome::Failed, Outcome::Invalid, Outcome::Refused];
        let mut parts: Vec<_> = outcomes.into_iter().filter_map(of_outcome).collect();
        parts.extend((total > self.0.len()).then(|| format!("{} not started", total - self.0.len())));
        (total > 1).then(|| format!("{total} releases: {}", parts.join(", ")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_release_is_counted_once() {
        let mut tally = Tally::default();
        tally.add(&Report::new(Reason::Unchanged, ""));
        assert_eq!(tally.line(1), None);
        for reason in [Reason::ScriptFailed, Reason::Installed, Reason::Unchanged, Reason::OwnedByOther] {
            tally.add(&Report::new(reason, ""));
        }
        assert_eq!(
            tally.line(6).unwrap(),
            "6 releases: 3 succeeded (1 Installed, 2 Unchanged), 1 failed (1 ScriptFailed), 1 refused (1 OwnedByOther), 1 not started"
        );
    }
}
