//! One script of requests, for the fake API server and the real one.

use helm_job_simulate::store::{collector, items, rest::Request, text};

use super::*;

/// The operator would act on real HelmCharts, so the real side gets a copy of their CRD under these names.
const COPY: (&str, &str) = ("SimulatedChart", "simulatedcharts");

/// Sends requests to one side, and notes what the simulator relies on in each answer.
struct Script {
    /// `None` for the real cluster.
    fake: Option<Store>,
    namespace: String,
    notes: Vec<String>,
}

fn essentials(object: &Value) -> Value {
    let metadata = &object["metadata"];
    json!({
        "name": metadata["name"], "generation": metadata["generation"], "labels": metadata["labels"],
        "finalizers": metadata["finalizers"], "deleting": !metadata["deletionTimestamp"].is_null(),
        "owners": items(&metadata["ownerReferences"]).len(), "spec": object["spec"], "status": object["status"],
        "type": object["type"], "data": object["data"],
    })
}

impl Script {
    fn new(fake: Option<Store>, ns: &Namespace) -> Self {
        Self { fake, namespace: ns.name.clone(), notes: Vec::new() }
    }

    fn path(&self, resource: &str) -> String {
        let resource = match resource {
            "helmcharts" if self.fake.is_none() => format!("{}.test/v1/{}", self.namespace, COPY.1),
            other => other.into(),
        };
        collection(&resource, Some(&self.namespace))
    }

    fn request(&mut self, method: &str, path: &str, body: Option<&Value>) -> Result<Value, u16> {
        let Some(store) = &mut self.fake else {
            return request(method, path, body).map_err(|(code, _)| code);
        };
        let body = body.map(Value::to_string).unwrap_or_default();
        let request = Request::parse(method.parse().unwrap(), &path.parse().unwrap(), false, body.as_bytes());
        store.answer(request).map(|answer| serde_json::from_str(&answer).unwrap()).map_err(|it| it.code)
    }

    /// Gives the answer, or null.
    fn send(&mut self, what: &str, method: &str, path: &str, body: Value) -> Value {
        let answer = self.request(method, path, Some(&body).filter(|body| !body.is_null()));
        let note = match &answer {
            Err(code) => json!(code),
            Ok(_) if method == "DELETE" => json!("done"),
            Ok(list) if list["items"].is_array() => items(&list["items"]).iter().map(essentials).collect(),
            Ok(object) => essentials(object),
        };
        self.notes.push(format!("{what}: {note}"));
        answer.unwrap_or_default()
    }

    fn delete(&mut self, what: &str, path: &str, policy: &str, preconditions: Value) {
        self.send(what, "DELETE", path, json!({"propagationPolicy": policy, "preconditions": preconditions}));
        self.send("and then", "GET", path, Value::Null);
    }

    /// Lets the garbage collector work until an object has gone.
    fn await_gone(&mut self, path: &str) {
        wait_until(path, || {
            self.fake.iter_mut().for_each(collector::collect);
            self.request("GET", path, None) == Err(404)
        });
    }

    fn watch(&mut self, path: &str, from: &Value) {
        let from = text(&from["metadata"]["resourceVersion"]);
        let events = match &self.fake {
            None => real_events(path, from),
            Some(store) => {
                let request = Request::parse(http::Method::GET, &path.parse().unwrap(), false, b"");
                let lines = store.log[from.parse().unwrap()..]
                    .iter()
                    .filter_map(|it| it.event(&request.selector, false));
                lines.map(|line| serde_json::from_str(&line).unwrap()).collect()
            }
        };
        self.notes.extend(events.iter().map(|it| format!("{} {}", it["type"], essentials(&it["object"]))));
    }
}

fn compare(ns: &Namespace, script: impl Fn(&mut Script)) {
    let mut fake = Script::new(Some(store_with(&ns.name)), ns);
    let mut real = Script::new(None, ns);
    script(&mut fake);
    script(&mut real);
    assert_same(&fake.notes, &real.notes);
}

fn version(object: &Value) -> Value {
    json!({"resourceVersion": object["metadata"]["resourceVersion"]})
}

