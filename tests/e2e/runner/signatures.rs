//! cosign's signatures of charts and images, as real cosign writes them.

use helm_job_tests::*;
use serde_json::{Value, json};

use super::{fixtures::*, stage::*};

every_way!(only_a_digest_that_the_key_has_signed_is_installed);

const ISSUER: &str = "https://issuer.test";
/// These tests have no transparency log.
const WITHOUT_LOG: [&str; 2] = ["COSIGN_INSECURE_IGNORE_TLOG", "COSIGN_INSECURE_IGNORE_SCT"];
const FORMATS: [&str; 2] = ["--new-bundle-format=false", "--new-bundle-format=true"];

fn cosign(ns: &Namespace, args: &[&str]) -> Cmd {
    cmd("cosign", args).env("COSIGN_PASSWORD", "").env("HOME", ns.dir.path()).dir(&ns.dir)
}

/// Writes NAME.key and NAME.pub, and a Secret NAME with the second.
fn make_key(ns: &Namespace, name: &str) {
    cosign(ns, &["generate-key-pair", "--output-key-prefix", name]).ok();
    ns.apply(secret(name, json!({"cosign.pub": read(ns, &format!("{name}.pub"))})));
}

/// `verb` is `sign` or `attest`.
fn vouch(ns: &Namespace, verb: &str, reference: &str, key: &str, args: &[&str]) {
    let subject = format!("{}@{}", reference.rsplit_once(':').unwrap().0, crane(&["digest", reference]));
    let offline = ["--yes", "--allow-http-registry", "--use-signing-config=false", "--tlog-upload=false"];
    cosign(ns, &[verb, "--key", &format!("{key}.key")]).args(&offline).args(args).args(&[&subject]).ok();
}

fn attest(ns: &Namespace, reference: &str, key: &str, args: &[&str]) {
    let predicate = ["--predicate", &ns.file("predicate.json", "{}"), "--type", "https://example.com/scan"];
    vouch(ns, "attest", reference, key, &[args, &predicate].concat());
}

fn reference_of(source: &Value) -> String {
    let text = |field: &str| source[field].as_str().unwrap();
    format!("{}/{}:{}", text("url").trim_start_matches("oci://"), text("name"), text("version"))
}

fn spec_of(source: &Value, settings: Value) -> Value {
    helm_chart(APP, json!({"chart": merged(source.clone(), settings)}))
}

fn by_key(source: &Value, key: &str) -> Value {
    spec_of(source, json!({"cosign": {"keyRef": {"name": key}}}))
}

#[track_caller]
fn refused(stage: &Stage, manifest: Value) -> String {
    let before = stage.snapshot();
    let message = stage.apply_manifest(manifest, 3, "VerificationFailed");
    assert_eq!(stage.snapshot(), before);
    message
}

fn only_a_digest_that_the_key_has_signed_is_installed(stage: &Stage) {
    let (ns, format) = (&stage.ns, FORMATS[usize::from(stage.helm == Helm::V4)]);
    ["publisher", "stranger"].into_iter().for_each(|name| make_key(ns, name));
    let source = Chart::settings("demo").push(ns);
    let reference = reference_of(&source);
    assert_contains!(refused(stage, by_key(&source, "publisher")), "has no cosign signature");
    vouch(ns, "sign", &reference, "publisher", &[format]);
    assert_contains!(refused(stage, by_key(&source, "stranger")), "no signature of", "by the given key");
    stage.apply_manifest(by_key(&source, "publisher"), 0, "Installed");

    let signed = crane(&["digest", &reference]);
    Chart::settings("demo").template("extra", config_map("smuggled", "{}")).push(ns);
    let moved = crane(&["digest", &reference]);
    assert_contains!(refused(stage, by_key(&source, "publisher")), moved, "has no cosign signature");
    // The old signatures, put where those of the new digest belong.
    let (repository, end) =
        (reference.rsplit_once(':').unwrap().0, if stage.helm == Helm::V4 { "" } else { ".sig" });
    let [from, to] = [&signed, &moved].map(|digest| format!("{}{end}", digest.replace(':', "-")));
    crane(&["tag", &format!("{repository}:{from}"), &to]);
    assert_contains!(refused(stage, by_key(&source, "publisher")), "for this digest");
}

