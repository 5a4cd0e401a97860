//! Which proxy a request goes through. The rules are Go's, so that helm and we take the same way.

use std::net::IpAddr;

use ipnet::IpNet;
use job_runner_core::redact;
use url::{Host, Url};

/// An address with no scheme is an HTTP proxy. Go has a SOCKS proxy look names up, under either scheme.
pub fn parse(address: &str) -> Option<Url> {
    let address = address.trim();
    let proxy = match address.split_once("://") {
        Some((scheme, rest)) if scheme.eq_ignore_ascii_case("socks5") => {
            Url::parse(&format!("socks5h://{rest}"))
        }
        Some(_) => Url::parse(address),
        None => Url::parse(&format!("http://{address}")),
    };
    proxy
        .ok()
        .filter(Url::has_host)
        .inspect(|proxy| login(proxy).into_iter().for_each(|it| redact::register(it.1)))
}

/// The user and password in a URL.
pub fn login(url: &Url) -> Option<(String, String)> {
    let decode = |text| percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned();
    (!url.username().is_empty() || url.password().is_some())
        .then(|| (decode(url.username()), decode(url.password().unwrap_or_default())))
}

/// Whether one entry of NO_PROXY covers a host. `address` is set if the host is one.
fn covers(entry: &str, host: &str, address: Option<IpAddr>, port: u16) -> bool {
    if let Ok(network) = entry.parse::<IpNet>() {
        return address.is_some_and(|address| network.contains(&address));
    }
    let (name, only_port) = match entry.rsplit_once(':') {
        Some((name, port)) if !name.contains(':') => (name, port),
        Some((name, port)) if name.ends_with(']') => (name.trim_matches(['[', ']']), port),
        _ => (entry, ""),
    };
    let is_same_host = match (name.parse::<IpAddr>(), address) {
        (Ok(listed), _) => Some(listed.to_canonical()) == address,
        (Err(_), Some(_)) => false,
        (Err(_), None) => match name.strip_prefix("*.").or(name.strip_prefix('.')) {
            Some(parent) => host.ends_with(&format!(".{parent}")),
            None => !name.is_empty() && (host == name || host.ends_with(&format!(".{name}"))),
        },
    };
    entry == "*" || is_same_host && (only_port.is_empty() || only_port == port.to_string())
}

fn choose(url: &Url, variable: impl Fn(&str) -> Option<String>) -> Option<Url> {
    let either_case = |name: &str| {
        [name.to_uppercase(), name.into()]
            .iter()
            .find_map(|name| variable(name).filter(|value| !value.is_empty()))
    };
    let proxy = parse(&either_case(&format!("{}_proxy", url.scheme()))?)?;
    let address = match url.host()? {
        Host::Domain(_) => None,
        Host::Ipv4(address) => Some(IpAddr::from(address)),
        Host::Ipv6(address) => Some(address.to_canonical()),
    };
    let (host, port) = (url.host_str()?, url.port_or_known_default()?);
    let exceptions = either_case("no_proxy").unwrap_or_default().to_lowercase();
    let is_direct = host == "localhost"
        || address.is_some_and(|address| address.is_loopback())
        || exceptions.split(',').any(|entry| covers(entry.trim(), host, address, port));
    (!is_direct).then_some(proxy)
}

/// By HTTP_PROXY, HTTPS_PROXY and NO_PROXY.
pub fn for_url(url: &Url) -> Option<Url> {
    choose(url, |name| std::env::var(name).ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(url: &str, variables: &[(&str, &str)]) -> Option<String> {
        let variable =
            |name: &str| variables.iter().find(|(key, _)| *key == name).map(|(_, value)| (*value).into());
        choose(&url.parse().unwrap(), variable).map(String::from)
    }

    #[test]
    fn each_scheme_has_its_own_variable_and_upper_case_wins() {
        let both = [("https_proxy", "lower:1"), ("HTTPS_PROXY", "socks5://upper:2"), ("ALL_PROXY", "all:3")];
        assert_eq!(chosen("https://a.test", &both).unwrap(), "socks5h://upper:2");
        assert_eq!(chosen("https://a.test", &[("HTTPS_PROXY", ""), both[0]]).unwrap(), "http://lower:1/");
        assert_eq!(chosen("http://a.test", &both), None);
    }

    #[test]
    fn no_proxy_reads_as_in_go() {
        for (no_proxy, host, is_direct) in [
            ("", "localhost:6443", true),
            ("", "127.0.0.2", true),
            ("", "[::1]", true),
            (",", "a.test", false),
            ("x, *", "10.0.0.1", true),
            ("A.test,", "a.test", true),
            ("a.test", "b.a.test", true),
            ("a.test", "ba.test", false),
            (".a.test", "a.test", false),
            ("*.a.test", "b.a.test", true),
            ("a.test:443", "a.test", true),
            ("a.test:443", "a.test:8443", false),
            ("10.0.0.1:6443", "10.0.0.1:6443", true),
            ("10.0.0.0/8", "10.2.0.1", true),
            ("10.0.0.0/8", "11.0.0.1", false),
            (".1", "10.0.0.1", false),
            ("fd00::1", "[fd00::1]", true),
            ("[fd00::1]:1", "[fd00::1]", false),
            ("fd00::/8", "[fd00::1]", true),
        ] {
            let found = chosen(&format!("https://{host}"), &[("HTTPS_PROXY", "p:1"), ("no_proxy", no_proxy)]);
            assert_eq!(found.is_none(), is_direct, "{no_proxy} {host}");
        }
    }
}