fn custom_resources(script: &mut Script) {
    let all = script.path("helmcharts");
    let one = format!("{all}/a");
    let status = format!("{one}/status");
    let chart = json!({
        "apiVersion": format!("{}.test/v1", script.namespace), "kind": COPY.0,
        "metadata": {"name": "a", "finalizers": ["example.com/held"]},
        "spec": {"chart": {"url": "oci://example.com/a"}}, "status": {"phase": "FAILED"},
    });
    let first = script.send("create", "POST", &all, chart.clone());
    script.send("create again", "POST", &all, chart);
    let patch = json!({"metadata": version(&first), "status": {"phase": "RUNNING"}, "spec": {"adopt": true}});
    let second = script.send("patch the status", "PATCH", &status, patch.clone());
    script.send("patch a stale status", "PATCH", &status, patch);
    let same = script.send("patch nothing", "PATCH", &one, json!({"status": {"phase": "FAILED"}}));
    script.notes.push(format!("same version: {}", version(&same) == version(&second)));
    script.send("label", "PATCH", &one, json!({"metadata": {"labels": {"a": "b"}}}));
    script.send("export", "PATCH", &one, json!({"export": {"viaSecret": "a"}}));
    script.send("drop a field", "PATCH", &status, json!({"status": {"phase": null}}));
    script.send("rename the release", "PATCH", &one, json!({"spec": {"release": {"name": "b"}}}));
    let mut newest = script.send("edit", "PATCH", &one, json!({"spec": {"suspend": true}}));
    script.send("replace a stale one", "PUT", &one, second.clone());
    newest["spec"]["suspend"] = json!(false);
    newest["status"] = json!({"phase": "FAILED"});
    script.send("replace", "PUT", &one, newest);
    script.delete("delete another", &one, "Background", json!({"uid": "another"}));
    script.delete("delete a stale one", &one, "Background", version(&second));
    script.delete("delete", &one, "Background", json!({"uid": first["metadata"]["uid"]}));
    script.delete("delete again", &one, "Background", Value::Null);
    script.send("hold it anew", "PATCH", &one, json!({"metadata": {"finalizers": ["example.com/new"]}}));
    script.send("let it go", "PATCH", &one, json!({"metadata": {"finalizers": []}}));
    script.delete("delete what is gone", &one, "Background", Value::Null);
    script.send("patch what is gone", "PATCH", &status, json!({"status": {"phase": "FAILED"}}));
    script.watch(&format!("{all}?"), &first);
}

#[test]
fn versions_generations_status_and_finalizers() {
    let ns = Namespace::restricted();
    let [mut crd, _] = helm_job_api::crd::definitions();
    let name = format!("{}.{}.test", COPY.1, ns.name);
    crd["metadata"] = json!({"name": name});
    crd["spec"]["group"] = json!(format!("{}.test", ns.name));
    crd["spec"]["names"] = json!({"kind": COPY.0, "plural": COPY.1});
    let crds = collection("customresourcedefinitions", None);
    request("POST", &crds, Some(&crd)).unwrap();
    let served = Script::new(None, &ns).path("helmcharts");
    wait_until("the CRD is served", || request("GET", &served, None).is_ok());
    let compared = std::panic::catch_unwind(|| compare(&ns, custom_resources));
    request("DELETE", &format!("{crds}/{name}"), None).unwrap();
    compared.unwrap();
}

#[test]
fn selectors_in_lists_and_watches() {
    compare(&Namespace::restricted(), |script| {
        let all = script.path("secrets");
        let first = script.send("list nothing", "GET", &all, Value::Null);
        for (name, kind, labels) in [
            ("a", Value::Null, json!({"job": "one", "other": "x"})),
            ("b", json!("helm.sh/release.v1"), json!({"job": "two"})),
            ("c", Value::Null, json!({})),
        ] {
            let metadata = json!({"name": name, "labels": labels});
            script.send(
                "create",
                "POST",
                &all,
                json!({"metadata": metadata, "type": kind, "stringData": {"k": name}}),
            );
        }
        for query in [
            "labelSelector=job",
            "labelSelector=job%3Done%2Cother%3Dx",
            "labelSelector=job+in+%28two%2Cthree%29",
            "fieldSelector=type%3Dhelm.sh%2Frelease.v1",
            "fieldSelector=type%21%3Dhelm.sh%2Frelease.v1",
        ] {
            script.send(query, "GET", &format!("{all}?{query}"), Value::Null);
        }
        script.send("label", "PATCH", &format!("{all}/c"), json!({"metadata": {"labels": {"job": "one"}}}));
        script.delete("delete", &format!("{all}/a"), "Background", Value::Null);
        script.watch(&format!("{all}?labelSelector=job%3Done&"), &first);
    });
}

