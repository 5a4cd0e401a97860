//! Whether an effect may go ahead. Pure, so that every rule is one row of a table test.

use helm_job_api::HelmChartSpec;
use serde_json::Value;

use crate::{
    plan::effects::{
        Action, DryRunOutcome, Effect, Operation, Owner, Role, ServedSchema, Subject, Terms, claims, marks,
        rejection::{Objection, Rejection},
    },
    record::Phase,
};

#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    Allow,
    /// A hook that we apply in place, and that helm is kept from running, as it would delete it.
    InPlace,
    /// The object stays as it is, and the rest goes on.
    Keep(Keep),
    /// Nothing goes on until this hook has finished.
    Wait,
    Refuse(Refusal),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Keep {
    /// A CRD or a Namespace.
    HoldsObjects,
    /// A claim, a volume, or a Secret that one needs.
    HoldsData,
    /// By `helm.sh/resource-policy`.
    Asked,
    Foreign,
    /// It is still the chart's, as a hook or in crds/.
    NewRole,
    /// A hook that an earlier attempt made, with what was generated for it.
    AlreadyMade,
    NoRights,
    Unserved,
    /// Drift that cannot be corrected.
    Uncorrectable(Refusal),
}

/// In the order in which they are reported.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Refusal {
    /// A CRD that this account may not apply, and whose kind is not served, or with less than its schema.
    MissingCrd,
    UnsafeCrd,
    ForeignObject,
    ForeignHook,
    ForeignExport,
    /// Claims would go that this account cannot see, and so cannot keep.
    HiddenClaims,
    Forbidden,
    Immutable,
    Unserved,
    Rejected,
}

fn may_delete_data(Effect { subject, .. }: &Effect, terms: &Terms, spec: &HelmChartSpec) -> bool {
    match (terms.operation, subject.role) {
        (Operation::Uninstall, Role::Hook)
            if subject.document.hook().is_transient && subject.was_made_as_hook =>
        {
            true
        }
        _ if terms.keeps_data(spec) => false,
        (Operation::Uninstall, Role::Dropped | Role::Dependent | Role::Hook) => true,
        // What a failed attempt made is not something that the chart dropped.
        (_, Role::Hook) if terms.operation == Operation::Install || subject.attempt != Phase::NotRun => false,
        (Operation::Test | Operation::Correct, _) => false,
        _ => spec.prune_volumes,
    }
}

fn rejected(subject: &Subject) -> Option<Refusal> {
    let DryRunOutcome::Rejected(Rejection { objection, .. }) = &subject.dry_run else { return None };
    Some(match objection {
        Objection::Immutable => Refusal::Immutable,
        Objection::Rights => Refusal::Forbidden,
        Objection::Unserved => Refusal::Unserved,
        Objection::Invalid | Objection::Schema | Objection::Admission | Objection::Allocated => {
            Refusal::Rejected
        }
    })
}

fn on_deletion(effect: &Effect, terms: &Terms, spec: &HelmChartSpec) -> Verdict {
    let (subject, document) = (&effect.subject, &effect.subject.document);
    let keep = match () {
        () if subject.address.is_none() => Keep::Unserved,
        () if subject.owner != Owner::Own => Keep::Foreign,
        () if document.holds_other_objects() => Keep::HoldsObjects,
        () if subject.is_needed_by_data => Keep::HoldsData,
        () if subject.role != Role::Dependent && subject.asks_to_be_kept(terms.operation) => Keep::Asked,
        () if document.holds_data() && !may_delete_data(effect, terms, spec) => Keep::HoldsData,
        () if subject.has_new_role => Keep::NewRole,
        () if subject.is_denied && terms.operation != Operation::Uninstall => Keep::NoRights,
        () => return rejected(subject).map_or(Verdict::Allow, Verdict::Refuse),
    };
    Verdict::Keep(keep)
}

/// The rules for a CRD, whatever its role.
fn on_crd(subject: &Subject, spec: &HelmChartSpec) -> Option<Verdict> {
    match subject.dry_run {
        _ if matches!(subject.served_schema, ServedSchema::Lacks(_)) => {
            Some(Verdict::Refuse(Refusal::MissingCrd))
        }
        DryRunOutcome::Unchanged if subject.is_denied => Some(Verdict::Keep(Keep::NoRights)),
        _ if subject.is_denied => Some(Verdict::Refuse(Refusal::MissingCrd)),
        _ if !subject.losses.is_empty() && !spec.crds.allow_unsafe => {
            Some(Verdict::Refuse(Refusal::UnsafeCrd))
        }
        _ => None,
    }
}

