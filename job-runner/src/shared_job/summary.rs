//! What a shared Job ends with.

use helm_job_api::{Outcome, Reason, Report, report::RunCounts};

/// How many failures a summary names.
const NAMED: usize = 10;

#[derive(Default)]
pub struct Summary {
    counts: RunCounts,
    first: Option<Report>,
    failures: Vec<(String, Reason)>,
}

impl Summary {
    pub fn add(&mut self, helm_chart: &str, report: Report) {
        if report.outcome == Outcome::Succeeded {
            self.counts.succeeded += 1;
        } else {
            self.counts.failed += 1;
            self.failures.push((helm_chart.into(), report.reason));
            self.failures.truncate(NAMED);
        }
        self.first.get_or_insert(report);
    }

    /// The report of a Job's only run, or else a count. `is_last` is false while other runs are under way.
    pub fn report(&self, is_last: bool) -> Report {
        let RunCounts { succeeded, failed } = self.counts;
        if let Some(only) = self.first.as_ref().filter(|_| is_last && succeeded + failed == 1) {
            return only.clone();
        }
        let runs = Some(self.counts.clone());
        let Some((_, reason)) = self.failures.first() else {
            return Report { runs, ..Report::new(Reason::Done, format!("{succeeded} runs succeeded")) };
        };
        let named: Vec<_> = self.failures.iter().map(|(name, reason)| format!("{name} ({reason})")).collect();
        let message = format!(
            "of {} runs, {failed} failed: {}\nhint: each HelmChart's status has its own report",
            succeeded + failed,
            named.join(", ")
        );
        Report { runs, outcome: Outcome::Failed, ..Report::new(*reason, message) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_run_gives_its_report_and_several_a_count() {
        let (mut summary, installed) = (Summary::default(), Report::new(Reason::Installed, "installed web"));
        summary.add("web", installed.clone());
        assert_eq!(summary.report(true), installed);
        assert_eq!(summary.report(false).runs, Some(RunCounts { succeeded: 1, failed: 0 }));
        summary.add("db", Report::new(Reason::ChartNotFound, ""));
        let report = summary.report(true);
        assert!(report.message.starts_with("of 2 runs, 1 failed: db (ChartNotFound)\n"), "{report:?}");
        assert_eq!((report.outcome, report.reason), (Outcome::Failed, Reason::ChartNotFound));
    }
}
