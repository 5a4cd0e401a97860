//! Which commit a spec means, given a repository's branches and tags. Pure.

use std::collections::BTreeMap;

use helm_job_api::source::GitSource;

use crate::source::version::{Best, Range, Version};

/// The commit of each reference, by its whole name.
pub(super) struct References(BTreeMap<String, String>);

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Target {
    /// It may be cut short, if the spec has it so.
    pub commit: String,
    pub tag: Option<String>,
}

const SHA1_DIGITS: usize = 40;
const SHA256_DIGITS: usize = 64;

pub(super) fn is_commit(text: &str) -> bool {
    [SHA1_DIGITS, SHA256_DIGITS].contains(&text.len()) && is_start_of_commit(text)
}

/// A commit as reports and records have it. A label has no room for all of a SHA-256.
pub(super) fn as_stored(commit: &str) -> String {
    commit.get(..SHA1_DIGITS).unwrap_or(commit).into()
}

/// A date or a build number would read as a huge major version.
fn has_three_numbers(tag: &str) -> bool {
    tag.split(['-', '+']).next().is_some_and(|numbers| numbers.matches('.').count() == 2)
}

fn is_start_of_commit(text: &str) -> bool {
    (7..=SHA256_DIGITS).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

impl References {
    /// From `git ls-remote`. An annotated tag is listed twice, the second time with its commit.
    pub fn parse(listing: &str) -> Self {
        let lines = listing.lines().filter_map(|line| line.split_once('\t')).filter(|(id, _)| is_commit(id));
        Self(lines.map(|(id, name)| (name.trim_end_matches("^{}").into(), id.into())).collect())
    }

    pub fn are_sha256(&self) -> bool {
        self.0.values().any(|commit| commit.len() == SHA256_DIGITS)
    }

    /// The whole id of a commit that is [`as_stored`], if a reference has it.
    pub fn completed<'a>(&'a self, commit: &'a str) -> &'a str {
        self.0.values().find(|whole| as_stored(whole) == commit).map_or(commit, String::as_str)
    }

    /// Those that `semver` chooses from.
    fn tags(&self) -> impl Iterator<Item = (&str, &String)> {
        let all = self.0.iter().filter_map(|(name, commit)| Some((name.strip_prefix("refs/tags/")?, commit)));
        all.filter(|(tag, _)| has_three_numbers(tag))
    }

    pub fn newest_tag(&self, range: &Range) -> Option<Target> {
        let mut best = Best::new(range.clone());
        for (tag, commit) in self.tags() {
            best.offer(tag, &Target { commit: commit.clone(), tag: Some(tag.into()) });
        }
        best.into_item()
    }

    /// By commit, its newest tag that is a version.
    pub fn version_tags(&self) -> BTreeMap<String, String> {
        let mut versions: Vec<_> =
            self.tags().filter_map(|(tag, commit)| Some((Version::parse(tag)?, commit, tag))).collect();
        versions.sort();
        versions.into_iter().map(|(_, commit, tag)| (as_stored(commit), tag.into())).collect()
    }

    pub fn has_tag_at(&self, range: &Range, commit: &str) -> bool {
        self.tags().any(|(tag, found)| {
            as_stored(found) == commit && Version::parse(tag).is_some_and(|it| range.allows(&it))
        })
    }

    /// A tag comes before a branch of the same name, which anyone who may push could add later.
    pub fn named(&self, GitSource { reference, .. }: &GitSource) -> Option<Target> {
        let name = if reference.is_empty() { "HEAD" } else { reference };
        let is_whole = name == "HEAD" || name.starts_with("refs/");
        let prefixes = if is_whole { &[""][..] } else { &["refs/tags/", "refs/heads/"] };
        let listed = prefixes.iter().find_map(|prefix| self.0.get(&format!("{prefix}{name}")));
        let commit = listed
            .filter(|_| !is_commit(name))
            .cloned()
            .or(is_start_of_commit(name).then(|| name.to_lowercase()));
        commit.map(|commit| Target { commit, tag: None })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_ranges_and_commits_resolve() {
        let id = |digit: char| digit.to_string().repeat(40);
        let lines = [
            ('1', "HEAD"),
            ('2', "refs/heads/v1.0.0"),
            ('3', &format!("refs/heads/{}", id('a'))),
            ('4', "refs/tags/v1.0.0"),
            ('5', "refs/tags/v1.10.0"),
            ('6', "refs/tags/v1.10.0^{}"),
            ('7', "refs/tags/2.0.0-rc.1"),
            ('8', "refs/heads/refs/tags/gone"),
            ('8', "refs/tags/20240922"),
            ('9', "refs/tags/v7.1"),
        ];
        let references =
            References::parse(&lines.map(|(digit, name)| format!("{}\t{name}\n", id(digit))).concat());
        for (name, expected) in [
            ("", Some(id('1'))),
            ("v1.0.0", Some(id('4'))),
            ("refs/heads/v1.0.0", Some(id('2'))),
            ("refs/tags/v1.0.0", Some(id('4'))),
            (&id('a'), Some(id('a'))),
            ("ABCDEF1", Some("abcdef1".into())),
            ("main", None),
            ("refs/tags/gone", None),
        ] {
            let found = references.named(&GitSource { reference: name.into(), ..GitSource::default() });
            assert_eq!(found.map(|target| target.commit), expected, "{name}");
        }
        let range = Range::parse(">=1").unwrap();
        assert_eq!(
            references.newest_tag(&range),
            Some(Target { commit: id('6'), tag: Some("v1.10.0".into()) })
        );
        assert!(references.has_tag_at(&range, &id('4')) && !references.has_tag_at(&range, &id('7')));
    }
}
