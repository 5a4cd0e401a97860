//! Signatures by a known key. That needs no transparency log, and so no route out and no cosign.

use base64::prelude::*;
use helm_job_api::Reason;
use job_runner_core::{
    Failure, Result,
    formats::manifest::{each, text_at},
    limits,
};
use serde_json::Value;

use super::{SIGNATURE_PAYLOAD, SIGNATURE_PREDICATE, Signatures, Subject};
use crate::{net::tls::PublicKey, registry::Descriptor};

const SIGNATURE_ANNOTATION: &str = "dev.cosignproject.cosign/signature";
const STATEMENT_TYPE: &str = "application/vnd.in-toto+json";

fn is_signed(message: &[u8], encoded: &str, keys: &[PublicKey]) -> bool {
    BASE64_STANDARD
        .decode(encoded)
        .is_ok_and(|signature| keys.iter().any(|key| key.has_signed(message, &signature)))
}

/// The older format: the layer is what was signed, and names the digest.
fn payload_vouches(payload: &[u8], signature: &str, digest: &str, keys: &[PublicKey]) -> bool {
    let claim: Value = serde_json::from_slice(payload).unwrap_or_default();
    is_signed(payload, signature, keys)
        && text_at(&claim, "/critical/type") == SIGNATURE_PAYLOAD
        && text_at(&claim, "/critical/image/docker-manifest-digest") == digest
}

/// The newer one: a DSSE envelope around an in-toto statement.
fn bundle_vouches(bundle: &[u8], digest: &str, keys: &[PublicKey]) -> bool {
    let bundle: Value = serde_json::from_slice(bundle).unwrap_or_default();
    let envelope = &bundle["dsseEnvelope"];
    let payload = BASE64_STANDARD.decode(text_at(envelope, "/payload")).unwrap_or_default();
    let head = format!("DSSEv1 {} {STATEMENT_TYPE} {} ", STATEMENT_TYPE.len(), payload.len());
    let (message, statement) =
        ([head.as_bytes(), &payload].concat(), serde_json::from_slice::<Value>(&payload).unwrap_or_default());
    let names_digest =
        |subject: &Value| digest.strip_prefix("sha256:") == Some(text_at(subject, "/digest/sha256"));
    // cosign writes one.
    is_signed(&message, text_at(envelope, "/signatures/0/sig"), keys)
        && statement["predicateType"] == SIGNATURE_PREDICATE
        && each(&statement["subject"]).any(names_digest)
}

pub(super) async fn verify(subject: &Subject<'_>, signatures: &Signatures, keys: &[PublicKey]) -> Result<()> {
    let content = async |layer: &Descriptor| {
        // An attestation can be large, and is no signature.
        if layer.size > limits::SIGNATURE_BYTES {
            return Ok(Vec::new());
        }
        match subject.registry.blob(subject.repository, &layer.digest, limits::SIGNATURE_BYTES).await {
            // A broken signature must not hide a sound one.
            Err(failure) if !failure.retryable => Ok(Vec::new()),
            other => other,
        }
    };
    for layer in signatures.bundles.iter().filter_map(|(_, manifest)| manifest.contents.layers.first()) {
        if bundle_vouches(&content(layer).await?, subject.digest, keys) {
            return Ok(());
        }
    }
    for layer in signatures.tagged.iter().flat_map(|manifest| &manifest.contents.layers) {
        let Some(signature) = layer.annotations.get(SIGNATURE_ANNOTATION) else { continue };
        if payload_vouches(&content(layer).await?, signature, subject.digest, keys) {
            return Ok(());
        }
    }
    Err(Failure::new(
        Reason::VerificationFailed,
        format!("no signature of {subject} is by the given key and for this digest"),
        "check that the key is the publisher's; if it is, do not trust this digest",
    ))
}
