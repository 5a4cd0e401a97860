//! Which objects an intent concerns, and what the release's records say of each.

use std::collections::{HashMap, HashSet};

use helm_job_api::names::CRD_SOURCE_ANNOTATION;
use job_runner_core::{
    Result,
    api_error::ApiError,
    formats::{
        manifest::{Document, Event, ObjectId, annotation, set_metadata},
        packed::Packed,
    },
    plan::effects::{DryRunOutcome, Intent, Operation, Role, Subject, marks},
    record::{Past, Phase, Revision, Status, is_local},
};
use serde_json::Value;

use crate::run::ReleaseRun;

/// What the revisions in effect say of one object.
#[derive(Default)]
pub struct Mention {
    base: Option<Packed>,
    others: Vec<Packed>,
    /// It is an object of a revision that helm applied in full.
    was_applied: bool,
    /// A foreign record has it.
    pub is_in_untrusted_record: bool,
    pub is_hook: bool,
    has_run: bool,
    pub has_run_in_failure: bool,
    /// The hook as failed revisions have it that do not say it ran.
    pub unrun_in_failure: Vec<Value>,
}

#[derive(Default)]
pub struct Known {
    mentions: HashMap<ObjectId, Mention>,
}

impl Known {
    pub fn of(&self, subject: &Subject) -> Option<&Mention> {
        self.mentions.get(&subject.id)
    }

    /// Whether a live object that has no release's marks is this release's.
    pub fn is_own(&self, run: &ReleaseRun<'_>, past: &Past, subject: &Subject, live: &Value) -> bool {
        let document = &subject.document;
        let by_records = self.of(subject).is_some_and(|it| {
            it.was_applied
                || it.has_run
                || it.is_hook && subject.was_made_as_hook && !subject.is_from_untrusted_record
        });
        let came_from_own_folder = || {
            annotation(live, CRD_SOURCE_ANNOTATION) == Some(&run.declared.release())
                || past
                    .revisions()
                    .filter(|revision| !revision.is_foreign)
                    .any(|revision| revision.body.folder_crds().iter().any(|name| name == document.name()))
        };
        match subject.role {
            Role::Definition => true,
            // Hooks outlive an uninstall. Whether another release has it is asked next.
            Role::Hook if subject.was_made_as_hook => true,
            _ => {
                by_records
                    || document.is_namespace() && document.name() == run.namespace()
                    || document.is_crd() && came_from_own_folder()
            }
        }
    }
}

/// An identity that does not depend on a namespace that the server ignores.
pub async fn id_in_cluster(run: &ReleaseRun<'_>, document: &Document) -> Result<ObjectId, ApiError> {
    let mut id = document.id(run.namespace());
    let resource = run.target.resource(document.api_version(), document.kind()).await?;
    if resource.is_some_and(|resource| !resource.namespaced) {
        id.namespace.clear();
    }
    Ok(id)
}

async fn locate(run: &ReleaseRun<'_>, document: Document, role: Role) -> Result<Subject, ApiError> {
    let id = id_in_cluster(run, &document).await?;
    Ok(Subject {
        address: run.target.address_of(&document, run.namespace()).await?,
        ..Subject::new(document, id, role)
    })
}

async fn locate_stored(run: &ReleaseRun<'_>, stored: &Document, role: Role) -> Result<Subject> {
    let mut document = stored.clone();
    run.target.move_to_served_version(&mut document).await?;
    Ok(locate(run, document, role).await?)
}

/// Reads the revisions, and gives a subject for each of their objects and unfinished hooks, newest first.
async fn recall(run: &ReleaseRun<'_>, intent: &Intent<'_>, known: &mut Known) -> Result<Vec<Subject>> {
    let mut subjects = Vec::new();
    // A record may have been sealed for its labels alone, so it claims no unmarked object of others.
    let is_proof = |subject: &Subject, is_from_untrusted_record: bool| {
        !is_from_untrusted_record
            && (run.record_trust.is_none() || is_local(&subject.document, run.namespace()))
    };
    let is_listed = |own: &Revision| intent.past.revisions().any(|other| other.record == own.record);
    let bygone = intent.past.last_own.iter().filter(|own| !is_listed(own)).map(|own| (own, true));
    for (revision, is_from_untrusted_record) in
        bygone.chain(intent.past.revisions().map(|it| (it, it.is_foreign)))
    {
        let is_base = intent.past.base.as_ref().is_some_and(|base| base.record == revision.record);
        let has_worked = matches!(revision.record.status, Status::Deployed | Status::Superseded);
        let mut own = Vec::new();
        for stored in &revision.objects {
            let subject =
                locate_stored(run, stored, if is_base { Role::Dropped } else { Role::Leftover }).await?;
            let (mention, object) = (
                known.mentions.entry(subject.id.clone()).or_default(),
                Packed::new(marks::as_stored(stored)),
            );
            mention.was_applied |= has_worked && is_proof(&subject, is_from_untrusted_record);
            mention.is_in_untrusted_record |= revision.is_foreign;
            if is_base {
                mention.base = Some(object)
            } else {
                mention.others.push(object)
            }
            own.push(Subject { is_from_untrusted_record, ..subject });
        }
        for hook in &revision.hooks {
            let subject = locate(run, hook.document.clone(), Role::EarlierHook).await?;
            let mention = known.mentions.entry(subject.id.clone()).or_default();
            mention.is_hook = true;
            mention.has_run |= hook.phase == Phase::Succeeded && is_proof(&subject, is_from_untrusted_record);
            mention.has_run_in_failure |= !has_worked && hook.phase != Phase::NotRun;
            if !has_worked && hook.phase == Phase::NotRun && !revision.is_foreign {
                mention.unrun_in_failure.push(marks::as_stored(&hook.document));
            }
            // For when it becomes an ordinary object, and must lose what it had as a hook.
            mention
                .others
                .extend((!revision.is_foreign).then(|| Packed::new(marks::as_stored(&hook.document))));
            let is_awaited = intent.terms.is_retry
                && run.spec().runs_chart_hooks()
                && hook.document.hook().events != [Event::Test];
            own.extend((is_awaited && !has_worked && hook.phase == Phase::Unsuccessful).then_some(subject));
        }
        subjects.splice(0..0, own);
    }
    Ok(subjects)
}

