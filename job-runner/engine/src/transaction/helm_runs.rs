//! Starting a helm that writes.

use std::rc::Rc;

use job_runner_core::{
    Failure, Result,
    formats::manifest::Event,
    record::{History, Record, Status},
};
use serde_json::{Value, json};
use tokio::process::Command;

use super::{
    admission::Admitted,
    own_wait::OwnWait,
    pauses::{self, Pauses},
    record_watch::{Reads, RecordWatch},
    records, waiting,
    writer::Writer,
};
use crate::{
    cluster::proxy::{Call, Proxy},
    helm::{self, Helm, tuning::DiscoveryCache},
    planning::retention,
};

/// How one helm reaches the cluster: directly, through the pauses, or past our own wait.
pub(super) struct Route<'a> {
    pub helm: Helm,
    pub pauses: Pauses<'a>,
    pub own_wait: Option<OwnWait<'a>>,
    proxy: Option<Proxy<'a>>,
}

impl<'a> Route<'a> {
    pub fn new(writer: &'a Writer<'a>, has_pauses: bool) -> Result<Self> {
        let direct = &writer.run.workspace.helm;
        let open = || Proxy::open(&writer.access, writer.run.target, direct.connection());
        let proxy = has_pauses.then(open).transpose()?;
        let helm = direct.connected_by(proxy.as_ref().map_or(direct.connection(), |proxy| &proxy.connection));
        Ok(Self { helm, pauses: Pauses::new(writer), own_wait: None, proxy })
    }

    /// Where there is no loopback for the proxy, helm waits itself.
    pub fn with_own_wait(writer: &'a Writer<'a>, own_wait: OwnWait<'a>) -> Result<Self> {
        match Self::new(writer, true) {
            Ok(route) => Ok(Self { own_wait: Some(own_wait), ..route }),
            Err(_) => Self::new(writer, false),
        }
    }

    pub fn has_pauses(&self) -> bool {
        self.proxy.is_some() && self.own_wait.is_none()
    }

    /// Until this is called helm only renders, and every request passes.
    pub async fn expect(&self, admitted: Rc<Admitted>) -> Result<()> {
        match &self.own_wait {
            Some(own_wait) => own_wait.expect(admitted),
            None => self.pauses.expect(admitted).await?,
        }
        Ok(())
    }

    /// Never returns; drop it when helm has ended.
    pub async fn serve<T>(&self) -> T {
        let Some(proxy) = &self.proxy else { return std::future::pending().await };
        let admit = async |call: Call<'_>| match &self.own_wait {
            Some(own_wait) => {
                own_wait.admit(call).await;
                Ok(())
            }
            None => self.pauses.admit(call).await,
        };
        Box::pin(proxy.serve(admit)).await
    }
}

/// Helm notes a hook as started before it asks to make it. One that was withheld has not run.
pub(super) async fn forget_withheld_hooks(writer: &Writer<'_>, route: &Route<'_>, revision: u32) {
    if !route.pauses.has_withheld_late_hooks() {
        return;
    }
    let is_early =
        |event: &Value| event.as_str().and_then(|name| name.parse().ok()).is_some_and(Event::is_early);
    let forget = async |body: &mut Value| {
        for hook in body.get_mut("hooks").and_then(Value::as_array_mut).into_iter().flatten() {
            let has_begun = hook["last_run"]["phase"].as_str().is_some_and(|phase| !phase.is_empty());
            if has_begun && !hook["events"].as_array().into_iter().flatten().any(is_early) {
                hook["last_run"] = json!({"phase": ""});
            }
        }
        Ok(())
    };
    let record = Record { revision, status: Status::Failed, ..Record::default() };
    if let Err(failure) = records::edit(writer, &record, forget).await {
        writer.run.progress().warn(format!(
            "revision {revision} may list a hook as failed that never ran: {}",
            failure.message
        ));
    }
}

/// Helm trims no install, and must stop short of the records that are still needed. What it leaves is trimmed after it.
pub(super) async fn history_flag(writer: &Writer<'_>, history: &History, helm_trims: bool) -> Option<String> {
    let max_history = writer.run.spec().max_history();
    let is_full = max_history > 0 && history.records.len() >= max_history as usize;
    let limit = match helm_trims {
        // With any limit, helm lists the records once more.
        true if !is_full => Some(0),
        true => Some(retention::limit_for_helm(writer.run, history).await),
        false => None,
    };
    if is_full && limit.is_none_or(|limit| limit > max_history) {
        writer.may_exceed_history.set(true);
    }
    limit.map(|limit| format!("--history-max={limit}"))
}

/// With the flags that an install, an upgrade and a rollback share.
pub(super) async fn revision_command(
    writer: &Writer<'_>,
    verb: &[&str],
    is_server_side: bool,
    has_own_wait: bool,
) -> Result<Command> {
    let run = writer.run;
    let spec = run.spec();
    let is_v4 = run.workspace.helm.is_v4().await?;
    let mut command = run.workspace.helm.writing_command(&writer.access, verb, run.chart());
    if spec.waits() && !has_own_wait {
        command.arg(if is_v4 && waiting::is_legacy(run).await? { "--wait=legacy" } else { "--wait" });
        command.args(spec.wait_for_jobs.then_some("--wait-for-jobs"));
    }
    command.args((!spec.runs_chart_hooks()).then_some("--no-hooks"));
    if is_v4 && is_server_side {
        // Forcing is what lets an upgrade pass a field that someone edited by hand.
        command.args(["--server-side=true", "--force-conflicts"]);
    } else if is_v4 {
        command.arg("--server-side=false");
    }
    Ok(command)
}

/// Runs a helm that acts on a stored revision. Gives its failure; an `Err` is of the run around it.
pub(super) async fn run_on_stored(
    writer: &Writer<'_>,
    mut command: Command,
    reads: Reads,
    admitted: &Rc<Admitted>,
    new_revision: Option<u32>,
) -> Result<Option<Failure>> {
    let run = writer.run;
    let route = Route::new(writer, pauses::are_needed(admitted))?;
    route.expect(admitted.clone()).await?;
    let _discovery = DiscoveryCache::for_command(&mut command)?;
    let record_watch = RecordWatch::begin(writer, reads).await?;
    writer.has_changed.set(true);
    let finished = tokio::select! {
        failure = RecordWatch::keep(record_watch) => Err(failure),
        finished = route.helm.run(command, helm::backstop(run.spec().step_timeout())) => finished,
        never = writer.hook_logs.collect(run) => never,
        never = route.serve() => never,
    }?;
    if let Some(revision) = new_revision {
        forget_withheld_hooks(writer, &route, revision).await;
    }
    Ok((!finished.succeeded())
        .then(|| route.pauses.failure().unwrap_or_else(|| helm::classify(&finished, true))))
}
