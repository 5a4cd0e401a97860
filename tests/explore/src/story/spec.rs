//! A release's spec, and the manifests that hold it.

use helm_job_promises::{FREEZE, LAST_WORDS, SOAK};
use helm_job_tests::{OPERATOR_NAMESPACE, helm_chart, helm_pipeline};
use serde_json::{Value, json};

use super::{Defect, Feature, Frame, Part, Place, Release, Setting, Source, Story};

/// Long enough for anything that is sound, on a busy machine.
const TIMEOUT: &str = "90s";
/// For a defect that only a timeout ends.
const SHORT_TIMEOUT: &str = "6s";

/// What specs and charts refer to.
#[derive(Clone)]
pub struct Site {
    pub story: Story,
    pub namespace: String,
    /// Of the namespace.
    pub number: usize,
    pub inline_password: String,
    pub image: String,
    pub image_by_digest: String,
    /// With Helm 3, as the operator's own has Helm 4.
    pub runner_image: String,
}

/// Where a release's chart can be fetched.
#[derive(Clone, Default)]
pub struct Published {
    pub url: String,
    pub digest: String,
}

/// The sources of `LayeredValues` between the chart's files and `helmValues`, lowest first.
#[derive(Clone, Copy, strum::Display, strum::EnumIter)]
#[strum(serialize_all = "lowercase")]
pub enum ValuesLayer {
    ConfigMap,
    File,
    Text,
}

impl ValuesLayer {
    pub fn values(self) -> Value {
        json!({"top": self.to_string(), "layers": {self.to_string(): true}})
    }
}

/// Maps merge by key, lists and scripts are joined, and other values are replaced.
fn merge(into: &mut Value, more: Value) {
    match (into, more) {
        (Value::Object(into), Value::Object(more)) => {
            more.into_iter().for_each(|(key, value)| merge(into.entry(key).or_insert(Value::Null), value));
        }
        (Value::Array(into), Value::Array(more)) => into.extend(more),
        (Value::String(into), Value::String(more)) if more.ends_with('\n') => into.push_str(&more),
        (into, more) => *into = more,
    }
}

pub fn step_name(release: &Release) -> String {
    format!("step-{}", release.slot)
}

/// So that only a promotion can give the chart.
fn spoil_version(chart: &mut Value) {
    for (pointer, wrong) in [("/version", "0.0.1"), ("/git/ref", "nowhere"), ("/git/semver", "0.0.1")] {
        chart.pointer_mut(pointer).into_iter().for_each(|field| *field = wrong.into());
    }
}

/// Takes out of the steps each field that all have alike. Those that a removed step would get too stay.
fn take_defaults(steps: &mut [Value]) -> Value {
    let own =
        ["name", "needs", "export", "forEach", "healthyFor", "promoteFrom", "suspend", "deletionPolicy"];
    let mut defaults = steps[0].as_object().unwrap().clone();
    defaults.retain(|field, value| {
        !own.contains(&field.as_str()) && steps.iter().all(|step| step[field] == *value)
    });
    for step in steps {
        step.as_object_mut().unwrap().retain(|field, _| !defaults.contains_key(field));
    }
    defaults.into()
}

impl Site {
    /// The label, with the value `yes`, that takes the Secret or the Namespace out of a release's step.
    pub fn deselecting_label(&self, release: &Release) -> String {
        format!("without-{}", release.slot)
    }

    /// Has a step select the place that it would otherwise name.
    fn fan_out(&self, release: &Release, step: &mut Value) {
        let selector = |label: &str| {
            let is_in =
                json!({"key": self.deselecting_label(release), "operator": "NotIn", "values": ["yes"]});
            json!({"matchLabels": {label: self.namespace}, "matchExpressions": [is_in]})
        };
        if step.as_object_mut().unwrap().remove("kubeConfig").is_some() {
            step["forEach"] =
                json!({"clusters": selector("cluster"), "kubeConfigKey": "config", "valuesKey": "values"});
        } else {
            step["release"].as_object_mut().unwrap().remove("namespace");
            step["forEach"] = json!({"namespaces": selector("kubernetes.io/metadata.name")});
        }
        if release.has(Place::Pruned) {
            let rest =
                json!({"prune": true, "valuesPath": "global.member", "maxParallel": "50%", "maxFailed": 1});
            merge(&mut step["forEach"], rest);
        }
    }

    pub fn group(&self) -> String {
        format!("{}.test", self.namespace)
    }

    /// Of an object that specs refer to. The operator's namespace has those of many stories.
    pub fn name(&self, end: &str) -> String {
        format!("{}-{end}", self.namespace)
    }

    pub fn chart_config_map(&self, release: &Release) -> String {
        self.name(&format!("{}-{}", release.chart_name(), release.version))
    }

    pub fn git_tag(&self, release: &Release) -> String {
        format!("v{}", release.chart_version())
    }

