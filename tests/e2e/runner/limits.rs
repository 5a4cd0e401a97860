//! Input that is large, or that never ends, is taken in bounded memory or refused by the name of a limit.

use std::{
    io::{BufRead, BufReader, Write},
    net::{TcpListener, TcpStream},
    time::Duration,
};

use helm_job_tests::*;
use serde_json::json;

use super::{fixtures::*, stage::*};

/// A server on loopback that answers each request line with `answer`, until the test's process ends.
fn serve(answer: fn(&str, &mut TcpStream) -> std::io::Result<()>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let head: Vec<_> = BufReader::new(&stream)
                .lines()
                .map_while(Result::ok)
                .take_while(|line| !line.is_empty())
                .collect();
            let _ = answer(head.first().map_or("", String::as_str), &mut stream);
        }
    });
    address
}

fn drip(stream: &mut TcpStream, bytes: usize) -> std::io::Result<()> {
    stream.write_all(b"HTTP/1.0 200 OK\r\n\r\n")?;
    (0..600).try_for_each(|_| {
        stream.write_all(&vec![b'#'; bytes]).map(|()| std::thread::sleep(Duration::from_millis(100)))
    })
}

fn tag_page(stream: &mut TcpStream, next: usize) -> std::io::Result<()> {
    write!(
        stream,
        "HTTP/1.0 200 OK\r\nlink: </v2/c/tags/list?last={next}>; rel=\"next\"\r\n\r\n{{\"tags\": [\"1.0.0\"]}}"
    )
}

#[test]
fn a_source_that_never_finishes_is_given_up_with_a_report() {
    let ns = Namespace::absent();
    let repository = |answer| vec!["c".to_owned(), format!("--repo=http://{}", serve(answer))];
    let registry = |answer| vec![format!("oci://{}/c", serve(answer)), "--plain-http".into()];
    let endless_pages = |request: &str, stream: &mut TcpStream| {
        let last = request.split(['=', ' ']).find_map(|part| part.parse::<usize>().ok());
        tag_page(stream, last.unwrap_or(0) + 1)
    };
    let runs = [
        (repository(|_, stream| drip(stream, 1)), "5m", "less than the limit of 16 KiB in 30 s"),
        (repository(|_, stream| drip(stream, 1000)), "1s", "after the limit of 30s"),
        (registry(|_, stream| tag_page(stream, 1)), "5m", "a page links back"),
        (registry(endless_pages), "5m", "the limit of 2000 pages"),
    ]
    .map(|(source, timeout, cause)| {
        let (report, source) = (ns.path(cause), Vec::from_iter(source.iter().map(String::as_str)));
        (
            ns.job_runner(Helm::V4, &["template", APP, "--timeout", timeout, "--report", &report])
                .args(&source)
                .spawn(),
            cause,
        )
    });
    for (running, cause) in runs {
        running.wait().exits(1);
        assert_contains!(read(&ns, cause), "SourceUnreachable", cause);
    }
}

#[test]
fn values_of_any_shape_fit_in_little_memory() {
    let ns = Namespace::absent();
    let deep = format!(
        "{}[{}0]{}",
        format!("{{\"{}\": ", "k".repeat(1000)).repeat(100),
        "0,".repeat(10_000),
        "}".repeat(100)
    );
    let small_maps = json!({"a": vec![json!({"b": 0}); 300_000]});
    let manifest = helm_chart(APP, json!({"chart": {"url": "no-such-chart"}, "helmValues": small_maps}));
    for (release, content) in [
        ("app no-such-chart", deep),
        ("app no-such-chart", small_maps.to_string()),
        ("", manifest.to_string()),
    ] {
        let command =
            format!("ulimit -d 100000; job-runner template {release} -f {}", ns.file("input", content));
        assert_contains!(cmd("sh", &["-c", &command]).run().exits(2).stderr, "`no-such-chart` is neither");
    }
}

#[test]
fn a_large_archive_and_a_doubling_export_are_refused_by_name_and_a_wrong_digest_is_a_warning() {
    let stage = Stage::alone(Helm::V4);
    let archive = stage.ns.path("large.tgz");
    std::fs::File::create(&archive).unwrap().set_len(129 << 20).unwrap();
    let refusal = stage.ns.job_runner(stage.helm, &["apply", APP, &archive, "-o", "json"]).run();
    assert_contains!(
        refusal.reports(2, "InvalidSpec")["message"],
        "large.tgz is larger than the limit of 128 MiB"
    );
    assert!(stage.revisions().is_empty());

    let mut manifest = stage.manifest(&Chart::settings("demo"), json!({}));
    stage.server.file("demo-1.0.0.tgz", Chart::settings("demo").file("README", "repacked").archive());
    manifest["export"] = json!({"viaSecret": "out", "template": r#"{{ $x := "ab" }}{{ range 99 }}{{ $x = print $x $x }}{{ end }}"#});
    let report = stage.ns.run_manifest(stage.helm, "apply", manifest).run().reports(1, "ExportFailed");
    assert_contains!(report["message"], "the limit of 16 MiB");
    assert_contains!(report["warnings"], "the index lists demo 1.0.0 with the digest sha256:");
    assert!(report["retryable"] == false && stage.ns.get("secrets", "out").is_none());
}

#[test]
fn an_odd_object_of_someone_elses_spoils_no_list() {
    let stage = Stage::alone(Helm::V4);
    let widgets = Widgets::new(&stage.ns, "odd");
    let chart = |fields: &[&str]| {
        let mut crd = widgets.crd(fields);
        crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["free"] =
            json!({"x-kubernetes-preserve-unknown-fields": true});
        Chart::settings("demo").file("crds/widgets.yaml", crd.to_string())
    };
    stage.apply(&chart(&["used", "unused"]), json!({}), 0, "Installed");
    let widget = format!(
        r#"{{"apiVersion": "{}/v1", "kind": "Widget", "metadata": {{"name": "deep"}}, "spec": {{"used": "x"}}, "free": {} }}"#,
        widgets.group,
        nested(200)
    );
    stage.ns.kubectl(&["create", "-f", "-"]).stdin(widget).ok();
    stage.ns.create_with_odd_metadata("Secret", "copy", json!({"owner": "helm", "name": APP}));
    assert_contains!(
        stage.apply(&chart(&["unused"]), json!({}), 3, "UnsafeCRDChange"),
        "spec.used",
        "/deep` uses"
    );
}

#[test]
fn a_release_with_a_hook_past_a_limit_is_refused_and_keeps_its_claim() {
    let stage = Stage::alone(Helm::V4);
    let backup = as_hook(&config_map("backup", "{a: b}"), "pre-delete");
    let chart = Chart::settings("demo").template("claim", claim("data"));
    let large = chart.clone().template("backup", backup + "\nx: [{{ repeat 100001 \"{},\" }}]\n");
    let limit = "more maps than the limit of 100000";
    assert_contains!(stage.refuses(&large, json!({}), 1, "ReleaseTooLarge"), limit, "split the chart");

    stage.plain_helm(Helm::V4, &large, &[]).ok();
    assert_contains!(stage.refuses(&chart, json!({}), 1, "ReleaseTooLarge"), limit, "plain helm");
    let before = stage.snapshot();
    let report =
        stage.ns.job_runner(Helm::V4, &["uninstall", APP, "-o", "json"]).run().reports(1, "ReleaseTooLarge");
    assert_contains!(report["message"], limit);
    assert_eq!(stage.snapshot(), before);
    assert!(stage.ns.object("persistentvolumeclaims", "data")["metadata"]["deletionTimestamp"].is_null());
}
