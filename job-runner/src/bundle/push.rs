//! `bundle push`.

use std::{
    collections::BTreeMap,
    io::{Seek, SeekFrom},
    path::Path,
};

use futures::TryStreamExt;
use job_runner_core::{Failure, Result, formats::digest};
use job_runner_engine::{
    images::Lock,
    net::Credentials,
    os::{
        Progress,
        output_file::{self, OutputFile},
    },
    registry::{Descriptor, Manifest, PlainHttp, Reference, Registries, Registry},
    signature,
};
use serde_json::{Value, json};
use tokio::io::AsyncReadExt;
use tokio_util::io::ReaderStream;

use super::{
    CHART_VERSION, LOCK, ORIGINAL, REFERRER_OF, REPOSITORY, SIGNATURES_OF,
    archive::{Archive, Extent, damaged},
    transfer_bar,
};

pub struct Destination<'a> {
    /// A host, and optionally a path that every repository goes under.
    pub registry: &'a str,
    pub plain_http: bool,
    pub credentials: Credentials,
}

/// One entry of the bundle, with its destination.
struct Item<'a> {
    destination: Reference,
    role: Role<'a>,
    /// The entry's own is last.
    manifests: Vec<Manifest>,
}

#[derive(Clone, Copy)]
enum Role<'a> {
    Chart,
    /// With the reference that it replaces.
    Image(&'a str),
    /// With the digest that they are for.
    Signatures(&'a str),
    Referrer(&'a str, &'a Descriptor),
}

fn item<'a>(archive: &Archive, entry: &'a Descriptor, prefix: &str) -> Result<Item<'a>> {
    let note = |key| entry.annotations.get(key).map(String::as_str);
    let manifests = archive.manifests(entry, 0)?;
    // Images get a tag too, because some registries collect what has none.
    let digest = &entry.digest;
    let tag = note(CHART_VERSION)
        .map_or_else(|| format!("bundle-{}", &digest[7..39]), |version| version.replace('+', "_"));
    let destination = note(REPOSITORY)
        .and_then(|repository| Reference::parse_with_host(&format!("{prefix}/{repository}:{tag}@{digest}")));
    let destination = destination.ok_or_else(|| {
        damaged(&archive.path, "an entry has no valid repository; was it packed by job-runner?")
    })?;
    let subject = |key| note(key).filter(|subject| digest::is_valid(subject));
    let role = (subject(SIGNATURES_OF).map(Role::Signatures))
        .or(subject(REFERRER_OF).map(|subject| Role::Referrer(subject, entry)))
        .or(note(ORIGINAL).map(Role::Image));
    Ok(Item { destination, role: role.unwrap_or(Role::Chart), manifests })
}

/// They share one tag, and the site may have added its own.
async fn push_signatures(
    registry: &Registry,
    repository: &str,
    subject: &str,
    ours: &Manifest,
) -> Result<()> {
    let tag = signature::tag_for(subject);
    let Some(theirs) = registry.manifest_if_any(repository, &tag).await? else {
        return registry.push_manifest(repository, &tag, ours).await;
    };
    let added: Vec<_> =
        ours.contents.layers.iter().filter(|it| !theirs.contents.layers.contains(it)).collect();
    if added.is_empty() {
        return Ok(());
    }
    let mut merged: Value = serde_json::from_slice(&theirs.bytes).unwrap_or_default();
    merged["layers"] = json!(theirs.contents.layers.iter().chain(added).collect::<Vec<_>>());
    let merged =
        Manifest::new(&theirs.media_type, merged.to_string().into()).expect("only its layers differ");
    registry.push_manifest(repository, &tag, &merged).await
}

