//! An operator that is a process beside the test, with rights in one namespace. Its Jobs are real pods.

use std::{
    io::{Read, Write},
    net::{TcpListener, TcpStream},
};

use super::*;

pub struct Replica {
    pub process: Running,
    pub probes: String,
    pub metrics: String,
}

/// The whole HTTP response, or nothing if there is no listener yet.
pub fn fetch(address: &str, path: &str) -> String {
    let mut response = String::new();
    if let Ok(mut stream) = TcpStream::connect(address) {
        write!(stream, "GET {path} HTTP/1.0\r\n\r\n").unwrap();
        stream.read_to_string(&mut response).unwrap();
    }
    response
}

impl Replica {
    pub fn start(kubeconfig: &str, flags: &[&str]) -> Self {
        let free = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let [probes, metrics] = free.map(|listener| listener.local_addr().unwrap().to_string());
        let process = cmd("helm-job-operator", flags)
            .args(&["--health-probe-bind-address", &probes, "--metrics-bind-address", &metrics])
            .args(&["--runner-image", &Helm::V4.runner_image()])
            .env("KUBECONFIG", kubeconfig)
            .spawn();
        wait_until("a replica to be ready", || fetch(&probes, "/readyz").contains(" 200 "));
        Self { process, probes, metrics }
    }

    pub fn await_metric(&self, line: &str) {
        wait_until(line, || fetch(&self.metrics, "/metrics").lines().any(|found| found == line));
    }
}

/// A kubeconfig whose only rights are the operator's, in this namespace.
pub fn namespaced_operator(ns: &Namespace) -> String {
    ns.kubectl(&["create", "serviceaccount", "operator"]).ok();
    let account = format!("--serviceaccount={}:operator", ns.name);
    ns.kubectl(&["create", "rolebinding", "operator", "--clusterrole=helm-job-operator", &account]).ok();
    ns.kubectl(&["create", "role", "lease", "--verb=get,create,update,delete", "--resource=leases"]).ok();
    ns.kubectl(&["create", "rolebinding", "lease", "--role=lease", &account]).ok();
    let mut config = admin_kubeconfig();
    config["users"][0]["user"] = json!({"token": ns.kubectl(&["create", "token", "operator"]).ok().trim()});
    config["contexts"][0]["context"]["namespace"] = ns.name.as_str().into();
    ns.file("kubeconfig", config.to_string())
}
