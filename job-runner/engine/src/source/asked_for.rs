//! Whether a signed chart is the one that was asked for. A signature says who made a chart, and so holds for an old
//! version or another chart of theirs under any name.

use helm_job_api::{Reason, report::ChartInfo, source::ChartSource};
use job_runner_core::{
    Failure, Result,
    formats::{chart::Published, digest},
};

use super::{
    Source,
    version::{Range, Version},
};

/// An empty part was not asked for.
#[derive(Default)]
pub(super) struct AskedFor {
    name: String,
    /// Versions, ranges, or tags such as `latest`, which say nothing.
    versions: Vec<String>,
}

impl AskedFor {
    /// From a name such as `web-1.2.3.tgz`, which is what helm's own verification goes by.
    fn of_archive(file: &str, spec: &ChartSource) -> Self {
        let stem = file.rsplit('/').next().unwrap_or_default().trim_end_matches(".tgz");
        let mut splits = stem.match_indices('-').map(|(at, _)| (&stem[..at], &stem[at + 1..]));
        let is_version = |text: &str| semver::Version::parse(text.trim_start_matches('v')).is_ok();
        let (name, version) = splits.find(|(_, version)| is_version(version)).unwrap_or_default();
        let name = if spec.name.is_empty() { name } else { &spec.name };
        Self { name: name.into(), versions: vec![version.into(), spec.version.clone()] }
    }

    pub fn check(&self, signed: &ChartInfo) -> Result<()> {
        let ChartInfo { name, version, .. } = signed;
        let is_other_version = |asked: &&String| {
            let builds = asked.split_once('+').zip(version.split_once('+'));
            let is_outside = |range: Range| !Version::parse(version).is_some_and(|it| range.allows(&it));
            !asked.is_empty()
                && (Range::parse(asked).is_ok_and(is_outside)
                    || builds.is_some_and(|(one, other)| one.1 != other.1))
        };
        let asked = match self.versions.iter().find(is_other_version) {
            _ if !self.name.is_empty() && !self.name.eq_ignore_ascii_case(name) => {
                format!("chart `{}`", self.name)
            }
            Some(other) => format!("version {other}"),
            None => return Ok(()),
        };
        let message = format!("{asked} was asked for, but what was signed is version {version} of `{name}`");
        let hint = "find out who has put it there; if it is meant so, pin it with chart.digest";
        Err(Failure::new(Reason::VerificationFailed, message, hint))
    }
}

impl Source {
    pub(super) fn asked_for(&self, spec: &ChartSource, published: &Published) -> AskedFor {
        let tag = &published.asked_as;
        match self {
            Self::Archive(_, url) => {
                let path = percent_encoding::percent_decode_str(url.path()).decode_utf8_lossy();
                AskedFor::of_archive(&path, spec)
            }
            Self::Path(path) => AskedFor::of_archive(&path.to_string_lossy(), spec),
            Self::Repository(repository) => {
                // An index names one version, also where it leaves out a zero.
                let (numbers, rest) = tag.split_at(tag.find(['-', '+']).unwrap_or(tag.len()));
                let zeros = ".0".repeat(2_usize.saturating_sub(numbers.matches('.').count()));
                AskedFor { name: repository.chart.clone(), versions: vec![format!("{numbers}{zeros}{rest}")] }
            }
            _ if digest::is_valid(tag) => AskedFor::default(),
            _ => {
                // A tag of digits alone is a build's number, or a date.
                let versions = Vec::from_iter(tag.contains('.').then(|| tag.clone()));
                AskedFor { name: self.chart_name().unwrap_or_default().into(), versions }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_name_and_the_version_that_were_asked_for_pass() {
        let signed = ChartInfo { name: "my-web".into(), version: "1.2.3+a".into(), ..ChartInfo::default() };
        for (file, range, expected) in [
            ("charts/my-web-1.2.3+a.tgz", "", None),
            ("my-web-v1.2.3.tgz", "1.2", None),
            ("latest.tgz", "stable", None),
            ("my-web-2.0.0.tgz", "", Some("version 2.0.0 was asked for")),
            ("my-web-1.2.3+b.tgz", "", Some("version 1.2.3+b was asked for")),
            ("latest.tgz", ">=2", Some("version >=2 was asked for")),
            ("web-1.2.3.tgz", "", Some("chart `web` was asked for")),
        ] {
            let spec = ChartSource { version: range.into(), ..ChartSource::default() };
            let refusal = AskedFor::of_archive(file, &spec).check(&signed).err().map(|it| it.message);
            assert_eq!(refusal.as_deref().and_then(|it| it.split(',').next()), expected, "{file}");
        }
    }
}