    /// The namespace and name of its HelmChart.
    pub fn home(&self, release: &Release) -> (String, String) {
        let name = format!("{}-chart-{}", release.name, release.home);
        if release.has(Place::Step) && release.has(Place::KubeConfig) {
            (
                self.namespace.clone(),
                format!("{}.{}.{}-config", release.name, self.namespace, self.name("kubeconfig")),
            )
        } else if release.has(Place::Step) && self.has_trusted_pipeline() {
            (OPERATOR_NAMESPACE.into(), format!("{}.{}", release.name, self.namespace))
        } else if release.has(Place::Step) {
            (self.namespace.clone(), release.name.clone())
        } else if release.has(Place::Trusted) && self.story.has(Frame::Operator) {
            (OPERATOR_NAMESPACE.into(), self.name(&name))
        } else {
            (self.namespace.clone(), name)
        }
    }

    fn has_trusted_pipeline(&self) -> bool {
        self.story.has(Frame::Operator) && self.story.mentions(Place::EachNamespace)
    }

    pub fn uses_operator_namespace(&self) -> bool {
        self.story.mentions(Place::Trusted) || self.has_trusted_pipeline()
    }

    fn is_trusted(&self, release: &Release) -> bool {
        release.has(Place::Trusted) || release.has(Place::Step) && self.has_trusted_pipeline()
    }

