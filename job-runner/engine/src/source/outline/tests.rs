use proptest::prelude::*;

use super::*;

fn gaps_of(files: &[(&str, &str)]) -> Vec<String> {
    let files = files.iter().map(|(path, text)| (path.to_string(), text.as_bytes().to_vec())).collect();
    Outline::of(&files).gaps(&BTreeSet::new()).iter().map(Gap::to_string).collect()
}

#[test]
fn a_listed_dependency_needs_a_copy_in_its_range() {
    let missing = "`web` depends on `db 1.x`, which is not in its charts/";
    let stale = "`web` depends on `db 1.x`, but its charts/ holds version 2.0.0";
    let twins = "{name: db, version: 1.x, alias: old}, {name: db, version: 2.x, alias: new}";
    let table: [(&str, &[&str], &[&str]); 12] = [
        ("{name: db, version: 1.x}", &["1.2.0"], &[]),
        ("{name: db, version: 1.x}", &[], &[missing]),
        ("{Name: db, VERSION: 1.x}", &["2.0.0"], &[stale]),
        ("{name: db, version: 1.x}", &["1.2.0", "2.0.0"], &[stale]),
        ("{name: db, version: 1.0}", &["1.5.0"], &[]),
        ("{name: db}", &["2.0.0-rc.1"], &[]),
        ("{name: db, version: latest}", &["2.0.0"], &[]),
        ("", &["2.0.0"], &[]),
        (twins, &["1.0.0", "2.0.0"], &[]),
        (twins, &["1.0.0"], &["`web` depends on `db 2.x` as `new`, which is not in its charts/"]),
        ("{name: db, version: 1.x, alias: old}", &["1.0.0", "2.0.0"], &[]),
        (
            "{name: db, version: 1.x, alias: old}",
            &["2.0.0"],
            &["`web` depends on `db 1.x` as `old`, but its charts/ holds version 2.0.0"],
        ),
    ];
    for (listed, versions, expected) in table {
        let chart = format!("{{name: web, dependencies: [{listed}]}}");
        let copy = |version| {
            (format!("charts/db-{version}/Chart.yaml"), format!("{{name: db, version: {version}}}"))
        };
        let copies: Vec<_> = versions.iter().map(copy).collect();
        let mut files = vec![("Chart.yaml", chart.as_str())];
        files.extend(copies.iter().map(|(path, text)| (path.as_str(), text.as_str())));
        assert_eq!(gaps_of(&files), expected, "{listed} with {versions:?}");
    }
}

#[test]
fn subcharts_are_read_as_helm_loads_them() {
    let api = "{name: api, dependencies: [{name: db}]}";
    let library = ("charts/db/Chart.yaml", "{name: db, type: library}");
    let importing = "{name: api, dependencies: [{name: db, import-values: [a]}]}";
    let table: [(&[(&str, &str)], bool); 11] = [
        (&[("charts/api/Chart.yaml", api)], true),
        (&[("charts/api.packed/Chart.yaml", api)], true),
        (&[("charts/api/Chart.yaml", api), ("charts/api/charts/db/Chart.yaml", "name: [")], false),
        (
            &[
                ("charts/api/Chart.yaml", "dependencies: [{name: y}]"),
                ("charts/api/charts/y/Chart.yaml", "name: 'true'"),
            ],
            false,
        ),
        (&[("charts/_api/Chart.yaml", api)], false),
        (&[("examples/api/Chart.yaml", api)], false),
        (&[("charts/api/Chart.yaml", "name: api"), ("charts/api/requirements.yaml", api)], true),
        (&[("charts/api/Chart.yaml", api), ("charts/api/requirements.yaml", "dependencies: []")], false),
        (&[("charts/api/Chart.yaml", api), ("charts/db/Chart.yaml", "name: db")], true),
        (&[("charts/api/Chart.yaml", api), library], false),
        (&[("charts/api/Chart.yaml", importing), library], true),
    ];
    for (files, has_gap) in table {
        let gaps = gaps_of(&[files, &[("Chart.yaml", "name: web")]].concat());
        let expected = has_gap.then_some("`api` depends on `db`, which is not in its charts/");
        assert_eq!(gaps, Vec::from_iter(expected), "{files:?}");
    }
}

proptest! {
    #![proptest_config(job_runner_core::testing::seeded(128))]

    #[test]
    fn a_chain_has_a_gap_just_where_it_is_cut(
        levels in prop::collection::vec(any::<(bool, bool, bool)>(), 1..8),
        is_cut: bool,
    ) {
        let mut files = Files::new();
        let mut folder = String::new();
        for (depth, (is_packed, has_requirements, is_conditional)) in levels.iter().enumerate() {
            let condition = if *is_conditional { "a.b" } else { "" };
            let list = format!("dependencies: [{{name: c{}, version: ^1, condition: '{condition}'}}]", depth + 1);
            files.insert(format!("{folder}Chart.yaml"), format!("name: c{depth}\nversion: 1.1.0\n").into());
            let file = if *has_requirements { "requirements.yaml" } else { "Chart.yaml" };
            files.entry(format!("{folder}{file}")).or_default().extend(list.bytes());
            folder += if *is_packed { "charts/next.packed/" } else { "charts/charts/" };
        }
        if !is_cut {
            files.insert(format!("{folder}Chart.yaml"), format!("name: c{}\nversion: 1.0.0", levels.len()).into());
        }
        let outline = Outline::of(&files);
        let gaps = outline.gaps(&BTreeSet::new());
        let found: Vec<_> = gaps.iter().map(|gap| (gap.dependency.name.clone(), gap.is_conditional())).collect();
        let expected = is_cut.then(|| (format!("c{}", levels.len()), levels.iter().any(|level| level.2)));
        prop_assert_eq!(found, Vec::from_iter(expected));
    }
}
