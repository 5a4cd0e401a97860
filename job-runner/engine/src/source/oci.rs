//! Charts in an OCI registry.

use std::collections::VecDeque;

use helm_job_api::{Reason, source::ChartSource};
use job_runner_core::{
    Failure, Result,
    formats::{
        chart::{Chart, Published},
        digest,
    },
};

use super::{
    ARCHIVE_BYTES, Credentials, Download, Versions, no_such_version, store,
    version::{Best, Range, Version},
};
use crate::{
    os::Progress,
    registry::{CHART_LAYER, Descriptor, Manifest, PROVENANCE_LAYER, Reference, Registry},
    signature::Subject,
};

const CHART_LAYERS: [&str; 2] = [CHART_LAYER, "application/tar+gzip"];
const MANIFESTS_SEARCHED: usize = 32;

pub struct OciChart {
    registry: Registry,
    reference: Reference,
}

impl OciChart {
    /// `address` is the URL after `oci://`.
    pub fn new(
        address: &str,
        spec: &ChartSource,
        credentials: Credentials,
        progress: &Progress,
    ) -> Result<Self> {
        let address =
            [address.trim_end_matches('/'), &spec.name].join("/").trim_end_matches('/').replace('+', "_");
        let reference = Reference::parse_with_host(&address).ok_or_else(|| {
            let hint = "write oci://host/path in lower case, with the chart as its last part or in chart.name; \
                        credentials belong in chart.secretRef";
            Failure::invalid("spec.chart.url and name do not give an OCI reference", hint)
        })?;
        if let Some(tag) = reference
            .tag
            .as_ref()
            .filter(|tag| !spec.version.is_empty() && **tag != spec.version.replace('+', "_"))
        {
            let message = format!("the URL names version `{tag}`, but chart.version is `{}`", spec.version);
            return Err(Failure::invalid(message, "give the version once"));
        }
        Ok(Self {
            registry: Registry::new(&reference.host, spec.plain_http, credentials, progress)?,
            reference,
        })
    }

    pub(super) fn subject<'a>(&'a self, digest: &'a str) -> Subject<'a> {
        Subject { registry: &self.registry, repository: &self.reference.repository, digest }
    }

    pub fn name(&self) -> Option<&str> {
        self.reference.repository.rsplit('/').next()
    }

    /// Helm's ranges see only tags that are strict semantic versions, with `_` for `+`. One with a `v`, which helm
    /// takes only by name, is in a range only where no such tag is.
    pub(super) async fn versions(&self, range: &Range) -> Result<Versions> {
        let (mut strict, mut prefixed, mut newest) =
            (Best::new(range.clone()), Best::new(range.clone()), Best::new(Range::parse("")?));
        for tag in self.registry.tags(&self.reference.repository).await? {
            let version = tag.replace('_', "+");
            if semver::Version::parse(version.strip_prefix('v').unwrap_or(&version)).is_ok() {
                let is_strict = !version.starts_with('v') || version == range.text;
                if is_strict { &mut strict } else { &mut prefixed }.offer(&version, &version);
                newest.offer(&version, &version);
            }
        }
        let in_range = self.reference.tag.clone().or(strict.into_item()).or(prefixed.into_item());
        Ok(Versions { in_range, newest: newest.into_item(), ..Versions::default() })
    }

    /// Whether the URL or `range` names one manifest, whatever version its chart says it has.
    pub(super) fn is_named_by(&self, range: &Range) -> bool {
        let is_whole_version = semver::Version::parse(range.text.trim_start_matches('v')).is_ok();
        self.reference.tag.is_some() || self.reference.digest.is_some() || is_whole_version
    }

    /// The first manifest with a chart in it, at or under this one.
    async fn chart_manifest(&self, top: Manifest) -> Result<Option<Manifest>> {
        let (mut manifest, mut listed) = (top, VecDeque::new());
        for _ in 0..MANIFESTS_SEARCHED {
            if layer_of(&manifest, &CHART_LAYERS).is_some() {
                return Ok(Some(manifest));
            }
            listed.extend(
                manifest.contents.manifests.into_iter().filter(|child| digest::is_valid(&child.digest)),
            );
            let Some(next) = listed.pop_front() else { break };
            manifest = self.registry.manifest(&self.reference.repository, &next.digest).await?;
        }
        Ok(None)
    }

    /// The chart whose Chart.yaml has the version `installed`. Its tag may be spelt differently, or be another version.
    pub(super) async fn download_installed(
        &self,
        installed: &Range,
        asked: &Range,
        signed: bool,
    ) -> Result<Download> {
        let missing = match self.download(installed, signed).await {
            Err(missing) if missing.reason == Reason::ChartNotFound => missing,
            found => return found,
        };
        let spelt_differently = Range::parse(&format!("={}", installed.text))?;
        for range in [&spelt_differently, asked] {
            if let Some(found) = super::unless_missing(self.download(range, signed).await)?
                && Chart::from_archive(found.archive.clone())?.info.version == installed.text
            {
                return Ok(found);
            }
        }
        Err(missing)
    }

    pub(super) async fn download(&self, range: &Range, signed: bool) -> Result<Download> {
        let Reference { host, repository, tag, digest } = &self.reference;
        let chart = format!("chart oci://{host}/{repository}");
        let wanted = match digest.as_ref().or(tag.as_ref()) {
            Some(named) => named.clone(),
            // Helm takes anything that reads as a version, even `1.2`, as a tag.
            None if Version::parse(&range.text).is_some() => range.text.clone(),
            None => {
                let versions = self.versions(range).await?;
                versions.in_range.ok_or_else(|| no_such_version(&chart, range, versions.newest.as_deref()))?
            }
        };
        let top = match self.registry.manifest(repository, &wanted.replace('+', "_")).await {
            Err(missing) if missing.reason == Reason::ChartNotFound => {
                let newest = self.versions(range).await.unwrap_or_default().newest;
                let mut range = range.clone();
                range.text = wanted;
                return Err(no_such_version(&chart, &range, newest.as_deref()).with_detail(&missing.message));
            }
            found => found?,
        };
        let top_digest = top.digest.clone();
        let manifest = self.chart_manifest(top).await?.ok_or_else(|| {
            Failure::new(
                Reason::ChartNotFound,
                format!("{chart} at `{wanted}` is not a Helm chart"),
                "check chart.url and chart.name",
            )
        })?;
        let blob = async |types: &[&str]| match layer_of(&manifest, types) {
            Some(Descriptor { digest, .. }) => {
                store::by_digest(digest, self.registry.blob(repository, digest, ARCHIVE_BYTES))
                    .await
                    .map(Some)
            }
            None => Ok(None),
        };
        let provenance = if signed { blob(&[PROVENANCE_LAYER]).await? } else { None };
        let published =
            Published { provenance, manifest: Some(top_digest), asked_as: wanted.replace('_', "+") };
        Ok(Download { archive: blob(&CHART_LAYERS).await?.unwrap_or_default(), published })
    }
}

fn layer_of<'a>(manifest: &'a Manifest, types: &[&str]) -> Option<&'a Descriptor> {
    manifest.contents.layers.iter().find(|layer| types.contains(&layer.media_type.as_str()))
}
