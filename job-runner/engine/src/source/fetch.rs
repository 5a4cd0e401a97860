//! Choosing the version of a chart, fetching it and verifying it.

use std::path::Path;

use helm_job_api::{Reason, source::UpgradePolicy};
use job_runner_core::{Failure, Result, formats::chart::Chart};

use super::{
    Download, FetchContext, Installed, Source, completeness, dependencies, folder,
    git::Git,
    in_time,
    origin::Origin,
    provenance::{keyring, verify},
    repository, unless_missing,
    version::{Range, Version},
};
use crate::{
    input::{self, Declaration, Signer},
    net::{Credentials, tls},
};

/// Flux adds twelve digits of a digest or commit to a chart's version, and charts put their version on pods. A release
/// keeps those digits until its chart has another version, so that taking it over restarts nothing.
fn without_flux_build(version: &str) -> Option<&str> {
    let (published, build) = version.split_once('+')?;
    let digits = build.split('.').next()?;
    (digits.len() == 12 && digits.bytes().all(|byte| byte.is_ascii_hexdigit())).then_some(published)
}

impl Source {
    pub async fn fetch(
        &self,
        declared: &Declaration,
        context: &FetchContext<'_>,
        installed: Installed<'_>,
    ) -> Result<Chart> {
        let as_published =
            installed.chart.and_then(|(name, version)| Some((name, without_flux_build(version)?)));
        let is_kept = installed.stays || declared.chart.spec.chart.upgrade_policy == UpgradePolicy::OnChange;
        let kept = if is_kept { installed } else { Installed::default() };
        let chart = match self.fetch_installed(declared, context, kept).await {
            Err(failure) if failure.reason == Reason::ChartNotFound && is_kept && as_published.is_some() => {
                self.fetch_installed(declared, context, Installed { chart: as_published, ..kept }).await?
            }
            found => found?,
        };
        let is_published = matches!(self, Self::Repository(_) | Self::Oci(_) | Self::Archive(..));
        completeness::check(&chart, is_published, context.progress)?;
        let own = (
            chart.info.name.as_str(),
            chart.info.version.trim_start_matches('v').split('+').next().unwrap_or_default(),
        );
        match installed.chart.filter(|_| as_published == Some(own)) {
            Some((_, version)) => chart.rendered_as(version),
            None => Ok(chart),
        }
    }

    async fn fetch_installed(
        &self,
        declared: &Declaration,
        context: &FetchContext<'_>,
        installed: Installed<'_>,
    ) -> Result<Chart> {
        let Self::Git(git) = self else {
            return Box::pin(self.fetch_version(declared, context, installed.chart)).await;
        };
        let (spec, home) = (&declared.chart.spec.chart, declared.chart.own_namespace());
        let request = format!("{:?}", (spec, home, installed.commit));
        context
            .downloads
            .of_commit(request, Box::pin(Self::fetch_commit(git, declared, context, installed)))
            .await
    }

    async fn fetch_commit(
        git: &Git,
        declared: &Declaration,
        context: &FetchContext<'_>,
        installed: Installed<'_>,
    ) -> Result<Chart> {
        let checkout = git.check_out(&declared.chart.spec.chart, installed.commit).await?;
        let fetched = if checkout.chart.is_dir() {
            fetch_folder(&checkout.chart, Origin::Commit(&checkout.confinement), declared, context).await
        } else {
            Self::Path(checkout.chart.clone()).fetch_version(declared, context, None).await
        };
        let mut chart = fetched.map_err(|failure| checkout.explain(failure))?;
        chart.fetch_failure = chart.fetch_failure.take().map(|failure| checkout.explain(failure));
        chart.info.commit.clone_from(&checkout.commit);
        Ok(chart)
    }

