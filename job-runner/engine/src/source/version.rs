//! Versions and ranges as helm reads them, which is not as Cargo does: `1.2.3` is exact, `1.2` is any
//! 1.2.x, and a prerelease matches only where the range names one.

use std::cmp::Ordering;

use job_runner_core::{Failure, Result};
use semver::Prerelease;

/// Compares by precedence; build metadata is dropped.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version([u64; 3], Prerelease);

/// A version with its first `given` numbers written out, and the rest left open or `x`.
fn parse_partial(text: &str) -> Option<(Version, usize)> {
    let text = text.strip_prefix('v').unwrap_or(text);
    let (text, build) = text.split_once('+').unwrap_or((text, "0"));
    semver::BuildMetadata::new(build).ok().filter(|build| !build.is_empty())?;
    let (numbers, pre) = match text.split_once('-') {
        Some((numbers, pre)) => (numbers, Prerelease::new(pre).ok().filter(|pre| !pre.is_empty())?),
        None => (text, Prerelease::EMPTY),
    };
    let (mut parts, mut given) = ([0; 3], 0);
    for (index, part) in numbers.split('.').enumerate() {
        let slot = parts.get_mut(index)?;
        if !["x", "X", "*"].contains(&part) {
            let number = part.parse().ok()?;
            if given == index {
                (*slot, given) = (number, given + 1);
            }
        }
    }
    Some((Version(parts, pre), given))
}

impl Version {
    pub fn parse(text: &str) -> Option<Self> {
        let has_wildcard = text.split(['-', '+']).next()?.contains(['x', 'X', '*']);
        parse_partial(text).filter(|_| !has_wildcard).map(|(version, _)| version)
    }

    pub fn is_prerelease(&self) -> bool {
        !self.1.is_empty()
    }
}

#[derive(Clone, Debug)]
struct Comparison {
    operator: &'static str,
    bound: Version,
    given: usize,
}

impl Comparison {
    /// How a version stands to the bound, over its first `count` numbers.
    fn prefix_order(&self, version: &Version, count: usize) -> Ordering {
        version.0[..count].cmp(&self.bound.0[..count])
    }

    fn holds(&self, version: &Version) -> bool {
        let (bound, given) = (&self.bound, self.given);
        let shares = |count| version >= bound && self.prefix_order(version, count).is_eq();
        match (self.operator, given) {
            ("" | "=", 3) => version == bound,
            ("~" | "~>", 3) if bound.0 == [0; 3] => version >= bound,
            ("" | "=" | "~" | "~>", _) => shares(given.min(2)),
            ("^", 0) => shares(3),
            ("^", _) => shares((bound.0.iter().take_while(|number| **number == 0).count() + 1).min(given)),
            ("!=", 1) => self.prefix_order(version, 1).is_ne(),
            ("!=", 2) => self.prefix_order(version, 2).is_ne() || version.1 != bound.1,
            ("!=", _) => version != bound,
            (">", 1 | 2) => self.prefix_order(version, given).is_gt(),
            (">", _) => version > bound,
            ("<", _) => version < bound,
            (">=" | "=>", _) => version >= bound,
            (_, 3) => version <= bound,
            _ => self.prefix_order(version, if given == 1 { 1 } else { 2 }).is_le(),
        }
    }
}

/// Alternatives, each of comparisons that must all hold.
#[derive(Clone, Debug)]
pub struct Range {
    pub text: String,
    alternatives: Vec<Vec<Comparison>>,
}

fn parse_comparisons(text: &str) -> Option<Vec<Comparison>> {
    const OPERATORS: [&str; 12] = ["!=", ">=", "=>", "<=", "=<", "~>", "=", ">", "<", "~", "^", ""];
    let mut comparisons: Vec<Comparison> = Vec::new();
    let mut rest = text.trim();
    loop {
        let is_span =
            rest.starts_with("- ") && comparisons.last().is_some_and(|last| last.operator.is_empty());
        let written =
            if is_span { "-" } else { OPERATORS.into_iter().find(|operator| rest.starts_with(operator))? };
        if is_span {
            comparisons.last_mut()?.operator = ">=";
        }
        rest = rest[written.len()..].trim_start();
        let (version, after) = rest.split_at(rest.find([' ', '\t', ',']).unwrap_or(rest.len()));
        let (bound, given) = parse_partial(version)?;
        comparisons.push(Comparison { operator: if is_span { "<=" } else { written }, bound, given });
        if after.is_empty() {
            return Some(comparisons);
        }
        rest = after.trim_start().strip_prefix(',').unwrap_or(after).trim_start();
    }
}