#[test]
fn a_signed_chart_under_another_tag_or_name_is_refused() {
    let stage = Stage::alone(Helm::V4);
    make_key(&stage.ns, "publisher");
    let old = Chart::settings("demo").push(&stage.ns);
    vouch(&stage.ns, "sign", &reference_of(&old), "publisher", &[]);
    crane(&["tag", &reference_of(&old), "2.0.0"]);
    for version in ["2.0.0", ""] {
        let manifest = by_key(&merged(old.clone(), json!({"version": version})), "publisher");
        assert_contains!(refused(&stage, manifest), "version 2.0.0 was asked for", "version 1.0.0");
    }
    let renamed = reference_of(&old).replace("/demo:", "/other:");
    crane(&["copy", &reference_of(&old), &renamed]);
    vouch(&stage.ns, "sign", &renamed, "publisher", &[]);
    let manifest = by_key(&merged(old.clone(), json!({"name": "other"})), "publisher");
    assert_contains!(refused(&stage, manifest), "chart `other` was asked for", "of `demo`");
    let url = format!("oci://{}", reference_of(&old));
    let by_flag = stage.ns.job_runner(Helm::V4, &["manifests", APP, &url, "--cosign-key", "publisher.pub"]);
    assert_contains!(by_flag.dir(&stage.ns.dir).run().exits(2).stderr, "set chart.cosign");
}

#[test]
fn a_signature_is_found_on_a_later_page_of_the_referrers_api() {
    let (stage, front) = (Stage::alone(Helm::V4), Server::start());
    let ns = &stage.ns;
    make_key(ns, "publisher");
    let source = Chart::settings("demo").push(ns);
    let reference = reference_of(&source);
    vouch(ns, "sign", &reference, "publisher", &FORMATS[1..]);
    let (repository, digest) = (reference.rsplit_once(':').unwrap().0, crane(&["digest", &reference]));
    let (registry, name) = repository.split_once('/').unwrap();
    let index_tag = digest.replace(':', "-");
    let signatures = crane(&["manifest", &format!("{repository}:{index_tag}")]);
    let sbom = json!({"digest": sha256(b"sbom"), "artifactType": "application/spdx+json"});
    let first_page = format!("v2/{name}/referrers/{digest}");
    front.stand_before(&format!("http://{registry}"));
    front.file(&first_page, json!({"schemaVersion": 2, "manifests": [sbom]}).to_string());
    front.file("second-page", signatures);
    let url = source["url"].as_str().unwrap().replace(registry, front.url.trim_start_matches("http://"));
    let manifest = by_key(&merged(source, json!({"url": url})), "publisher");
    assert_contains!(refused(&stage, manifest.clone()), "has no cosign signature");

    front.continue_at(&first_page, "second-page");
    stage.apply_manifest(manifest, 0, "Installed");
}

#[test]
fn an_attestation_is_no_signature_and_every_kind_of_key_is_read() {
    let stage = Stage::alone(Helm::V4);
    let ns = &stage.ns;
    make_key(ns, "publisher");
    let source = Chart::settings("attested").push(ns);
    attest(ns, &reference_of(&source), "publisher", &[]);
    refused(&stage, by_key(&source, "publisher"));

    let kinds = [("rsa", "RSA"), ("ed", "ED25519"), ("p384", "EC -pkeyopt ec_paramgen_curve:P-384")];
    for (name, algorithm) in kinds {
        cmd("sh", &["-c", &format!("openssl genpkey -algorithm {algorithm} -out {name}.pem")])
            .dir(&ns.dir)
            .ok();
        cosign(ns, &["import-key-pair", "--key", &format!("{name}.pem"), "-o", name]).ok();
        let as_saved = format!("\u{feff}{}", read(ns, &format!("{name}.pub")).replace('\n', "\r\n"));
        for (format, age) in FORMATS.into_iter().zip(["older", "newer"]) {
            let reference = reference_of(&Chart::settings(&format!("{name}-{age}")).push(ns));
            vouch(ns, "sign", &reference, name, &[format]);
            let template = |key: &str| {
                let args =
                    ["template", APP, &format!("oci://{reference}"), "--plain-http", "--cosign-key", key];
                ns.job_runner(Helm::V4, &args).run()
            };
            template(&ns.file("saved.pub", &as_saved)).exits(0);
            assert_contains!(template(&ns.path("publisher.pub")).exits(3).stderr, "by the given key");
            assert_contains!(template(&ns.path("publisher.key")).exits(2).stderr, "holds no public key");
        }
    }
}

