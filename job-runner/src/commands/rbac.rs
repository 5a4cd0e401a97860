//! `rbac`: the account and roles that a release needs.

use std::collections::{BTreeMap, BTreeSet};

use helm_job_api::{
    HelmChart,
    cluster_info::SYSTEM_NAMESPACE,
    names::{DEPLOYER_ROLE_PREFIX, shorten},
    references::DataRef,
    source::DataKind,
};
use job_runner_core::{
    Result,
    formats::manifest::{self, Document, each, text_at},
    plan::effects::claims::STATEFUL_SET,
    repair::autoscalers::may_be_scaled,
};
use job_runner_engine::{
    cluster::{Reader, Resource},
    input::Declaration,
    os::{Progress, terminal},
    render::{Assumptions, Inputs, Workspace},
    store::StoredList,
};
use k8s_openapi::api::{
    core::v1::{Namespace, ServiceAccount},
    rbac::v1::{ClusterRole, ClusterRoleBinding, PolicyRule, Role, RoleBinding, RoleRef, Subject},
};
use kube::core::ObjectMeta;
use kube::core::{ApiResource, GroupVersionKind};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    dropped::{self, Dropped},
    side_by_side::SideBySide,
};
use crate::cli::RenderArgs;

const RBAC: &str = "rbac.authorization.k8s.io";
const ALL: [&str; 7] = ["create", "delete", "get", "list", "patch", "update", "watch"];
/// Built-in kinds, for when there is no cluster to ask.
const CLUSTER_WIDE: &str = "APIService CSIDriver CSINode CertificateSigningRequest ClusterRole ClusterRoleBinding \
    CustomResourceDefinition DeviceClass FlowSchema IngressClass MutatingAdmissionPolicy MutatingAdmissionPolicyBinding \
    MutatingWebhookConfiguration Namespace Node PersistentVolume PriorityClass PriorityLevelConfiguration RuntimeClass \
    StorageClass ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding ValidatingWebhookConfiguration VolumeAttributesClass";

/// A rule of the runner's own, but for the names that it is limited to.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Permission {
    group: String,
    resource: String,
    verbs: Vec<&'static str>,
    is_by_name: bool,
}

/// The rules of one role.
#[derive(Default)]
struct Rules {
    own: BTreeMap<Permission, BTreeSet<String>>,
    /// Those of the chart's roles: nobody may grant what they do not hold.
    held: Vec<PolicyRule>,
}

impl Rules {
    fn into_list(self) -> Vec<PolicyRule> {
        let rule = |(permission, names): (Permission, BTreeSet<String>)| PolicyRule {
            api_groups: Some(vec![permission.group]),
            resources: Some(vec![permission.resource]),
            verbs: permission.verbs.into_iter().map(Into::into).collect(),
            resource_names: permission.is_by_name.then(|| names.into_iter().collect()),
            non_resource_urls: None,
        };
        self.own.into_iter().map(rule).chain(self.held).collect()
    }
}

fn named(name: &str, namespace: Option<&str>) -> ObjectMeta {
    ObjectMeta { name: Some(name.into()), namespace: namespace.map(Into::into), ..ObjectMeta::default() }
}

struct Grants<'a> {
    /// `None` is the whole cluster.
    by_namespace: BTreeMap<Option<String>, Rules>,
    progress: &'a Progress,
}

