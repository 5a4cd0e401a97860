//! Whether the real write may get another answer than its dry run, because of something earlier in the run.

use helm_job_api::HelmChartSpec;
use serde_json::Value;

use super::{
    Action, DryRunOutcome, Effect, Role, Terms,
    recreation::allocations,
    rejection::{Objection, Rejection},
};
use crate::{
    formats::manifest::{Document, each},
    repair::merge::Lists,
};

/// Kinds that decide what else is admitted.
const GATEKEEPERS: [&str; 13] = [
    "Namespace",
    "ResourceQuota",
    "LimitRange",
    "PriorityClass",
    "RuntimeClass",
    "StorageClass",
    "IngressClass",
    "MutatingWebhookConfiguration",
    "ValidatingWebhookConfiguration",
    "MutatingAdmissionPolicy",
    "MutatingAdmissionPolicyBinding",
    "ValidatingAdmissionPolicy",
    "ValidatingAdmissionPolicyBinding",
];

fn mentions(node: &Value, name: &str) -> bool {
    match node {
        Value::String(text) => text == name,
        Value::Array(items) => items.iter().any(|item| mentions(item, name)),
        Value::Object(fields) => fields.iter().any(|(key, child)| key != "metadata" && mentions(child, name)),
        _ => false,
    }
}

/// Whether two Services name the same node port or cluster IP.
fn shares_allocation(one: &Value, other: &Value) -> bool {
    let theirs = allocations(other);
    allocations(one).iter().any(|it| theirs.contains(it))
}

/// The hooks and the script that come before the release's objects, and so may clear their way.
struct Preparations {
    /// In lower case: the script, and each hook's pod that can reach the API server, with the ConfigMaps it names.
    programs: Vec<String>,
    /// The resources that the hooks' roles allow to delete.
    deletable: Vec<String>,
    has_hooks: bool,
}

impl Preparations {
    fn of(effects: &[Effect], terms: &Terms, spec: &HelmChartSpec) -> Self {
        let subjects = || effects.iter().map(|effect| &effect.subject);
        let hooks = subjects().filter(|subject| subject.role == Role::Hook).map(|hook| &hook.document);
        let early: Vec<_> =
            hooks.filter(|hook| hook.hook().runs_at(&terms.events).any(|event| event.is_early())).collect();
        let program = |pod: &&Document| {
            let spec = &pod.value()["spec"];
            let maps = subjects().filter(|it| it.id.kind == "ConfigMap" && mentions(spec, &it.id.name));
            let parts = maps.map(|map| &map.document.value()["data"]).chain([spec]);
            parts.map(Value::to_string).collect::<String>().to_lowercase()
        };
        let pods = early.iter().filter(|hook| ["Job", "Pod"].contains(&hook.kind()));
        let reaches_server = |text: &String| text.contains("serviceaccount") || text.contains("kubectl");
        let mut programs: Vec<_> = pods.map(program).filter(reaches_server).collect();
        let rules =
            early.iter().flat_map(|hook| each(&hook.value()["rules"])).filter(|_| !programs.is_empty());
        let deleting = rules.filter(|rule| each(&rule["verbs"]).any(|verb| verb == "delete"));
        let deletable = deleting
            .flat_map(|rule| each(&rule["resources"]))
            .filter_map(Value::as_str)
            .map(String::from)
            .collect();
        // In a real run, the script is over by now.
        let script = Some(&spec.pre_install).filter(|script| terms.is_preview && !script.is_empty());
        programs.extend(script.map(|script| script.to_lowercase()));
        Self { programs, deletable, has_hooks: !early.is_empty() }
    }

    fn mention(&self, words: &[&str]) -> bool {
        self.programs.iter().any(|text| words.iter().any(|word| text.contains(&word.to_lowercase())))
    }

    fn may_delete(&self, document: &Document) -> bool {
        let kind = document.kind().to_lowercase();
        let names_it = |text: &&String| text.contains(document.name()) || text.contains(&kind);
        self.programs.iter().filter(names_it).any(|text| text.contains("delete"))
            || self.deletable.iter().any(|resource| resource.strip_suffix('s') == Some(&kind))
    }
}

