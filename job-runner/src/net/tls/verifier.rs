//! Judging a server's certificate. webpki does every check; Go differs from it in two points, which are made up for here.
//!
//! - A certificate that is itself among the roots needs no issuer.
//! - A server's own certificate may say `CA:TRUE`, as each does that a plain `openssl req -x509` writes.

use rustls::{
    CertificateError, DigitallySignedStruct, Error, SignatureScheme,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_cert_signed_by_trust_anchor, verify_server_name,
    },
    crypto::{verify_tls12_signature, verify_tls13_signature},
    pki_types::{
        AlgorithmIdentifier, CertificateDer, InvalidSignature, ServerName, SignatureVerificationAlgorithm,
        UnixTime,
    },
    server::ParsedCertificate,
};

use super::{
    PROVIDER, Trust, certificates,
    roots::{Roots, SYSTEM},
};

#[derive(Debug)]
pub struct Verifier {
    given: Option<Roots>,
    trusts_system: bool,
    trusts_anyone: bool,
}

/// A copy of a certificate that says `CA:FALSE`. If it is odd enough to mislead this, webpki refuses it.
fn without_ca_flag(certificate: &[u8]) -> Vec<u8> {
    const BASIC_CONSTRAINTS: [u8; 5] = [0x06, 0x03, 0x55, 0x1d, 0x13];
    const TRUE: [u8; 3] = [0x01, 0x01, 0xff];
    let flag = || {
        let start = certificate.windows(5).position(|bytes| bytes == BASIC_CONSTRAINTS)? + 5;
        let after_critical = certificate[start..].strip_prefix(&TRUE).unwrap_or(&certificate[start..]);
        // An octet string that holds a sequence, whose first field is the flag.
        let [0x04, _, 0x30, 3..=0x7f, 0x01, 0x01, 0xff, rest @ ..] = after_critical else { return None };
        Some(certificate.len() - rest.len() - 1)
    };
    let mut copy = certificate.to_vec();
    flag().into_iter().for_each(|at| copy[at] = 0);
    copy
}

/// Checks a signature on the copy against the bytes that were really signed.
#[derive(Debug)]
struct OnOriginal<'a> {
    algorithm: &'a dyn SignatureVerificationAlgorithm,
    copy: &'a [u8],
    original: &'a [u8],
}

impl SignatureVerificationAlgorithm for OnOriginal<'_> {
    fn verify_signature(&self, key: &[u8], message: &[u8], signature: &[u8]) -> Result<(), InvalidSignature> {
        let start = message.as_ptr().addr().checked_sub(self.copy.as_ptr().addr());
        let signed = start.and_then(|start| self.original.get(start..start + message.len()));
        self.algorithm.verify_signature(key, signed.unwrap_or(message), signature)
    }

    fn public_key_alg_id(&self) -> AlgorithmIdentifier {
        self.algorithm.public_key_alg_id()
    }

    fn signature_alg_id(&self) -> AlgorithmIdentifier {
        self.algorithm.signature_alg_id()
    }
}

fn verify_chain(
    leaf: &CertificateDer,
    intermediates: &[CertificateDer],
    roots: &Roots,
    now: UnixTime,
) -> Result<(), Error> {
    let copy = CertificateDer::from(without_ca_flag(leaf));
    let parsed = ParsedCertificate::try_from(&copy)?;
    if roots.certificates.iter().any(|root| root[..] == leaf[..]) {
        // webpki looks for an issuer only once the dates and the purpose have passed.
        return match verify_server_cert_signed_by_trust_anchor(
            &parsed,
            &rustls::RootCertStore::empty(),
            &[],
            now,
            &[],
        ) {
            Err(Error::InvalidCertificate(CertificateError::UnknownIssuer)) => Ok(()),
            other => other,
        };
    }
    let algorithms = PROVIDER.signature_verification_algorithms.all.iter();
    let algorithms: Vec<_> =
        algorithms.map(|&algorithm| OnOriginal { algorithm, copy: &copy, original: leaf }).collect();
    let algorithms: Vec<_> = algorithms.iter().map(|it| it as &dyn SignatureVerificationAlgorithm).collect();
    verify_server_cert_signed_by_trust_anchor(&parsed, &roots.anchors, intermediates, now, &algorithms)
}

impl Verifier {
    pub fn new(trust: Trust) -> Result<Self, &'static str> {
        let given = match trust {
            Trust::Only(pem) | Trust::SystemAnd(pem) => Some(Roots::new(certificates(pem))),
            Trust::System | Trust::Anyone => None,
        };
        if given.as_ref().is_some_and(|roots| roots.anchors.is_empty()) {
            return Err("the CA bundle is not valid PEM");
        }
        let trusts_system = matches!(trust, Trust::System | Trust::SystemAnd(_));
        Ok(Self { given, trusts_system, trusts_anyone: matches!(trust, Trust::Anyone) })
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        stapled: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if self.trusts_anyone {
            return Ok(ServerCertVerified::assertion());
        }
        let mut verdict = match &self.given {
            Some(roots) => verify_chain(leaf, intermediates, roots, now),
            None => Err(CertificateError::UnknownIssuer.into()),
        };
        if verdict.is_err() && self.trusts_system {
            // There Go asks the system too, which has policies of its own.
            if cfg!(target_os = "macos") {
                let system = rustls_platform_verifier::Verifier::new(PROVIDER.clone())?;
                return system.verify_server_cert(leaf, intermediates, name, stapled, now);
            }
            verdict = verify_chain(leaf, intermediates, &SYSTEM, now).or_else(|error| match error {
                Error::InvalidCertificate(CertificateError::UnknownIssuer) => verdict,
                other => Err(other),
            });
        }
        verdict?;
        verify_server_name(&ParsedCertificate::try_from(leaf)?, name)
            .map(|()| ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        match self.trusts_anyone {
            true => Ok(HandshakeSignatureValid::assertion()),
            false => {
                verify_tls12_signature(message, leaf, signature, &PROVIDER.signature_verification_algorithms)
            }
        }
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        match self.trusts_anyone {
            true => Ok(HandshakeSignatureValid::assertion()),
            false => {
                verify_tls13_signature(message, leaf, signature, &PROVIDER.signature_verification_algorithms)
            }
        }
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        PROVIDER.signature_verification_algorithms.supported_schemes()
    }
}