impl Grants<'_> {
    fn allow(
        &mut self,
        namespace: Option<&str>,
        (group, resource): (&str, &str),
        verbs: &[&'static str],
        name: Option<&str>,
    ) {
        let rules = self.by_namespace.entry(namespace.map(Into::into)).or_default();
        rules
            .own
            .entry(Permission {
                group: group.into(),
                resource: resource.into(),
                verbs: verbs.into(),
                is_by_name: name.is_some(),
            })
            .or_default()
            .extend(name.map(Into::into));
    }

    /// What the runner needs whatever the chart holds.
    fn add_runner(&mut self, chart: &HelmChart) {
        let namespace = Some(chart.release_namespace());
        self.allow(namespace, ("", "secrets"), &ALL, None);
        self.allow(namespace, ("coordination.k8s.io", "leases"), &["create", "list"], None);
        self.allow(
            namespace,
            ("coordination.k8s.io", "leases"),
            &["delete", "get", "update"],
            Some(&format!("job-runner.{}", chart.release_name())),
        );
        self.allow(namespace, ("", "events"), &["list"], None);
        if let Some(seals) = StoredList::at_home(chart) {
            let home = Some(chart.own_namespace());
            self.allow(home, ("", "secrets"), &["create"], None);
            self.allow(home, ("", "secrets"), &["delete", "get", "patch"], Some(seals.holder_name()));
        }
        if chart.is_remote() {
            self.allow(None, ("", "namespaces"), &["get"], Some(SYSTEM_NAMESPACE));
        }
        let spec = &chart.spec;
        for DataRef { kind, namespace, name } in
            chart.read_by_runner().into_iter().filter(|_| !chart.is_remote())
        {
            let resource = if kind == DataKind::Secret { "secrets" } else { "configmaps" };
            self.allow(Some(namespace), ("", resource), &["get"], Some(name));
        }
        // To relabel the pods of a StatefulSet whose selector changes.
        if spec.recreate.iter().any(|rule| rule.kind.eq_ignore_ascii_case(STATEFUL_SET.1)) {
            self.allow(namespace, ("", "pods"), &["patch"], None);
        }
        if chart.complete_export().is_some_and(|export| export.template.contains("config")) {
            self.allow(namespace, ("", "configmaps"), &["get"], None);
        }
        if spec.has_scripts() {
            self.progress.warn(format!("`{}` has scripts; add whatever rights they need", chart.name()));
        }
    }

    fn add_object(
        &mut self,
        document: &Document,
        resource: &Resource,
        release_namespace: &str,
        all: &[Document],
    ) {
        let namespace = resource.namespaced.then(|| document.namespace_or(release_namespace));
        let (kind, name) = ((document.group(), resource.plural.as_str()), Some(document.name()));
        if namespace.is_some() {
            self.allow(namespace, kind, &ALL, None);
        } else if document.holds_other_objects() {
            // We create these by server-side apply, which a rule can limit by name, and never delete them.
            self.allow(None, kind, &["create", "get", "patch", "update"], name);
            self.allow(None, kind, &["list", "watch"], None);
        } else {
            self.allow(None, kind, &["create", "list", "watch"], None);
            self.allow(None, kind, &["delete", "get", "patch", "update"], name);
        }
        if ["Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "Job", "Pod"].contains(&document.kind()) {
            self.allow(namespace, ("", "pods"), &["get", "list", "watch"], None);
            self.allow(namespace, ("", "pods/log"), &["get"], None);
            self.allow(namespace, ("apps", "replicasets"), &["get", "list", "watch"], None);
        }
        // To leave autoscaled replicas alone.
        if namespace.is_some() && may_be_scaled(document) {
            self.allow(namespace, ("autoscaling", "horizontalpodautoscalers"), &["list"], None);
        }
        // To keep its PersistentVolumeClaims, name them, and take them back.
        if document.is(STATEFUL_SET)
            && each(&document.value()["spec"]["volumeClaimTemplates"]).next().is_some()
        {
            self.allow(namespace, ("", "persistentvolumeclaims"), &["get", "list", "patch"], None);
            self.allow(namespace, ("", "namespaces"), &["get"], namespace);
        }
        if document.group() == RBAC {
            self.add_granted(document, namespace, all);
        }
    }

    /// For a CRD that drops a stored version, whose objects are written anew.
    fn add_migration(&mut self, crd: &Document) {
        let kind = (text_at(crd.value(), "/spec/group"), text_at(crd.value(), "/spec/names/plural"));
        self.allow(None, kind, &["list", "patch"], None);
        self.allow(None, (crd.group(), "customresourcedefinitions/status"), &["patch"], Some(crd.name()));
    }

    /// Lets an upgrade remove an object. Its record may be a tenant's work, so nothing more is taken from that.
    fn add_dropped(&mut self, Dropped { id, resource, document, is_kept }: &Dropped) {
        let namespace = resource.namespaced.then_some(id.namespace.as_str());
        let is_writable = |it: &Permission| {
            (&it.group, &it.resource) == (&id.group, &resource.plural)
                && it.verbs.contains(&"patch")
                && !it.is_by_name
        };
        let rules = self.by_namespace.get(&namespace.map(Into::into));
        if !is_kept && !rules.is_some_and(|rules| rules.own.keys().any(is_writable)) {
            self.progress.warn(format!(
                "the roles may delete {document}, which the chart dropped, and not make it again; \
                 for a rollback, keep the earlier roles until the upgrade has succeeded"
            ));
        }
        if document.value()["spec"]["persistentVolumeClaimRetentionPolicy"]["whenDeleted"] == "Delete" {
            self.progress.warn(format!(
                "to drop {document} and keep its claims takes the earlier roles; keep them until the upgrade has succeeded"
            ));
        }
        let verbs: &[_] = if *is_kept { &["get"] } else { &["delete", "get"] };
        self.allow(namespace, (&id.group, &resource.plural), verbs, Some(&id.name));
    }

    fn add_granted(&mut self, document: &Document, namespace: Option<&str>, all: &[Document]) {
        let held = &mut self.by_namespace.entry(namespace.map(Into::into)).or_default().held;
        for rule in each(&document.value()["rules"]).filter_map(|rule| PolicyRule::deserialize(rule).ok()) {
            if !held.contains(&rule) {
                held.push(rule);
            }
        }
        if document.value()["aggregationRule"].is_object() {
            self.progress.warn(format!(
                "{document} aggregates other roles, which takes `escalate`; that is as good as cluster-admin"
            ));
            self.allow(None, (RBAC, "clusterroles"), &["escalate"], None);
        }
        let [kind, role] =
            ["/roleRef/kind", "/roleRef/name"].map(|pointer| text_at(document.value(), pointer));
        if role.is_empty() {
            return;
        }
        // Also for the chart's own roles: a hook's binding may come before its role.
        self.allow(
            namespace,
            (RBAC, if kind == "Role" { "roles" } else { "clusterroles" }),
            &["bind"],
            Some(role),
        );
        if !all.iter().any(|other| other.kind() == kind && other.name() == role) {
            self.progress.warn(format!(
                "{document} binds the existing {kind} `{role}`, so the account can give that role to anyone"
            ));
        }
    }

    fn documents(self, chart: &HelmChart, account: &str) -> Vec<Value> {
        let name = shorten(
            &format!("{DEPLOYER_ROLE_PREFIX}{}:{}", chart.release_namespace(), chart.release_name()),
            253,
        );
        let subjects = Some(vec![Subject {
            kind: "ServiceAccount".into(),
            name: account.into(),
            namespace: Some(chart.own_namespace().into()),
            api_group: None,
        }]);
        let role = |kind: &str| RoleRef { api_group: RBAC.into(), kind: kind.into(), name: name.clone() };
        let mut documents = Vec::new();
        for (namespace, rules) in self.by_namespace {
            let (metadata, rules, subjects) =
                (named(&name, namespace.as_deref()), Some(rules.into_list()), subjects.clone());
            documents.extend(match namespace {
                Some(_) => [
                    json!(Role { metadata: metadata.clone(), rules }),
                    json!(RoleBinding { metadata, role_ref: role("Role"), subjects }),
                ],
                None => [
                    json!(ClusterRole { metadata: metadata.clone(), rules, aggregation_rule: None }),
                    json!(ClusterRoleBinding { metadata, role_ref: role("ClusterRole"), subjects }),
                ],
            });
        }
        documents
    }
}

