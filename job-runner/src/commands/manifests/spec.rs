//! Rewriting one spec so that it needs nothing from this machine, and still has the same inputs.

use helm_job_api::{
    HelmChartSpec,
    job_vars::FileSource,
    json::Json,
    source::{ChartSource, DataKind, NameRef, ValuesRef, ValuesSource},
};
use job_runner_core::{
    Failure, Result,
    formats::{manifest::text_at, sops, yaml},
};
use job_runner_engine::{
    input::Declaration,
    net::credentials::added_repositories,
    os::read_file,
    render::{ValuesReader, ValuesText, Workspace},
    source::Source,
};

use super::generated::{Generated, key_for};

pub struct Rewriter<'a, 'g> {
    /// With the spec as it was.
    pub declared: &'a Declaration,
    pub workspace: &'a Workspace<'a>,
    pub decrypts: bool,
    pub generated: &'a mut Generated<'g>,
}

fn as_text(documents: impl Iterator<Item = Json>) -> String {
    Vec::from_iter(documents.map(|values| yaml::to_string(&values.node().to_value()))).join("---\n")
}

/// kubectl and GitOps tools drop a null, which to helm removes a default, and the API server rounds a huge integer.
fn is_lost_in_an_object(token: &str) -> bool {
    token == "null" || token.parse::<i64>().is_err() && token.parse::<i128>().is_ok()
}

