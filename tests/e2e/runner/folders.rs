//! A chart folder renders as under plain helm, also where `helm package` would change it.

use helm_job_tests::*;
use serde_json::json;

use super::{fixtures::*, stage::*};

on_both_helms!(a_folder_gives_what_helm_gives);

fn a_folder_gives_what_helm_gives(helm: Helm) {
    let listing = config_map("files", r#"{all: "{{ range $path, $_ := .Files }}{{ $path }} {{ end }}"}"#);
    let base = Chart::empty("parent")
        .template("files", listing)
        .file(".helmignore", "*.bak\nci/\n")
        .file("ci/a.txt", "")
        .file("conf/a.bak", "")
        .file("conf/a.txt", "");
    let database = |version| {
        Chart::empty("db")
            .version(version)
            .template("map", config_map("'{{ .Chart.Name }}'", "{version: '{{ .Chart.Version }}'}"))
    };
    let mut old = base.clone().subchart(&database("1.0.0")).file("values.yaml", "db: {enabled: false}");
    old.metadata["apiVersion"] = "v1".into();
    let mut twins = base
        .clone()
        .file("charts/db-1.0.0.tgz", database("1.0.0").archive())
        .file("charts/db-2.0.0.tgz", database("2.0.0").archive());
    twins.metadata["dependencies"] = json!([{"name": "db", "version": "1.0.0", "alias": "old"}, {"name": "db", "version": "2.0.0", "alias": "new"}]);
    let mounted = Chart::settings("mounted").file("..data/a.txt", "");
    let broken_schema = base.file("values.schema.json", "{");

    for (chart, count) in [(old, 1), (twins, 3), (mounted, 1), (broken_schema, 1)] {
        let ns = Namespace::absent();
        let args = ["template", APP, &chart.folder(&ns), "--skip-schema-validation"];
        let [theirs, ours] = [ns.helm(helm, &args), ns.job_runner(helm, &args)].map(|command| {
            let text = command.ok();
            Vec::from_iter(text.split("---\n").filter(|document| document.contains("kind:")).map(yaml))
        });
        assert_eq!((&ours, ours.len()), (&theirs, count));
    }
}
