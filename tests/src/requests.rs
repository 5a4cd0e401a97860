//! The requests that an install, an upgrade and a delete make of the API server, by the local cluster's audit log.

use std::{
    fs::File,
    io::{BufRead, BufReader, Seek, SeekFrom},
};

use serde_json::{Value, json};

use crate::*;

/// `tests/cluster/configure` has all that is done in this namespace, or by its accounts, logged.
const NAMESPACE: &str = "counted";
/// The operator's reads of these are logged too.
const CRDS: &str = "customresourcedefinitions";
pub const OPERATIONS: [&str; 3] = ["install", "upgrade", "delete"];

/// Each request as its verb and its URI.
#[derive(Clone, Debug, Default)]
pub struct Requests {
    pub operator: Vec<String>,
    pub runner: Vec<String>,
    pub helm: Vec<String>,
}

impl Requests {
    /// Of the operator, the runner and helm.
    pub fn counts(&self) -> [usize; 3] {
        [&self.operator, &self.runner, &self.helm].map(Vec::len)
    }

    fn note(&mut self, entry: &Value) {
        let text = |pointer| entry.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
        let Some(account) = text("/user/username").strip_prefix("system:serviceaccount:") else { return };
        let is_of_release = text("/objectRef/namespace") == NAMESPACE || text("/objectRef/resource") == CRDS;
        let list = match account.split(':').next() {
            Some(OPERATOR_NAMESPACE) if is_of_release => &mut self.operator,
            Some(NAMESPACE) if text("/userAgent").starts_with("job-runner") => &mut self.runner,
            Some(NAMESPACE) => &mut self.helm,
            _ => return,
        };
        // A watch is logged when it begins, and again when it ends.
        if (text("/verb") == "watch") == (text("/stage") == "ResponseStarted") {
            list.push(format!("{} {}", text("/verb"), text("/requestURI")));
        }
    }
}

/// A namespace in which a shared Job lingers, and in which nothing else goes on.
pub struct RequestCounter {
    ns: Namespace,
    chart: Value,
    log: BufReader<File>,
    _operator: ExclusiveOperator,
}

impl RequestCounter {
    pub fn start() -> Self {
        let operator = ExclusiveOperator::take();
        operator.restart(&["--job-linger=1m"]);
        wait_until("the namespace to be free", || get_cluster_wide("namespaces", NAMESPACE).is_none());
        let ns = Namespace { name: NAMESPACE.into(), dir: tempfile::tempdir().unwrap() }.create();
        let chart = Chart::application().push(&ns);
        let mut log = BufReader::new(File::open(format!("{}/log/audit", env("CLUSTER_DIR"))).unwrap());
        log.seek(SeekFrom::End(0)).unwrap();
        ns.create_chart("first", json!({"chart": chart}));
        ns.await_ready("first");
        let mut counter = Self { ns, chart, log, _operator: operator };
        counter.ns.await_event("first", "Installed");
        counter.take("events");
        counter
    }

    /// Reads the log on, up to a line with all these parts.
    fn read_until(&mut self, parts: &[&str], requests: &mut Requests) {
        let mut line = String::new();
        wait_until(&format!("{parts:?} in the audit log"), || {
            while self.log.read_line(&mut line).unwrap() > 0 && line.ends_with('\n') {
                let entry = std::mem::take(&mut line);
                if entry.contains(NAMESPACE) || entry.contains(CRDS) {
                    requests.note(&serde_json::from_str(&entry).unwrap_or_default());
                    if parts.iter().all(|part| entry.contains(part)) {
                        return true;
                    }
                }
            }
            false
        });
    }

    /// Those since the last call. `last` is the resource of the operator's last request.
    fn take(&mut self, last: &str) -> Requests {
        let mut requests = Requests::default();
        self.read_until(&[&format!("/{NAMESPACE}/{last}"), OPERATOR_NAMESPACE], &mut requests);
        // A request is logged after its answer, so the one before may still be on its way.
        self.ns.get("configmaps", "end-of-count");
        self.read_until(&["end-of-count"], &mut requests);
        requests
    }

    /// For each of the [`OPERATIONS`] on one release of [`Chart::application`].
    pub fn count(&mut self, waits: bool) -> [Requests; 3] {
        self.ns.create_chart("app", json!({"chart": self.chart, "wait": waits}));
        self.ns.await_ready("app");
        let install = self.take("events");
        self.ns.edit_chart("app", json!({"helmValues": {"message": "second"}}));
        self.ns.await_revision("app", 2);
        let upgrade = self.take("events");
        self.ns.delete("helmcharts", "app");
        self.ns.await_gone("app");
        [install, upgrade, self.take("serviceaccounts/app-")]
    }
}