impl Rewriter<'_, '_> {
    fn reader(&self) -> ValuesReader<'_> {
        ValuesReader { declared: self.declared, workspace: self.workspace }
    }

    async fn chart(&mut self, chart: &mut ChartSource) -> Result<()> {
        let path = chart.url.strip_prefix("file://").unwrap_or(&chart.url);
        if path.contains("://") || chart.git.is_some() || chart.config_map_ref.is_some() {
            return Ok(());
        }
        let context = &self.workspace.fetch_context();
        let source = Source::open(self.declared, context).await?;
        let Source::Path(local) = &source else {
            let (alias, name) = path.split_once('/').unwrap_or((path, &chart.name));
            let entry =
                added_repositories()?.into_iter().find(|entry| entry["name"] == alias).unwrap_or_default();
            (chart.url, chart.name) = (text_at(&entry, "/url").into(), name.into());
            return Ok(());
        };
        let fetched = source.fetch(self.declared, context, Default::default()).await?;
        for path in chart.values_files.iter().filter(|path| fetched.file(path).is_some_and(is_encrypted)) {
            warn_that_keys_are_needed(
                self.declared,
                &format!("{}/{path}", fetched.info.name),
                self.workspace,
            );
        }
        let archive = if local.is_dir() { fetched.repacked()? } else { fetched.archive };
        // Its signature has been verified here, and does not go with it.
        *chart = ChartSource {
            config_map_ref: Some(self.generated.add(DataKind::ConfigMap, "chart.tgz", &archive)?),
            values_files: std::mem::take(&mut chart.values_files),
            digest: chart.digest.take(),
            ..ChartSource::default()
        };
        Ok(())
    }

    async fn decrypted(&self, source: &ValuesSource, text: ValuesText<'_>) -> Result<Vec<u8>> {
        if source.target_path.is_some() {
            return Ok(self.reader().one_value(text).await?.0.into());
        }
        Ok(as_text(self.reader().documents(text).await?.into_iter().map(|layer| layer.values)).into())
    }

    /// `None` if it is an optional file that is missing.
    async fn values(&mut self, source: ValuesSource) -> Result<Option<ValuesSource>> {
        let Some(path) = &source.path else { return Ok(Some(source)) };
        let Some(text) = self.reader().source(&source).await? else { return Ok(None) };
        let kind = if text.has_ciphertext() { DataKind::Secret } else { DataKind::ConfigMap };
        let content = match kind {
            DataKind::Secret if self.decrypts => self.decrypted(&source, text).await?,
            DataKind::Secret => {
                warn_without_keys(self.declared, &text.name, self.workspace);
                text.bytes.into_owned()
            }
            DataKind::ConfigMap => {
                let content = text.bytes.to_vec();
                // A mistake shows now, and not in the cluster.
                self.decrypted(&source, text).await?;
                content
            }
        };
        let made = self.generated.add(kind, &key_for(path), &content)?;
        let reference = |wanted| {
            (kind == wanted).then(|| ValuesRef {
                name: made.name.clone(),
                key: made.key.clone(),
                namespace: None,
            })
        };
        Ok(Some(ValuesSource {
            secret_ref: reference(DataKind::Secret),
            config_map_ref: reference(DataKind::ConfigMap),
            target_path: source.target_path,
            ..ValuesSource::default()
        }))
    }

    /// Decrypted, they go into a Secret, which keeps them masked. Last in `valuesFrom`, they keep their rank.
    async fn encrypted_inline_values(&mut self, spec: &mut HelmChartSpec) -> Result<()> {
        let written = ValuesText::plain("spec.helmValuesYAML", spec.helm_values_yaml.as_bytes());
        if !is_encrypted(&written.bytes) {
            return Ok(());
        }
        if !self.decrypts {
            warn_without_keys(self.declared, &written.name, self.workspace);
            return Ok(());
        }
        let plain = self.decrypted(&ValuesSource::default(), written).await?;
        let made = self.generated.add(DataKind::Secret, "values.yaml", &plain)?;
        let secret_ref = Some(ValuesRef { name: made.name, key: made.key, namespace: None });
        spec.values_from.push(ValuesSource { secret_ref, ..ValuesSource::default() });
        spec.helm_values_yaml.clear();
        Ok(())
    }

    async fn inline_values(&self, spec: &mut HelmChartSpec) -> Result<()> {
        for file in &*self.declared.flags.values_files {
            let text = self.reader().file(file).await?;
            if text.has_ciphertext() {
                return Err(Failure::invalid(
                    format!("{} is encrypted", text.name),
                    "name it in valuesFrom[].path of a manifest",
                ));
            }
            self.reader()
                .documents(text)
                .await?
                .iter()
                .for_each(|layer| spec.helm_values.merge(&layer.values));
        }
        if spec.helm_values.node().tokens().any(is_lost_in_an_object) {
            let written = ValuesText::plain("spec.helmValuesYAML", spec.helm_values_yaml.as_bytes());
            if is_encrypted(&written.bytes) {
                let message = "helmValues has a null or a huge integer, which must go into helmValuesYAML, and that is encrypted";
                return Err(Failure::invalid(message, "move the encrypted values to a file in valuesFrom"));
            }
            let layers = self.reader().documents(written).await?.into_iter().map(|layer| layer.values);
            spec.helm_values_yaml = as_text(layers.chain([std::mem::take(&mut spec.helm_values)]));
        }
        Ok(())
    }

    /// A path that is not there is taken to be in the Job's image or among its files.
    fn post_renderers(&mut self, spec: &mut HelmChartSpec) -> Result<()> {
        let declared = self.declared;
        let local =
            |path: &str| Some(declared.locate(path)).filter(|file| file.is_file() || !path.starts_with('/'));
        for step in &mut spec.post_renderers {
            if let Some(lock) = &mut step.image_lock
                && let Some(file) = lock.path.as_deref().and_then(local)
            {
                let made = self.generated.add(DataKind::ConfigMap, "images.yml", &read_file(&file)?)?;
                (lock.path, lock.config_map_ref) = (None, Some(made));
            }
            let program = step.exec.as_ref().map(|exec| exec.command[0].as_str());
            if let Some(path) = program.filter(|path| path.contains('/') && !path.starts_with('/')) {
                let made = self.generated.add(
                    DataKind::ConfigMap,
                    &key_for(path),
                    &read_file(&declared.locate(path))?,
                )?;
                let file =
                    FileSource { config_map_ref: Some(NameRef { name: made.name }), ..FileSource::default() };
                // With the pipeline's, which a step's own would replace.
                for file in declared.chart.spec.job_vars.files.iter().chain([&file]) {
                    spec.job_vars.files.extend((!spec.job_vars.files.contains(file)).then(|| file.clone()));
                }
            }
        }
        Ok(())
    }

    pub async fn rewrite(&mut self, spec: &mut HelmChartSpec) -> Result<()> {
        if !self.declared.flags.set_args.is_empty() {
            return Err(Failure::invalid(
                "--set and its kin have no field in a manifest",
                "use --values, or --var",
            ));
        }
        self.chart(&mut spec.chart).await?;
        let flags = &self.declared.flags;
        if spec.chart.config_map_ref.is_none() && (flags.signer.is_some() || flags.keyring.is_some()) {
            let message =
                "a Job would not verify the chart, as flags for signatures have no place in a manifest";
            return Err(Failure::invalid(message, "set chart.cosign or chart.keyringRef instead"));
        }
        for source in std::mem::take(&mut spec.values_from) {
            spec.values_from.extend(self.values(source).await?);
        }
        self.encrypted_inline_values(spec).await?;
        self.inline_values(spec).await?;
        self.post_renderers(spec)
    }
}

/// An encrypted document within a plain one is the chart's to decrypt.
pub fn is_encrypted(bytes: &[u8]) -> bool {
    ValuesText::plain("", bytes).has_ciphertext()
        && yaml::load("", bytes).is_ok_and(|all| all.iter().any(|it| sops::mac_of(it.json.node()).is_some()))
}

fn warn(declared: &Declaration, name: &str, workspace: &Workspace<'_>, advice: &str) {
    if declared.chart.spec.decryption.secret_ref.is_none() {
        workspace.progress.warn(format!(
            "{name} stays encrypted, and `{}` has no decryption.secretRef for its Job to read it with; {advice}",
            declared.key()
        ));
    }
}

pub fn warn_without_keys(declared: &Declaration, name: &str, workspace: &Workspace<'_>) {
    warn(declared, name, workspace, "set that, or pass --decrypt");
}

/// For a file within a chart or an object, which `--decrypt` leaves as it is.
pub fn warn_that_keys_are_needed(declared: &Declaration, name: &str, workspace: &Workspace<'_>) {
    warn(declared, name, workspace, "set that");
}
