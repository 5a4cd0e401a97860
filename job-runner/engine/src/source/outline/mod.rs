//! What a chart and its subcharts list as dependencies, and which of those they do not hold. Pure.
//!
//! Helm checks only the outermost chart's, and only by name. It leaves out an alias whose range no copy is in.

use std::collections::{BTreeMap, BTreeSet};

use helm_job_api::Reason;
use job_runner_core::{
    Failure,
    formats::{
        chart::{Files, own_path},
        manifest::each,
        yaml,
    },
    limits,
};
use serde_json::Value;

use super::version::{Range, Version};

pub struct Dependency {
    pub name: String,
    alias: String,
    range: String,
    pub repository: String,
    /// Whether it has a condition or tags.
    is_conditional: bool,
    imports_values: bool,
}

/// The chart, or a subchart at any depth.
pub struct Member {
    /// Empty, or ends with a slash.
    pub folder: String,
    pub name: String,
    pub version: String,
    pub dependencies: Vec<Dependency>,
    is_library: bool,
    /// Whether values can switch off it, or a chart that holds it.
    is_conditional: bool,
    /// Their folders.
    subcharts: Vec<String>,
}

/// The members of a chart, by folder.
pub struct Outline(BTreeMap<String, Member>);

/// A listed dependency that is missing, or is there in another version.
pub struct Gap<'a> {
    pub holder: &'a Member,
    pub dependency: &'a Dependency,
    /// The copies that are outside its range.
    pub misfits: Vec<&'a Member>,
}

/// Helm takes a field's name in any case.
fn field<'a>(map: &'a Value, name: &str) -> &'a Value {
    let in_any_case = || map.as_object()?.iter().find(|(key, _)| key.eq_ignore_ascii_case(name));
    map.get(name).or_else(|| Some(in_any_case()?.1)).unwrap_or(&Value::Null)
}

/// Helm reads `version: 1.0` as a number, which it then writes as `1`.
fn text(map: &Value, name: &str) -> String {
    match field(map, name) {
        Value::String(text) => text.clone(),
        Value::Number(number) => number.as_f64().unwrap_or_default().to_string(),
        Value::Bool(flag) => flag.to_string(),
        _ => String::new(),
    }
}

/// `Null` if it is missing or malformed, which is for helm to report.
pub fn document(files: &Files, path: &str) -> Value {
    let content = files.get(path).filter(|content| content.len() as u64 <= limits::CHART_YAML_BYTES);
    let documents = content.and_then(|content| yaml::load(path, content).ok()).unwrap_or_default();
    documents.first().map(yaml::Located::value).unwrap_or_default()
}

impl Dependency {
    fn read(entry: &Value) -> Self {
        Self {
            name: text(entry, "name"),
            alias: text(entry, "alias"),
            range: text(entry, "version"),
            repository: text(entry, "repository"),
            is_conditional: !text(entry, "condition").is_empty() || each(field(entry, "tags")).len() > 0,
            imports_values: each(field(entry, "import-values")).len() > 0,
        }
    }

    /// Its name in the values and in templates.
    pub fn rendered_name(&self) -> &str {
        if self.alias.is_empty() { &self.name } else { &self.alias }
    }

    fn is_aliased(&self) -> bool {
        self.rendered_name() != self.name
    }

    /// Where there is no range or no version to compare, any copy of its name will do.
    pub fn is_met_by(&self, copy: &Member) -> bool {
        let range = Range::parse(&self.range).ok().filter(|_| !self.range.is_empty());
        self.name == copy.name
            && range.zip(Version::parse(&copy.version)).is_none_or(|(range, version)| range.allows(&version))
    }
}

impl Member {
    fn read(files: &Files, folder: &str) -> Self {
        let metadata = document(files, &format!("{folder}Chart.yaml"));
        let requirements = document(files, &format!("{folder}requirements.yaml"));
        let lists = [&requirements, &metadata].map(|file| field(file, "dependencies"));
        let list = lists.into_iter().find(|list| list.is_array());
        Self {
            folder: folder.into(),
            name: text(&metadata, "name"),
            version: text(&metadata, "version"),
            dependencies: list.into_iter().flat_map(each).map(Dependency::read).collect(),
            is_library: text(&metadata, "type") == "library",
            is_conditional: false,
            subcharts: Vec::new(),
        }
    }
}

/// The folder of the chart that loads the subchart in `folder`. None loads one whose name starts with `_` or a dot.
fn holder_of(folder: &str) -> Option<&str> {
    let (above, name) = folder.strip_suffix('/')?.rsplit_once('/')?;
    above.strip_suffix("charts").filter(|_| !name.starts_with(['_', '.']))
}

