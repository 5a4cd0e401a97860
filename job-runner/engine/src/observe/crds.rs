//! What only a CRD needs looked at: the right to write it, and whether its change could lose data.

use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

use helm_job_api::{Reason, chart::CrdPolicy};
use job_runner_core::{
    Failure, Result,
    api_error::ApiError,
    formats::manifest::{each, text_at},
    plan::effects::{
        DryRunOutcome, Operation, Owner, Role, ServedSchema, Subject, Terms, crd_safety as safety,
        crd_schema, marks,
        rejection::{Objection, Rejection},
    },
};
use serde_json::Value;

use super::dry_run::{self, ChangingKinds, KindChange};
use crate::{cluster::for_all_sized, run::ReleaseRun};

const GROUP: &str = "apiextensions.k8s.io";
const PLURAL: &str = "customresourcedefinitions";
/// After someone has changed a CRD.
const PUBLISHED_WITHIN: Duration = Duration::from_secs(2);

async fn compare_with_published(run: &ReleaseRun<'_>, crd: &Value) -> ServedSchema {
    let mut found = ServedSchema::Sufficient;
    for version in each(&crd["spec"]["versions"]).filter(|version| version["served"] == true) {
        let Ok(published) = run.target.open_api(text_at(crd, "/spec/group"), text_at(version, "/name")).await
        else {
            return ServedSchema::Unknown;
        };
        if let Some(gap) = crd_schema::gap(crd, version, &published) {
            return ServedSchema::Lacks(gap);
        }
        if crd_schema::has_other_rules(crd, version, &published) {
            found = ServedSchema::Unknown;
        }
    }
    found
}

/// Every account may read the schemas that the API server publishes, also of a CRD that it may not.
async fn served_schema(run: &ReleaseRun<'_>, crd: &Value) -> Result<ServedSchema> {
    let started = Instant::now();
    loop {
        let found = compare_with_published(run, crd).await;
        if !matches!(found, ServedSchema::Lacks(_)) || started.elapsed() > PUBLISHED_WITHIN {
            return Ok(found);
        }
        run.cancellation().pause(PUBLISHED_WITHIN / 4).await?;
    }
}

/// How changing `live` to `new` could lose data. A rollback takes the release's own objects back too.
async fn losses(
    run: &ReleaseRun<'_>,
    operation: Operation,
    live: &Value,
    new: &Value,
) -> Result<Vec<String>> {
    let dropped = safety::dropped_versions(live, new);
    let mut problems: Vec<_> = dropped
        .iter()
        .map(|version| format!("it drops version {version}, in which objects may be stored"))
        .collect();
    let scopes = [live, new].map(|crd| text_at(crd, "/spec/scope"));
    if scopes[0] != scopes[1] {
        problems.push(format!("it changes scope from {} to {}", scopes[0], scopes[1]));
    }
    for narrowing in safety::narrowings(live, new) {
        let mut reported = BTreeSet::new();
        let check = |object: Value| {
            if operation == Operation::Rollback && marks::release_of(&object) == Some(run.declared.release())
            {
                return;
            }
            let mut pruned = BTreeSet::new();
            safety::pruned_fields(&object, narrowing.schema, "", &mut pruned);
            let name =
                format!("{}/{}", text_at(&object, "/metadata/namespace"), text_at(&object, "/metadata/name"));
            let fresh = pruned.into_iter().filter(|field| reported.insert(field.clone()));
            problems.extend(fresh.map(|field| {
                format!("it removes {}, which `{}` uses", &field[1..], name.trim_start_matches('/'))
            }));
        };
        match run
            .target
            .visit(&safety::instances(live, narrowing.version, None), Default::default(), check)
            .await
        {
            Err(ApiError { code: 403, .. }) => {
                let fields: Vec<_> = narrowing.removed.iter().map(|field| &field[1..]).collect();
                problems.push(format!(
                    "it removes {}, and this account may not list the objects to see if they use that",
                    fields.join(", ")
                ));
            }
            other => drop(other?),
        }
    }
    problems.dedup();
    Ok(problems)
}

