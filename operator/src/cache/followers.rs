//! Which HelmCharts a change to another object concerns.

use std::collections::{BTreeSet, HashMap};

use crate::{decide::inputs::Reference, model::names::Key};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Subject {
    Data(Reference),
    Release(Key),
    Chart(Key),
    SharedJob(Key),
}

#[derive(Default)]
pub struct Followers {
    by_subject: BTreeSet<(Subject, Key)>,
    by_chart: HashMap<Key, Box<[Subject]>>,
}

impl Followers {
    /// From now on the HelmChart follows these and no others.
    pub fn set(&mut self, chart: &Key, subjects: Vec<Subject>) {
        for old in self.by_chart.remove(chart).unwrap_or_default() {
            self.by_subject.remove(&(old, chart.clone()));
        }
        if !subjects.is_empty() {
            self.by_subject.extend(subjects.iter().map(|subject| (subject.clone(), chart.clone())));
            self.by_chart.insert(chart.clone(), subjects.into());
        }
    }

    pub fn of(&self, subject: &Subject) -> Vec<Key> {
        let from_first = self.by_subject.range((subject.clone(), Key::default())..);
        from_first.take_while(|(other, _)| other == subject).map(|(_, chart)| chart.clone()).collect()
    }
}
