//! The ECDSA that Go has and ring lacks: P-521, and SHA-512 on the other curves. RustCrypto does the arithmetic.

use std::sync::Arc;

use p521::{
    SecretKey,
    ecdsa::signature::{Signer as _, hazmat::PrehashVerifier},
    pkcs8::DecodePrivateKey,
};
use rustls::{
    SignatureAlgorithm, SignatureScheme,
    crypto::WebPkiSupportedAlgorithms,
    pki_types::{
        AlgorithmIdentifier, InvalidSignature, PrivateKeyDer, SignatureVerificationAlgorithm, alg_id,
    },
    sign::{Signer, SigningKey},
};
use sha2::{Digest, Sha256, Sha384, Sha512};

const P521_SCHEME: SignatureScheme = SignatureScheme::ECDSA_NISTP521_SHA512;

macro_rules! ecdsa {
    ($name:ident, $curve:ident, $key_id:ident, $hash:ident, $signature_id:ident) => {
        #[derive(Debug)]
        struct $name;

        impl SignatureVerificationAlgorithm for $name {
            fn verify_signature(
                &self,
                key: &[u8],
                message: &[u8],
                signature: &[u8],
            ) -> Result<(), InvalidSignature> {
                let verify = || {
                    let signature = $curve::ecdsa::Signature::from_der(signature)?;
                    $curve::ecdsa::VerifyingKey::from_sec1_bytes(key)?
                        .verify_prehash(&$hash::digest(message), &signature)
                };
                verify().map_err(|_| InvalidSignature)
            }

            fn public_key_alg_id(&self) -> AlgorithmIdentifier {
                alg_id::$key_id
            }

            fn signature_alg_id(&self) -> AlgorithmIdentifier {
                alg_id::$signature_id
            }
        }
    };
}

ecdsa!(P256Sha512, p256, ECDSA_P256, Sha512, ECDSA_SHA512);
ecdsa!(P384Sha512, p384, ECDSA_P384, Sha512, ECDSA_SHA512);
ecdsa!(P521Sha256, p521, ECDSA_P521, Sha256, ECDSA_SHA256);
ecdsa!(P521Sha384, p521, ECDSA_P521, Sha384, ECDSA_SHA384);
ecdsa!(P521Sha512, p521, ECDSA_P521, Sha512, ECDSA_SHA512);

/// Once for the process, as rustls wants static lists.
pub fn add_to(algorithms: &mut WebPkiSupportedAlgorithms) {
    type Algorithms = &'static [&'static dyn SignatureVerificationAlgorithm];
    const FURTHER: Algorithms = &[&P256Sha512, &P384Sha512, &P521Sha256, &P521Sha384, &P521Sha512];
    // TLS 1.3 takes only the first; 1.2 does not tie the hash to a curve.
    const OF_SCHEME: Algorithms = &[&P521Sha512, &P384Sha512, &P256Sha512];
    algorithms.all = [algorithms.all, FURTHER].concat().leak();
    algorithms.mapping = [algorithms.mapping, &[(P521_SCHEME, OF_SCHEME)]].concat().leak();
}

#[derive(Clone, Debug)]
struct P521Key(p521::ecdsa::SigningKey);

/// `None` unless the key is on P-521.
pub fn signing_key(key: &PrivateKeyDer) -> Option<Arc<dyn SigningKey>> {
    let der = key.secret_der();
    let secret = SecretKey::from_pkcs8_der(der).ok().or_else(|| SecretKey::from_sec1_der(der).ok())?;
    Some(Arc::new(P521Key(secret.into())))
}

impl SigningKey for P521Key {
    fn choose_scheme(&self, offered: &[SignatureScheme]) -> Option<Box<dyn Signer>> {
        offered.contains(&P521_SCHEME).then(|| Box::new(self.clone()) as _)
    }

    fn algorithm(&self) -> SignatureAlgorithm {
        SignatureAlgorithm::ECDSA
    }
}

impl Signer for P521Key {
    fn sign(&self, message: &[u8]) -> Result<Vec<u8>, rustls::Error> {
        let signature: p521::ecdsa::Signature =
            self.0.try_sign(message).map_err(|error| rustls::Error::General(error.to_string()))?;
        Ok(signature.to_der().as_bytes().to_vec())
    }

    fn scheme(&self) -> SignatureScheme {
        P521_SCHEME
    }
}
