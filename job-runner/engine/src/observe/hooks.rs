//! What only a hook needs looked at: whether it is at work, what an earlier attempt made of it, and whether
//! it is another release's.

use std::collections::HashSet;

use job_runner_core::{
    Result,
    address::Collection,
    plan::effects::{Intent, Operation, Owner, Role, Subject, marks},
    record::{self, Phase},
};
use k8s_openapi::api::core::v1::Secret;
use serde_json::Value;

use super::subjects::Known;
use crate::{cluster::labelled, diagnose, history, run::ReleaseRun};

/// A Secret or ConfigMap with the data that the user has corrected since it was made. A value that two renders
/// disagree on is generated, and an empty one is for a Job to fill in; both stay.
fn with_corrections(live: &Value, wanted: &Value, again: &Value) -> Value {
    let mut corrected = live.clone();
    for section in marks::DATA_SECTIONS {
        for (key, value) in wanted[section].as_object().into_iter().flatten() {
            if live[section][key].is_null() || again[section][key] == *value && *value != "" {
                corrected[section][key] = value.clone();
            }
        }
    }
    corrected
}

/// Helm goes on when it cannot record that a hook has begun. Then only the data shows which revision made it.
fn has_data_of(live: &Value, stored: &Value) -> bool {
    marks::DATA_SECTIONS.iter().any(|it| !stored[it].is_null()) && marks::has_same_data(live, stored)
}

pub async fn inspect(
    run: &ReleaseRun<'_>,
    intent: &Intent<'_>,
    known: &Known,
    live: &Value,
    hook: &mut Subject,
) {
    hook.is_at_work = diagnose::is_at_work(run.target, live).await;
    // A hook that a retry has kept is in no later record.
    let was_kept = marks::kept_by(live) == Some(run.name());
    let has_run = intent.terms.follows_all_hooks
        || was_kept
        || known.of(hook).is_some_and(|mention| {
            mention.has_run_in_failure || mention.unrun_in_failure.iter().any(|it| has_data_of(live, it))
        });
    let outlasted_uninstall =
        was_kept && intent.terms.operation == Operation::Install && hook.document.is(("", "Secret"));
    if intent.terms.is_retry && has_run || outlasted_uninstall {
        // The record may be from before its end, so the object tells.
        hook.attempt = if diagnose::has_done_its_work(live) { Phase::Succeeded } else { Phase::Unsuccessful };
        let again = intent.hooks_again.iter().find(|other| other.id(run.namespace()) == hook.id);
        let again = again.map(marks::as_stored);
        hook.is_generated = again.as_ref().is_none_or(|again| !marks::has_same_data(again, &hook.wanted));
        hook.after = Some(with_corrections(live, &hook.wanted, &again.unwrap_or_default()).into());
    }
}

/// Helm does not mark hooks, so one that our records do not know is looked for in the namespace's other records.
/// A Job or pod holds nothing once it has finished, and releases of one chart often share its name.
pub async fn find_owners(run: &ReleaseRun<'_>, known: &Known, subjects: &mut [Subject]) -> Result<()> {
    let is_in_question = |subject: &&mut Subject| {
        subject.role == Role::Hook
            && subject.was_made_as_hook
            && !known.of(subject).is_some_and(|mention| mention.is_hook)
            && !subject.document.holds_other_objects()
            && !["Job", "Pod"].contains(&subject.document.kind())
    };
    let mut hooks: Vec<_> = subjects.iter_mut().filter(is_in_question).collect();
    if hooks.is_empty() {
        return Ok(());
    }
    let others = labelled(&format!("owner=helm,name!={},status notin (superseded,uninstalled)", run.name()));
    let claim = |secret: Secret| {
        let Some(release) = secret.metadata.labels.as_ref().and_then(|labels| labels.get("name")) else {
            return;
        };
        let theirs =
            record::hooks_named(&secret, &Vec::from_iter(hooks.iter().map(|hook| hook.document.name())));
        let theirs: HashSet<_> = theirs.iter().map(|hook| hook.id(run.namespace())).collect();
        for hook in &mut hooks {
            let is_kept_by_them = hook.live_head().and_then(marks::kept_by) == Some(release);
            if is_kept_by_them || theirs.contains(&hook.document.id(run.namespace())) {
                hook.owner = Owner::Release(format!("{}/{release}", run.namespace()));
            }
        }
    };
    run.target
        .visit(&Collection::of::<Secret>(Some(run.namespace())), others.limit(history::PAGE_SIZE), claim)
        .await?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use job_runner_core::testing::parse;

    use super::*;

    #[test]
    fn a_retry_takes_corrected_values_and_keeps_generated_ones() {
        let live = parse("data: {password: first, host: wrong, filled: by-a-job}");
        let wanted = parse("data: {password: second, host: right, filled: '', added: random}");
        let again = parse("data: {password: third, host: right, filled: '', added: other}");
        let expected = parse("data: {password: first, host: right, filled: by-a-job, added: random}");
        assert_eq!(with_corrections(&live, &wanted, &again), expected);
    }
}
