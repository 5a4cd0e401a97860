//! job-runner against plain `helm upgrade --install --wait`, and its image pinning against kbld.

use std::fmt::Write;

use helm_job_tests::*;
use serde_json::{Value, json};

use crate::{
    Case,
    measure::{median, seconds, seconds_and_mib, verdict},
};

pub fn cases() -> Vec<Case> {
    vec![
        Case { name: "small-chart", run: small_chart },
        Case { name: "large-crds", run: large_crds },
        Case { name: "large-index", run: large_index },
        Case { name: "pinning", run: pinning },
    ]
}

/// Medians of `(ours, helm's)` pairs.
fn ratio(what: &str, pairs: Vec<(f64, f64)>, target: f64) -> String {
    let count = pairs.len();
    let (ours, theirs) = pairs.into_iter().unzip();
    let (ours, theirs) = (median(ours), median(theirs));
    let ratio = ours / theirs;
    format!(
        "{what}: {ours:.3} s against {theirs:.3} s (median of {count}), {ratio:.2}x; target {target}x {}",
        verdict(ratio, target)
    )
}

/// `[ours, helm's]` commands for one release each, from an OCI registry.
fn commands(ns: &Namespace, helm: Helm, round: usize, sources: [&Value; 2]) -> [Cmd; 2] {
    let chart =
        |source: &Value| format!("{}/{}", source["url"].as_str().unwrap(), source["name"].as_str().unwrap());
    let flags = ["--version", "1.0.0", "--plain-http", "--wait"];
    [
        ns.job_runner(helm, &["apply", &format!("ours-{round}"), &chart(sources[0])]).args(&flags),
        ns.helm(helm, &["upgrade", "--install", &format!("theirs-{round}"), &chart(sources[1])]).args(&flags),
    ]
}

fn small_chart() -> Vec<String> {
    let mut lines = Vec::new();
    for helm in [Helm::V4, Helm::V3] {
        let ns = Namespace::restricted();
        let source = Chart::settings("small").push(&ns);
        let rounds =
            || (0..11).map(|round| commands(&ns, helm, round, [&source; 2]).map(seconds).into()).collect();
        lines.push(ratio(&format!("{helm:?} install"), rounds(), 1.15));
        lines.push(ratio(&format!("{helm:?} unchanged"), rounds(), 0.2));
    }
    lines
}

/// Ten CRDs of 420 KiB in crds/, all in one new API group.
fn crd_chart(name: &str, group: &str) -> Chart {
    let description = "A field that stands for one of the thousands in a real operator's schema. ".repeat(3);
    let field = |number| (format!("field{number}"), json!({"type": "string", "description": description}));
    let schema = json!({"type": "object", "properties": {"spec": {"type": "object", "properties": Value::from_iter((0..1320).map(field))}}});
    ('a'..='j').fold(Chart::settings(name), |chart, letter| {
        let crd = json!({
            "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
            "metadata": {"name": format!("kind{letter}s.{group}"), "labels": {"bench": "crds"}},
            "spec": {
                "group": group, "scope": "Namespaced", "names": {"kind": format!("Kind{letter}"), "plural": format!("kind{letter}s")},
                "versions": [{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}}],
            },
        });
        chart.file(&format!("crds/{letter}.yaml"), serde_saphyr::to_string(&crd).unwrap())
    })
}

fn large_crds() -> Vec<String> {
    let ns = Namespace::restricted();
    let round = |round| {
        let sources = ["ours", "theirs"]
            .map(|who| crd_chart(who, &format!("{who}{round}.{}.example.com", ns.name)).push(&ns));
        let time_and_clear = |command| {
            let time = seconds(command);
            ns.kubectl(&["delete", "crd", "-l", "bench=crds"]).ok();
            time
        };
        commands(&ns, Helm::V4, round, [&sources[0], &sources[1]]).map(time_and_clear).into()
    };
    vec![ratio("install", (0..3).map(round).collect(), 1.15)]
}

