//! Just the files that helm would read from a chart folder.

use std::{
    collections::BTreeSet,
    io,
    path::{Path, PathBuf},
};

use glob::{MatchOptions, Pattern};
use helm_job_api::Reason;
use job_runner_core::{
    Failure, Result,
    formats::chart::{Files, own_path},
    limits,
};

/// Helm's own, after the chart's.
const DEFAULT_RULE: &str = "templates/.?*";

/// What a folder counts for, as a few links can stand for any number of them.
const FOLDER_BYTES: u64 = 512;

/// One line of .helmignore.
struct Rule {
    pattern: Pattern,
    is_negated: bool,
    is_for_folders: bool,
    is_for_whole_path: bool,
}

impl Rule {
    fn parse(line: &str) -> Option<Self> {
        let line = Some(line.trim()).filter(|line| !line.is_empty() && !line.starts_with('#'))?;
        let path = line.strip_prefix('!').unwrap_or(line).trim_end_matches('/');
        let (mut glob, mut characters) = (String::new(), path.trim_start_matches('/').chars());
        while let Some(character) = characters.next() {
            match character {
                '\\' => glob += &Pattern::escape(&characters.next()?.to_string()),
                '^' if glob.ends_with('[') => glob.push('!'),
                _ => glob.push(character),
            }
        }
        Some(Self {
            pattern: Pattern::new(&glob).ok()?,
            is_negated: line.starts_with('!'),
            is_for_folders: line.ends_with('/'),
            is_for_whole_path: path.contains('/'),
        })
    }

    /// Unlike in git, `!` leaves out whatever does not match.
    fn leaves_out(&self, path: &str, is_folder: bool) -> bool {
        let name = if self.is_for_whole_path { path } else { path.rsplit('/').next().unwrap_or(path) };
        let options = MatchOptions { require_literal_separator: true, ..MatchOptions::new() };
        (self.pattern.matches_with(name, options) && (is_folder || !self.is_for_folders)) != self.is_negated
    }
}

/// Helm loads no subchart whose name starts so.
fn is_shelved_subchart(path: &str) -> bool {
    let path = own_path(path);
    path.starts_with("charts/_") || path.starts_with("charts/.")
}

/// A mounted ConfigMap has its files once more under such names as `..data`, which helm refuses in an archive.
pub(super) fn is_mounted(folder: &Path) -> bool {
    std::fs::read_dir(folder)
        .into_iter()
        .flatten()
        .flatten()
        .any(|entry| entry.file_name().as_encoded_bytes().starts_with(b".."))
}

#[derive(Default)]
pub(super) struct Contents {
    pub files: Files,
    /// Where a submodule may be absent.
    pub empty_folders: Vec<PathBuf>,
    pub broken_links: Vec<PathBuf>,
}

pub(super) fn unreadable(path: &Path, cause: impl std::fmt::Display) -> Failure {
    Failure::new(Reason::ChartNotFound, format!("cannot read {}: {cause}", path.display()), "check the path")
}

struct Walk<'a> {
    chart: &'a Path,
    rules: Vec<Rule>,
    removed_links: &'a [PathBuf],
    /// The real paths of the folders that lead to the current one.
    trail: Vec<PathBuf>,
    bytes: u64,
    found: Contents,
}

