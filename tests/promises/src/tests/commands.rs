use super::{Promise::TrueReports, *};

fn end(script: &mut Script, verb: &str, arguments: &[&str], output: Output) {
    script.declare("a", &[], |it| it.is_sound = false);
    let id = script.history.entries.len().to_string();
    let arguments = arguments.iter().map(ToString::to_string).collect();
    script.note(Event::Started(Command { id: id.clone(), verb: verb.into(), arguments }));
    script.note(Event::Finished(Output { id, ..output }));
}

fn reporting(code: i32, report: &Value) -> Output {
    Output { code: Some(code), stdout: report.to_string(), report: report.to_string(), ..Output::default() }
}

#[test]
fn each_exit_code_is_caught_where_another_is_due() {
    let endings = [
        (0, 4, "Succeeded", "Unchanged"),
        (1, 2, "Failed", "HelmFailed"),
        (2, 3, "Invalid", "InvalidSpec"),
        (3, 1, "Refused", "ReleaseBusy"),
        (4, 0, "Succeeded", "Planned"),
    ];
    for (due, other, outcome, reason) in endings {
        breaks(TrueReports, &format!("exit-code-wrong code:{other}"), |script, broken| {
            let output = reporting(if broken { other } else { due }, &report("a", outcome, reason));
            end(script, "plan", &["--exit-code"], output);
        });
    }
    assert_eq!(Vec::from(endings.map(|it| it.0)), judged().exit_codes);
}

#[test]
fn the_file_of_a_failure_has_a_success() {
    breaks(TrueReports, "report-file-wrong file:Succeeded", |script, broken| {
        let report_file = json!({"outcome": if broken { "Succeeded" } else { "Failed" }}).to_string();
        let output = Output { report: report_file, ..reporting(1, &report("a", "Failed", "HelmFailed")) };
        end(script, "apply", &[], output);
    });
}

#[test]
fn the_last_line_hides_a_failure() {
    breaks(TrueReports, "count-wrong", |script, broken| {
        let failure = report("a", "Failed", "HelmFailed");
        let stdout = format!("{failure}\n{}", report("b", "Succeeded", "Planned"));
        let counts = if broken {
            "2 succeeded (2 Planned)"
        } else {
            "1 succeeded (1 Planned), 1 failed (1 HelmFailed)"
        };
        end(
            script,
            "plan",
            &[],
            Output { stdout, stderr: format!("2 releases: {counts}"), ..reporting(1, &failure) },
        );
    });
}

fn list(script: &mut Script, stdout: String) {
    script.manage("a", &[], json!({}));
    script.chart("a", json!({"status": {"chart": {"version": "1.1.0"}}}));
    end(
        script,
        "list",
        &["--all-namespaces"],
        Output { stdout, ..reporting(0, &json!({"outcome": "Succeeded"})) },
    );
}

#[test]
fn each_column_of_list_is_caught_when_it_is_untrue() {
    let columns = [
        ("NAMESPACE", NAMESPACE, "other"),
        ("NAME", "a", "b"),
        ("STATUS", "Ready", "Queued"),
        ("CHART", "web 1.1.0", "web 1.0.0"),
        ("REV", "1", "2"),
        ("NOTES", "", "drifted"),
    ];
    for (heading, ..) in columns {
        breaks(TrueReports, &format!("listing-wrong column:{heading} verb:list"), |script, broken| {
            let cells =
                columns.map(|(its, right, wrong)| if broken && its == heading { wrong } else { right });
            let line = |cells: [&str; 6]| cells.map(|cell| format!("{cell:12}")).concat();
            list(script, format!("{}\n{}\n", line(columns.map(|it| it.0)), line(cells)));
        });
    }
    assert_eq!(Vec::from(columns.map(|it| it.0)), judged().columns);
}

#[test]
fn the_json_of_list_gives_another_version() {
    breaks(TrueReports, "listing-wrong column:CHART verb:list", |script, broken| {
        let chart = json!({"version": if broken { "1.0.0" } else { "1.1.0" }});
        let entry = json!({"namespace": NAMESPACE, "name": "a", "ready": true, "chart": chart, "release": {"revision": 1}});
        list(script, json!([entry]).to_string());
    });
}

#[test]
fn a_filter_lists_a_release_that_it_does_not_match() {
    breaks(TrueReports, "listing-wrong column:filter verb:list", |script, broken| {
        script.manage("a", &[], json!({}));
        let entry = json!({"namespace": NAMESPACE, "name": "a", "ready": true, "release": {"revision": 1}});
        let stdout = json!(Vec::from_iter(broken.then_some(entry))).to_string();
        end(
            script,
            "list",
            &["--image=*"],
            Output { stdout, ..reporting(0, &json!({"outcome": "Succeeded"})) },
        );
    });
}

#[test]
fn history_names_an_approver_of_what_nobody_approved() {
    breaks(TrueReports, "listing-wrong column:approval verb:history", |script, broken| {
        script.manage("a", &[], json!({}));
        let release = json!({"namespace": NAMESPACE, "name": "a"});
        let approval = broken.then(|| json!({"plan": "1", "by": "someone"}));
        let stdout = json!([{"release": release, "revision": 1, "status": "deployed", "approval": approval}])
            .to_string();
        end(script, "history", &[], Output { stdout, ..reporting(0, &json!({"outcome": "Succeeded"})) });
    });
}
