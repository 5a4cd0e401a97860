//! The fields of a spec that each setting stands for.

use helm_job_promises::INSTANCE_LABEL;
use serde_json::{Value, json};

use super::{Frame, Part, Release, Setting, Site, ValuesLayer};

fn image_lock(site: &Site) -> String {
    let image = json!({"image": site.image_by_digest, "annotations": {"kbld.carvel.dev/id": site.image}});
    json!({"apiVersion": "imgpkg.carvel.dev/v1alpha1", "kind": "ImagesLock", "images": [image]}).to_string()
}

impl Site {
    fn layered_values(&self) -> Value {
        let in_cluster = json!({"name": self.name("values"), "namespace": self.namespace, "key": "values"});
        let mut sources = vec![json!({"configMapRef": in_cluster})];
        if self.story.has(Frame::CommandLine) {
            sources.push(json!({"path": "../values.yaml"}));
        }
        json!({
            "chart": {"valuesFiles": ["more.yaml"]}, "valuesFrom": sources,
            "helmValuesYAML": ValuesLayer::Text.values().to_string(),
        })
    }

    fn pod_settings(&self) -> Value {
        let term = json!({"matchExpressions": [{"key": "kubernetes.io/os", "operator": "Exists"}]});
        json!({
            "nodeSelector": {"kubernetes.io/os": "linux"},
            "tolerations": [{"operator": "Exists"}],
            "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}},
            "priorityClassName": "system-cluster-critical",
            "imagePullSecrets": [{"name": "absent"}],
            "labels": {"team": "shop"},
            "annotations": {"team": "shop"},
            "resources": {"limits": {"memory": "900Mi"}},
            "securityContext": {"runAsUser": 1000680000, "runAsGroup": 2000, "fsGroup": 3000, "supplementalGroups": [4000]},
            "env": [{"name": "PASSWORD", "valueFrom": {"secretKeyRef": {"name": self.name("login"), "key": "password"}}}],
            "files": [{"configMapRef": {"name": self.name("values")}}],
        })
    }