#[test]
fn a_digest_may_be_that_of_the_manifest_or_of_the_archive() {
    let (stage, chart) = (Stage::alone(Helm::V4), Chart::settings("demo"));
    let source = chart.push(&stage.ns);
    let (of_manifest, of_archive) = (crane(&["digest", &reference_of(&source)]), sha256(&chart.archive()));
    let pinned = |digest: &str| spec_of(&source, json!({"digest": digest}));
    assert_contains!(refused(&stage, pinned(&format!("sha256:{}", "0".repeat(64)))), of_manifest, of_archive);
    stage.apply_manifest(pinned(&of_manifest), 0, "Installed");
    stage.apply_manifest(
        pinned(&format!("sha256:{}", of_archive.trim_start_matches("sha256:"))),
        0,
        "Unchanged",
    );
}

/// Writes signer.key, a certificate for it such as Fulcio issues, and a Secret `root` that trusts its authority.
fn make_identity(ns: &Namespace) -> [&'static str; 4] {
    let new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2";
    let commands = format!(
        "{new} -subj /CN=fulcio -keyout ca.key -out ca.crt -addext keyUsage=keyCertSign
        {new} -subj /CN=signer -CA ca.crt -CAkey ca.key -keyout signer.pem -out signer.crt \
            -addext basicConstraints=CA:FALSE -addext keyUsage=digitalSignature -addext extendedKeyUsage=codeSigning \
            -addext subjectAltName=email:ci@example.com -addext 1.3.6.1.4.1.57264.1.1=DER:{}",
        hex::encode(ISSUER)
    );
    cmd("sh", &["-ec", &commands]).dir(&ns.dir).ok();
    cosign(ns, &["import-key-pair", "--key", "signer.pem", "-o", "signer"]).ok();
    let root =
        cosign(ns, &["trusted-root", "create", "--fulcio", "url=https://ca.test,certificate-chain=ca.crt"])
            .ok();
    ns.apply(secret("root", json!({"trusted_root.json": root})));
    ["--certificate", "signer.crt", "--certificate-chain", "ca.crt"]
}

fn keyless(source: &Value, identity: &str, issuer: &str) -> Value {
    spec_of(
        source,
        json!({"cosign": {"identity": identity, "issuer": issuer, "trustedRootRef": {"name": "root"}}}),
    )
}

#[test]
fn a_keyless_signature_must_have_the_identity_and_the_issuer() {
    let ns = &Namespace::restricted();
    let certificate = make_identity(ns);
    let template = |manifest: &Value| {
        let command = ns.job_runner(Helm::V4, &["template", "-f", "-"]).stdin(manifest.to_string());
        WITHOUT_LOG.into_iter().fold(command, |command, name| command.env(name, "true")).run()
    };
    for (format, name) in FORMATS.into_iter().zip(["older", "newer"]) {
        let source = Chart::settings(name).push(ns);
        attest(ns, &reference_of(&source), "signer", &certificate);
        assert_contains!(
            template(&keyless(&source, "ci@example.com", ISSUER)).exits(3).stderr,
            "only attested"
        );
        vouch(ns, "sign", &reference_of(&source), "signer", &[&certificate[..], &[format]].concat());
        for (identity, issuer, code) in [
            ("ci@example.com", ISSUER, 0),
            (r"^.*@example\.com$", "^https://issuer", 0),
            ("ci@example.co", ISSUER, 3),
            ("ci@example.com", "https://other.test", 3),
        ] {
            template(&keyless(&source, identity, issuer)).exits(code);
        }
        let unlogged = ns.run_manifest(Helm::V4, "apply", keyless(&source, "ci@example.com", ISSUER)).run();
        unlogged.reports(3, "VerificationFailed");
    }
    assert!(ns.revisions(APP).is_empty());
}

