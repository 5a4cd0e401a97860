//! TLS settings that accept what Go's accept, and nothing that Go's refuse.

mod curves;
mod issuers;
mod public_key;
mod roots;
mod verifier;

use std::sync::{Arc, LazyLock};

use base64::prelude::*;
pub use public_key::PublicKey;
use rustls::{
    ClientConfig, InconsistentKeys,
    crypto::CryptoProvider,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    sign::{CertifiedKey, SingleCertAndKey},
};

static PROVIDER: LazyLock<Arc<CryptoProvider>> = LazyLock::new(|| {
    #[expect(deprecated, reason = "kube uses ring too, and it builds without cmake")]
    let mut provider = rustls::crypto::ring::default_provider();
    curves::add_to(&mut provider.signature_verification_algorithms);
    provider.into()
});

/// Whose certificates a client believes.
#[derive(Clone, Copy)]
pub enum Trust<'a> {
    System,
    /// A bundle in PEM.
    Only(&'a [u8]),
    SystemAnd(&'a [u8]),
    Anyone,
}

/// Like Go, passes over whatever else is in the text.
fn certificates(pem: &[u8]) -> Vec<CertificateDer<'static>> {
    let pem = pem.strip_prefix("\u{feff}".as_bytes()).unwrap_or(pem);
    CertificateDer::pem_slice_iter(pem).flatten().collect()
}

/// For a program whose CA file replaces the system's.
pub fn with_system_roots(pem: &[u8]) -> String {
    let block = |certificate: &CertificateDer| {
        let text = BASE64_STANDARD.encode(certificate);
        let lines: Vec<_> = text.as_bytes().chunks(64).map(String::from_utf8_lossy).collect();
        format!("-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n", lines.join("\n"))
    };
    certificates(pem).iter().chain(&roots::SYSTEM.certificates).map(block).collect()
}

/// rustls's own way parses the certificate, and so refuses one of X.509 version 1, which only the server must check.
fn certified_key(pem: &[u8]) -> Result<CertifiedKey, &'static str> {
    let chain = Some(certificates(pem)).filter(|chain| !chain.is_empty());
    let chain = chain.ok_or("the client certificate is not valid PEM")?;
    let key =
        PrivateKeyDer::from_pem_slice(pem).map_err(|_| "the client key is not valid PEM, or is encrypted")?;
    let key =
        PROVIDER.key_provider.load_private_key(key.clone_key()).ok().or_else(|| curves::signing_key(&key));
    let pair = CertifiedKey::new(
        chain,
        key.ok_or("the client key is not ECDSA, Ed25519, or RSA of 2048 to 4096 bits")?,
    );
    match pair.keys_match() {
        Err(rustls::Error::InconsistentKeys(InconsistentKeys::KeyMismatch)) => {
            Err("the client key does not belong to the client certificate")
        }
        _ => Ok(pair),
    }
}

/// `identity` is a client certificate and its key, in PEM. `Err` says which input is unusable.
pub fn client_config(trust: Trust, identity: Option<&[u8]>) -> Result<ClientConfig, &'static str> {
    let builder = ClientConfig::builder_with_provider(PROVIDER.clone())
        .with_safe_default_protocol_versions()
        .expect("ring has both versions")
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier::Verifier::new(trust)?));
    Ok(match identity {
        Some(pem) => builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(certified_key(pem)?))),
        None => builder.with_no_client_auth(),
    })
}
