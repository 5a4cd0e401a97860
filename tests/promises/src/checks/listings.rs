//! Reports are true: what `list` and `history` print.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::{
    Actor, Finding, Object, PRODUCT, Promise, Release,
    change::{Change, Moment},
    record::Record,
    run::Execution,
    timeline::Timeline,
};

/// By heading, and without spaces, as cells are wrapped.
type Row = BTreeMap<String, String>;

/// A HelmChart that did not change while it was listed.
pub struct Listed<'a> {
    chart: &'a Value,
    /// Oldest first. `None` if they are changing, another's, or changed where nobody watches.
    records: Option<Vec<Record<'a>>>,
}

impl Listed<'_> {
    /// `None` if that cannot be told. Stories ask for any image, and use no deprecated API.
    fn passes_filter(&self, list: &Execution) -> Option<bool> {
        if !list.has("--image=*") && !list.has("--deprecated") && list.value_of("--chart").is_none() {
            return Some(true);
        }
        let matches = |record: &Record| match list.value_of("--chart") {
            Some(name) => record.body()["chart"]["metadata"]["name"] == name,
            None => list.has("--image=*") && !record.images().is_empty(),
        };
        let records = self.records.as_ref()?;
        let has_failed = records.last().is_some_and(|newest| newest.status() == "failed" && matches(newest));
        let is_in_effect = has_failed || records.iter().any(|it| it.is_deployed() && matches(it));
        (is_in_effect || !records.iter().any(matches)).then_some(is_in_effect)
    }
}

