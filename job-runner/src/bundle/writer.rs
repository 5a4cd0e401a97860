//! Writing a bundle's tar. Layers go from the registry straight into it.

use std::{collections::HashSet, path::Path};

use job_runner_core::{
    Failure, Result,
    formats::{chart::Chart, digest},
};
use job_runner_engine::{
    os::{Progress, output_file::OutputFile},
    registry::{CHART_LAYER, Descriptor, Manifest, OCI_MANIFEST, PROVENANCE_LAYER, Registry},
    signature::{Signatures, Subject},
};
use serde_json::{Value, json};

use super::{INDEX_DEPTH, REFERRER_OF, SIGNATURES_OF, transfer_bar};

const BLOCK: usize = 512;

pub(super) struct TarWriter {
    file: OutputFile,
    blobs: HashSet<String>,
    progress: Progress,
}

fn blob_path(digest: &str) -> String {
    format!("blobs/{}", digest.replace(':', "/"))
}

impl TarWriter {
    pub fn create(out: &Path, progress: &Progress) -> Result<Self> {
        let mut writer =
            Self { file: OutputFile::create(out)?, blobs: HashSet::new(), progress: progress.clone() };
        writer.add_file("oci-layout", br#"{"imageLayoutVersion":"1.0.0"}"#)?;
        Ok(writer)
    }

    pub fn finish(mut self, index: &Value) -> Result<()> {
        self.add_file("index.json", index.to_string().as_bytes())?;
        self.file.write(&[0; 2 * BLOCK])?;
        self.file.finish()
    }

    fn start(&mut self, path: &str, size: u64) -> Result<()> {
        let mut header = tar::Header::new_gnu();
        header.set_path(path)?;
        header.set_size(size);
        header.set_mode(0o644);
        header.set_entry_type(tar::EntryType::Regular);
        header.set_cksum();
        self.file.write(header.as_bytes())
    }

    fn pad(&mut self, size: u64) -> Result<()> {
        self.file.write(&[0; BLOCK][..(size.next_multiple_of(BLOCK as u64) - size) as usize])
    }

    fn add_file(&mut self, path: &str, content: &[u8]) -> Result<()> {
        self.start(path, content.len() as u64)?;
        self.file.write(content)?;
        self.pad(content.len() as u64)
    }

    /// Gives the blob's descriptor.
    fn add_blob(&mut self, media_type: &str, content: &[u8]) -> Result<Descriptor> {
        let digest = digest::of(content);
        if self.blobs.insert(digest.clone()) {
            self.add_file(&blob_path(&digest), content)?;
        }
        Ok(Descriptor {
            media_type: media_type.into(),
            digest,
            size: content.len() as u64,
            ..Descriptor::default()
        })
    }

    /// As `helm push` stores it.
    pub fn add_chart(&mut self, chart: &Chart) -> Result<Descriptor> {
        let mut config = chart.metadata.as_object().cloned().unwrap_or_default();
        config.retain(|key, _| {
            ["apiVersion", "name", "version", "appVersion", "description", "type"].contains(&key.as_str())
        });
        let config = self.add_blob(
            "application/vnd.cncf.helm.config.v1+json",
            Value::from(config).to_string().as_bytes(),
        )?;
        let mut layers = vec![self.add_blob(CHART_LAYER, &chart.archive)?];
        if let Some(provenance) = &chart.published.provenance {
            layers.push(self.add_blob(PROVENANCE_LAYER, provenance)?);
        }
        let manifest =
            json!({"schemaVersion": 2, "mediaType": OCI_MANIFEST, "config": config, "layers": layers});
        self.add_blob(OCI_MANIFEST, manifest.to_string().as_bytes())
    }

    /// Gives an entry for each manifest with signatures of the subject.
    pub async fn add_signatures(&mut self, subject: Subject<'_>) -> Result<Vec<Descriptor>> {
        let Signatures { tagged, bundles } = match subject.signatures().await {
            Err(refusal) if !refusal.retryable => {
                self.progress
                    .warn(format!("signatures of {subject}, if any, are left out: {}", refusal.message));
                Signatures::default()
            }
            found => found?,
        };
        let tagged = tagged.map(|manifest| (SIGNATURES_OF, None, manifest));
        let bundles =
            bundles.into_iter().map(|(listed, manifest)| (REFERRER_OF, listed.artifact_type, manifest));
        let mut entries = Vec::new();
        for (relation, artifact_type, manifest) in tagged.into_iter().chain(bundles) {
            let entry = self.add_manifest(subject.registry, subject.repository, &manifest).await?;
            entries.push(Descriptor { artifact_type, ..entry }.annotated([(relation, subject.digest)]));
        }
        Ok(entries)
    }

    /// An image with every platform of it, so that its digest stays the same.
    pub async fn add_image(
        &mut self,
        registry: &Registry,
        repository: &str,
        version: &str,
        depth: usize,
    ) -> Result<Descriptor> {
        let manifest = registry.manifest(repository, version).await?;
        if manifest.contents.schema_version != 2 || depth > INDEX_DEPTH {
            return Err(Failure::invalid(
                "its manifest is of a form that cannot be copied",
                "push it again with a current tool",
            ));
        }
        for child in &manifest.contents.manifests {
            Box::pin(self.add_image(registry, repository, &child.digest, depth + 1)).await?;
        }
        self.add_manifest(registry, repository, &manifest).await
    }

    async fn add_manifest(
        &mut self,
        registry: &Registry,
        repository: &str,
        manifest: &Manifest,
    ) -> Result<Descriptor> {
        for blob in manifest.contents.blobs() {
            self.copy_blob(registry, repository, blob).await?;
        }
        self.add_blob(&manifest.media_type, &manifest.bytes)
    }

    async fn copy_blob(&mut self, registry: &Registry, repository: &str, blob: &Descriptor) -> Result<()> {
        let (digest, size) = (blob.digest.as_str(), blob.size);
        let malformed =
            || Failure::invalid("its manifest gives a layer a wrong digest or size", "push the image again");
        if !digest::is_valid(digest) {
            return Err(malformed());
        }
        if !self.blobs.insert(digest.into()) {
            return Ok(());
        }
        self.start(&blob_path(digest), size)?;
        let (bar, mut written) = (transfer_bar(&self.progress, &digest[..19], size), 0);
        let copy = |piece: &[u8]| {
            written += piece.len() as u64;
            bar.set_position(written);
            self.file.write(piece)
        };
        registry.stream_blob(repository, digest, size, copy).await?;
        if written == size { self.pad(size) } else { Err(malformed()) }
    }
}
