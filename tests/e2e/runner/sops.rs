//! Files that real sops has encrypted.

use helm_job_tests::*;
use serde_json::{Value, json};

use super::{fixtures::*, stage::*};

every_way!(a_secret_of_age_keys_opens_values);

const VALUES: &str = "# A comment.\ngreeting: canary-greeting\nz: {count: 3, ratio: 1.5, big: 12345678, flag: true, none: null, empty: ''}\n\
    texts:\n# Among items.\n- 'on'\n- '0755'\n- {nested: \"two\\nlines é\"}\nday: 2001-01-01\nopen_unencrypted: [yes, 1.0, x]\n---\nsecond: document\n";

pub struct AgeKey {
    pub text: String,
    recipient: String,
}

impl AgeKey {
    pub fn new() -> Self {
        let text = cmd("age-keygen", &[]).ok();
        Self { recipient: cmd("age-keygen", &["-y"]).stdin(&text).ok().trim().into(), text }
    }

    /// sops takes the format from the name.
    pub fn encrypt(&self, ns: &Namespace, name: &str, plain: impl ToString, flags: &[&str]) -> String {
        cmd("sops", &["--encrypt", "--in-place", "--age", &self.recipient])
            .args(flags)
            .args(&[&ns.file(name, plain.to_string())])
            .ok();
        read(ns, name)
    }
}

/// A PATH with helm and kubectl, and no sops.
fn without_sops(ns: &Namespace) -> String {
    let _ = std::fs::create_dir(ns.path("bin"));
    for program in ["helm", "kubectl", "job-runner"] {
        let _ = std::os::unix::fs::symlink(
            cmd("which", &[program]).ok().trim(),
            ns.path(&format!("bin/{program}")),
        );
    }
    ns.path("bin")
}

fn a_secret_of_age_keys_opens_values(stage: &Stage) {
    let (ns, key, chart) = (&stage.ns, AgeKey::new(), Chart::settings("demo"));
    let (text, public) = ssh_key(ns, "ssh");
    let of_ssh = AgeKey { text, recipient: public.split(' ').take(2).collect::<Vec<_>>().join(" ") };
    let data = json!({"values.yaml": key.encrypt(ns, "v.yaml", VALUES, &[]), "token": of_ssh.encrypt(ns, "token", "canary-token", &[])});
    ns.apply(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "values"}, "data": data}));
    ns.apply(secret("wrong", json!({"age.agekey": AgeKey::new().text})));
    let [of_age, of_ssh] = [&key, &of_ssh].map(|key| key.text.replace('\n', "\r\n"));
    ns.apply(secret("right", json!({"a": AgeKey::new().text, "b": of_age, "c": of_ssh})));
    let spec = |keys: Value| {
        let token = json!({"configMapRef": {"name": "values", "key": "token"}, "targetPath": "token"});
        let script = "kubectl -n $RELEASE_NAMESPACE get configmap app -o yaml";
        json!({"valuesFrom": [{"configMapRef": {"name": "values"}}, token], "decryption": {"secretRef": keys}, "postInstall": script})
    };
    stage.refuses(&chart, spec(Value::Null), 2, "DecryptionFailed");
    assert_contains!(
        stage.refuses(&chart, spec(json!({"name": "absent"})), 2, "DecryptionFailed"),
        "absent` does not exist"
    );
    assert_contains!(
        stage.refuses(&chart, spec(json!({"name": "wrong"})), 2, "DecryptionFailed"),
        key.recipient,
        "wrong` fits"
    );
    stage.apply(&chart, spec(json!({"name": "right"})), 0, "Installed");
    assert_eq!(
        (stage.setting("greeting"), &yaml(&stage.setting("values"))["token"]),
        ("canary-greeting".into(), &json!("canary-token"))
    );
    let log = stage.log();
    assert!(log.contains("greeting: ***") && !log.contains("canary"), "{log}");
}

