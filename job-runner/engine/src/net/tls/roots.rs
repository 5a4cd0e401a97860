//! Sets of trusted certificates.

use std::{
    env,
    path::{Path, PathBuf},
    sync::LazyLock,
};

use rustls::{RootCertStore, pki_types::CertificateDer};
use rustls_native_certs::{load_certs_from_paths, load_native_certs};

/// Where Go looks on Linux.
const BUNDLES: [&str; 4] = [
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
];
const FOLDERS: [&str; 2] = ["/etc/ssl/certs", "/etc/pki/tls/certs"];

/// Read on first use, which takes some milliseconds.
pub static SYSTEM: LazyLock<Roots> = LazyLock::new(|| Roots::new(system_certificates()));

#[derive(Debug)]
pub struct Roots {
    pub certificates: Vec<CertificateDer<'static>>,
    pub anchors: RootCertStore,
}

impl Roots {
    pub fn new(certificates: Vec<CertificateDer<'static>>) -> Self {
        let mut anchors = RootCertStore::empty();
        anchors.add_parsable_certificates(certificates.iter().cloned());
        Self { certificates, anchors }
    }
}

/// In Go, SSL_CERT_FILE replaces only the bundle and SSL_CERT_DIR only the folders.
fn system_certificates() -> Vec<CertificateDer<'static>> {
    let is_set = |name| env::var_os(name).is_some_and(|value| !value.is_empty());
    let mut found = load_native_certs().certs;
    match (is_set("SSL_CERT_FILE"), is_set("SSL_CERT_DIR")) {
        (true, false) => {
            found.extend(
                FOLDERS.iter().flat_map(|folder| load_certs_from_paths(None, Some(Path::new(folder))).certs),
            );
        }
        (false, true) => {
            let bundle = BUNDLES.iter().map(PathBuf::from).find(|bundle| bundle.exists());
            found.extend(load_certs_from_paths(bundle.as_deref(), None).certs);
        }
        _ => {}
    }
    found
}