#[test]
fn a_job_needs_the_cloud_image_for_a_keyless_signature() {
    let (_operator, ns) = (shared_operator(), &Namespace::restricted());
    let (source, certificate) = (Chart::settings("demo").push(ns), make_identity(ns));
    vouch(ns, "sign", &reference_of(&source), "signer", &certificate);
    ns.apply(keyless(&source, "ci@example.com", ISSUER));
    assert_contains!(ns.await_stalled(APP, "InvalidSpec"), "`cosign`", "-cloud");
    assert!(ns.revisions(APP).is_empty());
    let variables = WITHOUT_LOG.map(|name| json!({"name": name, "value": "true"}));
    ns.edit_chart(APP, json!({"jobVars": {"image": env("E2E_RUNNER_CLOUD_IMAGE"), "env": variables}}));
    ns.await_ready(APP);
}

#[test]
fn lock_takes_only_signed_images_and_a_bundle_carries_every_signature() {
    let stage = Stage::alone(Helm::V4);
    let (ns, first) = (&stage.ns, Registry::start(&stage.ns));
    ["publisher", "site"].into_iter().for_each(|name| make_key(ns, name));
    let (image, chart) = (format!("{}/web:1", first.host), format!("{}/demo:1.0.0", first.host));
    push_image(&image, "");
    let archive = ns.file("demo.tgz", Chart::settings("demo").with_deployment().archive());
    ns.helm(Helm::V4, &["push", &archive, &format!("oci://{}", first.host), "--plain-http"]).ok();
    let run = |args: &[&str], url: &str| {
        let release = [APP, url, "--plain-http", "--set", &format!("image={image}")];
        ns.job_runner(Helm::V4, args).args(&release).dir(&ns.dir).run()
    };
    let (origin, lock) =
        (format!("oci://{chart}"), ["lock", "--out", "lock.yml", "--image-key", "publisher.pub"]);
    assert_contains!(run(&lock, &origin).exits(3).stderr, image, "has no cosign signature");
    assert!(!std::fs::exists(ns.path("lock.yml")).unwrap());
    vouch(ns, "sign", &image, "publisher", &FORMATS[..1]);
    vouch(ns, "sign", &chart, "publisher", &FORMATS[1..]);
    run(&lock, &origin).exits(0);
    run(&["lock", "--check", "--out", "lock.yml", "--image-key", "site.pub"], &origin).exits(3);
    run(&["bundle", "pack", "--out", "app.tar"], &origin).exits(0);

    let site = format!("{}/site-{}", env("E2E_REGISTRY"), ns.name);
    let (site_image, site_chart) = (format!("{site}/web:1"), format!("{site}/demo:1.0.0"));
    crane(&["copy", &image, &site_image]);
    vouch(ns, "sign", &site_image, "site", &FORMATS[..1]);
    drop(first);
    for _ in 0..2 {
        let push = ["bundle", "push", "app.tar", &site, "--plain-http", "--lock-out", "site.yml"];
        ns.job_runner(Helm::V4, &push).dir(&ns.dir).ok();
    }
    let check = [
        "lock",
        "--check",
        "--out",
        "site.yml",
        "--image-key",
        "publisher.pub",
        "--cosign-key",
        "publisher.pub",
    ];
    run(&check, &format!("oci://{site_chart}")).exits(0);
    for (subject, key) in [(&site_chart, "publisher"), (&site_image, "publisher"), (&site_image, "site")] {
        let verify = [
            "verify",
            "--key",
            &format!("{key}.pub"),
            "--allow-http-registry",
            "--insecure-ignore-tlog",
            subject,
        ];
        assert_eq!(yaml(&cosign(ns, &verify).ok()).as_array().unwrap().len(), 1, "{subject} {key}");
    }
}
