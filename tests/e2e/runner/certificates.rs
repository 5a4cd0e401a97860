//! A certificate is accepted exactly when helm accepts it.

use std::net::{TcpListener, TcpStream};

use helm_job_tests::*;

use super::stage::*;

/// OpenSSL, serving `demo.tgz` with any certificate that it is given.
pub struct TlsServer {
    pub port: u16,
    _process: Running,
}

fn openssl(ns: &Namespace, args: &str) -> Cmd {
    cmd("openssl", &Vec::from_iter(args.split_whitespace())).dir(&ns.dir)
}

impl TlsServer {
    pub fn start(ns: &Namespace, name: &str, flags: &str) -> Self {
        ns.file("demo.tgz", Chart::settings("demo").archive());
        let port = TcpListener::bind("0.0.0.0:0").unwrap().local_addr().unwrap().port();
        let process =
            openssl(ns, &format!("s_server -WWW -4 -accept {port} -cert {name}.crt -key {name}.key {flags}"))
                .spawn();
        wait_until("openssl to listen", || TcpStream::connect(("127.0.0.1", port)).is_ok());
        Self { port, _process: process }
    }
}

const P256: &str = "ec -pkeyopt ec_paramgen_curve:P-256";
const P521: &str = "ec -pkeyopt ec_paramgen_curve:P-521";
const CA: &str = "basicConstraints=critical,CA:TRUE\nsubjectAltName=IP:127.0.0.1";
const LEAF: &str = "subjectAltName=IP:127.0.0.1";

/// With no extensions, OpenSSL before 3.2 writes X.509 version 1.
fn issue(ns: &Namespace, name: &str, key: &str, issuer: &str, extensions: &str, flags: &str) {
    openssl(ns, &format!("req -new -newkey {key} -nodes -subj /CN={name} -keyout {name}.key -out request"))
        .ok();
    let signer = if issuer == name {
        format!("-key {name}.key")
    } else {
        format!("-CA {issuer}.crt -CAkey {issuer}.key")
    };
    let extensions = if extensions.is_empty() {
        String::new()
    } else {
        format!("-extfile {}", ns.file("extensions", extensions))
    };
    openssl(ns, &format!("x509 -req -in request -out {name}.crt {signer} {extensions} {flags}")).ok();
}

/// Gives what job-runner said.
fn fetch(ns: &Namespace, server: &TlsServer, flags: &str, is_accepted: bool) -> String {
    let args = format!("template {APP} https://127.0.0.1:{}/demo.tgz {flags}", server.port);
    let args = Vec::from_iter(args.split_whitespace());
    let [theirs, ours] =
        [ns.helm(Helm::V3, &args), ns.job_runner(Helm::V3, &args)].map(|it| it.dir(&ns.dir).run());
    assert_eq!([theirs.code == 0, ours.code == 0], [is_accepted; 2], "{theirs}{ours}");
    ours.stderr
}

#[test]
fn a_servers_certificate_is_judged_as_go_judges_it() {
    let ns = Namespace::absent();
    let for_clients = format!("{LEAF}\nextendedKeyUsage=clientAuth");
    for (name, key, issuer, extensions, flags) in [
        ("ca", P256, "ca", CA, ""),
        ("leaf", P256, "ca", LEAF, ""),
        ("self-signed", "rsa:2048", "self-signed", CA, ""),
        ("says-ca", P256, "ca", CA, ""),
        ("sha512", P256, "ca", LEAF, "-sha512"),
        ("ca521", P521, "ca521", CA, ""),
        ("leaf521", P521, "ca521", LEAF, "-sha512"),
        ("under521", P256, "ca521", LEAF, ""),
        ("expired", P256, "expired", CA, "-days -1"),
        ("elsewhere", P256, "elsewhere", "basicConstraints=CA:TRUE\nsubjectAltName=DNS:other.test", ""),
        ("for-clients", P256, "ca", &for_clients, ""),
        ("under-leaf", P256, "leaf", CA, ""),
        ("under-expired", P256, "expired", LEAF, ""),
        ("for-any", P256, "ca", &format!("{LEAF}\nextendedKeyUsage=anyExtendedKeyUsage"), ""),
        ("no-signer", P256, "no-signer", &format!("{CA}\nkeyUsage=digitalSignature"), ""),
        ("under-no-signer", P256, "no-signer", LEAF, ""),
        ("short", P256, "short", "basicConstraints=CA:TRUE,pathlen:0", ""),
        ("middle", P256, "short", CA, ""),
        ("under-middle", P256, "middle", LEAF, ""),
        ("sound-middle", P256, "ca", CA, ""),
        ("under-sound", P256, "sound-middle", LEAF, ""),
    ] {
        issue(&ns, name, key, issuer, extensions, flags);
    }
    // Another key under the CA's name.
    openssl(
        &ns,
        &format!("req -x509 -newkey {P256} -nodes -subj /CN=ca -keyout impostor.key -out impostor.crt"),
    )
    .ok();
    issue(&ns, "forged", P256, "impostor", CA, "");

    for (served, flags, trusted, is_accepted) in [
        ("leaf", "", "ca", true),
        ("leaf", "-tls1_2", "leaf", true),
        ("self-signed", "", "self-signed", true),
        ("says-ca", "", "ca", true),
        ("sha512", "", "ca", true),
        ("leaf521", "", "ca521", true),
        ("under521", "", "ca521", true),
        ("self-signed", "", "ca", false),
        ("says-ca", "", "leaf", false),
        ("expired", "", "expired", false),
        ("elsewhere", "", "elsewhere", false),
        ("for-clients", "", "for-clients", false),
        ("under-leaf", "-cert_chain leaf.crt", "ca", false),
        ("forged", "", "ca", false),
        ("under-leaf", "", "leaf", false),
        ("under-expired", "", "expired", false),
        ("under-no-signer", "", "no-signer", false),
        ("under-middle", "-cert_chain middle.crt", "short", false),
        ("under-sound", "-cert_chain sound-middle.crt", "ca", true),
        ("for-any", "", "ca", true),
    ] {
        let said = fetch(
            &ns,
            &TlsServer::start(&ns, served, flags),
            &format!("--ca-file {trusted}.crt"),
            is_accepted,
        );
        assert!(is_accepted || said.contains("invalid peer certificate"), "{served}: {said}");
    }
}

#[test]
fn every_client_certificate_that_go_sends_is_sent() {
    let ns = Namespace::absent();
    issue(&ns, "ca", P256, "ca", CA, "");
    issue(&ns, "version1", "rsa:2048", "ca", "", "");
    issue(&ns, "large", P521, "ca", LEAF, "");
    issue(&ns, "usual", P256, "ca", LEAF, "");
    let server = TlsServer::start(&ns, "ca", "-Verify 1 -verify_return_error -CAfile ca.crt");
    let with =
        |certificate, key| format!("--ca-file ca.crt --cert-file {certificate}.crt --key-file {key}.key");
    fetch(&ns, &server, &with("version1", "version1"), true);
    fetch(&ns, &server, &with("large", "large"), true);
    assert_contains!(
        fetch(&ns, &server, &with("usual", "ca"), false),
        "does not belong to the client certificate"
    );
}