/// A heading, and whether a cell under it is true.
type Column = (&'static str, fn(&Listed, &str) -> bool);

/// A row is found by the first two.
pub const COLUMNS: [Column; 6] = [
    ("NAMESPACE", |it, cell| it.chart.text("/metadata/namespace") == cell),
    ("NAME", |it, cell| it.chart.name() == cell.trim_start_matches("hchart/")),
    ("STATUS", is_status),
    ("CHART", is_chart),
    ("REV", is_revision),
    ("NOTES", are_notes),
];
/// The words of the last column, and their fields in JSON.
const NOTES: [(&str, &str); 5] = [
    ("awaitingapproval", "awaitingApproval"),
    ("unhealthy", "unhealthy"),
    ("drifted", "drifted"),
    ("suspended", "suspended"),
    ("outdated", "outdated"),
];

fn is_status(Listed { chart, .. }: &Listed, cell: &str) -> bool {
    let ready = chart.condition("Ready");
    match cell {
        "Deleting" => chart.is_terminating(),
        "Pending" => ready.is_null(),
        "Ready" => ready["status"] == "True",
        reason => ready["status"] == "False" && ready["reason"] == reason,
    }
}

/// No run looks at the records until it is resumed, so its version and revision may read as unknown.
fn is_rolled_back_elsewhere(chart: &Value) -> bool {
    chart["spec"]["kubeConfig"].is_object() && !chart["status"]["rolledBackTo"].is_null()
}

fn is_chart(listed: &Listed, cell: &str) -> bool {
    let Some(records) = &listed.records else { return true };
    if is_rolled_back_elsewhere(listed.chart) && cell.ends_with(['?', '-']) {
        return true;
    }
    match records.iter().rfind(|record| record.is_deployed()) {
        Some(record) if listed.chart["status"]["chart"].is_object() => {
            cell.ends_with(&record.chart_version())
        }
        _ => cell.ends_with('-'),
    }
}

fn is_revision(listed: &Listed, cell: &str) -> bool {
    let Some(records) = &listed.records else { return true };
    let is_unknown =
        listed.chart["status"]["release"]["revision"].is_null() || is_rolled_back_elsewhere(listed.chart);
    cell == records.last().map_or("-".into(), |record| record.revision().to_string())
        || cell == "-" && is_unknown
}

fn are_notes(Listed { chart, .. }: &Listed, cell: &str) -> bool {
    let status_of = |kind: &str| {
        let found = chart.items("/status/conditions").iter().find(|found| found["type"] == kind);
        found.map_or("", |found| found.text("/status"))
    };
    let numbers = |field: &str| -> Option<Vec<u64>> {
        chart["status"]["chart"][field].as_str()?.split('.').map(|part| part.parse().ok()).collect()
    };
    let is_rolled_back = match chart.annotation(&format!("{PRODUCT}/rolled-back-to")) {
        Some(revision) => revision != "resumed",
        None => chart["status"]["rolledBackTo"].is_string(),
    };
    let holding = [
        Some(chart.condition("Ready")["reason"] == "AwaitingApproval"),
        Some(status_of("Healthy") == "False"),
        Some(status_of("Drifted") == "True"),
        Some(chart["spec"]["suspend"] == true || is_rolled_back),
        // The version may have been read from the records.
        numbers("version").map(|version| numbers("latestVersion").is_some_and(|latest| latest > version)),
    ];
    NOTES.iter().zip(holding).all(|((word, _), holds)| holds.is_none_or(|holds| holds == cell.contains(word)))
}

fn rows_of_table(text: &str) -> Vec<Row> {
    let mut lines = text.lines();
    let heading = lines.next().unwrap_or_default();
    let is_start =
        |at: &usize| !heading[*at..].starts_with(' ') && (*at == 0 || heading[..*at].ends_with(' '));
    let starts = Vec::from_iter((0..heading.len()).filter(is_start).chain([usize::MAX]));
    let mut rows = Vec::<Row>::new();
    for line in lines {
        let cell =
            |ends: &[usize]| line.chars().take(ends[1]).skip(ends[0]).filter(|it| *it != ' ').collect();
        let cells =
            Row::from_iter(heading.split_whitespace().map(String::from).zip(starts.windows(2).map(cell)));
        // A revision is never wrapped, so a line without one continues a row.
        match rows.last_mut().filter(|_| cells.get("REV").is_some_and(String::is_empty)) {
            Some(row) => row.iter_mut().for_each(|(column, text)| text.push_str(&cells[column])),
            None => rows.push(cells),
        }
    }
    rows
}

fn row_of_entry(entry: &Value) -> Row {
    let status = match (entry["ready"] == true, entry["reason"].as_str()) {
        (true, _) => "Ready",
        (false, reason) => reason.unwrap_or("Pending"),
    };
    let name =
        format!("{}{}", if entry["kind"] == "HelmPipeline" { "hpipe/" } else { "" }, entry.text("/name"));
    let cells = [
        entry.text("/namespace").into(),
        name,
        status.into(),
        entry["chart"]["version"].as_str().unwrap_or("-").into(),
        entry["release"]["revision"].as_u64().map_or("-".into(), |revision| revision.to_string()),
        NOTES.iter().filter(|(_, field)| entry[field] == true).map(|(word, _)| *word).collect(),
    ];
    COLUMNS.iter().map(|(column, _)| (*column).to_owned()).zip(cells).collect()
}

/// Whether its records have stayed as they are since the last rest.
fn is_still(timeline: &Timeline, release: &Release, execution: &Execution) -> bool {
    let at = execution.span.start;
    let is_running = timeline.runs_of(release).iter().any(|run| run.may_write() && run.span.contains(&at));
    !is_running && timeline.changes_of(release, timeline.last_rest(at)..execution.span.end).is_empty()
}

/// No watch reaches another cluster, so only a run can tell of what others have done there.
fn has_changed_unseen(timeline: &Timeline, chart: &Value, release: &Release, at: Moment) -> bool {
    let changes = timeline.changes_of(release, 0..at);
    let last = changes.iter().rfind(|change| change.record().is_some());
    chart["spec"]["kubeConfig"].is_object() && last.is_some_and(|it| !matches!(it.actor, Actor::Job(_)))
}

fn wrong(
    timeline: &Timeline,
    release: &Release,
    execution: &Execution,
    column: &str,
    detail: String,
) -> Finding {
    let verb = &execution.command.verb;
    let detail = format!("`{verb}` {detail}");
    let finding =
        timeline.finding(Promise::TrueReports, "listing-wrong", release, execution.span.start, detail);
    finding.fact("verb", verb).fact("column", column)
}

fn list_wrong(timeline: &Timeline, execution: &Execution, rows: &[Row]) -> Vec<Finding> {
    let at = execution.span.start;
    let is_of_all = execution.has("--all-namespaces");
    let mut findings = Vec::new();
    for chart in timeline.objects_of_kind("helmchart", at) {
        let is_it = |change: &Change| change.key.is("helmchart") && change.key.name == chart.name();
        if timeline.changes_in(execution.span.clone()).iter().any(is_it) {
            continue;
        }
        let release = chart.declared_release();
        let are_comparable = is_still(timeline, &release, execution)
            && timeline.helm_charts(&release, at).len() == 1
            && chart.condition("Ready")["reason"] != "OwnedByOther"
            && !has_changed_unseen(timeline, chart, &release, at);
        let listed = Listed { chart, records: are_comparable.then(|| timeline.records(&release, at)) };
        let is_true = |row: &Row, (column, is_true): &Column| {
            row.get(*column).is_some_and(|cell| is_true(&listed, cell))
        };
        let is_in_scope = is_of_all || chart.text("/metadata/namespace") == release.namespace;
        let row = rows.iter().find(|row| COLUMNS[..2].iter().all(|column| is_true(row, column)));
        // Such a release is rightly listed as unknown.
        let unreadable = format!("{}/{}` has its records in ConfigMaps", release.namespace, release.name);
        let is_unreadable = execution.output.is_some_and(|output| output.stdout.contains(&unreadable));
        let is_wanted = listed.passes_filter(execution).filter(|_| !is_unreadable);
        if row.is_some() && is_wanted == Some(false) {
            let detail = format!("has {}, which its filter does not match", chart.name());
            findings.push(wrong(timeline, &release, execution, "filter", detail));
        }
        let is_in_scope = is_in_scope && is_wanted == Some(true);
        let Some(row) = row else {
            let is_named = rows.iter().any(|row| is_true(row, &COLUMNS[1]));
            let (column, detail) =
                (COLUMNS[usize::from(!is_named)].0, format!("has no row for {}", chart.name()));
            findings.extend(is_in_scope.then(|| wrong(timeline, &release, execution, column, detail)));
            continue;
        };
        for (heading, cell) in row {
            let column = COLUMNS.iter().find(|(column, _)| column == heading);
            if !column.is_some_and(|column| is_true(row, column)) {
                let detail = format!("has `{cell}` as {heading}, which is untrue or not judged");
                findings.push(wrong(timeline, &release, execution, heading, detail));
            }
        }
    }
    findings
}

fn history_wrong(timeline: &Timeline, execution: &Execution, entry: &Value) -> Option<Finding> {
    let release = Release::new(entry.text("/release/namespace"), entry.text("/release/name"));
    let records = timeline.records(&release, execution.span.start);
    let record = records.into_iter().find(|record| entry["revision"] == record.revision());
    let (said, is) = (entry.text("/status"), record.map_or("gone", |record| record.status()));
    let detail = format!("says {said}, and the records say {is}");
    (said != is && is_still(timeline, &release, execution))
        .then(|| wrong(timeline, &release, execution, "STATUS", detail))
}

/// A revision has the approval that its run went by, and no other.
fn approval_wrong(timeline: &Timeline, execution: &Execution, entry: &Value) -> Option<Finding> {
    let release = Release::new(entry.text("/release/namespace"), entry.text("/release/name"));
    is_still(timeline, &release, execution).then_some(())?;
    let changes = timeline.changes_of(&release, 0..execution.span.start);
    let is_its = |change: &&&Change| change.record().is_some_and(|it| entry["revision"] == it.revision());
    let made = changes.iter().filter(is_its).rfind(|change| change.creates_record())?;
    let run =
        timeline.runs_of(&release).into_iter().find(|run| run.command.is_none() && run.may_have_made(made));
    let is_approved = match run {
        Some(run) if !run.has_succeeded() || !timeline.is_alone(run) => return None,
        Some(run) => run.verb == "apply" && run.helm_chart["spec"]["approval"] == "Manual",
        None if matches!(made.actor, Actor::Job(_)) => return None,
        None => false,
    };
    let noted = |key| {
        run.filter(|_| is_approved).and_then(|it| it.helm_chart.annotation(&format!("{PRODUCT}/{key}")))
    };
    let said = ["plan", "by"].map(|field| entry["approval"][field].as_str());
    let given = ["approve", "approved-by"].map(noted);
    let detail =
        format!("says that revision {} has the approval {said:?}, and it had {given:?}", entry["revision"]);
    (said != given).then(|| wrong(timeline, &release, execution, "approval", detail))
}

pub fn check(timeline: &Timeline) -> Vec<Finding> {
    let mut findings = Vec::new();
    for execution in &timeline.executions {
        let Some(output) = execution.output.filter(|output| output.code == Some(0)) else { continue };
        let entries = serde_json::from_str::<Vec<Value>>(&output.stdout);
        findings.extend(match (execution.command.verb.as_str(), entries) {
            ("list", Ok(entries)) => {
                list_wrong(timeline, execution, &Vec::from_iter(entries.iter().map(row_of_entry)))
            }
            ("list", Err(_)) => list_wrong(timeline, execution, &rows_of_table(&output.stdout)),
            ("history", Ok(entries)) => {
                let of_entry =
                    |entry| [history_wrong, approval_wrong].map(|check| check(timeline, execution, entry));
                entries.iter().flat_map(of_entry).flatten().collect()
            }
            _ => continue,
        });
    }
    findings
}
