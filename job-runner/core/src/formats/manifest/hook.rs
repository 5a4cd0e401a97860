//! A hook's annotations, read as helm reads them.

use serde_json::Value;

use super::{HOOK_ANNOTATION, annotation};

#[derive(Clone, Copy, Debug, PartialEq, strum::EnumString)]
#[strum(serialize_all = "kebab-case", ascii_case_insensitive)]
pub enum Event {
    PreInstall,
    PostInstall,
    PreUpgrade,
    PostUpgrade,
    PreRollback,
    PostRollback,
    PreDelete,
    PostDelete,
    #[strum(serialize = "test", serialize = "test-success")]
    Test,
}

impl Event {
    /// Whether its hooks run before helm touches the release's objects.
    pub fn is_early(self) -> bool {
        matches!(self, Self::PreInstall | Self::PreUpgrade | Self::PreRollback | Self::PreDelete)
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Hook {
    /// Empty if helm does not know one of them, as it then ignores the document.
    pub events: Vec<Event>,
    /// Helm deletes whatever has the hook's name before it makes the hook.
    pub replaces: bool,
    /// Helm deletes the hook once it has succeeded.
    pub is_transient: bool,
}

impl Hook {
    pub(super) fn of(object: &Value) -> Self {
        let events = annotation(object, HOOK_ANNOTATION).unwrap_or_default().split(',');
        let policies = annotation(object, "helm.sh/hook-delete-policy").unwrap_or("before-hook-creation");
        let has = |wanted: &str| policies.split(',').any(|policy| policy.trim().eq_ignore_ascii_case(wanted));
        Self {
            events: events.map(|event| event.trim().parse()).collect::<Result<_, _>>().unwrap_or_default(),
            replaces: has("before-hook-creation"),
            is_transient: has("hook-succeeded"),
        }
    }

    /// Those of these events that it runs at.
    pub fn runs_at<'a>(&'a self, events: &'a [Event]) -> impl Iterator<Item = Event> + 'a {
        self.events.iter().copied().filter(|event| events.contains(event))
    }
}

#[cfg(test)]
mod tests {
    use super::{Event::*, *};
    use crate::testing::parse;

    #[test]
    fn annotations_mean_what_they_mean_to_helm() {
        for (annotations, events, replaces, is_transient) in [
            ("helm.sh/hook: 'Pre-Install, test-success'", &[PreInstall, Test][..], true, false),
            ("helm.sh/hook: 'pre-install,crd-install'", &[], true, false),
            ("helm.sh/hook: test, helm.sh/hook-delete-policy: Hook-Succeeded", &[Test], false, true),
            ("helm.sh/hook: test, helm.sh/hook-delete-policy: never", &[Test], false, false),
        ] {
            let hook = Hook::of(&parse(&format!("metadata: {{annotations: {{{annotations}}}}}")));
            assert_eq!(hook, Hook { events: events.into(), replaces, is_transient }, "{annotations}");
        }
    }
}