    /// The release before it, if it depends on that and may.
    pub fn dependency<'a>(&self, release: &Release, all: &'a [Release]) -> Option<&'a Release> {
        let before = &all[release.slot.checked_sub(1)?];
        let may_name_it = self.is_trusted(release) || self.home(before).0 == self.namespace;
        let is_within_reach = !release.has(Place::Step) || before.has(Place::Step);
        (release.has(Place::Needs) && before.is_declared() && may_name_it && is_within_reach)
            .then_some(before)
    }

    pub fn has_few_rights(&self) -> bool {
        let needs_more = self.story.mentions(Part::CrdTemplate) || self.story.mentions(Part::OwnNamespace);
        self.story.has(Frame::FewRights) && !needs_more
    }

    /// Rights must stay the same while a part comes and goes.
    pub fn needs_cluster_rights(&self) -> bool {
        [Part::Widget, Part::CrdTemplate, Part::OwnNamespace]
            .into_iter()
            .any(|part| self.story.mentions(part))
    }

    pub fn values(&self, release: &Release) -> Value {
        let mut values =
            json!({"greeting": release.greeting(), "suffix": release.suffix, "extra": release.extra});
        if release.has(Setting::InlinePassword) {
            values["inline"] = self.inline_password.as_str().into();
        }
        values
    }

    fn chart_source(&self, release: &Release, published: &Published) -> Value {
        let Published { url, digest } = published;
        let name = release.chart_name();
        let version =
            if release.is(Defect::MissingVersion) { "9.9.9".into() } else { release.chart_version() };
        let mut chart = match release.source() {
            None => json!({"url": url, "name": name, "version": version}),
            Some(Source::Login) => {
                json!({"url": url, "name": name, "version": version, "secretRef": {"name": self.name("login")}})
            }
            Some(Source::Oci) => {
                json!({"url": url, "name": name, "version": version, "plainHTTP": true, "digest": digest})
            }
            Some(Source::Git | Source::GitShadowed) => {
                json!({"url": url, "git": {"ref": self.git_tag(release), "path": name}})
            }
            Some(Source::GitRange) => {
                json!({"url": url, "git": {"semver": format!("~{version}"), "path": name}})
            }
            Some(Source::InConfigMap) => {
                json!({"configMapRef": {"name": self.chart_config_map(release), "key": "chart"}})
            }
            Some(Source::Folder) => json!({"url": url}),
        };
        if release.has(Setting::Follow)
            && !release.is(Defect::MissingVersion)
            && !release.is(Defect::Submodule)
        {
            merge(&mut chart, json!({"version": "1.x", "upgradePolicy": "Newest"}));
        }
        chart
    }

    fn rights(&self, release: &Release) -> Value {
        if release.has(Place::KubeConfig) {
            json!({"kubeConfig": {"secretRef": {"name": self.name("kubeconfig"), "key": "config"}}})
        } else if !self.needs_cluster_rights() || self.story.has(Frame::CommandLine) {
            json!({})
        } else if !self.is_trusted(release) {
            json!({"serviceAccountName": "deployer"})
        } else if self.has_few_rights() {
            json!({"rbac": {"rules": [{"apiGroups": [self.group()], "resources": ["*"], "verbs": ["*"]}]}})
        } else {
            json!({"rbac": {"scope": "Cluster"}})
        }
    }

    fn dependency_fields(&self, release: &Release, before: &Release) -> Value {
        let (namespace, name) = self.home(before);
        let mut fields = json!({});
        if !release.has(Place::Step) || release.has(Place::NeedsHealthy) {
            fields["dependsOn"] =
                json!([{"name": name, "namespace": namespace, "healthy": release.has(Place::NeedsHealthy)}]);
        }
        let soak = release.has(Place::Soaks).then(|| format!("{}s", SOAK.as_secs()));
        let (holder, promotion) = match release.has(Place::Step) {
            true => (&mut fields, json!({"promoteFrom": step_name(before)})),
            false => (&mut fields["dependsOn"][0], json!({"promote": true})),
        };
        soak.into_iter().for_each(|soak| holder["healthyFor"] = soak.into());
        if release.promotes() {
            merge(holder, promotion);
        }
        if release.has(Setting::Export) {
            let export = json!({"name": format!("{}-out", before.name), "namespace": self.namespace, "key": "greeting"});
            fields["valuesFrom"] = json!([{"secretRef": export, "targetPath": "imported", "optional": true}]);
        }
        fields
    }

    /// With `export` among the fields, as a step has it.
    pub fn spec(&self, release: &Release, all: &[Release], published: &Published) -> Value {
        let mut spec = json!({
            "chart": self.chart_source(release, published),
            "release": {"name": release.name, "namespace": self.namespace},
            "helmValues": self.values(release),
            "timeout": TIMEOUT,
        });
        for feature in release.features() {
            if let Feature::Setting(setting) = feature {
                merge(&mut spec, self.fields_of(setting, release));
            }
        }
        merge(&mut spec, self.rights(release));
        if let Some(before) = self.dependency(release, all) {
            merge(&mut spec, self.dependency_fields(release, before));
            if release.promotes() {
                spoil_version(&mut spec["chart"]);
            }
        }
        if let Some([from, until]) = release.freeze {
            merge(
                &mut spec,
                json!({"windows": [{"kind": "Deny", "from": from, "until": until, "reason": FREEZE}]}),
            );
        }
        if release.has(Setting::Export) {
            let template = format!("greeting: {{{{ config `{}/greeting` }}}}", release.name);
            spec["export"] = json!({"viaSecret": format!("{}-out", release.name), "template": template});
        }
        let failing = format!("echo {LAST_WORDS}; exit 1\n");
        match release.defect {
            Some(Defect::FailingPreInstall) => merge(&mut spec, json!({"preInstall": failing})),
            Some(Defect::FailingPostInstall) => merge(&mut spec, json!({"postInstall": failing})),
            Some(Defect::SlowHook | Defect::NeverReady | Defect::StuckWidget) => {
                spec["timeout"] = SHORT_TIMEOUT.into()
            }
            _ => {}
        }
        if self.story.has(Frame::Helm3) && self.story.has(Frame::Operator) {
            spec["jobVars"]["image"] = self.runner_image.as_str().into();
        }
        if self.story.has(Frame::Stormy) {
            spec["retries"] = 10.into();
        }
        if release.is_suspended {
            spec["suspend"] = true.into();
        }
        spec
    }

    /// The HelmCharts, and the pipeline if it has steps. `specs` has one for each release.
    pub fn manifests(&self, all: &[Release], specs: &[Value], pipeline: usize) -> Vec<Value> {
        let mut manifests = Vec::new();
        let mut steps = Vec::new();
        for (release, spec) in all.iter().zip(specs).filter(|(release, _)| release.is_declared()) {
            let mut spec = spec.clone();
            if release.has(Place::Step) {
                spec["name"] = step_name(release).into();
                spec["needs"] = Value::from_iter(self.dependency(release, all).map(step_name));
                if release.fans_out() {
                    self.fan_out(release, &mut spec);
                }
                steps.push(spec);
                continue;
            }
            let export = spec.as_object_mut().unwrap().remove("export");
            let (namespace, name) = self.home(release);
            let mut manifest = helm_chart(&name, spec);
            merge(
                &mut manifest,
                json!({"metadata": {"namespace": namespace, "labels": {"slot": release.slot.to_string()}}}),
            );
            if let Some(export) = export {
                manifest["export"] = export;
            }
            manifests.push(manifest);
        }
        if !steps.is_empty() {
            let mut spec = json!({"jobVars": {"labels": {"in": "pipeline"}}});
            if self.story.has(Frame::Defaults) {
                spec["defaults"] = take_defaults(&mut steps);
            }
            spec["pipeline"] = steps.into();
            let (name, trusted) = (format!("pipeline-{pipeline}"), self.has_trusted_pipeline());
            let mut manifest = helm_pipeline(&if trusted { self.name(&name) } else { name }, spec);
            manifest["metadata"]["namespace"] =
                if trusted { OPERATOR_NAMESPACE } else { &self.namespace }.into();
            manifests.insert(0, manifest);
        }
        manifests
    }
}