/// Whether something else in the run may change the server's mind.
fn may_pass(
    rejected: &Effect,
    rejection: &Rejection,
    effects: &[Effect],
    terms: &Terms,
    preparations: &Preparations,
) -> bool {
    let document = &rejected.subject.document;
    let is_custom = rejected.subject.lists() == Lists::Whole;
    // Helm deletes what a revision drops only after it has applied the rest.
    let comes_first = |other: &&Effect| !matches!(other.action, Action::Unchanged | Action::Delete);
    let mut others =
        effects.iter().filter(comes_first).filter(|other| other.subject.id != rejected.subject.id);
    let is_needed = |Effect { action, subject }: &Effect| {
        let name = subject.document.name();
        let is_new = *action == Action::Create;
        GATEKEEPERS.contains(&subject.document.kind())
            || rejection.line.contains(name) && (is_new || name != document.name())
            || is_new && mentions(document.value(), name)
    };
    match rejection.objection {
        Objection::Immutable => preparations.may_delete(document),
        Objection::Invalid | Objection::Schema => {
            terms.follows_dependencies
                || is_custom
                    && (terms.follows_changes || preparations.mention(&["crd", "CustomResourceDefinition"]))
        }
        // Helm needs the kind before it runs any hook.
        Objection::Unserved => {
            terms.is_preview && (terms.follows_changes || preparations.mention(&["kubectl", "helm"]))
        }
        Objection::Admission => {
            let lacks_something =
                ["not found", "not exist"].iter().any(|phrase| rejection.line.contains(phrase));
            // A release that has a policy of its own may change the policy's code or parameters.
            let has_policy = effects.iter().any(|other| {
                ["Admission", "Webhook"].iter().any(|word| other.subject.document.kind().contains(word))
            });
            let frees_it = |other: &Effect| {
                let old = &other.subject.document;
                other.action == Action::Delete
                    && old.kind() == document.kind()
                    && preparations.may_delete(old)
            };
            terms.follows_changes
                || has_policy
                || lacks_something && (preparations.has_hooks || !preparations.programs.is_empty())
                || others.any(is_needed)
                || effects.iter().any(frees_it)
        }
        Objection::Allocated => {
            let holds_it = |other: &&Effect| {
                other.subject.live.iter().any(|live| shares_allocation(live, document.value()))
            };
            let gives_it_up = |other: &Effect| !shares_allocation(&other.subject.wanted, document.value());
            let earlier = effects.iter().take_while(|other| other.subject.id != rejected.subject.id);
            terms.follows_changes
                || earlier.filter(comes_first).filter(holds_it).any(gives_it_up)
                || effects.iter().filter(holds_it).any(|other| {
                    other.subject.id != rejected.subject.id
                        && preparations.may_delete(&other.subject.document)
                })
                || !effects.iter().any(|other| holds_it(&other)) && preparations.may_delete(document)
        }
        Objection::Rights => {
            terms.is_preview || others.any(|other| other.subject.id.group == "rbac.authorization.k8s.io")
        }
    }
}

/// Turns each rejection that may rest on something else in the run into an open question.
pub(super) fn mark_uncertain(effects: &mut [Effect], terms: &Terms, spec: &HelmChartSpec) {
    let preparations = std::cell::OnceCell::new();
    for index in 0..effects.len() {
        let effect = &effects[index];
        let DryRunOutcome::Rejected(rejection) = &effect.subject.dry_run else { continue };
        let preparations = preparations.get_or_init(|| Preparations::of(effects, terms, spec));
        let is_deletion_or_recreation = matches!(effect.action, Action::Delete | Action::Replace);
        if !is_deletion_or_recreation && may_pass(effect, rejection, effects, terms, preparations) {
            effects[index].subject.dry_run = DryRunOutcome::Unknown(rejection.line.clone());
        }
    }
}
