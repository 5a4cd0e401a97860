//! Carrying a chart and its images to another registry.

use helm_job_tests::*;
use serde_json::json;

use super::{fixtures::*, stage::*};

on_both_helms!(a_bundle_deploys_after_its_first_registry_is_gone);

/// Packs a chart whose Deployment runs a multi-arch image from `registry`. Gives that image and its digest.
fn pack(stage: &Stage, registry: &str) -> (String, String) {
    let [single, image] = ["single", "web:1"].map(|name| format!("{registry}/{}/{name}", stage.ns.name));
    push_image(&single, "");
    crane(&["index", "append", "-m", &single, "-t", &image]);
    let manifest =
        stage.manifest(&Chart::settings("demo").with_deployment(), json!({"helmValues": {"image": image}}));
    let command = stage.ns.job_runner(
        stage.helm,
        &["bundle", "pack", "-f", "-", "--plain-http", "--out", &stage.ns.path("app.tar")],
    );
    assert_contains!(command.stdin(manifest.to_string()).run().exits(0).stderr, format!("packing {image}"));
    let digest = crane(&["digest", &image]);
    (image, digest)
}

fn push(stage: &Stage, tar: &str, destination: &str) -> Output {
    let (lock, report) = (stage.ns.path("lock.yml"), stage.ns.path("report"));
    stage
        .ns
        .job_runner(
            stage.helm,
            &["bundle", "push", tar, destination, "--plain-http", "--lock-out", &lock, "--report", &report],
        )
        .run()
}

fn a_bundle_deploys_after_its_first_registry_is_gone(helm: Helm) {
    let stage = Stage::alone(helm);
    let first = Registry::start(&stage.ns);
    let (image, digest) = pack(&stage, &first.host);
    drop(first);
    let site = format!("{}/site-{}", env("E2E_REGISTRY"), stage.ns.name);
    push(&stage, &stage.ns.path("app.tar"), &site).exits(0);

    let spec = json!({
        "chart": {"url": format!("oci://{site}"), "name": "demo", "version": "1.0.0", "plainHTTP": true},
        "helmValues": {"image": image},
        "postRenderers": [{"imageLock": {"path": stage.ns.path("lock.yml")}}],
    });
    stage.apply_manifest(helm_chart(APP, spec), 0, "Installed");
    let web = stage.ns.object("deployments", "web");
    assert_eq!(
        (image_of(&web), &web["status"]["availableReplicas"]),
        (format!("{site}/{}/web@{digest}", stage.ns.name).as_str(), &json!(1))
    );
    assert_contains!(
        stage.ns.helm(helm, &["show", "chart", &format!("oci://{site}/demo"), "--plain-http"]).ok(),
        "name: demo"
    );
}

#[test]
fn a_damaged_bundle_is_refused_before_anything_is_pushed() {
    let stage = Stage::alone(Helm::V4);
    pack(&stage, &env("E2E_REGISTRY"));
    let whole = std::fs::read(stage.ns.path("app.tar")).unwrap();
    let mut flipped = whole.clone();
    flipped[whole.len() / 2] ^= 1;
    let with_entry = |name: &[u8], kind| {
        let mut header = tar::Header::new_old();
        header.as_old_mut().name[..name.len()].copy_from_slice(name);
        header.set_entry_type(kind);
        header.set_size(0);
        header.set_cksum();
        [header.as_bytes().as_slice(), &whole].concat()
    };
    let destination = Server::start();
    for (bytes, expected) in [
        (whole[..whole.len() / 2].to_vec(), "truncated"),
        (whole[..whole.len() - 1024].to_vec(), "truncated"),
        (flipped, "wrong digest"),
        (with_entry(b"../escape", tar::EntryType::Regular), "outside the bundle"),
        (with_entry(b"/absolute", tar::EntryType::Regular), "outside the bundle"),
        (with_entry(b"link", tar::EntryType::Symlink), "a link"),
    ] {
        assert_contains!(
            push(&stage, &stage.ns.file("bad.tar", bytes), &destination.url).exits(3).stderr,
            expected
        );
        assert_eq!(yaml(&read(&stage.ns, "report"))["reason"], "VerificationFailed");
        assert!(
            destination.take_requests().is_empty() && !std::fs::exists(stage.ns.path("lock.yml")).unwrap()
        );
    }
}
