//! Servers with a certificate of a private CA. The files are in the namespace's scratch folder.

use std::sync::Arc;

use helm_job_tests::*;
use rustls::{
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    server::WebPkiClientVerifier,
};

use super::fixtures::write_certificates;

fn start(ns: &Namespace, is_mutual: bool) -> Server {
    write_certificates(ns);
    let certificate = |name| CertificateDer::from_pem_file(ns.path(name)).unwrap();
    let mut roots = rustls::RootCertStore::empty();
    roots.add(certificate("ca.crt")).unwrap();
    #[expect(deprecated, reason = "the provider that the product uses")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let verifier = match is_mutual {
        true => {
            WebPkiClientVerifier::builder_with_provider(Arc::new(roots), provider.clone()).build().unwrap()
        }
        false => WebPkiClientVerifier::no_client_auth(),
    };
    let config = rustls::ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_client_cert_verifier(verifier);
    let key = PrivateKeyDer::from_pem_file(ns.path("server.key")).unwrap();
    Server::start_with(Some(config.with_single_cert(vec![certificate("server.crt")], key).unwrap()))
}

pub fn tls_server(ns: &Namespace) -> Server {
    start(ns, false)
}

pub fn mutual_tls_server(ns: &Namespace) -> Server {
    start(ns, true)
}
