//! The filters of `list`. They go by status, and by the release's record where status does not tell.

use std::{cell::RefCell, collections::HashMap};

use glob::Pattern;
use helm_job_api::{
    HelmChart, Reason,
    report::{ChartInfo, Contents},
};
use job_runner_core::{Failure, Result, redact::MASK};
use job_runner_engine::{
    cluster::Reader,
    contents,
    registry::Reference,
    source::version::{Range, Version},
};
use serde::Serialize;

use super::{Session, for_user, to_look_at};
use crate::cli::Filters;

pub struct Search {
    image: Option<Pattern>,
    chart: Option<(String, Option<Range>)>,
    deprecated: bool,
    /// What the cluster at home has said of each API.
    deprecations: RefCell<HashMap<String, Option<String>>>,
}

#[derive(Serialize)]
pub struct DeprecatedApi {
    pub api: String,
    pub message: String,
}

/// Why a release is listed.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Found {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub matching_images: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub deprecated_apis: Vec<DeprecatedApi>,
    /// The revision that matches, if it has failed or is under way. Its objects may run all the same.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unfinished_revision: Option<u32>,
    /// Why it cannot be told whether it matches.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unknown: Option<String>,
}

struct Revision {
    chart: ChartInfo,
    contents: Contents,
    is_deployed: bool,
}

/// The ways to write an image, with and without its tag and its digest, and for Docker Hub its host.
fn spellings(image: &str) -> Vec<String> {
    let Some(reference) = Reference::parse(image) else { return vec![image.into()] };
    let mut names = vec![reference.name()];
    if let Some(path) = reference.name().strip_prefix("index.docker.io/") {
        names.extend([format!("docker.io/{path}"), path.into()]);
        names.extend(
            path.strip_prefix("library/").into_iter().flat_map(|it| [it.into(), format!("docker.io/{it}")]),
        );
    }
    let tag = reference.tag.as_deref().or(reference.digest.is_none().then_some("latest"));
    let tag = tag.map(|tag| format!(":{tag}")).unwrap_or_default();
    let digest = reference.digest.as_ref().map(|digest| format!("@{digest}")).unwrap_or_default();
    let ends = [String::new(), tag.clone(), digest.clone(), format!("{tag}{digest}")];
    names
        .iter()
        .flat_map(|name| ends.iter().map(move |end| format!("{name}{end}")))
        .chain([image.into()])
        .collect()
}

impl Search {
    /// `None` if no filter is given.
    pub fn new(filters: &Filters) -> Result<Option<Self>> {
        let pattern = |text: &String| {
            let hint = "write it like nginx, 'nginx:1.2*' or '*/redis:*'";
            Pattern::new(text).map_err(|error| Failure::invalid(format!("--image: {}", error.msg), hint))
        };
        let chart = |text: &String| match text.split_once('@') {
            Some(("", _) | (_, "")) => Err(Failure::invalid(
                "--chart lacks a name, or a range after the `@`",
                "write it like redis or 'redis@<19'",
            )),
            Some((name, range)) => Ok((name.to_owned(), Some(Range::of_field("--chart", range)?))),
            None => Ok((text.clone(), None)),
        };
        let search = Self {
            image: filters.image.as_ref().map(pattern).transpose()?,
            chart: filters.chart.as_ref().map(chart).transpose()?,
            deprecated: filters.deprecated,
            deprecations: RefCell::default(),
        };
        Ok((search.needs_contents() || search.chart.is_some()).then_some(search))
    }

    fn needs_contents(&self) -> bool {
        self.image.is_some() || self.deprecated
    }

    fn admits_chart(&self, chart: &ChartInfo) -> bool {
        self.chart.as_ref().is_none_or(|(name, range)| {
            let is_in = |range: &Range| Version::parse(&chart.version).is_some_and(|it| range.spans(&it));
            *name == chart.name && range.as_ref().is_none_or(is_in)
        })
    }

    fn matching_images(&self, contents: &Contents) -> Vec<String> {
        let matches = |image: &&String| {
            self.image.as_ref().is_some_and(|pattern| spellings(image).iter().any(|it| pattern.matches(it)))
        };
        contents.images.iter().filter(matches).map(|image| contents::masked(image)).collect()
    }