fn on_hook(effect: &Effect, terms: &Terms, spec: &HelmChartSpec) -> Verdict {
    let (subject, document, policy) =
        (&effect.subject, &effect.subject.document, effect.subject.document.hook());
    if document.holds_other_objects() {
        return match subject.owner {
            Owner::Release(_) => Verdict::Keep(Keep::Foreign),
            _ => on_crd(subject, spec).filter(|_| document.is_crd()).unwrap_or(Verdict::InPlace),
        };
    }
    // After a passing failure the first render is used again, so what it generated is as rendered.
    let is_as_rendered = |kept: &Value| marks::has_same_data(kept, &subject.wanted) && !subject.is_generated;
    let may_be_generated = document.is_secret_or_config_map()
        && !policy.is_transient
        && !subject.after.as_deref().is_some_and(is_as_rendered);
    match (effect.action, &subject.owner) {
        // The second time, helm would replace what it made the first.
        (Action::Create, _)
            if document.holds_data() && !policy.is_transient && policy.runs_at(&terms.events).count() > 1 =>
        {
            Verdict::InPlace
        }
        (Action::Create, _) => Verdict::Allow,
        (_, Owner::Release(_)) => Verdict::Refuse(Refusal::ForeignHook),
        (_, Owner::Stranger(_)) if !spec.adopt => Verdict::Refuse(Refusal::ForeignHook),
        (Action::Replace, _) if subject.is_at_work => Verdict::Wait,
        // It cannot be kept, and the release would be left without it.
        _ if subject.is_being_deleted() => Verdict::Allow,
        _ if document.holds_data() && !may_delete_data(effect, terms, spec) => Verdict::Keep(Keep::HoldsData),
        _ if subject.is_needed_by_data && terms.operation == Operation::Uninstall && !policy.is_transient => {
            Verdict::Keep(Keep::HoldsData)
        }
        _ if subject.attempt == Phase::Succeeded && may_be_generated => Verdict::Keep(Keep::AlreadyMade),
        (Action::Update, _)
            if subject.attempt == Phase::Succeeded && terms.operation == Operation::Install =>
        {
            Verdict::Keep(Keep::AlreadyMade)
        }
        _ => Verdict::Allow,
    }
}

fn on_write(Effect { action, subject }: &Effect, terms: &Terms, spec: &HelmChartSpec) -> Verdict {
    let is_others = matches!(subject.owner, Owner::Release(_));
    match subject.role {
        Role::Export if subject.owner != Owner::Own => return Verdict::Refuse(Refusal::ForeignExport),
        Role::Definition if subject.address.is_none() => return Verdict::Keep(Keep::Unserved),
        Role::Definition if subject.is_denied && !subject.document.is_crd() => {
            return Verdict::Keep(Keep::NoRights);
        }
        Role::Definition if is_others && !spec.adopt => return Verdict::Keep(Keep::Foreign),
        Role::Object if is_others && terms.operation == Operation::Correct => {
            return Verdict::Keep(Keep::Foreign);
        }
        _ => {}
    }
    let of_crd = on_crd(subject, spec).filter(|_| subject.document.is_crd());
    of_crd.unwrap_or_else(|| match action {
        // Taking an object over is asked for; deleting another release's never is.
        _ if subject.owner != Owner::Own && !spec.adopt || is_others && *action == Action::Replace => {
            Verdict::Refuse(Refusal::ForeignObject)
        }
        Action::Replace | Action::Unchanged => Verdict::Allow,
        _ => rejected(subject).map_or(Verdict::Allow, Verdict::Refuse),
    })
}

pub(super) fn judge(effect: &Effect, terms: &Terms, spec: &HelmChartSpec) -> Verdict {
    let subject = &effect.subject;
    let verdict = match (subject.role, effect.action) {
        (Role::EarlierHook, _) if subject.is_at_work => Verdict::Wait,
        (Role::Hook, _) => on_hook(effect, terms, spec),
        (_, Action::Delete) => on_deletion(effect, terms, spec),
        (_, Action::Unchanged) if !subject.is_denied => Verdict::Allow,
        _ => on_write(effect, terms, spec),
    };
    let loses_hidden_claims = subject.has_hidden_claims
        && claims::takes_claims_along(effect, terms.operation)
        && !may_delete_data(effect, terms, spec);
    let verdict = if verdict == Verdict::Allow && loses_hidden_claims {
        Verdict::Refuse(Refusal::HiddenClaims)
    } else {
        verdict
    };
    match verdict {
        // One object must not keep the others from being put back.
        Verdict::Refuse(refusal) if terms.operation == Operation::Correct => {
            Verdict::Keep(Keep::Uncorrectable(refusal))
        }
        other => other,
    }
}
