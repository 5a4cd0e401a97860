//! The plans of a step's members, with those that are the same shown once.

use std::collections::HashMap;

use console::style;
use helm_job_api::{HelmChart, text::plain};
use job_runner_core::plan::Change;
use serde_json::json;

use crate::output::{
    plan_output,
    table::{line_width, wrapped},
};

/// Stands for each member's own name in a diff that several share.
const PLACEHOLDER: &str = "<member>";

pub struct MemberPlan {
    /// Of its Secret or Namespace.
    pub name: String,
    /// Without the name of its release.
    summary: String,
    changes: Vec<Change>,
}

/// Replaces the name where it is a word of its own, or a part of one between hyphens or dots.
fn without_name(text: &str, name: &str) -> String {
    let is_letter = |next: Option<char>| next.is_some_and(|it| it.is_ascii_alphanumeric());
    let (mut replaced, mut copied) = (String::new(), 0);
    for (at, _) in text.match_indices(name) {
        let end = at + name.len();
        if !is_letter(text[..at].chars().next_back()) && !is_letter(text[end..].chars().next()) {
            replaced.extend([&text[copied..at], PLACEHOLDER]);
            copied = end;
        }
    }
    replaced + &text[copied..]
}

impl MemberPlan {
    pub fn new(chart: &HelmChart, name: String, message: &str, changes: Vec<Change>) -> Self {
        let release = format!("`{}`", helm_job_api::ReleaseId::of(chart));
        Self { name, summary: message.replace(&release, &format!("`{}`", chart.release_name())), changes }
    }

    fn anonymous(&self) -> Vec<Change> {
        self.changes.iter().map(|change| change.with_text(|text| without_name(text, &self.name))).collect()
    }
}

struct Group<'a> {
    names: Vec<&'a str>,
    first: &'a MemberPlan,
    changes: Vec<Change>,
}

/// In the order of their first members.
fn group_by<'a>(
    plans: impl Iterator<Item = &'a MemberPlan>,
    shown: fn(&MemberPlan) -> Vec<Change>,
) -> Vec<Group<'a>> {
    let (mut groups, mut index_of) = (Vec::new(), HashMap::new());
    for plan in plans {
        let changes = shown(plan);
        let index = *index_of.entry(json!([plan.summary, changes]).to_string()).or_insert(groups.len());
        if index == groups.len() {
            groups.push(Group { names: Vec::new(), first: plan, changes });
        }
        groups[index].names.push(&*plan.name);
    }
    groups
}

/// The largest group first. Plans that differ only in their members' names count as the same.
fn groups(plans: &[MemberPlan]) -> Vec<Group<'_>> {
    let mut groups = group_by(plans.iter(), |plan| plan.changes.clone());
    let alone =
        Vec::from_iter(groups.extract_if(.., |group| group.names.len() == 1).map(|group| group.first));
    for mut group in group_by(alone.into_iter(), MemberPlan::anonymous) {
        if group.names.len() == 1 {
            group.changes.clone_from(&group.first.changes);
        }
        groups.push(group);
    }
    groups.sort_by_key(|group| std::cmp::Reverse(group.names.len()));
    groups
}

pub fn text(step: &str, plans: &[MemberPlan]) -> String {
    let mut text = String::new();
    for group in groups(plans) {
        let count =
            if group.names.len() == 1 { "1 member".into() } else { format!("{} members", group.names.len()) };
        let heading = plain(&format!("step `{step}`, {count}: {}", group.names.join(", ")));
        text.extend(
            wrapped(&heading, line_width()).into_iter().map(|line| format!("{}\n", style(line).bold())),
        );
        text += &plan_output::text(&group.first.summary, &group.changes);
        text.push('\n');
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plans_are_one_group_only_if_nothing_but_the_members_name_differs() {
        let plan = |(name, value): (&str, &str)| MemberPlan {
            name: name.into(),
            summary: "upgrade".into(),
            changes: vec![Change::of_setting("values", &json!({"host": value}))],
        };
        let plans = [
            ("a", "a.example"),
            ("b", "b.example"),
            ("c", "cc.example"),
            ("d", "d"),
            ("e", "d"),
            ("f", "f.example"),
        ];
        let plans = plans.map(plan);
        let found = groups(&plans)
            .into_iter()
            .map(|it| format!("{} {}", it.names.concat(), it.changes[0].diff.trim()));
        let found = Vec::from_iter(found.map(|line| line.replace('"', "")));
        assert_eq!(found, ["abf +host: <member>.example", "de +host: d", "c +host: cc.example"]);
    }
}
