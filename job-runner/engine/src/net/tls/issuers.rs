//! What Go asks of the CAs in a chain and webpki does not: it takes a root for a bare name and key, and reads no key usage.

use rustls::pki_types::UnixTime;
use webpki::{Error, VerifiedPath};
use x509_parser::{
    prelude::{FromDer, X509Certificate, X509Error, X509Version},
    time::ASN1Time,
};

use super::roots::Roots;

/// `below` is the number of CAs between it and the server's certificate.
fn is_fit(issuer: &X509Certificate, below: usize, now: UnixTime) -> Result<bool, X509Error> {
    let is_ca = match issuer.basic_constraints()? {
        Some(it) => it.value.ca && it.value.path_len_constraint.is_none_or(|most| below <= most as usize),
        None => issuer.version() != X509Version::V3,
    };
    Ok(is_ca
        && issuer.validity().is_valid_at(ASN1Time::from_timestamp(now.as_secs() as i64)?)
        && issuer.key_usage()?.is_none_or(|usage| usage.value.key_cert_sign())
        && issuer.extended_key_usage()?.is_none_or(|usage| usage.value.any || usage.value.server_auth))
}

pub fn check(path: &VerifiedPath, roots: &Roots, now: UnixTime) -> Result<(), Error> {
    let passes = |der: &[u8], below| {
        X509Certificate::from_der(der).is_ok_and(|(_, it)| is_fit(&it, below, now) == Ok(true))
    };
    let is_anchor =
        |root| webpki::anchor_from_trusted_cert(root).is_ok_and(|anchor| anchor == *path.anchor());
    let length = path.intermediate_certificates().count();
    let is_sound =
        path.intermediate_certificates().enumerate().all(|(below, issuer)| passes(&issuer.der(), below))
            && roots.certificates.iter().any(|root| is_anchor(root) && passes(root, length));
    if is_sound { Ok(()) } else { Err(Error::EndEntityUsedAsCa) }
}
