//! Verifying a signature by a bare public key, with the algorithms that TLS has, and Ed25519ph.

use ed25519_dalek::{Signature, VerifyingKey, pkcs8::DecodePublicKey};
use rustls::pki_types::{SubjectPublicKeyInfoDer, pem::PemObject};
use sha2::{Digest, Sha512};
use webpki::RawPublicKeyEntity;

use super::PROVIDER;

#[derive(Clone)]
pub struct PublicKey(SubjectPublicKeyInfoDer<'static>);

impl PublicKey {
    /// Every `PUBLIC KEY` block that is one.
    pub fn all_in(pem: &str) -> Vec<Self> {
        // A key that is pasted into YAML may keep an indent.
        let pem = Vec::from_iter(pem.lines().map(str::trim)).join("\n");
        let keys = SubjectPublicKeyInfoDer::pem_slice_iter(pem.as_bytes()).flatten();
        keys.filter(|key| RawPublicKeyEntity::try_from(key).is_ok()).map(Self).collect()
    }

    /// Ed25519ph, which is how cosign 3 signs with an Ed25519 key.
    fn has_signed_prehashed(&self, message: &[u8], signature: &[u8]) -> bool {
        let (Ok(key), Ok(signature)) =
            (VerifyingKey::from_public_key_der(&self.0), Signature::from_slice(signature))
        else {
            return false;
        };
        key.verify_prehashed_strict(Sha512::new_with_prefix(message), None, &signature).is_ok()
    }

    /// A bare key does not say which hash goes with it. None of those tried is weaker than SHA-256.
    pub fn has_signed(&self, message: &[u8], signature: &[u8]) -> bool {
        let algorithms = PROVIDER.signature_verification_algorithms.all;
        RawPublicKeyEntity::try_from(&self.0).is_ok_and(|key| {
            algorithms.iter().any(|algorithm| key.verify_signature(*algorithm, message, signature).is_ok())
        }) || self.has_signed_prehashed(message, signature)
    }
}