#[test]
fn every_form_gives_what_sops_and_helm_give() {
    let (ns, key) = (Namespace::absent(), AgeKey::new());
    let (chart, keys) = (Chart::settings("demo").folder(&ns), ns.file("keys.txt", &key.text));
    let values_in =
        |manifest: String| yaml(yaml(manifest.trim_start_matches("---"))["data"]["values"].as_str().unwrap());
    let as_json =
        r#"{"greeting": "canary", "z": [1, 2.5, true, null, {"a": "é\u0085"}], "a_unencrypted": 7}"#;
    for (name, plain, flags) in [
        ("default.yaml", VALUES, &[][..]),
        ("partly.yaml", VALUES, &["--encrypted-regex", "^(greeting|texts)$"]),
        ("mac.yaml", VALUES, &["--encrypted-regex", "^z$", "--mac-only-encrypted"]),
        ("values.json", as_json, &[]),
        (
            "merged.yaml",
            "a: &a {x: canary, w: one}\nb: {<<: *a, w: two}\nc: {<<: [*a, {x: other, v: 1}]}",
            &[],
        ),
        ("values.yaml.enc", VALUES, &[]),
    ] {
        let encrypted = key.encrypt(&ns, name, plain, flags);
        let decrypted = cmd("sops", &["--decrypt", &ns.path(name)]).env("SOPS_AGE_KEY_FILE", &keys).ok();
        let expected = values_in(
            ns.helm(
                Helm::V4,
                &[
                    "template",
                    APP,
                    &chart,
                    "-f",
                    &ns.file("plain.yaml", decrypted.replace('\u{85}', "\\u0085")),
                ],
            )
            .ok(),
        );
        let saved_on_windows =
            ns.file(&format!("windows/{name}"), format!("\u{feff}{}", encrypted.replace('\n', "\r\n")));
        for file in [ns.path(name), saved_on_windows] {
            let template = || ns.job_runner(Helm::V4, &["template", APP, &chart, "-f", &file]);
            assert_eq!(
                values_in(template().env("SOPS_AGE_KEY", &key.text).env("PATH", without_sops(&ns)).ok()),
                expected,
                "{file}"
            );
            // Only sops knows this way to a key.
            assert_eq!(
                values_in(template().env("SOPS_AGE_KEY_CMD", format!("cat {keys}")).ok()),
                expected,
                "{file} through sops"
            );
        }
    }
}

#[test]
fn a_pgp_key_works_through_sops() {
    let ns = Namespace::absent();
    let in_ring = |command: Cmd| command.env("GNUPGHOME", ns.dir.path());
    let _agent = in_ring(cmd("gpg-agent", &["--daemon", "--", "sleep", "300"])).spawn();
    wait_until("the agent", || {
        in_ring(cmd("gpg-connect-agent", &["--no-autostart", "getinfo pid", "/bye"]))
            .run()
            .stdout
            .contains("OK")
    });
    in_ring(cmd(
        "gpg",
        &["--batch", "--passphrase=", "--quick-generate-key", "tests@localhost", "future-default", "default"],
    ))
    .ok();
    let listing = in_ring(cmd("gpg", &["--list-keys", "--with-colons"])).ok();
    let fingerprint = listing.lines().find_map(|line| line.strip_prefix("fpr")).unwrap().trim_matches(':');
    let file = ns.file("values.yaml", "greeting: through-pgp");
    in_ring(cmd("sops", &["--encrypt", "--in-place", "--pgp", fingerprint, &file])).ok();
    let template = || {
        in_ring(
            ns.job_runner(Helm::V4, &["template", APP, &Chart::settings("demo").folder(&ns), "-f", &file]),
        )
    };
    assert_contains!(template().ok(), "through-pgp");
    assert_contains!(template().env("PATH", without_sops(&ns)).run().exits(2).stderr, "put sops on PATH");
    in_ring(cmd("gpg-connect-agent", &["--no-autostart", "killagent", "/bye"])).ok();
}

