//! The user's values, merged in order as helm merges `-f` files.

use helm_job_api::{
    Reason,
    json::{Json, RESERVED_KEY},
};
use job_runner_core::{
    Failure, Result,
    formats::{chart::Chart, sops, value_path, yaml},
    limits, redact,
};

use super::{
    Workspace,
    values_sources::{Layer, Reader, Text},
};
use crate::{input::Declaration, os::Progress};

#[derive(Default)]
pub struct Values {
    pub merged: Json,
    /// The part that came from Secrets, or was encrypted.
    pub secret: Json,
}

impl Values {
    /// `chart` is needed only for `chart.valuesFiles`.
    pub async fn load(
        declared: &Declaration,
        workspace: &Workspace<'_>,
        chart: Option<&Chart>,
    ) -> Result<Self> {
        let (spec, reader) = (&declared.chart.spec, Reader { declared, workspace });
        let (mut values, mut at_paths) = (Self::default(), Vec::new());
        for (chart, path) in
            chart.into_iter().flat_map(|it| spec.chart.values_files.iter().map(move |path| (it, path)))
        {
            values.add(reader.documents(Text::in_chart(chart, path)?).await?)?;
        }
        for source in &spec.values_from {
            let Some(text) = reader.source(source).await? else { continue };
            match &source.target_path {
                Some(path) => {
                    let (value, is_secret) = reader.one_value(text).await?;
                    at_paths.push((value_path::parse(path)?, value, is_secret));
                }
                None => values.add(reader.documents(text).await?)?,
            }
        }
        values.add(
            reader.documents(Text::plain("spec.helmValuesYAML", spec.helm_values_yaml.as_bytes())).await?,
        )?;
        values.merged.merge(&spec.helm_values);
        for file in &*declared.flags.values_files {
            values.add(reader.documents(reader.file(file).await?).await?)?;
        }
        for (path, text, is_secret) in at_paths {
            if is_secret {
                redact::register(&text);
                value_path::set(&mut values.secret, &path, text.as_str());
            }
            value_path::set(&mut values.merged, &path, text);
            values.check_size()?;
        }
        if values.merged.as_str().contains(&format!("\"{RESERVED_KEY}\":")) {
            let message = format!("the values have the key `{RESERVED_KEY}`, which is reserved");
            return Err(Failure::invalid(message, "rename that key"));
        }
        if sops::mac_of(values.merged.node()).is_some() {
            let hint = "make it the text of helmValuesYAML, or name its file in valuesFrom";
            return Err(Failure::new(
                Reason::DecryptionFailed,
                "helmValues is a file of sops, which a map cannot keep whole",
                hint,
            ));
        }
        if let Some(path) = sops::stray_ciphertext(values.merged.node()) {
            let message = format!(
                "the value at `{}` is ciphertext of sops, without what it takes to decrypt it",
                &path[1..]
            );
            let hint = "keep the encrypted file whole, with its `sops` key, and name it in valuesFrom";
            return Err(Failure::new(Reason::DecryptionFailed, message, hint));
        }
        Ok(values)
    }

    /// Helm reads a chart's values.yaml as it is, so ciphertext there that nothing replaces would be installed.
    pub fn check_defaults(&self, chart: &Chart, declared: &Declaration, progress: &Progress) -> Result<()> {
        const ADVICE: &str = "list values.yaml in chart.valuesFiles to have it decrypted";
        let Some(text) = Text::in_chart(chart, "values.yaml").ok().filter(Text::has_ciphertext) else {
            return Ok(());
        };
        let documents = yaml::load(&text.name, &text.bytes).unwrap_or_default();
        // Ciphertext in a file that sops did not write is the chart's own business.
        let Some(mut values) = documents.first().and_then(|it| sops::without_metadata(it.json.node())) else {
            return Ok(());
        };
        if chart.reads_sops_metadata() {
            return Ok(());
        }
        values.merge(&self.merged);
        let Some(path) = sops::stray_ciphertext(values.node()) else { return Ok(()) };
        let message = format!("`{}` in {} is ciphertext of sops", &path[1..], text.name);
        // What --set replaces, only helm knows.
        if !declared.flags.set_args.is_empty() {
            progress.warn(format!("{message}; {ADVICE}"));
            return Ok(());
        }
        Err(Failure::new(Reason::DecryptionFailed, message, ADVICE))
    }

    fn add(&mut self, documents: Vec<Layer>) -> Result<()> {
        for Layer { values, secret } in documents {
            if let Some(secret) = secret {
                redact::register_leaves(secret.node());
                self.secret.merge(&secret);
            }
            self.merged.merge(&values);
        }
        self.check_size()
    }

    fn check_size(&self) -> Result<()> {
        if self.merged.as_str().len() as u64 <= limits::VALUES_BYTES {
            return Ok(());
        }
        let message = limits::exceeded("the sum of the release's values", limits::VALUES_BYTES);
        Err(Failure::invalid(message, "check the values files and each targetPath"))
    }
}
