//! The images that releases use, and their digests.

use std::{
    collections::{BTreeMap, BTreeSet},
    convert::Infallible,
    rc::Rc,
};

use helm_job_api::Reason;
use job_runner_core::{Failure, Result, failure::Kind, formats::chart::Chart};

use crate::{
    cluster::for_all,
    images::{self, LOOK_ALIKE, Lock, Place, visit_images},
    input::{self, Declaration, Signer},
    os::{Cancellation, Progress},
    registry::{PlainHttp, Reference, Registries, about_image},
    render::{Assumptions, Inputs, Workspace},
    signature::Subject,
};

struct Image {
    /// False for text that only looks like an image.
    is_certain: bool,
    /// Strict mode insists on it.
    is_required: bool,
    /// It has a tag, and its key, variable or flag is for an image. Only its registry's word makes it a look-alike.
    is_named: bool,
    registries: Rc<Registries>,
}

#[derive(Default)]
pub struct Resolved {
    /// The digest of each image.
    pub entries: BTreeMap<String, String>,
    pub look_alikes: BTreeSet<String>,
}

/// Each image as the manifests spell it.
#[derive(Default)]
pub struct Wanted(BTreeMap<String, Image>);

impl Image {
    /// Whether a failure to resolve it leaves open if it is one. Docker Hub asks for a login for all that it lacks.
    fn may_be_hidden(&self, text: &str, failure: &Failure) -> bool {
        let names_host = Reference::parse(text).is_some_and(|it| text.starts_with(&it.host));
        match failure.reason {
            Reason::ChartNotFound => false,
            Reason::Unauthorized => self.is_named || names_host,
            _ => self.is_named,
        }
    }
}

fn all_of(failures: Vec<Failure>) -> Result<()> {
    failures.into_iter().reduce(|first, next| first.with_detail(&next.message)).map_or(Ok(()), Err)
}

impl Wanted {
    /// The images that a release's first `imageLock` would see, on install or on upgrade, and its chart.
    pub async fn of(
        workspace: &Workspace<'_>,
        declared: &Declaration,
        assumptions: &Assumptions,
        lock: &Lock,
    ) -> Result<(Self, Chart)> {
        let mut declared = declared.clone();
        let renderers = &mut declared.chart.spec.post_renderers;
        renderers
            .truncate(renderers.iter().position(|step| step.image_lock.is_some()).unwrap_or(renderers.len()));
        let mut inputs = Inputs::load(workspace, &declared, Default::default()).await?;
        let mut documents = inputs.render_offline(assumptions.clone()).await?;
        if inputs.chart.has_action_with(".Release.Is") {
            // Such a chart may insist on something that only an installed release has.
            documents.extend(
                inputs
                    .render_offline(Assumptions { is_upgrade: true, ..assumptions.clone() })
                    .await
                    .unwrap_or_default(),
            );
        }
        let (home, credentials) = (
            declared.chart_host().unwrap_or_default(),
            input::credentials(&declared, workspace.store).await?,
        );
        let plain_http = match (declared.flags.plain_http, declared.chart.spec.chart.plain_http) {
            (true, _) => PlainHttp::Anywhere,
            (_, true) => PlainHttp::AtHome,
            _ => PlainHttp::Loopback,
        };
        let registries = Rc::new(Registries::new(home, credentials, plain_http, &workspace.progress));
        let (mut wanted, mut left) = (Self::default(), BTreeSet::new());
        for mut document in documents {
            let name = document.to_string();
            visit_images(document.edit(), &lock.rules, &mut |found| {
                let (is_required, is_known) =
                    (found.is_required(lock), lock.exact_replacement(found.text).is_some());
                if found.place == Place::Unsafe {
                    left.extend(
                        (found.is_likely && !found.text.contains('@'))
                            .then(|| format!("{} in {name}", found.text)),
                    );
                } else if found.is_likely || is_known {
                    let new = || Image {
                        is_certain: false,
                        is_required,
                        is_named: false,
                        registries: registries.clone(),
                    };
                    let image = wanted.0.entry(found.text.into()).or_insert_with(new);
                    image.is_certain |= found.is_certain() || is_known;
                    image.is_named |=
                        found.is_named && Reference::parse(found.text).is_some_and(|it| it.tag.is_some());
                    image.is_required |= is_required;
                }
                None
            });
        }
        images::warn_of_left(&left, &workspace.progress);
        Ok((wanted, inputs.chart))
    }

    /// An image that both have is asked for with the credentials of this one's release.
    pub fn and(mut self, other: Self) -> Self {
        for (text, image) in other.0 {
            let Image { is_certain, is_required, is_named, .. } = image;
            let known = self.0.entry(text).or_insert(image);
            known.is_certain |= is_certain;
            known.is_required |= is_required;
            known.is_named |= is_named;
        }
        self
    }

