//! `apply`, `uninstall` and `check` over the releases of one invocation, one after another.

use std::{
    cell::{Cell, RefCell},
    time::Instant,
};

use helm_job_api::{
    Outcome, Reason, Report,
    chart::DeletionPolicy,
    names::{API_VERSION, PIPELINE_STEP_LABEL},
    report::ReleaseInfo,
};

use crate::{
    Failure, Result,
    cluster::{ApiError, collection, labelled, object_path, with_token_of_job},
    commands::reporter::{Reporter, record_failure},
    formats::manifest::{each, text_at},
    input::Declaration,
    os::{stop, ui},
    release::{self, Done, Run},
    render::context::Context,
};

#[derive(Clone, Copy, PartialEq)]
pub enum Verb {
    Apply { force: bool },
    Uninstall,
    Check,
}

struct Batch<'a> {
    context: &'a Context,
    reporter: &'a Reporter,
    changed: bool,
    first_failure: Option<Outcome>,
}

/// A failure stops only the releases that depend on the failed one, or on uninstall, that it depends on.
pub async fn run(
    context: &Context,
    mut declarations: Vec<Declaration>,
    verb: Verb,
    reporter: &Reporter,
) -> Result<u8> {
    if verb == Verb::Uninstall {
        declarations.reverse();
    }
    let mut batch = Batch { context, reporter, changed: false, first_failure: None };
    let mut failed: Vec<&Declaration> = Vec::new();
    for declared in &declarations {
        let blocks = |other: &&&Declaration| match verb {
            Verb::Apply { .. } => declared.needs.contains(&other.key()),
            Verb::Uninstall => other.needs.contains(&declared.key()),
            Verb::Check => false,
        };
        let gate = match failed.iter().find(blocks) {
            Some(other) => Err(not_ready(declared, &other.key(), "did not succeed")),
            None if matches!(verb, Verb::Apply { .. }) => {
                outside_needs(context, declared, &declarations).await
            }
            None => Ok(()),
        };
        if !batch.act(declared, verb, gate).await {
            failed.push(declared);
        }
        if stop::check().is_err() && !failed.is_empty() {
            break;
        }
    }
    if verb != Verb::Check && failed.is_empty() {
        for removed in removed_steps(context, &declarations).await? {
            batch.act(&removed, Verb::Uninstall, Ok(())).await;
        }
    }
    Ok(batch
        .first_failure
        .map_or(Outcome::Succeeded, |outcome| if batch.changed { Outcome::Failed } else { outcome })
        .exit_code())
}

fn not_ready(declared: &Declaration, other: &str, state: &str) -> Failure {
    let message = format!("release `{}` was skipped, because `{other}` {state}", declared.release());
    Failure::new(Reason::DependencyNotReady, message, format!("see to `{other}`, then run this again"))
}

/// A dependency that is not in the files must be a Ready HelmChart, or a deployed release of that name.
async fn outside_needs(
    context: &Context,
    declared: &Declaration,
    declarations: &[Declaration],
) -> Result<()> {
    for need in declared
        .needs
        .iter()
        .filter(|need| !context.managed && declarations.iter().all(|other| other.key() != **need))
    {
        let cluster = context.cluster().await?;
        let (namespace, name) = need.split_once('/').unwrap_or_default();
        let is_ready = match cluster.get(&object_path(API_VERSION, "helmcharts", Some(namespace), name)).await
        {
            Ok(Some(chart)) => each(&chart["status"]["conditions"]).any(|condition| {
                condition["type"] == "Ready"
                    && condition["status"] == "True"
                    && condition["observedGeneration"] == chart["metadata"]["generation"]
            }),
            _ => {
                let query = labelled(&format!("owner=helm,status=deployed,name={name}"));
                !cluster
                    .list_metadata(&collection("v1", "secrets", Some(namespace)), &query)
                    .await?
                    .is_empty()
            }
        };
        if !is_ready {
            return Err(not_ready(declared, need, "is neither a Ready HelmChart nor a deployed release"));
        }
    }
    Ok(())
}