#[test]
fn garbage_collection() {
    compare(&Namespace::restricted(), |script| {
        let all = script.path("secrets");
        let create = |script: &mut Script, name: &str, owner: Option<&Value>| {
            let owners = Vec::from_iter(owner.map(|owner| {
                let metadata = &owner["metadata"];
                json!({
                    "apiVersion": "v1", "kind": "Secret", "name": metadata["name"], "uid": metadata["uid"],
                    "blockOwnerDeletion": true,
                })
            }));
            let metadata = json!({"name": name, "ownerReferences": owners});
            script.send("create", "POST", &all, json!({"metadata": metadata}))
        };
        for policy in ["Background", "Foreground", "Orphan"] {
            let [top, middle, bottom] =
                ["top", "middle", "bottom"].map(|it| format!("{it}-{}", policy.to_lowercase()));
            let owner = create(script, &top, None);
            let dependent = create(script, &middle, Some(&owner));
            create(script, &bottom, Some(&dependent));
            script.send(policy, "DELETE", &format!("{all}/{top}"), json!({"propagationPolicy": policy}));
            script.await_gone(&format!("{all}/{}", if policy == "Background" { &bottom } else { &top }));
            for name in [&top, &middle] {
                script.watch(&format!("{all}?fieldSelector=metadata.name%3D{name}&"), &dependent);
            }
            create(script, &format!("stale-{top}"), Some(&owner));
            script.await_gone(&format!("{all}/stale-{top}"));
        }
        script.send("what is left", "GET", &all, Value::Null);
    });
}

#[test]
fn quotas_and_namespaces_refuse_creations() {
    let ns = Namespace::restricted();
    let quota =
        json!({"metadata": {"name": "jobs"}, "spec": {"hard": {"count/jobs.batch": "1", "services": "0"}}});
    request("POST", &collection("resourcequotas", Some(&ns.name)), Some(&quota)).unwrap();
    // Admission learns of a quota's status later than a read does.
    let path = collection("services", Some(&ns.name)) + "?dryRun=All";
    let probe = json!({"metadata": {"name": "probe"}, "spec": {"clusterIP": "None"}});
    wait_until("the quota to hold", || {
        request("POST", &path, Some(&probe)).is_err_and(|(_, why)| why.contains("exceeded quota"))
    });
    compare(&ns, |script| {
        script.fake.iter_mut().for_each(|store| store.job_quota = Some(1));
        let pod = json!({"restartPolicy": "Never", "containers": [{"name": "a", "image": "a"}]});
        let create = |script: &mut Script, path: &str, name: &str| {
            let job =
                json!({"metadata": {"name": name}, "spec": {"suspend": true, "template": {"spec": pod}}});
            let refusal = script.request("POST", path, Some(&job)).err();
            script.notes.push(format!("create {name}: {refusal:?}"));
        };
        let jobs = script.path("jobs");
        ["a", "b", "a"].into_iter().for_each(|name| create(script, &jobs, name));
        create(script, &collection("jobs", Some(&format!("{}-absent", script.namespace))), "a");
        let namespace = format!("/api/v1/namespaces/{}", script.namespace);
        script.send("delete the namespace", "DELETE", &namespace, json!({"propagationPolicy": "Background"}));
        let secrets = script.path("secrets");
        wait_until("the namespace refuses a Secret", || {
            script.request("POST", &secrets, Some(&json!({"metadata": {"name": "late"}}))) == Err(403)
        });
    });
}
