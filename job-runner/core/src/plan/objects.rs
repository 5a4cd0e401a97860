//! The verdicts on objects, as a plan has them.

use helm_job_api::names::LAST_APPLIED_ANNOTATION;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    Generated,
    effects::{Action, Owner, Role, Subject, marks},
    generated::content_of,
    guards::{Keep, Ruled, Ruling, Verdict},
};
use crate::{
    formats::packed::Packed,
    formats::{
        diff,
        manifest::{Document, Event, ObjectId},
    },
    repair::merge,
};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Deed {
    Create,
    Update,
    Replace,
    Delete,
    /// Helm would have deleted it.
    Keep,
}

pub struct ObjectStep {
    pub deed: Deed,
    pub id: ObjectId,
    pub is_hook: bool,
    /// A hook that helm deletes once it has run.
    pub is_transient: bool,
    pub before: Option<Value>,
    pub after: Option<Value>,
}

/// A document of the release and what is done with it, in the form that an approval is compared with.
#[derive(Clone)]
pub struct Item {
    pub id: ObjectId,
    pub is_hook: bool,
    /// `None` if it is not written now.
    pub deed: Option<Deed>,
    /// It exists, and is not the release's.
    pub is_taken_over: bool,
    /// As it is rendered, or for a deletion as it was.
    pub content: Value,
    /// For an update: the pointers to the live fields that change.
    pub fields: Vec<String>,
    pub generated: Generated,
}

/// The live object before and after, as far as the chart has to do with it.
fn sides(subject: &Subject) -> Option<[Value; 2]> {
    let subject = &subject.for_one_step();
    let mut before = subject.live.as_ref()?.to_value();
    let mut after = subject.after.as_ref().map_or_else(|| before.clone(), Packed::to_value);
    if subject.was_retained() && subject.role != Role::Hook {
        merge::apply_patch(&mut after, &marks::take_back(&before, &subject.wanted, &[]));
    }
    for side in [&mut before, &mut after] {
        // It holds a Secret's data in plain text.
        side.pointer_mut("/metadata/annotations")
            .and_then(Value::as_object_mut)
            .map(|all| all.remove(LAST_APPLIED_ANNOTATION));
        side.as_object_mut().map(|fields| fields.remove("status"));
    }
    let own = marks::as_stored(&subject.document);
    let manifests = [subject.previous(), vec![&own]].concat();
    Some(
        [(&before, &after), (&after, &before)]
            .map(|(side, other)| merge::excerpt(side, other, &manifests, subject.lists())),
    )
}

fn deed(Ruled { action, subject, verdict }: &Ruled) -> Option<Deed> {
    let is_corrected = subject.after.is_some() && subject.after != subject.live;
    match (verdict, action) {
        (_, Action::Unchanged) | (Verdict::Keep(Keep::NewRole | Keep::Unserved | Keep::NoRights), _) => None,
        (Verdict::Keep(Keep::AlreadyMade), _) if is_corrected => Some(Deed::Update),
        (Verdict::Keep(_), _) => Some(Deed::Keep),
        (_, Action::Create) => Some(Deed::Create),
        (Verdict::InPlace, _) | (_, Action::Update) => Some(Deed::Update),
        (_, Action::Replace) => Some(Deed::Replace),
        (_, Action::Delete) => Some(Deed::Delete),
    }
}

impl ObjectStep {
    /// `None` if nothing is done to it.
    pub fn of(row: &Ruled) -> Option<Self> {
        let Ruled { subject, verdict, .. } = row;
        let deed = deed(row)?;
        let is_hook = subject.role == Role::Hook;
        let rendered = || Some(subject.document.object());
        let [before, after] = match deed {
            Deed::Keep => [None, None],
            Deed::Create => [None, rendered()],
            Deed::Delete => [rendered(), None],
            _ if is_hook && !row.is_kept() => {
                [subject.others.last().map(Packed::to_value), Some(subject.wanted.to_value())]
            }
            _ => sides(subject).map(|sides| sides.map(Some)).unwrap_or_default(),
        };
        let is_run = matches!(verdict, Verdict::Allow | Verdict::Wait);
        let is_transient = is_hook && is_run && subject.document.hook().is_transient;
        Some(Self { deed, id: subject.id.clone(), is_hook, is_transient, before, after })
    }

    pub(super) fn of_stored_hook(id: ObjectId, before: Option<&Document>, after: Option<&Document>) -> Self {
        let deed = match (before, after) {
            (None, _) => Deed::Create,
            (_, None) => Deed::Delete,
            _ => Deed::Update,
        };
        let [before, after] = [before, after].map(|side| side.map(Document::object));
        Self { deed, id, is_hook: true, is_transient: false, before, after }
    }
}

impl Item {
    pub fn of(row: &Ruled) -> Self {
        let subject = &row.subject;
        let is_hook = matches!(subject.role, Role::Hook | Role::IdleHook);
        let deed = deed(row);
        let changed = if deed == Some(Deed::Update) && !is_hook { sides(subject) } else { None };
        Self {
            id: subject.id.clone(),
            is_hook,
            deed,
            is_taken_over: subject.owner != Owner::Own,
            content: content_of(&subject.document),
            fields: changed.map(|[before, after]| diff::pointers(&before, &after)).unwrap_or_default(),
            generated: Generated::default(),
        }
    }

    /// Leaves out the marks that keep data, which lose nothing, and the hooks of a release that runs none.
    pub fn all(ruling: &Ruling) -> impl Iterator<Item = Self> {
        let runs_hooks = ruling.terms().events.iter().any(|event| *event != Event::Test);
        let counts = move |row: &&Ruled| match row.subject.role {
            Role::Object | Role::Definition | Role::Hook => true,
            Role::IdleHook => runs_hooks,
            Role::Export if !row.subject.wanted.is_null() => true,
            _ => deed(row) == Some(Deed::Delete),
        };
        ruling.rows().iter().filter(counts).map(Self::of)
    }
}