    pub fn contains(&self, image: &str) -> bool {
        self.0.contains_key(image)
    }

    pub fn registries(&self, image: &str) -> &Registries {
        &self.0[image].registries
    }

    /// The images that strict mode would refuse with this lock.
    pub fn unlocked(&self, lock: &Lock) -> Vec<&str> {
        let is_digest =
            |text: &str| Reference::parse(text).is_some_and(|reference| reference.digest.is_some());
        let unlocked = self.0.iter().filter(|(text, image)| {
            let entry = if image.is_certain { lock.replacement(text) } else { lock.exact_replacement(text) };
            image.is_required && entry.is_none() && !is_digest(text)
        });
        unlocked.map(|(text, _)| text.as_str()).collect()
    }

    /// The images and look-alikes that `lock` would add. A registry is asked only about text that may be no image at all.
    pub async fn missing(mut self, lock: &Lock, progress: &Progress) -> Result<Vec<String>> {
        let entries = lock.entries();
        self.0.retain(|text, _| !entries.contains_key(text));
        let mut missing: Vec<_> =
            self.0.extract_if(.., |_, image| image.is_certain).map(|(text, _)| text).collect();
        let Resolved { entries, look_alikes } = self.resolve(lock, progress).await?;
        missing.extend(entries.into_keys().chain(&look_alikes - &lock.look_alikes));
        Ok(missing)
    }

    /// Fails with every image of these that is locked to a digest which `signer` has not signed.
    pub async fn verify(
        &self,
        entries: &BTreeMap<String, String>,
        signer: &Signer,
        cancellation: &Cancellation,
    ) -> Result<()> {
        let verify = async |locked: &str, image: &Image| {
            let Some(Reference { host, repository, digest: Some(digest), .. }) = Reference::parse(locked)
            else {
                let message = format!("its entry, {locked}, has no digest to verify");
                return Err(Failure::new(Reason::VerificationFailed, message, "lock it again with --update"));
            };
            let registry = image.registries.get(&host).await?;
            Subject { registry: &registry, repository: &repository, digest: &digest }
                .verify(signer, cancellation)
                .await
        };
        let mut failures = Vec::new();
        for (text, image) in &self.0 {
            let Some(locked) = entries.get(text) else { continue };
            failures.extend(verify(locked, image).await.err().map(|failure| about_image(text, failure)));
        }
        all_of(failures)
    }

    /// Each image's entry in `known`, or else its digest from its registry. Fails with every image that has none.
    pub async fn resolve(&self, known: &Lock, progress: &Progress) -> Result<Resolved> {
        let resolve = async |text: &str, image: &Image| {
            if let Some(entry) =
                if image.is_certain { known.replacement(text) } else { known.exact_replacement(text) }
            {
                return Ok(entry.to_owned());
            }
            let mut reference = Reference::parse(text).ok_or_else(|| {
                Failure::new(
                    Reason::RenderFailed,
                    "it is not a valid reference",
                    "correct the chart's values",
                )
            })?;
            if reference.digest.is_none() {
                let registry = image.registries.get(&reference.host).await?;
                reference.digest = Some(registry.resolve(&reference.repository, reference.version()).await?);
                progress.note(format!("{text} is {}", reference.version()));
            }
            Result::<_>::Ok(reference.canonical())
        };
        let Ok(results) =
            for_all(&self.0, async |(text, image)| Ok::<_, Infallible>(resolve(text, image).await)).await;
        let (mut resolved, mut failures) = (Resolved::default(), Vec::new());
        for ((text, image), result) in self.0.iter().zip(results) {
            match result {
                Ok(entry) => drop(resolved.entries.insert(text.clone(), entry)),
                Err(_) if !image.is_certain && known.look_alikes.contains(text) => {
                    resolved.look_alikes.insert(text.clone());
                }
                Err(failure) if image.is_certain || failure.kind == Kind::Overloaded => {
                    failures.push(about_image(text, failure))
                }
                Err(failure) if image.may_be_hidden(text, &failure) => {
                    let advice = format!("if it is no image, add the line `{LOOK_ALIKE}{text}` to the lock");
                    failures.push(about_image(text, failure).with_detail(&advice));
                }
                Err(_) => {
                    progress.warn(format!(
                        "`{text}` looks like an image but does not resolve, and is not locked"
                    ));
                    resolved.look_alikes.insert(text.clone());
                }
            }
        }
        all_of(failures).map(|()| resolved)
    }
}
