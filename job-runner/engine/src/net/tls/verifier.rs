//! Verifying a server's certificate. webpki and [`issuers`] do the checks. Go is more lenient in three points:
//!
//! - A certificate that is itself among the roots needs no issuer.
//! - A server's own certificate may say `CA:TRUE`, as each does that a plain `openssl req -x509` writes.
//! - A certificate for any purpose is for servers too.

use rustls::{
    CertificateError, DigitallySignedStruct, Error, OtherError, SignatureScheme,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_name,
    },
    crypto::{verify_tls12_signature, verify_tls13_signature},
    pki_types::{
        AlgorithmIdentifier, CertificateDer, InvalidSignature, ServerName, SignatureVerificationAlgorithm,
        UnixTime,
    },
    server::ParsedCertificate,
};
use webpki::{
    EndEntityCert, ExtendedKeyUsageValidator, KeyPurposeIdIter, KeyUsage, RequiredEkuNotFoundContext,
    VerifiedPath,
};

use super::{
    PROVIDER, Trust, certificates, issuers,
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

struct ForServers;

impl ExtendedKeyUsageValidator for ForServers {
    fn validate(&self, purposes: KeyPurposeIdIter<'_, '_>) -> Result<(), webpki::Error> {
        const ANY: &[usize] = &[2, 5, 29, 37, 0];
        let present = purposes.map(|purpose| Ok(purpose?.to_decoded_oid())).collect::<Result<Vec<_>, _>>()?;
        let allows = |purpose: &Vec<usize>| purpose == ANY || purpose == KeyUsage::SERVER_AUTH_REPR;
        if present.is_empty() || present.iter().any(allows) {
            return Ok(());
        }
        Err(webpki::Error::RequiredEkuNotFoundContext(RequiredEkuNotFoundContext {
            required: KeyUsage::server_auth(),
            present,
        }))
    }
}

fn check_chain(
    leaf: &[u8],
    intermediates: &[CertificateDer],
    roots: &Roots,
    now: UnixTime,
) -> Result<(), webpki::Error> {
    let copy = CertificateDer::from(without_ca_flag(leaf));
    let parsed = EndEntityCert::try_from(&copy)?;
    if roots.certificates.iter().any(|root| root[..] == *leaf) {
        // webpki looks for an issuer only once the dates and the purpose have passed.
        return match parsed.verify_for_usage(&[], &[], &[], now, ForServers, None, None) {
            Err(webpki::Error::UnknownIssuer) => Ok(()),
            other => other.map(drop),
        };
    }
    let algorithms = PROVIDER.signature_verification_algorithms.all.iter();
    let algorithms: Vec<_> =
        algorithms.map(|&algorithm| OnOriginal { algorithm, copy: &copy, original: leaf }).collect();
    let algorithms: Vec<_> = algorithms.iter().map(|it| it as &dyn SignatureVerificationAlgorithm).collect();
    let check_issuers = |path: &VerifiedPath| issuers::check(path, roots, now);
    parsed
        .verify_for_usage(
            &algorithms,
            &roots.anchors.roots,
            intermediates,
            now,
            ForServers,
            None,
            Some(&check_issuers),
        )
        .map(drop)
}

fn verify_chain(
    leaf: &[u8],
    intermediates: &[CertificateDer],
    roots: &Roots,
    now: UnixTime,
) -> Result<(), Error> {
    let other =
        |cause: Box<dyn std::error::Error + Send + Sync>| CertificateError::Other(OtherError(cause.into()));
    check_chain(leaf, intermediates, roots, now).map_err(|error| {
        Error::from(match error {
            webpki::Error::UnknownIssuer => CertificateError::UnknownIssuer,
            webpki::Error::CertExpired { time, not_after } => {
                CertificateError::ExpiredContext { time, not_after }
            }
            webpki::Error::EndEntityUsedAsCa => other("a CA above it has expired, or may not sign it".into()),
            error => other(error.into()),
        })
    })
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