    /// A command that makes a ConfigMap.
    fn note(&self, release: &Release, end: &str, flags: &str) -> String {
        let labels = json!({INSTANCE_LABEL: release.name, "story": self.namespace});
        let metadata = json!({"name": self.name(&format!("{}-{end}", release.name)), "labels": labels});
        let note = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata});
        format!("kubectl create {flags} --validate=false -f - <<<'{note}' &>/dev/null || true\n")
    }

    pub(super) fn fields_of(&self, setting: Setting, release: &Release) -> Value {
        let in_secret =
            |key: &str| json!({"name": self.name("values"), "namespace": self.namespace, "key": key});
        let exec = |script: &str| json!({"postRenderers": [{"exec": {"command": ["bash", "-c", script]}}]});
        match setting {
            Setting::SpelledOut => json!({
                "approval": "Automatic", "onFailure": "Keep", "deletionPolicy": "Uninstall", "drift": {"mode": "Report"},
                "waitStrategy": "Watcher", "rbac": {"scope": "Namespace"},
                "chart": {"upgradePolicy": if release.has(Setting::Follow) { "Newest" } else { "OnChange" }},
                "crds": {"policy": if self.story.mentions(Part::Widget) { "Apply" } else { "Skip" }},
            }),
            Setting::DriftOff => json!({"drift": {"mode": "Ignore"}}),
            Setting::Approval => json!({"approval": "Manual"}),
            Setting::RollbackOnFailure => json!({"onFailure": "Rollback"}),
            Setting::PruneVolumes => json!({"pruneVolumes": true}),
            Setting::Adopt => json!({"adopt": true}),
            Setting::Recreate => {
                json!({"recreate": [{"kind": "ConfigMap", "name": format!("{}-fixed", release.name)}]})
            }
            Setting::ShortHistory => json!({"release": {"maxHistory": 2}}),
            Setting::NoWait => json!({"wait": false}),
            Setting::LegacyWait => json!({"waitStrategy": "Legacy"}),
            Setting::NoHooks => json!({"chartHooks": false}),
            Setting::Tests => json!({"test": true}),
            Setting::ClientSide => json!({"serverSide": false}),
            Setting::HealthChecks => json!({"healthChecks": [{
                "apiVersion": format!("{}/v1", self.group()), "kind": "Widget", "current": "status.phase == 'Running'",
                "inProgress": "status.phase == 'Starting'", "failed": "status.phase == 'Failed'",
            }]}),
            Setting::CreateCrdsOnly => json!({"crds": {"policy": "Create", "allowUnsafe": true}}),
            Setting::Interval => json!({"interval": "12s"}),
            Setting::DriftCorrect => json!({"drift": {"mode": "Correct"}}),
            Setting::DriftIgnore => {
                json!({"drift": {"ignore": [{"kind": "ConfigMap", "name": release.name, "paths": ["/data/greeting"]}]}})
            }
            Setting::Orphan => json!({"deletionPolicy": "Orphan"}),
            Setting::NotSuspended => json!({"suspend": false}),
            Setting::NoRetries => json!({"retries": 0}),
            Setting::Dedicated => json!({"jobVars": {"dedicated": true}}),
            Setting::PodSettings => json!({"jobVars": self.pod_settings()}),
            Setting::Switches => json!({
                "skipSchemaValidation": true, "enableDNS": true, "waitForJobs": true, "release": {"createNamespace": true},
            }),
            Setting::Labels => json!({"release": {"labels": {"team": "shop"}, "description": "by a story"}}),
            Setting::LayeredValues => self.layered_values(),
            Setting::SecretValues => {
                json!({"valuesFrom": [{"secretRef": in_secret("password"), "targetPath": "password"}]})
            }
            Setting::Sops => json!({
                "valuesFrom": [{"secretRef": in_secret("sealed")}], "decryption": {"secretRef": {"name": self.name("age")}},
            }),
            Setting::InlinePassword => {
                json!({"preInstall": format!("echo 'logging in with {}'\n", self.inline_password)})
            }
            Setting::Patches => json!({"postRenderers": [{"patches": [{
                "target": {"kind": "ConfigMap", "name": release.name},
                "patch": "- {op: add, path: /data/patched, value: done}",
            }]}]}),
            Setting::ImageLock => {
                json!({"postRenderers": [{"imageLock": {"inline": image_lock(self), "strict": false}}]})
            }
            Setting::SlowRenderer => exec(
                r#"all=$(cat); most=${all%$'\n---'*}; echo "$most"; (sleep 1; echo "${all:${#most}+1}") &"#,
            ),
            // As under plain helm, a post-renderer has the user's own default namespace.
            Setting::WritingRenderer => exec(&format!(
                "{}cat",
                self.note(release, "rendered", &format!("--namespace={}", self.namespace))
            )),
            Setting::Scripts => {
                let mut fields = json!({"preInstall": "date\n", "postInstall": "date\n", "preUninstall": "date\n", "postUninstall": "date\n"});
                // These share a Job. The other scripts get one of their own, by default.
                fields["jobVars"]["dedicated"] = release.has(Setting::Dedicated).into();
                fields
            }
            Setting::KubectlScript => json!({"preInstall": self.note(release, "note", "")}),
            Setting::NoisyScript => {
                let noise = "seq -f 'warning %g' 300 >&2\n";
                json!({"preInstall": noise, "postInstall": noise})
            }
            Setting::PrintingScript => json!({
                "postInstall": "kubectl -n \"$RELEASE_NAMESPACE\" get secret \"$RELEASE_NAME-login\" -o json\n\
                    helm get values \"$RELEASE_NAME\"\n",
            }),
            Setting::BackgroundScript => {
                let sign = format!("/tmp/{}", self.name(&format!("{}-tunnel", release.name)));
                json!({
                    "preInstall": format!("while sleep 0.2; do echo forwarding; touch {sign}; done &\nsleep 1\n"),
                    "postInstall": format!("rm -f {sign}; timeout 10 sh -c 'until rm {sign} 2>/dev/null; do sleep 0.2; done'\n"),
                })
            }
            Setting::ContextScript => {
                json!({"preInstall": "(kubectl config set-context other --user=nobody --cluster=nowhere\n\
                kubectl config use-context other) || true\n"})
            }
            Setting::OpenWindows => json!({"windows": [
                {"kind": "Allow", "schedule": "0 * * * *", "duration": "61m", "timeZone": "Australia/Lord_Howe"},
                {"kind": "Deny", "from": "2020-12-20T00:00:00Z", "until": "2021-01-03T00:00:00Z", "reason": "year end"},
            ]}),
            // These need more than the release.
            Setting::Follow | Setting::Export => json!({}),
        }
    }
}
