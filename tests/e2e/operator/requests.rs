//! The budget of requests for one release. `BENCH_REQUESTS=all make bench CASES=operator-requests` lists them.

use helm_job_tests::*;

/// Of the operator, the runner and helm, for each of the [`OPERATIONS`].
const WITHOUT_WAIT: [[usize; 3]; 3] = [[7, 20, 13], [5, 23, 14], [10, 26, 0]];
const WAITING: [[usize; 3]; 3] = [[7, 22, 13], [5, 25, 14], [10, 26, 0]];
/// A slow run also renews its Lease, and looks at what it waits for. The quickest of several counts.
const ROUNDS: usize = 6;

#[test]
fn a_release_stays_within_its_budget_of_requests() {
    let mut counter = RequestCounter::start();
    for (waits, budgets) in [(false, WITHOUT_WAIT), (true, WAITING)] {
        let mut excess = Vec::from_iter(0..OPERATIONS.len());
        let mut last = Default::default();
        for _ in 0..ROUNDS {
            last = counter.count(waits);
            assert!(last.iter().all(|it| it.counts()[..2].iter().all(|count| *count > 0)), "{last:#?}");
            for request in last.iter().flat_map(|it| it.runner.iter().chain(&it.helm)) {
                let is_of_whole_namespace = request.starts_with("watch ")
                    && !request.contains("metadata.name")
                    || request.starts_with("list ") && request.contains("/apis/apps/");
                assert!(!is_of_whole_namespace, "{request}");
            }
            let is_within = |index: usize| {
                last[index].counts().iter().zip(budgets[index]).all(|(used, most)| *used <= most)
            };
            excess.retain(|index| !is_within(*index));
            if excess.is_empty() {
                break;
            }
        }
        if let Some(&index) = excess.first() {
            panic!("{}, wait {waits}: over {:?}: {:#?}", OPERATIONS[index], budgets[index], last[index]);
        }
    }
}