/// Gives whether the CRD will be created or changed.
async fn inspect_one(
    run: &ReleaseRun<'_>,
    terms: &Terms,
    may_write_all: bool,
    crd: &mut Subject,
) -> Result<bool> {
    let (document, spec) = (&crd.document, run.spec());
    if matches!(crd.dry_run, DryRunOutcome::Unknown(_)) {
        return Ok(false);
    }
    if document.api_version() != format!("{GROUP}/v1") || document.name().is_empty() {
        let message =
            format!("{document} has no name, or is not of {GROUP}/v1, the only version that clusters serve");
        return Err(Failure::new(Reason::RenderFailed, message, "use a newer version of the chart"));
    }
    crd.is_denied |= !may_write_all && !run.target.may("patch", GROUP, PLURAL, document.name()).await?;
    if crd.is_denied {
        crd.dry_run = if run.target.serves_kind_of(&crd.wanted).await? {
            DryRunOutcome::Unchanged
        } else {
            DryRunOutcome::Changed
        };
        let is_left = crd.role == Role::Definition && spec.crds.policy == CrdPolicy::Create;
        let is_rendered = matches!(terms.operation, Operation::Install | Operation::Upgrade);
        if crd.dry_run == DryRunOutcome::Unchanged && is_rendered && !is_left {
            crd.served_schema = served_schema(run, &crd.wanted).await?;
        }
        return Ok(false);
    }
    let is_left = spec.crds.policy == CrdPolicy::Create || crd.owner != Owner::Own && !spec.adopt;
    if crd.role == Role::Definition && crd.live.is_some() && is_left {
        return Ok(false);
    }
    // We apply it ourselves, and only what the manifest has.
    (crd.is_server_side, crd.base, crd.others) = (true, None, Vec::new());
    if let Some(live) = crd.live.as_ref().filter(|_| !spec.crds.allow_unsafe) {
        crd.losses = losses(run, terms.operation, live, &crd.wanted).await?;
    }
    // The server takes that only once the objects are migrated, which the writer does.
    let retires_versions =
        crd.live.iter().any(|live| !safety::dropped_versions(live, &crd.wanted).is_empty());
    dry_run::of_write(run, terms, !retires_versions, crd).await?;
    if retires_versions && let Some(line) = run.target.lack_of_right_to_migrate(&crd.wanted).await? {
        crd.dry_run = DryRunOutcome::Rejected(Rejection { objection: Objection::Rights, line });
    }
    Ok(crd.dry_run != DryRunOutcome::Unchanged)
}

pub async fn inspect(run: &ReleaseRun<'_>, terms: &Terms, subjects: &mut [Subject]) -> Result<ChangingKinds> {
    let is_written = |subject: &&mut Subject| {
        subject.document.is_crd() && matches!(subject.role, Role::Object | Role::Definition | Role::Hook)
    };
    let crds: Vec<_> = subjects.iter_mut().filter(is_written).collect();
    let may_write_all = !crds.is_empty() && run.target.may("patch", GROUP, PLURAL, "").await?;
    let changing_kind = async |crd: &mut Subject| {
        let changes = inspect_one(run, terms, may_write_all, crd).await?;
        let [group, kind] =
            ["/spec/group", "/spec/names/kind"].map(|pointer| text_at(&crd.wanted, pointer).to_owned());
        let keeps_rules = crd.live.iter().any(|live| safety::keeps_transition_rules(live, &crd.wanted));
        let change = if keeps_rules { KindChange::KeepsTransitionRules } else { KindChange::Other };
        crd.pack();
        Result::<_>::Ok(changes.then_some(((group, kind), change)))
    };
    Ok(for_all_sized(crds, |crd| crd.document.size(), changing_kind).await?.into_iter().flatten().collect())
}
