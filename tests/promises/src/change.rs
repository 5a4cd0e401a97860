//! One write, with the object before and after it.

use std::borrow::Cow;

use serde_json::Value;

use crate::{Actor, Key, Object, Release, record::Record};

/// The position of an event. The cluster "at" a moment is that before the event.
pub type Moment = usize;

/// A write that changed something.
pub struct Change<'a> {
    pub at: Moment,
    pub actor: Actor,
    pub program: String,
    pub key: Key,
    pub is_delete: bool,
    pub before: Option<Cow<'a, Value>>,
    pub after: Option<Cow<'a, Value>>,
    pub release: Option<Release>,
}

impl Change<'_> {
    /// As it is afterwards, or as it last was.
    pub fn object(&self) -> &Value {
        self.after.as_deref().or(self.before.as_deref()).unwrap_or(&Value::Null)
    }

    pub fn record(&self) -> Option<Record<'_>> {
        Record::of(self.object())
    }

    pub fn creates(&self) -> bool {
        self.before.is_none() && self.after.is_some()
    }

    pub fn creates_record(&self) -> bool {
        self.creates() && self.record().is_some()
    }

    /// Whether the product, and not plain helm, marks a record as `uninstalling`.
    pub fn starts_uninstall(&self) -> bool {
        let is_marked = |object: Option<&Value>| {
            object.and_then(Record::of).is_some_and(|it| it.status() == "uninstalling")
        };
        self.actor.is_product() && is_marked(self.after.as_deref()) && !is_marked(self.before.as_deref())
    }

    pub fn is_of(&self, release: &Release) -> bool {
        self.release.as_ref() == Some(release)
    }

    /// Whether it creates, deletes, or changes more than metadata and status.
    pub fn changes_content(&self) -> bool {
        match (&self.before, &self.after) {
            (Some(before), Some(after)) => self.is_delete || before.content() != after.content(),
            (None, _) => true,
            (Some(_), None) => self.is_delete,
        }
    }

    pub fn is_by_script(&self) -> bool {
        self.actor.is_runner() && self.program == "kubectl"
    }

    /// Whether a runner, or its helm, changes the content of a release's object or hook.
    pub fn is_deployment(&self) -> bool {
        self.actor.is_runner()
            && !self.is_by_script()
            && self.release.is_some()
            && self.record().is_none()
            && self.changes_content()
    }
}
