//! A request goes through a proxy exactly when helm's does.

use helm_job_tests::*;
use serde_json::json;

use super::{certificates::TlsServer, fixtures::*, stage::*};

/// Variables, with PROXY for the proxy's address, and whether a request to a name then goes through it.
const SETTINGS: [(&[(&str, &str)], bool); 7] = [
    (&[("HTTPS_PROXY", "http://PROXY")], true),
    (&[("https_proxy", "PROXY")], true),
    (&[("HTTPS_PROXY", "socks5://PROXY")], true),
    (&[("HTTPS_PROXY", "PROXY"), ("NO_PROXY", "HOST:1,")], true),
    (&[("HTTPS_PROXY", "PROXY"), ("NO_PROXY", "other.test, HOST")], false),
    (&[("HTTP_PROXY", "PROXY")], false),
    (&[("ALL_PROXY", "PROXY")], false),
];

/// Runs the command of helm and then ours under each setting. A server on loopback is always reached directly.
fn compare(proxy: &Proxy, host: &str, commands: impl Fn() -> [Cmd; 2]) {
    for (variables, is_proxied) in SETTINGS {
        for command in commands() {
            let value = |text: &str| text.replace("PROXY", &proxy.address).replace("HOST", host);
            variables.iter().fold(command, |command, (name, text)| command.env(name, value(text))).ok();
            assert_eq!(proxy.was_used(), is_proxied && host != "127.0.0.1", "{variables:?} for {host}");
        }
    }
}

#[test]
fn a_chart_takes_helms_way() {
    let ns = Namespace::absent();
    write_certificates(&ns);
    let server = TlsServer::start(&ns, "server", "");
    let proxy = Proxy::to(&format!("127.0.0.1:{}", server.port));
    for host in [env("E2E_HOST").as_str(), "127.0.0.1"] {
        let url = format!("https://{host}:{}/demo.tgz", server.port);
        let args = ["template", APP, &url, "--insecure-skip-tls-verify"];
        compare(&proxy, host, || [ns.helm(Helm::V3, &args), ns.job_runner(Helm::V3, &args)]);
    }
}

#[test]
fn the_cluster_is_reached_helms_way() {
    let (ns, mut config) = (Namespace::restricted(), admin_kubeconfig());
    let cluster = &mut config["clusters"][0]["cluster"];
    let server: http::Uri = cluster["server"].as_str().unwrap().parse().unwrap();
    let proxy = Proxy::to(server.authority().unwrap().as_str());
    cluster["tls-server-name"] = server.host().into();
    let commands = |config: &serde_json::Value| {
        let file = ns.file("kubeconfig", config.to_string());
        // This uninstall starts no helm, so only our own requests count.
        [ns.helm(Helm::V4, &["list"]), ns.job_runner(Helm::V4, &["uninstall", APP])]
            .map(|it| it.env("KUBECONFIG", &file))
    };
    let relay = ApiRelay::start(&ns);
    compare(&proxy, "127.0.0.1", || commands(&yaml(&std::fs::read_to_string(&relay.kubeconfig).unwrap())));

    config["clusters"][0]["cluster"]["server"] = json!("https://api.test");
    for (variable, in_file) in
        [(proxy.address.clone(), None), (String::new(), Some(format!("socks5://{}", proxy.address)))]
    {
        config["clusters"][0]["cluster"]["proxy-url"] = json!(in_file);
        for command in commands(&config) {
            command.env("HTTPS_PROXY", &variable).ok();
            assert!(proxy.was_used());
        }
    }
}
