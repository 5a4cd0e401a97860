use super::*;

fn read(fields: Value) -> Option<Write> {
    let event = json!({
        "verb": "delete", "requestURI": "/api/v1/namespaces/shop/secrets/login", "userAgent": "Helm/4.2.0",
        "user": {"username": "system:serviceaccount:shop:helm-runs-1", "extra": {"authentication.kubernetes.io/pod-name": ["pod"]}},
        "objectRef": {"resource": "secrets", "namespace": "shop", "name": "login"},
        "responseStatus": {"code": 200}, "responseObject": {"kind": "Status"},
        "requestReceivedTimestamp": "2026-01-01T00:00:00.000001Z",
    });
    read_audit_line(&merged(event, fields).to_string()).map(|(_, write)| write)
}

#[test]
fn a_deletion_names_its_object_and_who_made_it() {
    let write = read(json!({})).unwrap();
    assert_eq!((write.actor, write.program.as_str()), (Actor::Job("pod".into()), "helm"));
    assert_eq!((write.key, write.is_delete, write.stored), (Key::new("Secret", "shop", "login"), true, None));
}

#[test]
fn a_finalizer_holds_an_object_until_it_is_taken_off() {
    let answer =
        |finalizers: Value| json!({"metadata": {"deletionTimestamp": "now", "finalizers": finalizers}});
    assert!(read(json!({"responseObject": answer(json!(["held"]))})).unwrap().stored.is_some());
    assert!(read(json!({"verb": "patch", "responseObject": answer(json!([]))})).unwrap().stored.is_none());
}

#[test]
fn dry_runs_refusals_and_cut_lines_are_no_writes() {
    assert!(read(json!({"requestObject": {"dryRun": ["All"]}})).is_none());
    assert!(read(json!({"requestURI": "/api/v1/namespaces/shop/secrets/login?dryRun=All"})).is_none());
    assert!(read(json!({"responseStatus": {"code": 403}})).is_none());
    assert!(read_audit_line(r#"{"verb": "del"#).is_none());
}

#[test]
fn a_snapshot_makes_up_for_a_deletion_that_was_not_logged() {
    breaks(Promise::AsHelm, "object-missing kind:configmap", |script, broken| {
        script.install("a", &[settings("a", "one")]);
        // A list from before the object was made says nothing of it.
        let version = if broken { u64::MAX } else { 1 };
        script.note(Event::Snapshot { version, kinds: vec!["configmap".into()], objects: Vec::new() });
        script.rest(Stage::Midway);
    });
}
