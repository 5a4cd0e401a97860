//! One field, as the chart, the revisions and the live object each have it.

use std::collections::{BTreeSet, HashSet};

use serde_json::Value;

use super::Evidence;
use crate::{
    formats::manifest::{Document, each},
    repair::{field_owners::Owners, field_path::Step, merge::Lists},
};

pub struct Node<'a> {
    pub path: Vec<Step>,
    pub wanted: Option<&'a Value>,
    pub settled: Option<&'a Value>,
    /// Of the revisions that have it.
    pub previous: Vec<&'a Value>,
    pub live: Option<&'a Value>,
    pub owners: Owners<'a>,
    /// What is left of each ignored pointer that leads through it.
    pub pointers: Vec<&'a [String]>,
    /// A pointer names it, or something that it is in.
    pub is_ignored: bool,
    /// The length of the path to the outermost list or map around it that is merged as one value.
    pub atomic_parent: Option<usize>,
    lists: Lists,
    is_server_side: bool,
}

/// The steps of a JSON pointer, in an object as it is stored.
pub fn steps_of(pointer: &str, document: &Document) -> Vec<String> {
    let mut steps = crate::formats::pointer::steps(pointer);
    if document.is(("", "Secret")) && steps.first().is_some_and(|step| step == "stringData") {
        steps[0] = "data".into();
    }
    steps
}

pub fn is_blank(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.is_empty(),
        Value::Bool(_) | Value::Number(_) => false,
    }
}

pub fn is_scalar(value: &Value) -> bool {
    !value.is_array() && !value.is_object()
}

/// For a list that the server knows no key of: `name`, or else the field that finds the most items in `live`.
fn likely_key(wanted: &Value, live: &Value) -> Option<String> {
    let tells_apart = |name: &&String| {
        let mut seen = HashSet::new();
        each(wanted).map(|item| &item[*name]).all(|it| is_scalar(it) && !is_blank(it) && seen.insert(it))
    };
    let found = |name: &String| {
        let is_found = |item: &&Value| each(live).filter(|other| other[name] == item[name]).count() == 1;
        each(wanted).filter(is_found).count()
    };
    let names = wanted[0].as_object()?.keys().filter(tells_apart);
    names
        .filter(|name| *name == "name" || found(name) > 0)
        .max_by_key(|name| (*name == "name", found(name)))
        .cloned()
}

impl<'a> Node<'a> {
    pub fn root(evidence: &Evidence<'a>, ignored: &'a [Vec<String>]) -> Self {
        Self {
            path: Vec::new(),
            wanted: Some(evidence.wanted),
            settled: evidence.settled,
            previous: evidence.previous.clone(),
            live: Some(evidence.live),
            owners: Owners::of(evidence.live),
            pointers: ignored.iter().map(Vec::as_slice).collect(),
            is_ignored: ignored.iter().any(Vec::is_empty),
            atomic_parent: None,
            lists: Lists::of(evidence.document),
            is_server_side: evidence.is_server_side,
        }
    }

    /// The smallest part around it that a write can leave out.
    pub fn unit(&self) -> &[Step] {
        &self.path[..self.atomic_parent.unwrap_or(self.path.len())]
    }

    /// Whether a write merges its parts one by one.
    pub fn is_granular(&self) -> bool {
        match (self.wanted, self.live) {
            _ if self.path.is_empty() => true,
            _ if self.atomic_parent.is_some() => false,
            (Some(Value::Object(_)), Some(Value::Object(_))) => !self.owners.own_it_whole(),
            (Some(Value::Array(_)), Some(Value::Array(_))) => {
                self.owners.item_keys().is_some() && (self.is_server_side || self.lists != Lists::Whole)
            }
            _ => false,
        }
    }