    /// `installed` is the release's chart name and version, if there is one.
    async fn fetch_version(
        &self,
        declared: &Declaration,
        context: &FetchContext<'_>,
        installed: Option<(&str, &str)>,
    ) -> Result<Chart> {
        let FetchContext { store, helm, progress, downloads, .. } = context;
        let spec = &declared.chart.spec.chart;
        if let Self::Path(path) = self
            && path.is_dir()
        {
            return fetch_folder(path, Origin::Machine(context.cancellation), declared, context).await;
        }
        let asked = Range::parse(&spec.version)?;
        // A mirror's repository need not be named after its chart; only the archive tells.
        let is_unsure = installed
            .is_some_and(|(name, _)| matches!(self, Self::Oci(_)) && self.chart_name() != Some(name));
        let kept = installed.filter(|(name, _)| is_unsure || self.chart_name() == Some(name));
        let is_named = matches!(self, Self::Oci(chart) if chart.is_named_by(&asked));
        let kept = kept.map(|(_, version)| version).filter(|version| !is_named && keeps(&asked, version));
        let range = kept.map_or(Ok(asked.clone()), Range::parse)?;
        let (keyring, signer) = (keyring(declared, store).await?, Signer::of_chart(declared, store).await?);
        if signer.is_some() && !matches!(self, Self::Oci(_)) {
            return Err(not_for_cosign());
        }
        let signed = keyring.is_some() || declared.flags.wants_provenance;
        // The command's own credentials are the same for every release.
        let login = spec.secret_ref.as_ref().map(|secret| (declared.chart.own_namespace(), &secret.name));
        let access = (
            login,
            &spec.credential_helper,
            spec.plain_http,
            spec.insecure_skip_tls_verify,
            spec.pass_credentials,
        );
        let request = format!("{:?}", (&spec.url, &spec.name, &range.text, &asked.text, signed, access));
        let download = match self {
            Self::Repository(repository) => {
                in_time(declared, downloads.once(request, repository.download(&range, signed))).await
            }
            Self::Oci(chart) if kept.is_some() => {
                in_time(declared, downloads.once(request, chart.download_installed(&range, &asked, signed)))
                    .await
            }
            Self::Oci(chart) => {
                in_time(declared, downloads.once(request, chart.download(&range, signed))).await
            }
            Self::Archive(http, url) => {
                let fetch = repository::download_archive(http, url, "", signed);
                in_time(declared, downloads.once(request, fetch)).await
            }
            Self::Path(path) => folder::read_archive(path, signed),
            Self::Stored(archive) => Ok(Download { archive: archive.clone(), published: Default::default() }),
            Self::Git(_) => unreachable!("a commit is read as a path"),
        };
        if is_unsure && kept.is_some() {
            let found = unless_missing(download.as_ref().map_err(Clone::clone))?;
            let name = found
                .map(|found| Chart::from_archive(found.archive.clone()))
                .transpose()?
                .map(|chart| chart.info.name);
            if name.as_deref() != installed.map(|(name, _)| name) {
                return Box::pin(self.fetch_version(declared, context, None)).await;
            }
        }
        let download = download.map_err(|failure| match kept {
            Some(_) if failure.reason == Reason::ChartNotFound && range.text != asked.text => {
                failure.with_detail("that is the installed version, which upgradePolicy OnChange keeps")
            }
            _ => failure,
        })?;
        // A report, and so a promotion, names a folder that was packed for a ConfigMap by its content.
        let has_content = |digest: &&String| {
            let chart =
                matches!(self, Self::Stored(_)).then(|| Chart::from_archive(download.archive.clone()));
            chart.is_some_and(|it| {
                it.is_ok_and(|it| it.is_repacked() && it.identified_by_content().info.digest == **digest)
            })
        };
        check_digest(&download, spec.digest.as_ref().filter(|digest| !has_content(digest)))?;
        if let Some(signer) = &signer {
            let subject = self.subject(&download.published).expect("only a registry has a signer");
            in_time(declared, subject.verify(signer, context.cancellation))
                .await
                .map_err(|it| it.within("the chart"))?;
        }
        let mut chart = Chart::from_archive(download.archive).map_err(|failure| match self {
            Self::Archive(..) => Failure { hint: "for a repository, set chart.name too".into(), ..failure },
            Self::Stored(_) => {
                Failure { hint: "put what `helm package` writes in its binaryData".into(), ..failure }
            }
            _ => failure,
        })?;
        if self.chart_name().is_none()
            && !asked.text.is_empty()
            && !Version::parse(&chart.info.version).is_some_and(|v| asked.allows(&v))
        {
            progress
                .warn(format!("chart.version is ignored: the archive holds version {}", chart.info.version));
        }
        chart.published = download.published;
        if let Some(keyring) = &keyring {
            verify(&chart, keyring, helm).await?;
        }
        if (signer.is_some() || keyring.is_some()) && spec.digest.is_none() {
            self.asked_for(spec, &chart.published).check(&chart.info)?;
        }
        // The release then stays as it is when it passes between the folder and the ConfigMap.
        Ok(if matches!(self, Self::Stored(_)) && chart.is_repacked() {
            chart.identified_by_content()
        } else {
            chart
        })
    }
}

fn not_for_cosign() -> Failure {
    Failure::invalid("cosign signs only charts at an oci:// address", "use --verify for others")
}

async fn fetch_folder(
    path: &Path,
    origin: Origin<'_>,
    declared: &Declaration,
    context: &FetchContext<'_>,
) -> Result<Chart> {
    let spec = &declared.chart.spec.chart;
    Range::parse(&spec.version)?;
    if Signer::of_chart(declared, context.store).await?.is_some() {
        return Err(not_for_cosign());
    }
    if keyring(declared, context.store).await?.is_some() {
        return Err(Failure::invalid("a chart folder has no signature", "use the packaged .tgz"));
    }
    let mut credentials = input::credentials(declared, context.store).await?;
    if spec.git.is_some() {
        // The login is the git server's, and whoever can push names the dependencies' hosts.
        let ca = credentials.ca.as_deref().map(|ca| tls::with_system_roots(ca).into_bytes());
        credentials = Credentials { ca, ..credentials.for_other_hosts() };
    }
    let access = dependencies::Access { credentials, plain_http: spec.plain_http };
    let chart =
        context.downloads.folder(path, Box::pin(folder::package(path, origin, &access, context))).await?;
    match spec.digest.as_ref().filter(|expected| **expected != chart.info.digest) {
        Some(expected) => Err(Failure::new(
            Reason::VerificationFailed,
            format!("the digest of the folder's content is {}, and not {expected}", chart.info.digest),
            "for the digest of an archive, use the packaged .tgz",
        )),
        None => Ok(chart),
    }
}

fn check_digest(download: &Download, expected: Option<&String>) -> Result<()> {
    let (digest, manifest) =
        (job_runner_core::formats::digest::of(&download.archive), download.published.manifest.as_ref());
    let Some(expected) = expected.filter(|it| **it != digest && Some(*it) != manifest) else { return Ok(()) };
    let of_manifest = manifest.map(|digest| format!(" and its manifest's is {digest}")).unwrap_or_default();
    let message = format!("the chart's digest is {digest}{of_manifest}, but chart.digest says {expected}");
    Err(Failure::new(
        Reason::VerificationFailed,
        message,
        "find out why it changed before you update chart.digest",
    ))
}

/// Whether OnChange stays on the installed version. A `+build` in the spec names one build exactly.
fn keeps(asked: &Range, installed: &str) -> bool {
    asked.text.is_empty()
        || !asked.text.contains('+')
            && Version::parse(installed).is_some_and(|version| asked.allows(&version))
}