#[test]
fn a_damaged_file_is_refused_and_never_installed_as_ciphertext() {
    let (stage, key) = (Stage::alone(Helm::V4), AgeKey::new());
    let ns = &stage.ns;
    let good = key.encrypt(ns, "values.yaml", "greeting: canary\nother: value\n", &[]);
    for (text, expected) in [
        (format!("added: by-hand\n{good}"), "MAC does not match"),
        (good.split_once('\n').unwrap().1.into(), "MAC does not match"),
        (good.replace("greeting:", "moved:"), "`moved` is damaged"),
        (good.split("sops:").next().unwrap().into(), "`greeting` is ciphertext"),
        (format!("plain: document\n---\n{good}"), "did not write all its documents"),
        (key.encrypt(ns, "values.env", "A=canary", &[]), "is not YAML or JSON"),
    ] {
        let command = stage.command(
            "apply",
            &Chart::settings("demo"),
            json!({"valuesFrom": [{"path": ns.file("damaged.yaml", text)}]}),
        );
        let output = command.env("SOPS_AGE_KEY", &key.text).run();
        assert_contains!(output.reports(2, "DecryptionFailed")["message"], expected);
        assert!(!output.to_string().contains("canary") && stage.revisions().is_empty(), "{output}");
    }
}

#[test]
fn a_charts_own_encrypted_values_are_decrypted_replaced_or_refused() {
    let (stage, key) = (Stage::alone(Helm::V4), AgeKey::new());
    let (ns, chart) = (&stage.ns, Chart::settings("demo").folder(&stage.ns));
    std::fs::write(format!("{chart}/values.yaml"), key.encrypt(ns, "v.yaml", "greeting: canary", &[]))
        .unwrap();
    let apply = |spec: Value| {
        let manifest = helm_chart(APP, merged(json!({"chart": {"url": chart}}), spec));
        ns.run_manifest(Helm::V4, "apply", manifest).env("SOPS_AGE_KEY", &key.text).run()
    };
    assert_contains!(
        apply(json!({})).reports(2, "DecryptionFailed")["message"],
        "`greeting` in demo/values.yaml"
    );
    assert!(stage.revisions().is_empty());
    apply(json!({"helmValues": {"greeting": "mine"}})).reports(0, "Installed");
    apply(json!({"chart": {"valuesFiles": ["values.yaml"]}})).reports(0, "Upgraded");
    assert_eq!(stage.setting("greeting"), "canary");

    let hands_on = config_map("sealed", "{mac: {{ .Values.sops.mac | quote }} }");
    std::fs::write(format!("{chart}/templates/sealed.yaml"), hands_on).unwrap();
    apply(json!({})).reports(0, "Upgraded");
    assert_contains!(ns.object("configmaps", "sealed")["data"]["mac"], "ENC[");
}

#[test]
fn secret_manifests_are_decrypted_when_a_release_needs_them_and_masked() {
    let (stage, key) = (Stage::alone(Helm::V4), AgeKey::new());
    let ns = &stage.ns;
    let manifest = |name: &str, greeting| {
        format!(
            "kind: Secret\napiVersion: v1\nmetadata:\n  name: {name}\nstringData:\n  z: last\n  values.yaml: 'greeting: {greeting}'\n"
        )
    };
    let only_data = ["--encrypted-regex", "^(data|stringData)$"];
    ns.file(
        "tree/app.yaml",
        stage
            .manifest(&Chart::settings("demo"), json!({"valuesFrom": [{"secretRef": {"name": "values"}}]}))
            .to_string(),
    );
    AgeKey::new().encrypt(ns, "tree/someone-elses.yaml", manifest("other", "x"), &only_data);
    let run = |args: &[&str]| {
        ns.job_runner(Helm::V4, args).args(&["-o", "json"]).dir(&ns.dir).env("SOPS_AGE_KEY", &key.text).run()
    };

    key.encrypt(ns, "tree/secret.yaml", manifest("values", "canary-whole"), &[]);
    run(&["apply", "-f", "tree"]).reports(0, "Installed");
    assert_eq!(stage.setting("greeting"), "canary-whole");

    key.encrypt(ns, "tree/secret.yaml", manifest("values", "canary-partly"), &only_data);
    ns.file(
        "tree/kustomization.yaml",
        "resources: [app.yaml, secret.yaml, someone-elses.yaml]\nlabels: [{pairs: {a: b}}]",
    );
    let plan = run(&["plan", "-k", "tree"]);
    assert!(
        changes(&plan.reports(0, "Planned")) == ["update ConfigMap"] && !plan.to_string().contains("canary"),
        "{plan}"
    );
    run(&["apply", "-k", "tree"]).reports(0, "Upgraded");
    assert_eq!(stage.setting("greeting"), "canary-partly");
}