    /// `is_named` says whether a step of an ignored pointer means this child.
    fn child(&self, step: Step, is_named: impl Fn(&str) -> bool) -> Self {
        let rests = self.pointers.iter().filter_map(|pointer| pointer.split_first());
        let pointers: Vec<_> = rests.filter(|(first, _)| is_named(first)).map(|(_, rest)| rest).collect();
        let is_atomic = self.live.is_some() && !self.is_granular();
        Self {
            wanted: self.wanted.and_then(|node| step.child(node)),
            settled: self.settled.and_then(|node| step.child(node)),
            previous: self.previous.iter().filter_map(|node| step.child(node)).collect(),
            live: self.live.and_then(|node| step.child(node)),
            owners: self.owners.below(&step),
            is_ignored: self.is_ignored || pointers.iter().any(|rest| rest.is_empty()),
            pointers,
            atomic_parent: self.atomic_parent.or(is_atomic.then_some(self.path.len())),
            path: [self.path.as_slice(), &[step]].concat(),
            lists: self.lists,
            is_server_side: self.is_server_side,
        }
    }

    pub fn field(&self, key: &str) -> Self {
        self.child(Step::key(key), |step| step == key)
    }

    fn fields(&self) -> Vec<Self> {
        // What others have added to a map is at risk only if the map is replaced.
        let added = self.live.filter(|_| !self.is_granular());
        let versions = self.wanted.into_iter().chain(added).chain(self.previous.iter().copied());
        let keys: BTreeSet<_> = versions.filter_map(Value::as_object).flat_map(|map| map.keys()).collect();
        keys.into_iter().map(|key| self.field(key)).collect()
    }

    /// A step for each item of the chart's list. None is given for an item that cannot be told from the others.
    fn item_steps(&self, wanted: &Value, live: &Value) -> Vec<Step> {
        let field = self.path.last().and_then(Step::as_key).unwrap_or_default();
        let key =
            || self.lists.key(field, [wanted, live]).map(String::from).or_else(|| likely_key(wanted, live));
        let length = each(wanted).len();
        let has_same_length = self.settled.into_iter().chain([live]).all(|list| each(list).len() == length);
        let Some(names) = self.owners.item_keys().or_else(|| Some(vec![key()?])) else {
            return if has_same_length { (0..length).map(Step::Index).collect() } else { Vec::new() };
        };
        let mut steps = Vec::new();
        for (index, item) in each(wanted).enumerate() {
            let step = Step::item(item, &names);
            // What is ignored may be the very field that was taken for its key.
            let has_new_key = has_same_length
                && !self.pointers.is_empty()
                && !self.is_granular()
                && step.position(live).is_none()
                && self.settled.and_then(|list| step.position(list)) == Some(index)
                && Step::item(&live[index], &names).position(wanted).is_none();
            if has_new_key {
                steps.push(Step::Index(index));
            } else if step.position(wanted) == Some(index) {
                steps.push(step);
            }
        }
        steps
    }

    /// An index in a pointer counts the live list, as `check` does. If the item there is not the chart's, as an
    /// injected container is not, it counts the chart's list.
    fn items(&self, wanted: &Value, live: &Value) -> Vec<Self> {
        let steps = self.item_steps(wanted, live);
        let in_live: HashSet<_> = steps.iter().filter_map(|step| step.position(live)).collect();
        let item = |step: Step| {
            let in_chart = step.position(wanted).filter(|index| !in_live.contains(index));
            let indexes = [step.position(live), in_chart];
            self.child(step, |name| name.parse().is_ok_and(|index| indexes.contains(&Some(index))))
        };
        steps.into_iter().map(item).collect()
    }

    pub fn children(&self) -> Vec<Self> {
        match (self.wanted, self.live) {
            (Some(Value::Object(_)), Some(Value::Object(_))) => self.fields(),
            // A map goes with its last key, which may be an ignored one.
            (Some(Value::Object(_)), None) if !self.is_ignored && !self.pointers.is_empty() => self.fields(),
            (Some(wanted @ Value::Array(_)), Some(live @ Value::Array(_))) => self.items(wanted, live),
            _ => Vec::new(),
        }
    }
}