/// From the run's own CRDs, else the cluster, else Kubernetes' rule for plurals.
async fn resource_of(
    document: &Document,
    crds: &[Document],
    cluster: Option<&Reader>,
    progress: &Progress,
) -> Result<Resource> {
    let kind = document.kind();
    let defines =
        |crd: &&Value| crd["spec"]["group"] == document.group() && crd["spec"]["names"]["kind"] == kind;
    if let Some(crd) = crds.iter().map(Document::value).find(defines) {
        return Ok(Resource {
            plural: text_at(crd, "/spec/names/plural").into(),
            kind: kind.into(),
            namespaced: crd["spec"]["scope"] != "Cluster",
        });
    }
    if let Some(cluster) = cluster
        && let Some(resource) = cluster.resource(document.api_version(), kind).await?
    {
        return Ok(resource);
    }
    if document.group().contains('.') && !document.group().ends_with(".k8s.io") {
        progress.warn(format!("no cluster told the plural and scope of {kind}, so they are guessed"));
    }
    let plural = ApiResource::from_gvk(&GroupVersionKind::gvk(document.group(), "", kind)).plural;
    Ok(Resource { plural, kind: kind.into(), namespaced: !seems_cluster_wide(kind) })
}

/// For where there is no cluster to ask.
pub(super) fn seems_cluster_wide(kind: &str) -> bool {
    CLUSTER_WIDE.split(' ').any(|wide| wide == kind) || kind.starts_with("Cluster")
}