impl Outline {
    /// `files` are those of a [`Chart`](job_runner_core::formats::chart::Chart).
    pub fn of(files: &Files) -> Self {
        let mut members = BTreeMap::from([(String::new(), Member::read(files, ""))]);
        // `Chart.yaml` sorts before `charts/`, so a holder comes before its subcharts.
        for path in files.keys().filter(|path| own_path(path) == "Chart.yaml") {
            let folder = path.trim_end_matches("Chart.yaml");
            let Some(holder) = holder_of(folder).and_then(|holder| members.get_mut(holder)) else { continue };
            let mut member = Member::read(files, folder);
            member.is_conditional = holder.is_conditional
                || holder.dependencies.iter().any(|it| it.name == member.name && it.is_conditional);
            holder.subcharts.push(folder.into());
            members.insert(folder.into(), member);
        }
        Self(members)
    }

    pub fn root(&self) -> &Member {
        &self.0[""]
    }

    pub fn subcharts<'a>(&'a self, holder: &'a Member) -> impl Iterator<Item = &'a Member> {
        holder.subcharts.iter().map(|folder| &self.0[folder])
    }

    /// The names of the library charts.
    pub fn libraries(&self) -> BTreeSet<String> {
        self.0.values().filter(|member| member.is_library).map(|member| member.name.clone()).collect()
    }

    /// A library's templates serve the whole release, so a subchart needs no copy of one that another chart holds.
    /// `outer_libraries` are those of the charts around this one.
    pub fn gaps(&self, outer_libraries: &BTreeSet<String>) -> Vec<Gap<'_>> {
        let libraries = self.libraries();
        let mut gaps = Vec::new();
        for holder in self.0.values() {
            for dependency in &holder.dependencies {
                let is_shared = outer_libraries.contains(&dependency.name)
                    || !holder.folder.is_empty() && libraries.contains(&dependency.name);
                match self.gap(holder, dependency) {
                    Some(gap) if gap.misfits.is_empty() && is_shared && !dependency.imports_values => {}
                    gap => gaps.extend(gap),
                }
            }
        }
        gaps
    }

    fn gap<'a>(&'a self, holder: &'a Member, dependency: &'a Dependency) -> Option<Gap<'a>> {
        // A subchart whose Chart.yaml only helm can read may be the one.
        if self.subcharts(holder).any(|copy| copy.name.is_empty()) {
            return None;
        }
        let copies = self.subcharts(holder).filter(|copy| copy.name == dependency.name);
        let (fitting, mut misfits): (Vec<_>, Vec<_>) = copies.partition(|copy| dependency.is_met_by(copy));
        // A copy that meets no entry is rendered under its own name, also beside one that fits.
        misfits.retain(|copy| !holder.dependencies.iter().any(|other| other.is_met_by(copy)));
        let is_met = !fitting.is_empty() && (misfits.is_empty() || dependency.is_aliased());
        (!is_met).then_some(Gap { holder, dependency, misfits })
    }
}

impl Gap<'_> {
    pub fn is_outermost(&self) -> bool {
        self.holder.folder.is_empty()
    }

    /// Whether helm renders nothing under the dependency's name. Otherwise it renders another version.
    pub fn leaves_objects_out(&self) -> bool {
        self.misfits.is_empty() || self.dependency.is_aliased()
    }

    /// Whether only the values tell if the release needs it.
    pub fn is_conditional(&self) -> bool {
        self.holder.is_conditional || self.dependency.is_conditional
    }
}

impl std::fmt::Display for Gap<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let Dependency { name, alias, range, .. } = self.dependency;
        write!(f, "`{}` depends on `{}`", self.holder.name, format!("{name} {range}").trim_end())?;
        if self.dependency.is_aliased() {
            write!(f, " as `{alias}`")?;
        }
        let versions: Vec<_> = self.misfits.iter().map(|copy| copy.version.as_str()).collect();
        if versions.is_empty() {
            write!(f, ", which is not in its charts/")
        } else {
            write!(f, ", but its charts/ holds version {}", versions.join(" and "))
        }
    }
}

/// The refusal of a chart for these gaps. `cause` is why they could not be fetched, if that was tried.
pub fn incomplete(gaps: &[Gap], cause: Option<Failure>) -> Failure {
    let hint = "run `helm dependency update` in each chart that is named, the innermost first, and check that charts/ \
        has no stale copy and .helmignore does not hide one; for a published chart, switch the dependency off in the \
        values, or use its unpacked folder";
    let list: Vec<_> = gaps.iter().map(Gap::to_string).collect();
    let message = format!("the chart is incomplete: {}", list.join("; "));
    match cause {
        Some(cause) => Failure { message: format!("{message}\n  {}", cause.message), ..cause },
        None => Failure::new(Reason::ChartNotFound, message, hint),
    }
}

#[cfg(test)]
mod tests;
