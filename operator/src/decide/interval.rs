//! When `spec.interval` asks for a check.

use std::time::Duration;

use helm_job_api::{HelmChart, names::hash, status::Run};
use jiff::Timestamp;

use crate::model::names;

/// The time left until the first check after `last` ended. Checks are one interval apart, at an offset
/// that the UID gives, so HelmCharts that were made together are not checked together.
pub fn due_in(chart: &HelmChart, last: &Run, now: Timestamp) -> Option<Duration> {
    let interval = (chart.spec.check_interval()?.as_millis() as i64).max(1);
    // Status keeps whole seconds. Whoever approved a run is waiting to read its result, which the next one replaces.
    let stands_for = if last.approval.is_some() { 3 } else { 1 };
    let ended = (last.result.as_ref()?.finished_at.as_ref()?.0.as_second() + stands_for) * 1000;
    let offset = i64::from_str_radix(&hash(names::uid(chart), 12), 16).expect("a hash is hexadecimal");
    let due = ended + (offset - ended).rem_euclid(interval);
    Some(Duration::from_millis((due - now.as_millisecond()).max(0) as u64))
}

#[cfg(test)]
mod tests {
    use helm_job_api::status::RunResult;
    use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
    use serde_json::json;

    use super::*;
    use crate::fixtures::{chart, second};

    #[test]
    fn checks_are_spread_over_the_interval_and_keep_their_offset() {
        let mut per_tenth = [0; 10];
        for uid in 0..1000 {
            let mut chart = chart(json!({"interval": "1000s"}));
            chart.metadata.uid = Some(uid.to_string());
            let due_after = |end| {
                let result = Some(RunResult { finished_at: Some(Time(second(end))), ..RunResult::default() });
                due_in(&chart, &Run { result, ..Run::default() }, second(0)).unwrap().as_secs()
            };
            let first = due_after(0);
            assert_eq!(due_after(first as i64), first + 1000);
            per_tenth[(first as usize - 1) / 100] += 1;
        }
        assert!(per_tenth.iter().all(|count| (60..140).contains(count)), "{per_tenth:?}");
    }
}