/// What templates see of a cluster, and that cluster, if it answers.
async fn survey(cluster: Result<Reader>, args: &RenderArgs) -> (Assumptions, Option<Reader>) {
    let mut assumptions = args.assumptions();
    let Ok(cluster) = cluster else { return (assumptions, None) };
    let Ok(served) = Assumptions::of(&cluster, false).await else { return (assumptions, None) };
    assumptions.apis.extend(served.apis);
    assumptions.kube_version = assumptions.kube_version.or(served.kube_version);
    (assumptions, Some(cluster))
}

pub async fn run(all: &SideBySide<'_>, args: &RenderArgs, account: Option<&str>) -> Result<()> {
    let workspace = all.workspace;
    let at_home = survey(workspace.store.home.get().await.cloned(), args).await;
    let render = async |declared: &Declaration, workspace: &Workspace<'_>| {
        let (assumptions, cluster) = match declared.chart.is_remote() {
            true => survey(workspace.store.target(declared).await, args).await,
            false => at_home.clone(),
        };
        let mut inputs = Inputs::load(workspace, declared, Default::default()).await?;
        let mut documents = inputs.render_offline(assumptions.clone()).await?;
        documents.extend(
            inputs
                .render_offline(Assumptions { is_upgrade: true, ..assumptions.clone() })
                .await
                .unwrap_or_default(),
        );
        if inputs.chart.has_action_with("lookup") {
            workspace.progress.warn(format!(
"chart `{}` may call `lookup`; if it reads other kinds, a run reports Forbidden and names them",
                inputs.chart.info.name
            ));
        }
        Ok((documents, cluster))
    };
    let (mut output, mut crds) = (Vec::new(), Vec::new());
    for (declared, (documents, cluster)) in all.releases.iter().zip(all.collect(render).await?) {
        let mut chart = declared.chart.clone();
        if chart.is_remote() {
            workspace.progress.warn(format!(
                "the account and roles for release `{}` belong in that cluster",
                declared.full_release()
            ));
            (chart.metadata.namespace, chart.spec.service_account_name) =
                (Some(chart.release_namespace().into()), None);
        }
        let chart = &chart;
        crds.extend(documents.iter().filter(|document| document.is_crd()).cloned());
        let mut grants = Grants { by_namespace: BTreeMap::new(), progress: &workspace.progress };
        grants.add_runner(chart);
        for document in &documents {
            grants.add_object(
                document,
                &resource_of(document, &crds, cluster.as_ref(), &workspace.progress).await?,
                chart.release_namespace(),
                &documents,
            );
        }
        if chart.spec.crds.allow_unsafe {
            documents.iter().filter(|document| document.is_crd()).for_each(|crd| grants.add_migration(crd));
        }
        if let Some(cluster) = &cluster {
            match dropped::find(cluster, chart, &documents).await {
                Ok(dropped) => dropped.iter().for_each(|object| grants.add_dropped(object)),
                Err(failure) => workspace.progress.warn(format!(
                    "the roles do not cover what `{}` has installed and no longer renders: {}",
                    chart.name(),
                    failure.message
                )),
            }
        }
        let account = account
            .or(chart.spec.service_account_name.as_deref())
            .map_or_else(|| format!("{}-deployer", chart.release_name()), Into::into);
        // Its Role needs the namespace, and the account then needs no right to create namespaces.
        let namespace = Namespace { metadata: named(chart.release_namespace(), None), ..Default::default() };
        let namespace = chart.spec.release.create_namespace.then(|| json!(namespace));
        let metadata = named(&account, Some(chart.own_namespace()));
        let service_account = json!(ServiceAccount { metadata, ..Default::default() });
        for object in namespace.into_iter().chain([service_account]).chain(grants.documents(chart, &account))
        {
            if !output.contains(&object) {
                output.push(object);
            }
        }
    }
    terminal::data(&manifest::join(&output.into_iter().map(Document::new).collect::<Vec<_>>()))
}
