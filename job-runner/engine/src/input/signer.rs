//! The signer that a release or a flag names.

use helm_job_api::{Reason, source::DataKind::Secret};
use job_runner_core::{Failure, Result, formats::yaml};

use super::{DataStore, Declaration};
use crate::net::tls::PublicKey;

/// Whose cosign signature a chart or an image must have.
#[derive(Clone)]
pub enum Signer {
    /// Any one of these.
    Keys(Vec<PublicKey>),
    /// One that starts with `^` is a regular expression.
    Keyless { identity: String, issuer: String, trusted_root: Option<Vec<u8>> },
}

impl Signer {
    /// From PEM texts, each with its name.
    pub fn with_keys(texts: impl IntoIterator<Item = (String, Vec<u8>)>) -> Result<Self> {
        let mut keys = Vec::new();
        for (name, bytes) in texts {
            let found = PublicKey::all_in(&yaml::decode(&name, &bytes)?);
            if found.is_empty() {
                let hint = "give it cosign.pub, or what `cosign public-key` prints";
                return Err(Failure::invalid(format!("{name} holds no public key in PEM"), hint));
            }
            keys.extend(found);
        }
        Ok(Self::Keys(keys))
    }

    /// `None` if its chart needs no signature.
    pub async fn of_chart(declared: &Declaration, store: &DataStore) -> Result<Option<Self>> {
        let (None, Some(spec)) = (&declared.flags.signer, &declared.chart.spec.chart.cosign) else {
            return Ok(declared.flags.signer.clone());
        };
        let Some(reference) = &spec.key_ref else {
            let mut trusted_root = declared.flags.trusted_root.clone();
            if let Some(root) = spec.trusted_root_ref.as_ref().filter(|_| trusted_root.is_none()) {
                let key = root.key.as_deref().unwrap_or("trusted_root.json");
                trusted_root =
                    Some(store.key(declared, declared.chart.local(Secret, &root.name), key).await?);
            }
            return Ok(Some(Self::Keyless {
                identity: spec.identity.clone(),
                issuer: spec.issuer.clone(),
                trusted_root,
            }));
        };
        let secret = declared.chart.local(Secret, &reference.name);
        let texts: Vec<_> = match &reference.key {
            Some(key) => vec![(key.clone(), store.key(declared, secret, key).await?)],
            None => store
                .data(declared, secret)
                .await?
                .into_iter()
                .filter(|(key, _)| key.ends_with(".pub"))
                .collect(),
        };
        if texts.is_empty() {
            let message = format!("{secret} has no key that ends in .pub");
            return Err(Failure::new(
                Reason::ValuesNotFound,
                message,
                "add one, or set chart.cosign.keyRef.key",
            ));
        }
        Self::with_keys(texts.into_iter().map(|(key, bytes)| (format!("{secret} key `{key}`"), bytes)))
            .map(Some)
    }
}
