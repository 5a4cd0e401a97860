//! Notifications, as webhooks of the test's own get them.

use std::net::TcpListener;

use nix::sys::signal::Signal;

use super::{replica::*, *};
use crate::runner::{
    fixtures::{read, secret},
    tls::tls_server,
};

const KEY: &str = "signing-key";

/// The events in a request, as the CloudEvents SDK reads and validates them.
fn events_in(request: &Seen) -> Vec<Value> {
    let script = "const {HTTP} = require('cloudevents');
        const body = require('fs').readFileSync(0, 'utf8');
        const events = [HTTP.toEvent({headers: {'content-type': process.argv[1]}, body})].flat();
        events.forEach(event => event.validate());
        console.log(JSON.stringify(events));";
    let media_type = request.headers["content-type"].to_str().unwrap();
    serde_json::from_str(&cmd("cloudevents-node", &["-e", script, media_type]).stdin(&request.body).ok())
        .unwrap()
}

struct Inbox {
    server: Server,
    events: Vec<Value>,
    posts: usize,
}

impl Inbox {
    fn of(&self, name: &str, kind: &str) -> Vec<&Value> {
        let kind = format!("com.github.kloudlite.helm.{kind}");
        self.events.iter().filter(|event| event["data"]["name"] == name && event["type"] == kind).collect()
    }

    /// Gives its data.
    fn await_event(&mut self, name: &str, kind: &str) -> Value {
        eventually(&format!("{name} to be told as {kind}"), || {
            for request in self.server.take_requests() {
                let digest =
                    cmd("openssl", &["dgst", "-sha256", "-r", "-hmac", KEY]).stdin(&request.body).ok();
                assert_eq!(request.headers["x-signature"], format!("sha256={}", &digest[..64]));
                assert_eq!(request.authorization.as_deref(), Some("Bearer login"));
                self.posts += 1;
                self.events.extend(events_in(&request));
            }
            self.of(name, kind).first().map(|event| event["data"].clone())
        })
    }
}

#[test]
fn each_change_of_state_is_told_once_whatever_other_receivers_and_the_leader_do() {
    let (operator, scene) = (ExclusiveOperator::take(), Scene::new());
    let ns = &scene.ns;
    operator.stop();
    let (mut inbox, chat) = (Inbox { server: tls_server(ns), events: Vec::new(), posts: 0 }, Server::start());
    [&inbox.server, &chat].into_iter().for_each(|server| server.respond_with(|_| json!({})));
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let keys = json!({"url": inbox.server.url.clone() + "\n", "hmacKey": KEY, "token": "login", "ca.crt": read(ns, "ca.crt")});
    ns.apply(secret("events", keys));
    ns.apply(secret("silent", json!({"url": format!("http://{}/canary", silent.local_addr().unwrap())})));
    let receivers = json!([
        {"name": "events", "secretRef": {"name": "events"}},
        {"name": "silent", "secretRef": {"name": "silent"}},
        {"name": "chat", "secretRef": {"name": "chat"}, "format": "Slack"},
    ]);
    let (kubeconfig, setting) = (namespaced_operator(ns), receivers.to_string());
    let flags = ["--leader-elect", "--watch-namespace", &ns.name, "--notifications", &setting];
    let first = Replica::start(&kubeconfig, &flags);
    first.await_metric(r#"helm_job_notification_receiver_up{receiver="chat"} 0"#);
    let second = Replica::start(&kubeconfig, &flags);

    ns.apply(values_secret("values", "canary-password"));
    let script =
        "echo '<!channel> https://example.com canary-password' $(cat /proc/sys/kernel/random/uuid); exit 1";
    scene.create(
        "broken",
        json!({"preInstall": script, "valuesFrom": [{"secretRef": {"name": "values"}}], "retries": 1}),
    );
    scene.create("gated", json!({"approval": "Manual"}));
    let failed = inbox.await_event("broken", "failed");
    assert_eq!(failed["reason"], "ScriptFailed");
    assert_eq!(failed["command"], format!("job-runner logs broken -n {} --failed", ns.name));
    let waiting = inbox.await_event("gated", "awaiting-approval");
    assert_eq!(waiting["plan"], scene.await_plan("gated", &Value::Null)["id"]);
    ns.await_stalled("broken", "ScriptFailed");

    // The leader goes with what two receivers have yet to get.
    first.process.signal(Signal::SIGTERM);
    let log = first.process.wait().exits(0).stderr;
    assert_contains!(log, format!("Secret `{}/chat` does not exist", ns.name));
    second.await_metric("helm_job_leader 1");
    chat.fail_next(&[503]);
    ns.apply(secret("chat", json!({"url": chat.url})));
    scene.cli(&Vec::from_iter(waiting["command"].as_str().unwrap().split(' ').skip(1))).ok();
    let deployed = inbox.await_event("gated", "deployed");
    assert_eq!((&deployed["revision"], &deployed["approval"]["unverified"]), (&json!(1), &json!(true)));
    assert_contains!(scene.cli(&["history", "gated"]).ok(), "(unverified)");
    ns.edit_chart("broken", json!({"preInstall": null}));
    assert_eq!(inbox.await_event("broken", "recovered")["problem"], "failed");
    inbox.await_event("broken", "deployed");
    assert_eq!(inbox.events.len(), 5, "{:#?}", inbox.events);

    second.await_metric(r#"helm_job_notifications_total{receiver="chat",result="delivered"} 5"#);
    let texts =
        chat.take_requests().into_iter().skip(1).map(|it| serde_json::from_slice::<Value>(&it.body).unwrap());
    let text = String::from_iter(texts.map(|body| body["text"].as_str().unwrap().to_owned()));
    assert_eq!(
        ["*failed*", "*recovered*", "*deployed*"].map(|word| text.matches(word).count()),
        [1, 1, 2],
        "{text}"
    );
    assert!(text.contains("channel") && !text.contains("<!channel>") && !text.contains("https://"), "{text}");
    second.await_metric(r#"helm_job_notifications_pending{receiver="silent"} 5"#);
    let shown = [text, json!(inbox.events).to_string(), log, second.process.stderr_so_far()].concat();
    assert!(!shown.contains("canary"), "{shown}");

    let (burst, before) = (Vec::from_iter((0..30).map(|number| format!("bad-{number}"))), inbox.posts);
    burst.iter().for_each(|name| scene.create(name, json!({"timeout": "0s", "deletionPolicy": "Orphan"})));
    burst.iter().for_each(|name| _ = inbox.await_event(name, "failed"));
    assert!(inbox.posts - before < 6, "{} posts", inbox.posts - before);
    ns.delete("helmcharts", &burst[0]);
    assert_eq!(inbox.await_event(&burst[0], "recovered")["reason"], "Deleted");
}

#[test]
fn a_wrong_setting_stops_the_operator_and_is_named() {
    let setting = json!([{"name": "team", "secretRef": {"name": "team"}, "format": "Teams"}]);
    let ended = cmd("helm-job-operator", &["--notifications", &setting.to_string()]).run();
    assert_contains!(ended.exits(2).stderr, "notifications[0].format", "Slack");
}
