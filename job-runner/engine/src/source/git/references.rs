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

pub(super) fn is_commit(text: &str) -> bool {
    text.len() == 40 && is_start_of_commit(text)
}

fn is_start_of_commit(text: &str) -> bool {
    (7..=40).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

impl References {
    /// From `git ls-remote`. An annotated tag is listed twice, the second time with its commit.
    pub fn parse(listing: &str) -> Self {
        let lines = listing.lines().filter_map(|line| line.split_once('\t')).filter(|(id, _)| is_commit(id));
        Self(lines.map(|(id, name)| (name.trim_end_matches("^{}").into(), id.into())).collect())
    }

    fn tags(&self) -> impl Iterator<Item = (&str, &String)> {
        self.0.iter().filter_map(|(name, commit)| Some((name.strip_prefix("refs/tags/")?, commit)))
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
        versions.into_iter().map(|(_, commit, tag)| (commit.clone(), tag.into())).collect()
    }

    pub fn has_tag_at(&self, range: &Range, commit: &str) -> bool {
        self.tags()
            .any(|(tag, found)| found == commit && Version::parse(tag).is_some_and(|it| range.allows(&it)))
    }

    /// As in `git clone --branch`, a branch comes before a tag of the same name.
    pub fn named(&self, GitSource { reference, .. }: &GitSource) -> Option<Target> {
        let name = if reference.is_empty() { "HEAD" } else { reference };
        let listed = ["", "refs/heads/", "refs/tags/"]
            .iter()
            .find_map(|prefix| self.0.get(&format!("{prefix}{name}")));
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
        ];
        let references =
            References::parse(&lines.map(|(digit, name)| format!("{}\t{name}\n", id(digit))).concat());
        for (name, expected) in [
            ("", Some(id('1'))),
            ("v1.0.0", Some(id('2'))),
            ("refs/tags/v1.0.0", Some(id('4'))),
            (&id('a'), Some(id('a'))),
            ("ABCDEF1", Some("abcdef1".into())),
            ("main", None),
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
