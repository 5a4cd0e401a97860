//! One release, as the story has it now.

use std::collections::BTreeSet;

use helm_job_promises::Wish;
use jiff::Timestamp;

use super::{Defect, Feature, Part, Place, Setting, Source};

pub fn letter(slot: usize) -> char {
    char::from(b'a' + slot as u8)
}

#[derive(Clone)]
pub struct Release {
    pub slot: usize,
    pub name: String,
    /// No other release of the story has had it.
    pub serial: usize,
    pub wish: Wish,
    pub defect: Option<Defect>,
    /// Goes up with each edit, and is in every object that can change.
    pub edit: usize,
    /// The chart's minor version.
    pub version: usize,
    /// In the names of the objects that are renamed.
    pub suffix: usize,
    /// In the name of the object that is given away.
    pub extra: usize,
    /// In the name of its HelmChart and file.
    pub home: usize,
    /// The slot whose chart it has.
    pub chart_slot: usize,
    /// From when and until when a window denies changes.
    pub freeze: Option<[Timestamp; 2]>,
    /// Its manifest says so.
    pub is_suspended: bool,
    /// It has been left installed with no owner, and what declares it next may never have taken it.
    pub was_orphaned: bool,
    features: BTreeSet<Feature>,
    /// Refusals that its past can rightly lead to.
    excuses: BTreeSet<&'static str>,
}

impl Release {
    pub fn new(slot: usize, features: &[Feature]) -> Self {
        let mut release = Self {
            slot,
            name: letter(slot).into(),
            serial: slot,
            wish: Wish::Installed,
            defect: None,
            edit: 1,
            version: 0,
            suffix: 0,
            extra: 0,
            home: 0,
            chart_slot: slot,
            freeze: None,
            is_suspended: false,
            was_orphaned: false,
            features: BTreeSet::new(),
            excuses: BTreeSet::new(),
        };
        features.iter().for_each(|feature| release.add(*feature));
        // A step's HelmChart is beside its pipeline, and a kubeconfig leaves nothing to trust.
        if release.has(Place::Step) || release.has(Place::KubeConfig) {
            release.remove(Place::Trusted);
        }
        release
    }

    pub fn has(&self, feature: impl Into<Feature>) -> bool {
        self.features.contains(&feature.into())
    }

    pub fn is(&self, defect: Defect) -> bool {
        self.defect == Some(defect)
    }

    pub fn features(&self) -> BTreeSet<Feature> {
        self.features.iter().copied().chain(self.defect.map(Feature::from)).collect()
    }

    /// With all that it needs.
    pub fn add(&mut self, feature: impl Into<Feature>) {
        let feature = feature.into();
        if matches!(feature, Feature::Source(_)) {
            self.features.retain(|other| !matches!(other, Feature::Source(_)));
        }
        feature.needs().into_iter().for_each(|needed| self.add(needed));
        if feature.is_of_release() {
            self.features.insert(feature);
        }
        match feature {
            Feature::Part(Part::Shared | Part::SharedClaim) => self.excuse("OwnedByOther"),
            Feature::Part(Part::Widget) => self.excuse("UnsafeCRDChange"),
            Feature::Place(Place::InConfigMaps) => self.excuse("InvalidSpec"),
            _ => {}
        }
    }

    /// With all that needs it.
    pub fn remove(&mut self, feature: impl Into<Feature>) {
        let feature = feature.into();
        self.features.retain(|other| !other.brings(feature));
    }

    pub fn toggle(&mut self, feature: Feature) {
        if self.has(feature) { self.remove(feature) } else { self.add(feature) }
    }

    pub fn excuse(&mut self, reason: &'static str) {
        self.excuses.insert(reason);
    }

    pub fn excuses(&self) -> BTreeSet<String> {
        let mut excuses = self.excuses.clone();
        if self.has(Part::Immutable) && !self.has(Setting::Recreate) {
            excuses.insert("ImmutableField");
        }
        if excuses.contains("ApplyFailed") && self.has(Setting::RollbackOnFailure) {
            excuses.insert("RolledBack");
        }
        excuses.into_iter().map(String::from).collect()
    }

    /// `None` for an open repository.
    pub fn source(&self) -> Option<Source> {
        let chosen = self.features.iter().find_map(|feature| match feature {
            Feature::Source(source) => Some(*source),
            _ => None,
        });
        match self.defect {
            Some(Defect::Submodule) => Some(Source::Git),
            Some(Defect::TooLarge | Defect::MissingVersion) => None,
            _ if self.has(Setting::Follow) => chosen.filter(|source| *source == Source::Login),
            _ => chosen,
        }
    }

    pub fn fans_out(&self) -> bool {
        self.has(Place::EachCluster) || self.has(Place::EachNamespace)
    }

    pub fn promotes(&self) -> bool {
        self.has(Place::Promotes) && self.slot > 0
    }

    /// Takes all that the other's chart is made of, in the place of its own.
    pub fn take_chart_of(&mut self, other: &Self) {
        use Setting::*;
        let is_of_chart = |feature: &Feature| {
            matches!(
                feature,
                Feature::Part(_)
                    | Feature::Source(_)
                    | Feature::Setting(SecretValues | Sops | InlinePassword | Tests | HealthChecks)
            )
        };
        self.features.retain(|feature| !is_of_chart(feature) && *feature != Follow.into());
        self.features
            .extend(other.features.iter().filter(|it| is_of_chart(it) && !matches!(it, Feature::Source(_))));
        self.features.extend(other.source().map(Feature::from));
        self.features = self
            .features
            .iter()
            .copied()
            .filter(|it| it.needs().iter().all(|needed| self.has(*needed)))
            .collect();
        let is_of_spec =
            |defect: &Defect| matches!(defect, Defect::FailingPreInstall | Defect::FailingPostInstall);
        self.defect = other.defect.filter(|it| !is_of_spec(it)).or(self.defect.filter(is_of_spec));
        self.excuses.extend(&other.excuses);
        (self.chart_slot, self.version) = (other.chart_slot, other.version);
    }

    pub fn is_declared(&self) -> bool {
        self.wish == Wish::Installed
    }

    pub fn greeting(&self) -> String {
        format!("{}-edit-{:03}", self.name, self.edit)
    }

    pub fn chart_name(&self) -> String {
        format!("chart-{}", letter(self.chart_slot))
    }

    pub fn chart_version(&self) -> String {
        format!("1.{}.0", self.version)
    }

    /// Changes its values, mends it, and declares it again if it was removed.
    pub fn edit(&mut self) {
        self.edit += 1;
        self.defect = None;
        if !self.is_declared() {
            self.wish = Wish::Installed;
            self.home += 1;
        }
    }

    pub fn rename_objects(&mut self) {
        self.suffix += 1;
        if self.has(Part::NodePort) {
            // Helm creates the new Service while the old one has the port.
            self.excuse("ApplyFailed");
        }
    }

    pub fn rename(&mut self, serial: usize) {
        self.name = format!("{}{serial}", letter(self.slot));
        self.serial = serial;
        self.remove(Place::Inherited);
        self.remove(Place::InConfigMaps);
    }
}