async fn wanted_object(run: &ReleaseRun<'_>, intent: &Intent<'_>, mut document: Document) -> Result<Subject> {
    let operation = intent.terms.operation;
    if document.holds_other_objects() && matches!(operation, Operation::Install | Operation::Upgrade) {
        document.keep();
    }
    let unjudged = |cause: String| {
        let id = document.id(run.namespace());
        Ok(Subject {
            dry_run: DryRunOutcome::Unknown(cause),
            live: Some(Packed::default()),
            ..Subject::new(document.clone(), id, Role::Object)
        })
    };
    let mut subject = match locate(run, document.clone(), Role::Object).await {
        Err(ApiError { code: 500.., message, .. }) if operation == Operation::Correct => unjudged(message),
        Ok(_) if operation == Operation::Correct && document.name().is_empty() => {
            unjudged("its name is generated".into())
        }
        Ok(Subject { address: None, .. })
            if operation == Operation::Correct
                && run.target.move_to_served_version(&mut document.clone()).await? =>
        {
            unjudged(format!("the cluster no longer serves {}", document.api_version()))
        }
        located => located,
    }?;
    let mut wanted = marks::as_stored(&document);
    marks::mark(&mut wanted, run.namespace(), run.name());
    subject.wanted = Packed::new(wanted);
    Ok(Subject { is_server_side: intent.terms.is_server_side, ..subject })
}

async fn wanted_definition(run: &ReleaseRun<'_>, mut document: Document) -> Result<Subject> {
    if document.is_crd() {
        // The last revision may have had it as a template, which helm now drops.
        document.keep();
    }
    let mut wanted = marks::as_stored(&document);
    if document.is_crd() {
        set_metadata(&mut wanted, "annotations", CRD_SOURCE_ANNOTATION, &run.declared.release());
    }
    Ok(Subject {
        wanted: Packed::new(wanted),
        is_server_side: true,
        ..locate(run, document, Role::Definition).await?
    })
}

pub async fn list(run: &ReleaseRun<'_>, intent: &Intent<'_>) -> Result<(Vec<Subject>, Known)> {
    let (mut known, mut subjects) = (Known::default(), Vec::new());
    // A check compares with one revision, and deletes nothing.
    let earlier = if intent.terms.operation == Operation::Correct {
        Vec::new()
    } else {
        recall(run, intent, &mut known).await?
    };
    for document in &intent.objects {
        let mut subject = wanted_object(run, intent, document.clone()).await?;
        let mention = known.mentions.entry(subject.id.clone()).or_default();
        mention.was_applied |= matches!(intent.terms.operation, Operation::Correct | Operation::Rollback);
        (subject.base, subject.others) = (mention.base.take(), std::mem::take(&mut mention.others));
        subjects.push(subject);
    }
    let staying: HashSet<_> = subjects.iter().map(|subject| subject.id.clone()).collect();
    // Where subcharts bring the same CRD, the first counts, and a template wins over crds/.
    let (mut made_early, mut running) = (HashSet::new(), HashSet::new());
    for document in &intent.definitions {
        let subject = wanted_definition(run, document.clone()).await?;
        if !staying.contains(&subject.id) && made_early.insert(subject.id.clone()) {
            subjects.push(subject);
        }
    }
    for document in &intent.hooks {
        let events: Vec<_> = document.hook().runs_at(&intent.terms.events).collect();
        let subject =
            locate(run, document.clone(), if events.is_empty() { Role::IdleHook } else { Role::Hook })
                .await?;
        made_early.extend(events.iter().any(|event| event.is_early()).then(|| subject.id.clone()));
        running.extend((!events.is_empty()).then(|| subject.id.clone()));
        let others = known.of(&subject).map(|mention| mention.others.clone()).unwrap_or_default();
        subjects.push(Subject {
            wanted: Packed::new(marks::as_stored(document)),
            others,
            is_server_side: true,
            ..subject
        });
    }
    let (mut dropped, mut awaited) = (staying, running);
    for subject in earlier.into_iter().filter(|_| intent.terms.operation != Operation::Test) {
        let seen = if subject.role == Role::EarlierHook { &mut awaited } else { &mut dropped };
        if seen.insert(subject.id.clone()) {
            // An uninstall deletes what its hooks have used, too.
            let has_new_role =
                made_early.contains(&subject.id) && intent.terms.operation != Operation::Uninstall;
            subjects.push(Subject { has_new_role, ..subject });
        }
    }
    Ok((subjects, known))
}