    /// `None` unless status tells all that the filters need.
    fn in_status(&self, chart: &HelmChart) -> Option<Revision> {
        let status = chart.status.as_ref()?;
        let info = status.chart.as_ref().filter(|it| !it.version.is_empty())?;
        let contents = Contents {
            revision: status.contents_revision,
            images: status.images.clone(),
            apis: status.apis.clone(),
            is_on_input: false,
        };
        let is_masked = |all: &[String]| all.iter().any(|text| text.contains(MASK));
        let may_hide_image =
            self.image.is_some() && is_masked(&contents.images) && self.matching_images(&contents).is_empty();
        let has_contents = contents.revision > 0
            && contents.revision == info.revision
            && !may_hide_image
            && !(self.deprecated && is_masked(&contents.apis));
        (has_contents || !self.needs_contents() || !self.admits_chart(info)).then(|| Revision {
            chart: info.clone(),
            contents,
            is_deployed: true,
        })
    }

    /// Those whose objects may exist: the deployed one, and the failures since.
    async fn in_records(&self, session: &Session<'_>, chart: &HelmChart) -> Result<Vec<Revision>> {
        let declared = to_look_at(chart.clone());
        let aimed = session.aim(&declared).await?;
        let run = super::open(&aimed, &declared).await?;
        let history = run.history().await?;
        if let Some(owner) = history.live().and_then(|record| record.owner())
            && !run.is_own_chart(&owner).await
            && !chart.predecessors().any(|other| owner.split('@').next() == Some(other))
        {
            return Ok(Vec::new());
        }
        let mut all = Vec::new();
        for record in history.in_effect() {
            let chart = history.body_of(run.target, record).await?.chart_info();
            let contents = match self.needs_contents() && self.admits_chart(&chart) {
                true => contents::of_record(&run, &history, record).await?,
                false => Contents { revision: record.revision, ..Contents::default() },
            };
            all.push(Revision { chart, contents, is_deployed: history.deployed() == Some(record) });
        }
        Ok(all)
    }

    async fn deprecation(&self, cluster: &Reader, chart: &HelmChart, api: &str) -> Result<Option<String>> {
        if let Some(known) = self.deprecations.borrow().get(api).filter(|_| !chart.is_remote()) {
            return Ok(known.clone());
        }
        let answer = cluster.deprecation(api, chart.release_namespace()).await?;
        if !chart.is_remote() {
            self.deprecations.borrow_mut().insert(api.into(), answer.clone());
        }
        Ok(answer)
    }

    /// Fails only if none is found, and the cluster has not answered for all.
    async fn deprecated_apis(
        &self,
        session: &Session<'_>,
        chart: &HelmChart,
        apis: &[String],
    ) -> Result<Vec<DeprecatedApi>> {
        let declared = to_look_at(chart.clone());
        let aimed = session.aim(&declared).await?;
        let cluster = aimed.remote.as_ref().map_or(session.cluster, |remote| &remote.cluster);
        let (mut found, mut failure) = (Vec::new(), None);
        for api in apis {
            match self.deprecation(cluster, chart, api).await {
                Ok(answer) => found.extend(answer.map(|message| DeprecatedApi {
                    api: contents::masked(api),
                    message: contents::masked(&message),
                })),
                Err(unanswered) => failure = Some(unanswered),
            }
        }
        failure.filter(|_| found.is_empty()).map_or(Ok(found), Err)
    }

