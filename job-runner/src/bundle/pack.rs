//! `bundle pack`.

use std::{collections::BTreeMap, path::Path};

use job_runner_core::{Failure, Result, formats::chart::Chart};
use job_runner_engine::{
    images::{Format, Lock},
    input::Declaration,
    os::Progress,
    registry::{Descriptor, OCI_INDEX, Reference, about_image},
    render::{self, Assumptions, Wanted, Workspace},
    signature::Subject,
    source::Source,
};
use serde_json::json;

use super::{CHART_VERSION, LOCK, ORIGINAL, REF_NAME, REPOSITORY, writer::TarWriter};

/// What one release adds to a bundle.
pub struct Contents {
    chart: Chart,
    source: Source,
    wanted: Wanted,
    lock: Lock,
}

pub async fn survey(
    workspace: &Workspace<'_>,
    declared: &Declaration,
    assumptions: &Assumptions,
) -> Result<Contents> {
    let lock = match declared.first_lock() {
        Some(source) => render::load_lock(source, declared, workspace).await?,
        None => Lock::default(),
    };
    let mut with_provenance = declared.clone();
    with_provenance.flags.wants_provenance = true;
    let (wanted, chart) = Wanted::of(workspace, &with_provenance, assumptions, &lock).await?;
    if let [first, ..] = wanted.unlocked(&lock)[..]
        && declared.first_lock().is_some_and(|source| source.is_strict())
    {
        let message = format!("{first} is not in {}", lock.name);
        return Err(Failure::new(
            helm_job_api::Reason::ImageNotLocked,
            message,
            "add it with `job-runner lock`",
        ));
    }
    Ok(Contents { chart, source: Source::open(declared, &workspace.fetch_context()).await?, wanted, lock })
}

/// A chart from a registry keeps its manifest, as that is what cosign signs. Gives its entry, then its signatures'.
async fn add_chart(writer: &mut TarWriter, chart: &Chart, source: &Source) -> Result<Vec<Descriptor>> {
    let (entry, signatures) = match source.subject(&chart.published) {
        Some(subject @ Subject { registry, repository, digest }) => {
            (writer.add_image(registry, repository, digest, 0).await?, writer.add_signatures(subject).await?)
        }
        None => (writer.add_chart(chart)?, Vec::new()),
    };
    let (name, version) = (&chart.info.name, &chart.info.version);
    let entry = entry.annotated([(REF_NAME, &format!("{name}:{version}")), (CHART_VERSION, version)]);
    Ok(in_repository(&name.to_lowercase(), entry, signatures))
}

async fn add_image(
    writer: &mut TarWriter,
    image: &str,
    source: &str,
    wanted: &Wanted,
) -> Result<Vec<Descriptor>> {
    let reference = Reference::parse(source).expect("locks and registries give valid references");
    let (registry, repository) =
        (&wanted.registries(image).get(&reference.host).await?, &reference.repository);
    let entry = writer.add_image(registry, repository, reference.version(), 0).await?;
    let signatures = writer.add_signatures(Subject { registry, repository, digest: &entry.digest }).await?;
    Ok(in_repository(repository, entry.annotated([(REF_NAME, image), (ORIGINAL, image)]), signatures))
}

fn in_repository(repository: &str, entry: Descriptor, signatures: Vec<Descriptor>) -> Vec<Descriptor> {
    let mut entries = [vec![entry], signatures].concat();
    for entry in &mut entries {
        entry.annotations.insert(REPOSITORY.into(), repository.into());
    }
    entries
}

/// Takes each image at the digest in its release's lock, or where there is none, as its tag is now.
pub async fn pack(releases: Vec<Contents>, out: &Path, progress: &Progress) -> Result<()> {
    let mut writer = TarWriter::create(out, progress)?;
    let (mut entries, mut packed, mut empty_locks) = (Vec::new(), BTreeMap::new(), Vec::new());
    for Contents { chart, source, wanted, mut lock } in releases {
        let mut added = add_chart(&mut writer, &chart, &source).await?;
        let resolved = wanted.resolve(&lock, progress).await?;
        lock.look_alikes = resolved.look_alikes;
        for (image, source) in resolved.entries {
            match packed.insert(image.clone(), source.clone()) {
                Some(earlier) if earlier == source => continue,
                Some(_) => {
                    return Err(Failure::invalid(
                        format!("the releases lock {image} differently"),
                        "pack them one at a time",
                    ));
                }
                None => progress.note(format!("packing {image}")),
            }
            let copied = add_image(&mut writer, &image, &source, &wanted).await;
            added.extend(copied.map_err(|failure| about_image(&image, failure))?);
        }
        for entry in added {
            entries.extend((!entries.contains(&entry)).then_some(entry));
        }
        let format = lock.format;
        if format == Format::Kbld || !lock.look_alikes.is_empty() {
            empty_locks.push(lock.without_repository_entries().write(&BTreeMap::new(), format)?);
        }
    }
    empty_locks.dedup();
    let index = json!({"schemaVersion": 2, "mediaType": OCI_INDEX, "manifests": entries, "annotations": {LOCK: empty_locks.concat()}});
    writer.finish(&index)?;
    progress.note(format!("wrote {} with {} images", out.display(), packed.len()));
    Ok(())
}
