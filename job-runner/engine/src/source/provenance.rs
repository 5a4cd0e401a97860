//! Verifying a chart's .prov file, through helm.

use helm_job_api::{Reason, source::DataKind};
use job_runner_core::{Failure, Result, formats::chart::Chart};

use crate::{
    helm::{Helm, Query},
    input::{DataRef, DataStore, Declaration},
    os::{read_file, scratch},
};

pub(super) async fn keyring(declared: &Declaration, store: &DataStore) -> Result<Option<Vec<u8>>> {
    if let Some(file) = &declared.flags.keyring {
        return read_file(file).map(Some);
    }
    let Some(reference) = &declared.chart.spec.chart.keyring_ref else { return Ok(None) };
    let secret =
        DataRef { kind: DataKind::Secret, namespace: declared.chart.own_namespace(), name: &reference.name };
    store.key(declared, secret, reference.key.as_deref().unwrap_or("pubring.gpg")).await.map(Some)
}

pub(super) async fn verify(chart: &Chart, keyring: &[u8], helm: &Helm) -> Result<()> {
    let refusal = |message: &str| {
        let hint = "check that the chart is signed, by a key in the keyring (`gpg --export`, not armoured)";
        Failure::new(Reason::VerificationFailed, format!("chart `{}` {message}", chart.info.name), hint)
    };
    let provenance = chart.published.provenance.as_ref().ok_or_else(|| refusal("has no .prov file"))?;
    // The signature covers the archive's file name.
    let name = format!("{}-{}.tgz", chart.info.name, chart.info.version).replace('/', "_");
    let folder = scratch::folder()?;
    let file = |name: &str, content: &[u8]| {
        std::fs::write(folder.path().join(name), content).map(|()| folder.path().join(name))
    };
    file(&format!("{name}.prov"), provenance)?;
    let mut command = helm.command(Query::Verify);
    command.arg(file(&name, &chart.archive)?).arg("--keyring").arg(file("keyring.gpg", keyring)?);
    let finished = helm.run(command, crate::helm::LOCAL_TIMEOUT).await?;
    if finished.succeeded() {
        Ok(())
    } else {
        Err(refusal("fails verification").with_detail(&finished.stderr))
    }
}
