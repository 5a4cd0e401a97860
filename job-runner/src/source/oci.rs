//! Charts in an OCI registry.

use helm_job_api::{Reason, source::ChartSource};

use super::{
    ARCHIVE_BYTES, Credentials, Download, Versions, no_such_version, unless_missing,
    version::{Best, Range, Version},
};
use crate::{
    Failure, Result,
    os::Progress,
    registry::{CHART_LAYER, Reference, Registry},
};

const LEGACY_CHART_LAYER: &str = "application/tar+gzip";
const PROVENANCE_LAYER: &str = "application/vnd.cncf.helm.chart.provenance.v1.prov";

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

    pub fn name(&self) -> Option<&str> {
        self.reference.repository.rsplit('/').next()
    }

    /// Like helm, considers only tags that are strict semantic versions, with `_` for `+`.
    pub(super) async fn versions(&self, range: &Range) -> Result<Versions> {
        let mut best = [Best::new(range.clone()), Best::new(Range::parse("")?)];
        for tag in self.registry.tags(&self.reference.repository).await? {
            let version = tag.replace('_', "+");
            if semver::Version::parse(&version).is_ok() {
                best.iter_mut().for_each(|best| best.offer(&version, &version));
            }
        }
        let [in_range, newest] = best.map(Best::into_item);
        Ok(Versions { in_range: self.reference.tag.clone().or(in_range), newest })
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
        let Some(manifest) =
            unless_missing(self.registry.manifest(repository, &wanted.replace('+', "_")).await)?
        else {
            let newest = self.versions(range).await.unwrap_or_default().newest;
            let mut range = range.clone();
            range.text = wanted;
            return Err(no_such_version(&chart, &range, newest.as_deref()));
        };
        let layer = async |types: &[&str]| match manifest
            .contents
            .layers
            .iter()
            .find(|layer| types.contains(&layer.media_type.as_str()))
        {
            Some(layer) => self.registry.blob(repository, &layer.digest, ARCHIVE_BYTES).await.map(Some),
            None => Ok(None),
        };
        let archive = layer(&[CHART_LAYER, LEGACY_CHART_LAYER]).await?.ok_or_else(|| {
            Failure::new(
                Reason::ChartNotFound,
                format!("{chart} at `{wanted}` is not a Helm chart"),
                "check chart.url and chart.name",
            )
        })?;
        Ok(Download { archive, provenance: if signed { layer(&[PROVENANCE_LAYER]).await? } else { None } })
    }
}