    async fn first_match(
        &self,
        session: &Session<'_>,
        chart: &HelmChart,
        revisions: Vec<Revision>,
    ) -> Result<Option<Found>> {
        for Revision { contents, is_deployed, .. } in
            revisions.into_iter().filter(|it| self.admits_chart(&it.chart))
        {
            let mut found = Found {
                matching_images: self.matching_images(&contents),
                unfinished_revision: (!is_deployed).then_some(contents.revision),
                ..Found::default()
            };
            if self.image.is_some() && found.matching_images.is_empty() {
                continue;
            }
            if self.deprecated {
                found.deprecated_apis = self.deprecated_apis(session, chart, &contents.apis).await?;
            }
            if !self.deprecated || !found.deprecated_apis.is_empty() {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }

    async fn try_judge(&self, session: &Session<'_>, chart: &HelmChart) -> Result<Option<Found>> {
        let (status, shown) = (chart.status.as_ref(), self.in_status(chart));
        let newest = status.map_or(0, |it| it.shown.revision);
        let is_changing = status.and_then(|it| it.active_run()).is_some_and(|run| !run.only_health);
        let is_whole = !is_changing && shown.as_ref().is_some_and(|it| it.chart.revision == newest);
        if is_whole {
            return self.first_match(session, chart, Vec::from_iter(shown)).await;
        }
        match self.in_records(session, chart).await {
            Ok(revisions) => self.first_match(session, chart, revisions).await,
            Err(_) if !is_changing && newest == 0 && status.is_some_and(|it| it.lacks_release) => Ok(None),
            Err(failure) => {
                self.first_match(session, chart, Vec::from_iter(shown)).await?.map(Some).ok_or(failure)
            }
        }
    }

    /// `None` if the release is known not to match.
    pub async fn judge(&self, session: &Session<'_>, chart: &HelmChart) -> Result<Option<Found>> {
        match Box::pin(self.try_judge(session, chart)).await.map_err(for_user) {
            Err(failure) if failure.reason != Reason::Interrupted => {
                let cause = failure.message.lines().next().unwrap_or_default();
                Ok(Some(Found { unknown: Some(contents::masked(cause)), ..Found::default() }))
            }
            judged => judged,
        }
    }
}

impl Found {
    /// For the notes of a row.
    pub fn words(&self) -> impl Iterator<Item = String> {
        let apis = self.deprecated_apis.iter().map(|it| format!("deprecated {}", it.api));
        let unfinished =
            self.unfinished_revision.map(|revision| format!("in unfinished revision {revision}"));
        let unknown = self.unknown.iter().map(|_| "unknown".into());
        unknown.chain(self.matching_images.iter().cloned()).chain(apis).chain(unfinished)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn search(image: Option<&str>, chart: Option<&str>) -> Result<Option<Search>> {
        Search::new(&Filters {
            image: image.map(Into::into),
            chart: chart.map(Into::into),
            deprecated: false,
        })
    }

    #[test]
    fn an_image_matches_however_it_is_written() {
        let pinned = format!("docker.io/library/nginx:1.25@sha256:{}", "a".repeat(64));
        for (glob, image, matches) in [
            ("nginx", "nginx:1.25", true),
            ("nginx:1.2*", &pinned, true),
            ("*@sha256:aaa*", &pinned, true),
            ("docker.io/library/nginx:latest", "nginx", true),
            ("*/redis:7*", "ghcr.io/shop/redis:7.2", true),
            ("ghcr.io/shop/redis", "ghcr.io/shop/redis:7.2", true),
            ("nginx", "nginx-exporter:1", false),
            ("nginx:1.2", "nginx:1.25", false),
            ("redis", "ghcr.io/shop/redis:7.2", false),
        ] {
            let contents = Contents { images: vec![image.into()], ..Contents::default() };
            let found = search(Some(glob), None).unwrap().unwrap().matching_images(&contents);
            assert_eq!(!found.is_empty(), matches, "{glob} {image}");
        }
    }

    #[test]
    fn a_range_takes_the_prereleases_in_it_and_a_bad_filter_is_named() {
        for (filter, version, matches) in [
            ("web", "x", true),
            ("web@<2", "1.9.0-rc.1", true),
            ("web@<2", "2.0.0", false),
            ("db@<2", "1.0.0", false),
        ] {
            let chart = ChartInfo { name: "web".into(), version: version.into(), ..ChartInfo::default() };
            assert_eq!(
                search(None, Some(filter)).unwrap().unwrap().admits_chart(&chart),
                matches,
                "{filter}"
            );
        }
        for (image, chart, said) in [
            (Some("a["), None, "--image"),
            (None, Some("web@"), "--chart lacks"),
            (None, Some("web@new"), "--chart: `new`"),
        ] {
            let message = search(image, chart).err().unwrap().message;
            assert!(message.starts_with(said), "{message}");
        }
    }
}
