//! cosign's signatures of charts and images: finding them in a registry, and verifying them.

mod by_key;
mod keyless;

use helm_job_api::Reason;
use job_runner_core::{Failure, Result, formats::digest, limits};

use self::keyless::Keyless;
use crate::{
    input::Signer,
    os::Cancellation,
    registry::{Descriptor, Manifest, Registry},
};

const BUNDLE_TYPE: &str = "application/vnd.dev.sigstore.bundle";
/// What a statement in a bundle is, if it is a signature and no attestation of something else.
const SIGNATURE_PREDICATE: &str = "https://sigstore.dev/cosign/sign/v1";
/// The same for a payload in the older format.
const SIGNATURE_PAYLOAD: &str = "cosign container image signature";

/// A manifest in a registry.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub registry: &'a Registry,
    pub repository: &'a str,
    pub digest: &'a str,
}

/// What is stored beside a manifest, not yet verified.
#[derive(Default)]
pub struct Signatures {
    /// cosign 2's format: a layer for each signature, under [`tag_for`] the digest.
    pub tagged: Option<Manifest>,
    /// cosign 3's: a referrer for each, which holds a Sigstore bundle.
    pub bundles: Vec<(Descriptor, Manifest)>,
}

pub fn tag_for(digest: &str) -> String {
    format!("{}.sig", digest.replace(':', "-"))
}

impl std::fmt::Display for Subject<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{}/{}@{}", self.registry.host(), self.repository, self.digest)
    }
}

impl Subject<'_> {
    pub async fn signatures(&self) -> Result<Signatures> {
        let Self { registry, repository, digest } = *self;
        let mut listed = registry.referrers(repository, digest).await?;
        // Some clients list a bundle under the type of its empty config.
        let may_be_bundle = |kind: &String| kind.starts_with(BUNDLE_TYPE) || kind.contains(".oci.empty.");
        listed
            .retain(|it| digest::is_valid(&it.digest) && it.artifact_type.as_ref().is_none_or(may_be_bundle));
        let tagged = registry.manifest_if_any(repository, &tag_for(digest)).await?;
        if listed.len() + tagged.as_ref().map_or(0, |it| it.contents.layers.len()) > limits::SIGNATURES {
            let message = format!("{self} has more than the limit of {} signatures", limits::SIGNATURES);
            return Err(Failure::new(
                Reason::VerificationFailed,
                message,
                "remove old ones with `cosign clean`",
            ));
        }
        let mut bundles = Vec::new();
        for referrer in listed {
            let manifest = registry.manifest_if_any(repository, &referrer.digest).await?;
            let is_bundle = |it: &Manifest| {
                it.contents.layers.iter().any(|layer| layer.media_type.starts_with(BUNDLE_TYPE))
            };
            bundles.extend(manifest.filter(is_bundle).map(|manifest| (referrer, manifest)));
        }
        Ok(Signatures { tagged, bundles })
    }

    pub async fn verify(&self, signer: &Signer, cancellation: &Cancellation) -> Result<()> {
        let signatures = self.signatures().await?;
        if signatures.tagged.is_none() && signatures.bundles.is_empty() {
            let hint =
                "sign that digest with `cosign sign`; if its tag was signed, find out who has moved it since";
            return Err(Failure::new(
                Reason::VerificationFailed,
                format!("{self} has no cosign signature"),
                hint,
            ));
        }
        match signer {
            Signer::Keys(keys) => by_key::verify(self, &signatures, keys).await,
            Signer::Keyless { identity, issuer, trusted_root } => {
                let signer = Keyless { identity, issuer, trusted_root: trusted_root.as_deref() };
                // cosign looks at one format only.
                let verdict = signer.verify(self, !signatures.bundles.is_empty(), cancellation).await;
                let has_both = signatures.tagged.is_some() && !signatures.bundles.is_empty();
                if verdict.is_err() && has_both {
                    signer.verify(self, false, cancellation).await
                } else {
                    verdict
                }
            }
        }
    }
}