impl Walk<'_> {
    fn leaves_out(&self, path: &str, is_folder: bool) -> bool {
        path.starts_with("..")
            || is_shelved_subchart(path)
            || self.rules.iter().any(|rule| rule.leaves_out(path, is_folder))
    }

    fn count(&mut self, bytes: u64) -> Result<()> {
        self.bytes += bytes;
        if self.bytes <= limits::UNPACKED_CHART_BYTES {
            return Ok(());
        }
        let message = limits::exceeded(self.chart.display(), limits::UNPACKED_CHART_BYTES);
        Err(Failure::new(Reason::ReleaseTooLarge, message, "leave large files out with .helmignore"))
    }

    fn names_in(&self, folder: &Path) -> io::Result<BTreeSet<String>> {
        let removed = self.removed_links.iter().filter(|link| link.parent() == Some(folder));
        let mut names: BTreeSet<_> =
            removed.filter_map(|link| Some(link.file_name()?.display().to_string())).collect();
        for entry in std::fs::read_dir(folder)? {
            names.insert(entry?.file_name().display().to_string());
        }
        Ok(names)
    }

    /// `prefix` is empty, or ends with a slash.
    fn folder(&mut self, prefix: &str) -> Result<()> {
        let folder = self.chart.join(prefix);
        let real = folder.canonicalize().map_err(|error| unreadable(&folder, error))?;
        if self.trail.contains(&real) {
            return Err(unreadable(&folder, "it is a link to a folder that holds it"));
        }
        self.count(FOLDER_BYTES)?;
        let names = self.names_in(&real).map_err(|error| unreadable(&folder, error))?;
        // A rule such as `docs/*` keeps the folder, and leaves out whatever it holds.
        if names.iter().all(|name| name == ".git") && !self.leaves_out(&format!("{prefix}any"), false) {
            self.found.empty_folders.push(real.clone());
        }
        self.trail.push(real);
        for name in names {
            self.entry(format!("{prefix}{name}"))?;
        }
        self.trail.pop();
        Ok(())
    }

    fn entry(&mut self, path: String) -> Result<()> {
        let place = self.chart.join(&path);
        match place.metadata() {
            Ok(metadata) if self.leaves_out(&path, metadata.is_dir()) => {}
            Ok(metadata) if metadata.is_dir() => self.folder(&format!("{path}/"))?,
            Ok(metadata) if metadata.is_file() => {
                self.count(metadata.len())?;
                let content = std::fs::read(&place).map_err(|error| unreadable(&place, error))?;
                self.found.files.insert(path, content);
            }
            Ok(_) => return Err(unreadable(&place, "it is neither a file nor a folder")),
            Err(_) if self.leaves_out(&path, true) || self.leaves_out(&path, false) => {}
            Err(error) if error.kind() == io::ErrorKind::NotFound => self.found.broken_links.push(place),
            Err(error) => return Err(unreadable(&place, error)),
        }
        Ok(())
    }
}

/// Follows links, as helm does. `removed_links` are real paths, and count as links that lead nowhere.
pub(super) fn read(chart: &Path, removed_links: &[PathBuf]) -> Result<Contents> {
    let ignored = std::fs::read(chart.join(".helmignore")).unwrap_or_default();
    let ignored = String::from_utf8_lossy(&ignored);
    let lines = ignored.trim_start_matches('\u{feff}').lines().chain([DEFAULT_RULE]);
    let rules = lines.filter_map(Rule::parse).collect();
    let mut walk =
        Walk { chart, rules, removed_links, trail: Vec::new(), bytes: 0, found: Contents::default() };
    walk.folder("")?;
    Ok(walk.found)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_may_be_absent_is_reported_unless_it_is_left_out() {
        let scratch = crate::os::scratch::folder().unwrap();
        let chart = scratch.path().canonicalize().unwrap();
        for folder in ["empty", "ci", "docs", "charts/_old", "begun/.git/a"] {
            std::fs::create_dir_all(chart.join(folder)).unwrap();
        }
        std::fs::write(chart.join(".helmignore"), "ci/\ndocs/*\n*.bak\n.git/").unwrap();
        std::os::unix::fs::symlink("nowhere", chart.join("broken")).unwrap();
        let found = read(&chart, &[chart.join("removed"), chart.join("removed.bak")]).unwrap();
        assert_eq!(found.empty_folders, [chart.join("begun"), chart.join("empty")]);
        assert_eq!(found.broken_links, [chart.join("broken"), chart.join("removed")]);

        std::os::unix::fs::symlink("..", chart.join("empty/up")).unwrap();
        assert!(read(&chart, &[]).err().unwrap().message.contains("a link to a folder that holds it"));
    }

    #[test]
    fn a_rule_reads_as_in_helm() {
        for (rule, path, is_folder, is_left_out) in [
            ("*.bak", "a/b.bak", false, true),
            ("/*.bak", "a/b.bak", false, false),
            ("a/*", "a/b", true, true),
            ("a/*.md", "a/b/c.md", false, false),
            ("ci/", "charts/db/ci", true, true),
            ("ci/", "ci", false, false),
            ("[^a].txt", "b.txt", false, true),
            (r"\*", "a", false, false),
            ("!*.yaml", "README.md", false, true),
            (DEFAULT_RULE, "templates/.swap", false, true),
        ] {
            assert_eq!(Rule::parse(rule).unwrap().leaves_out(path, is_folder), is_left_out, "{rule} {path}");
        }
    }
}
