//! How many requests a release takes. With `BENCH_REQUESTS=all`, each one.

use helm_job_tests::{OPERATIONS, RequestCounter};

pub fn count() -> Vec<String> {
    let (mut counter, mut rows) = (RequestCounter::start(), Vec::new());
    for (waits, mode) in [(false, "no wait"), (true, "waiting")] {
        for (operation, requests) in OPERATIONS.iter().zip(counter.count(waits)) {
            let [operator, runner, helm] = requests.counts();
            let total = operator + runner + helm;
            rows.push(format!(
                "{operation}, {mode}: {total} (operator {operator}, runner {runner}, helm {helm})"
            ));
            if std::env::var_os("BENCH_REQUESTS").is_some() {
                let by =
                    [("operator", requests.operator), ("runner", requests.runner), ("helm", requests.helm)];
                rows.extend(
                    by.iter().flat_map(|(who, all)| all.iter().map(move |it| format!("  {who}: {it}"))),
                );
            }
        }
    }
    rows
}