/// An index of about this size in which the wanted chart comes last.
fn index(megabytes: usize) -> String {
    let mut index = "apiVersion: v1\nentries:\n".to_owned();
    let keywords = "    - a-keyword-of-the-chart\n".repeat(20);
    for number in 0.. {
        let (name, version) = (format!("chart{:05}", number / 200), format!("1.{}.0", number % 200));
        if number % 200 == 0 {
            if index.len() > megabytes * 1_000_000 {
                break;
            }
            writeln!(index, "  {name}:").unwrap();
        }
        let digest = &sha256(version.as_bytes())[7..];
        write!(
            index,
            "  - apiVersion: v2\n    appVersion: {version}\n    created: \"2024-01-01T00:00:00Z\"\n    description: A chart that \
             stands for one of many in a large public repository\n    digest: {digest}\n    keywords:\n{keywords}    maintainers:\n    \
             - name: Maintainers\n      url: https://example.com/charts\n    name: {name}\n    urls:\n    - {name}-{version}.tgz\n    version: {version}\n"
        )
        .unwrap();
    }
    index + "  wanted:\n  - {apiVersion: v2, name: wanted, version: 1.0.0, urls: [wanted.tgz]}\n"
}

fn large_index() -> Vec<String> {
    let (ns, server) = (Namespace::restricted(), Server::start());
    server.file("wanted.tgz", Chart::settings("wanted").archive());
    let source = ["wanted", "--repo", &server.url, "--wait"];
    let ours = |name| seconds_and_mib(ns.job_runner(Helm::V4, &["apply", name]).args(&source));
    server.file("index.yaml", index(25));
    let (time, mib) = ours("ours");
    let (helm_time, helm_mib) =
        seconds_and_mib(ns.helm(Helm::V4, &["upgrade", "--install", "theirs"]).args(&source));
    server.file("index.yaml", index(250));
    let (larger_time, larger_mib) = ours("larger");
    vec![
        ratio("25 MB", vec![(time, helm_time)], 0.1),
        format!("25 MB: runner {mib:.1} MiB, helm {helm_mib:.0} MiB; target 32 MiB {}", verdict(mib, 32.0)),
        format!("250 MB: runner {larger_mib:.1} MiB in {larger_time:.1} s"),
    ]
}

fn pinning() -> Vec<String> {
    let ns = Namespace::absent();
    let image = |number: usize| format!("registry.example.com/app{}:1", number % 50);
    let mut release = String::new();
    for number in 0.. {
        let mut web = yaml(&deployment(&format!("web{number}"), &image(number), "serve"));
        let variables = (0..30).map(
            |index| json!({"name": format!("SETTING_{index}"), "value": "one of the application's settings"}),
        );
        web["spec"]["template"]["spec"]["containers"][0]["env"] = variables.collect();
        release += &format!("---\n{}", serde_saphyr::to_string(&web).unwrap());
        if release.len() >= 5 << 20 {
            break;
        }
    }
    let entry = |number| json!({"annotations": {"kbld.carvel.dev/id": image(number)}, "image": format!("mirror.example.com/app@{}", sha256(&[number as u8]))});
    let lock = json!({"apiVersion": "imgpkg.carvel.dev/v1alpha1", "kind": "ImagesLock", "images": Value::from_iter((0..50).map(entry))});
    let lock = ns.file("lock.yml", lock.to_string());
    let measure = |program: &str, args: &[&str]| {
        let (times, sizes) = (0..5).map(|_| seconds_and_mib(cmd(program, args).stdin(&release))).unzip();
        (median(times), median(sizes))
    };
    let (time, mib) = measure("job-runner", &["post-render", "--image-lock", &lock]);
    let mut lines = vec![format!(
        "5 MiB: {time:.3} s, target 0.3 s {}; {mib:.1} MiB, target 64 MiB {}",
        verdict(time, 0.3),
        verdict(mib, 64.0)
    )];
    if cmd("sh", &["-c", "command -v kbld"]).run().code == 0 {
        let (kbld_time, kbld_mib) = measure("kbld", &["-f", &lock, "-f", "-"]);
        lines.push(format!(
            "kbld: {kbld_time:.3} s, {kbld_mib:.1} MiB; ours takes {:.2}x its time",
            time / kbld_time
        ));
    }
    lines
}