impl Range {
    /// An empty text is any stable version.
    pub fn parse(text: &str) -> Result<Self> {
        Self::of_field("spec.chart.version", text)
    }

    pub fn of_field(field: &str, text: &str) -> Result<Self> {
        let alternatives = if text.is_empty() { "*" } else { text }.split("||").map(parse_comparisons);
        let alternatives = alternatives.collect::<Option<_>>().ok_or_else(|| {
            let hint = "write a version such as 1.2.3, or a range such as ~1.2 or \">=1.2 <2\"";
            Failure::invalid(format!("{field}: `{text}` is not a version or a range"), hint)
        })?;
        Ok(Self { text: text.into(), alternatives })
    }

    pub fn allows(&self, version: &Version) -> bool {
        self.alternatives.iter().any(|comparisons| {
            let takes_prereleases = comparisons.iter().any(|comparison| comparison.bound.is_prerelease());
            (takes_prereleases || !version.is_prerelease()) && comparisons.iter().all(|c| c.holds(version))
        })
    }

    /// The same with every prerelease, for a search of what is installed.
    pub fn spans(&self, version: &Version) -> bool {
        self.alternatives.iter().any(|comparisons| comparisons.iter().all(|it| it.holds(version)))
    }
}

/// Keeps the best of the versions offered to it: the one spelt as the range is, else the highest in it.
pub struct Best<T> {
    range: Range,
    found: Option<((bool, Version), T)>,
}

impl<T: Clone> Best<T> {
    pub fn new(range: Range) -> Self {
        Self { range, found: None }
    }

    pub fn offer(&mut self, version: &str, item: &T) {
        let Some(parsed) = Version::parse(version) else { return };
        let rank = (version == self.range.text, parsed);
        if (rank.0 || self.range.allows(&rank.1)) && self.found.as_ref().is_none_or(|(best, _)| rank > *best)
        {
            self.found = Some((rank, item.clone()));
        }
    }

    pub fn into_item(self) -> Option<T> {
        self.found.map(|(_, item)| item)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn ranges_choose_as_helm_does() {
        let versions = [
            "0.0.3",
            "0.2.5",
            "1.2.3+a",
            "1.2.3+b",
            "v1.2.9",
            "1.3.0-rc.2",
            "1.3.0-rc.10",
            "2.0.0",
            "3.0.0-a",
        ];
        for (range, expected) in [
            ("", Some("2.0.0")),
            ("1.2.3+b", Some("1.2.3+b")),
            ("1.2", Some("v1.2.9")),
            ("1.2.9", Some("v1.2.9")),
            ("^0.2", Some("0.2.5")),
            ("^0.0.2", None),
            ("~1.3.0-0", Some("1.3.0-rc.10")),
            (">= 1, < 2", Some("v1.2.9")),
            ("0.1 - 1.2", Some("v1.2.9")),
            ("0.0.x || >2.x", Some("0.0.3")),
        ] {
            let mut best = Best::new(Range::parse(range).unwrap());
            versions.iter().for_each(|version| best.offer(version, version));
            assert_eq!(best.into_item(), expected, "{range}");
        }
        for text in ["latest", "1.2.3.4", ">", "1 ||", "1,", "1.2.3-", " "] {
            assert!(Range::parse(text).is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(job_runner_core::testing::seeded(512))]

        #[test]
        fn opposite_operators_split_the_stable_versions(bound in "[0-2](\\.[0-2]){0,2}", version in "[0-2](\\.[0-2]){2}") {
            let allows = |operator| Range::parse(&format!("{operator}{bound}")).unwrap().allows(&Version::parse(&version).unwrap());
            prop_assert!(allows(">") != allows("<=") && allows("<") != allows(">=") && allows("=") != allows("!="));
        }
    }
}
