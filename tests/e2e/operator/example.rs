//! `examples/pipeline`, through the operator and with job-runner alone.

use super::*;

const STEPS: [&str; 3] = ["crds", "database", "app"];

/// The example in a namespace of its own, which also names its API group.
struct Shop {
    ns: Namespace,
    manifest: Value,
    through_operator: bool,
}

impl Shop {
    fn new(through_operator: bool) -> Self {
        let ns = Namespace::restricted();
        let copy = ns.path("example");
        cmd("cp", &["-r", &project_path("examples/pipeline"), &copy]).ok();
        let renames = format!("s/shop/{}/g; s|busybox:latest|{}|", ns.name, busybox());
        cmd("find", &[&copy, "-type", "f", "-exec", "sed", "-i", &renames, "{}", "+"]).ok();
        ns.kubectl(&["apply", "-f", &format!("{copy}/rbac.yaml")]).ok();
        let mut manifest = yaml(&std::fs::read_to_string(format!("{copy}/pipeline.yaml")).unwrap());
        let url = format!("oci://{}/{}", env("E2E_REGISTRY"), ns.name);
        for (step, name) in manifest["spec"]["pipeline"].as_array_mut().unwrap().iter_mut().zip(STEPS) {
            for version in ["1.0.0", "2.0.0"] {
                let folder = format!("{copy}/charts/{name}");
                ns.helm(Helm::V4, &["package", &folder, "--version", version, "-d", &copy]).ok();
                ns.helm(Helm::V4, &["push", &format!("{copy}/{name}-{version}.tgz"), &url, "--plain-http"])
                    .ok();
            }
            step["chart"]["url"] = url.as_str().into();
            step["retries"] = 0.into();
            step["preUninstall"] = mark(&ns, name).into();
        }
        Self { ns, manifest, through_operator }
    }

    /// Gives what the failure said, if there was one.
    fn apply(&self) -> Result<(), String> {
        if !self.through_operator {
            let output = self.ns.run_manifest(Helm::V4, "apply", &self.manifest).run();
            return if output.code == 0 { Ok(()) } else { Err(output.stdout) };
        }
        self.ns.apply(&self.manifest);
        let pipeline = self.ns.await_pipeline_settled(&self.ns.name);
        if pipeline["status"]["isReady"] == true {
            return Ok(());
        }
        assert_eq!(step_phases(&pipeline), ["SUCCEEDED", "FAILED", "PENDING"], "{:#}", pipeline["status"]);
        assert_contains!(ready_message(&pipeline), "step `database`");
        Err(ready_message(&pipeline).into())
    }

    fn delete(&self) {
        match self.through_operator {
            true => self.ns.kubectl(&["delete", "hpipe", &self.ns.name, "--timeout=2m"]).ok(),
            false => self.ns.run_manifest(Helm::V4, "uninstall", &self.manifest).ok(),
        };
    }

    fn newest_revisions(&self) -> [String; 3] {
        STEPS.map(|name| self.ns.revisions(name)).map(|all| format!("{} {}", all.len(), all.last().unwrap()))
    }
}

impl Drop for Shop {
    fn drop(&mut self) {
        let (role, crd) =
            (format!("{}-deployer", self.ns.name), format!("databases.{}.example.com", self.ns.name));
        for (resource, name) in
            [("clusterrolebindings", &role), ("clusterroles", &role), ("customresourcedefinitions", &crd)]
        {
            let _ = request("DELETE", &format!("{}/{name}", collection(resource, None)), None);
        }
    }
}

fn installs_breaks_resumes_and_goes_in_reverse(mut shop: Shop) {
    shop.apply().unwrap();
    let password = shop.ns.secret_text("database", "password");
    assert_eq!((password.len(), shop.ns.secret_text("app", "PASSWORD")), (24, password.clone()));

    for step in shop.manifest["spec"]["pipeline"].as_array_mut().unwrap() {
        step["chart"]["version"] = "2.0.0".into();
    }
    shop.manifest["spec"]["pipeline"][1]["helmValues"]["size"] = "enormous".into();
    assert_contains!(shop.apply().unwrap_err(), "enormous");
    assert_eq!(shop.newest_revisions(), ["2 deployed", "1 deployed", "1 deployed"]);

    shop.manifest["spec"]["pipeline"][1]["helmValues"]["size"] = "large".into();
    shop.apply().unwrap();
    assert_eq!(shop.newest_revisions(), ["2 deployed", "2 deployed", "2 deployed"]);
    assert_eq!(shop.ns.secret_text("app", "PASSWORD"), password);

    shop.delete();
    assert_eq!(marks(&shop.ns), ["app", "database", "crds"]);
    assert!(STEPS.iter().all(|name| shop.ns.revisions(name).is_empty()));
    assert!(shop.ns.list("helmcharts").is_empty() && shop.ns.get("secrets", "database-outputs").is_none());
}

#[test]
fn the_example_pipeline_runs_through_the_operator() {
    let _operator = shared_operator();
    installs_breaks_resumes_and_goes_in_reverse(Shop::new(true));
}

#[test]
fn the_example_pipeline_runs_standalone() {
    installs_breaks_resumes_and_goes_in_reverse(Shop::new(false));
}