/// Releases that were installed as steps of these pipelines and are steps no longer, newest first.
pub(super) async fn removed_steps(
    context: &Context,
    declarations: &[Declaration],
) -> Result<Vec<Declaration>> {
    let mut found = Vec::new();
    let is_suspended = |pipeline: &String| {
        declarations.iter().any(|declared| {
            declared.pipeline.as_ref() == Some(pipeline) && declared.chart.spec.is_suspended()
        })
    };
    for pipeline in context.store.pipelines.iter().filter(|pipeline| !is_suspended(pipeline)) {
        let cluster = context.cluster().await?;
        let selector = format!(
            "owner=helm,status!=superseded,{PIPELINE_STEP_LABEL}={}",
            release::pipeline_label(pipeline)
        );
        let query = labelled(&selector);
        match cluster.list_metadata(&collection("v1", "secrets", None), &query).await {
            Err(ApiError { code: 403, .. }) => {
                let own = pipeline.split('/').next();
                for namespace in declarations
                    .iter()
                    .map(|declared| declared.chart.release_namespace())
                    .chain(own)
                    .collect::<std::collections::BTreeSet<_>>()
                {
                    found.extend(
                        cluster
                            .list_metadata(&collection("v1", "secrets", Some(namespace)), &query)
                            .await
                            .unwrap_or_default(),
                    );
                }
            }
            records => found.extend(records?),
        }
    }
    found.sort_by(|a, b| {
        text_at(b, "/metadata/creationTimestamp").cmp(text_at(a, "/metadata/creationTimestamp"))
    });
    let mut removed: Vec<Declaration> = Vec::new();
    for record in found {
        let mut declared = Declaration::default();
        let (namespace, name) =
            (text_at(&record, "/metadata/namespace"), text_at(&record, "/metadata/labels/name"));
        (declared.chart.metadata.namespace, declared.chart.metadata.name) =
            (Some(namespace.into()), Some(name.into()));
        if declarations.iter().chain(&removed).any(|other| other.release() == declared.release()) {
            continue;
        }
        // Only the newest record says whose the release is now.
        let history = release::History::load(context.cluster().await?, namespace, name).await?;
        if history.last().and_then(|last| last.label(PIPELINE_STEP_LABEL))
            == record["metadata"]["labels"][PIPELINE_STEP_LABEL].as_str()
        {
            removed.push(declared);
        }
    }
    Ok(removed)
}

impl Batch<'_> {
    /// Acts on one release and reports it. Gives whether that succeeded.
    async fn act(&mut self, declared: &Declaration, verb: Verb, gate: Result<()>) -> bool {
        let (started, changed) = (Instant::now(), Cell::new(false));
        let report = RefCell::new(Report::new(Reason::Done, ""));
        let (name, namespace) =
            (declared.chart.release_name().into(), declared.chart.release_namespace().into());
        report.borrow_mut().release = Some(ReleaseInfo { name, namespace, revision: 0 });
        let result = async {
            let (spec, release) = (&declared.chart.spec, declared.release());
            match verb {
                _ if self.context.managed => {}
                Verb::Uninstall if spec.deletion_policy == Some(DeletionPolicy::Orphan) => {
                    return Ok(Done(
                        Reason::Unchanged,
                        format!("release `{release}` is left installed, as deletionPolicy Orphan asks"),
                    ));
                }
                Verb::Apply { .. } | Verb::Check if spec.is_suspended() => {
                    return Ok(Done(Reason::Suspended, format!("release `{release}` is suspended")));
                }
                _ => {}
            }
            gate.and(stop::check())?;
            let run = Run::new(self.context, declared, &report, &changed).await?;
            let result = match verb {
                Verb::Apply { force } => release::apply(&run, force).await,
                Verb::Uninstall => release::uninstall(&run).await,
                Verb::Check => release::check(&run).await,
            };
            match result {
                // The operator would otherwise stall for good.
                Err(failure) if self.context.managed => Err(run.cluster.confirm_forbidden(failure).await),
                other => other,
            }
        };
        let result = match Box::pin(result).await {
            Err(failure) if self.context.managed => Err(with_token_of_job(failure)),
            other => other,
        };
        let mut report = report.into_inner();
        report.duration_ms = started.elapsed().as_millis() as u64;
        match &result {
            Ok(Done(reason, message)) => {
                ui::note(message);
                (report.reason, report.message) = (*reason, message.clone());
            }
            Err(failure) => {
                ui::error(failure);
                record_failure(&mut report, failure, changed.get());
                self.first_failure.get_or_insert(report.outcome);
            }
        }
        self.changed |= changed.get();
        self.reporter.deliver(report);
        result.is_ok()
    }
}