async fn push_item(
    archive: &Archive,
    registry: &Registry,
    Item { destination, role, manifests }: &Item<'_>,
    progress: &Progress,
) -> Result<()> {
    for (position, manifest) in manifests.iter().enumerate() {
        for blob in manifest.contents.blobs() {
            let (digest, Extent { offset, size }) = (&blob.digest, archive.extent(blob)?);
            let bar = transfer_bar(progress, &digest[..19], size);
            let body = || {
                let mut file = std::fs::File::open(&archive.path)?;
                file.seek(SeekFrom::Start(offset))?;
                let bar = bar.clone();
                bar.reset();
                let pieces =
                    ReaderStream::with_capacity(tokio::fs::File::from_std(file).take(size), 256 << 10);
                Ok(reqwest::Body::wrap_stream(pieces.inspect_ok(move |piece| bar.inc(piece.len() as u64))))
            };
            registry.push_blob(&destination.repository, digest, size, &body).await?;
        }
        let (repository, digest) = (&destination.repository, &manifest.digest);
        match Some(*role).filter(|_| position + 1 == manifests.len()) {
            None => registry.push_manifest(repository, digest, manifest).await?,
            Some(Role::Chart | Role::Image(_)) => {
                registry
                    .push_manifest(repository, destination.tag.as_ref().unwrap_or(digest), manifest)
                    .await?
            }
            Some(Role::Signatures(subject)) => {
                push_signatures(registry, repository, subject, manifest).await?
            }
            Some(Role::Referrer(subject, entry)) => {
                registry.push_manifest(repository, digest, manifest).await?;
                let listed =
                    Descriptor { annotations: manifest.contents.annotations.clone(), ..entry.clone() };
                registry.list_referrer(repository, subject, listed).await?
            }
        }
    }
    Ok(())
}

/// Checks the whole bundle before it pushes any of it. Pushing again skips the layers that are there.
pub async fn push(
    tar: &Path,
    to: Destination<'_>,
    lock_path: Option<&Path>,
    progress: &Progress,
) -> Result<()> {
    let (scheme, prefix) = to.registry.split_once("://").unwrap_or(("", to.registry));
    let prefix = prefix.trim_end_matches('/');
    let Some(Reference { host, .. }) =
        Reference::parse_with_host(&format!("{prefix}/name")).filter(|probe| probe.tag.is_none())
    else {
        return Err(Failure::invalid(
            "REGISTRY is not a registry's address",
            "write host[:port][/path] in lower case, without a login",
        ));
    };
    // A lock that cannot be written should show before a long upload.
    lock_path.filter(|path| path.as_os_str() != "-").map(OutputFile::create).transpose()?;
    progress.note(format!("checking {}", tar.display()));
    let path = tar.to_owned();
    let archive =
        tokio::task::spawn_blocking(move || Archive::open(&path)).await.map_err(std::io::Error::other)??;
    let items = archive
        .index
        .manifests
        .iter()
        .map(|entry| item(&archive, entry, prefix))
        .collect::<Result<Vec<_>>>()?;
    let lock = match archive.index.annotations.get(LOCK).map_or("", String::as_str) {
        "" => Lock::default(),
        text => Lock::parse("the bundle's lock", text.as_bytes(), progress)?,
    };

    let plain_http = if to.plain_http || scheme == "http" { PlainHttp::AtHome } else { PlainHttp::Loopback };
    let registry = Registries::new(&host, to.credentials, plain_http, progress).get(&host).await?;
    let mut entries = BTreeMap::new();
    for item in &items {
        let (name, tag) = (item.destination.name(), item.destination.tag.as_deref().unwrap_or_default());
        progress.note(match item.role {
            Role::Image(image) => format!("pushing {image} to {name}"),
            Role::Chart => format!("pushing the chart to oci://{name}, version {tag}"),
            Role::Signatures(_) | Role::Referrer(..) => format!("pushing a signature to {name}"),
        });
        push_item(&archive, &registry, item, progress).await.map_err(|failure| Failure {
            hint: format!(
                "{}; pushing again continues where this stopped",
                if failure.retryable {
                    &failure.hint
                } else {
                    "check REGISTRY, --plain-http, --ca-file and the login"
                }
            ),
            ..failure
        })?;
        if let Role::Image(image) = item.role {
            entries.insert(image.to_owned(), item.destination.canonical());
        }
    }
    output_file::write_text(lock_path, &lock.write(&entries, lock.format)?)
}
