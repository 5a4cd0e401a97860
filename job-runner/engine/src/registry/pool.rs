//! The registries that a run's images live in, each with only the credentials that are its own.

use std::{cell::RefCell, collections::HashMap, rc::Rc};

use helm_job_api::Reason;
use job_runner_core::{Failure, Result, failure::Kind};
use reqwest::Method;

use super::Registry;
use crate::{
    net::{Credentials, http::Request},
    os::Progress,
};

/// Which registries may do without TLS.
#[derive(Clone, Copy, PartialEq)]
pub enum PlainHttp {
    Loopback,
    AtHome,
    Anywhere,
}

pub struct Registries {
    /// The one host that gets the login and the client certificate.
    home: String,
    credentials: Credentials,
    plain_http: PlainHttp,
    progress: Progress,
    open: RefCell<HashMap<String, Rc<Registry>>>,
}

fn is_loopback(host: &str) -> bool {
    ["localhost", "127.0.0.1", "[::1]"]
        .iter()
        .any(|name| host.strip_prefix(name).is_some_and(|port| port.is_empty() || port.starts_with(':')))
}

impl Registries {
    pub fn new(home: &str, credentials: Credentials, plain_http: PlainHttp, progress: &Progress) -> Self {
        Self {
            home: home.into(),
            credentials,
            plain_http,
            progress: progress.clone(),
            open: RefCell::default(),
        }
    }

    /// Uses TLS wherever the server speaks it. As with Docker, loopback may always do without.
    pub async fn get(&self, host: &str) -> Result<Rc<Registry>> {
        if let Some(registry) = self.open.borrow().get(host) {
            return Ok(registry.clone());
        }
        let credentials =
            if host == self.home { self.credentials.clone() } else { self.credentials.for_other_hosts() };
        let mut registry = Registry::new(host, false, credentials.clone(), &self.progress)?;
        if self.plain_http == PlainHttp::Anywhere
            || self.plain_http == PlainHttp::AtHome && host == self.home
            || is_loopback(host)
        {
            let greeting = registry.http.send_once(&Request::new(Method::GET, registry.root.clone())).await;
            if greeting.is_err_and(|failure| failure.kind == Kind::NoTls) {
                registry = Registry::new(host, true, credentials, &self.progress)?;
            }
        }
        Ok(self.open.borrow_mut().entry(host.into()).or_insert(Rc::new(registry)).clone())
    }
}

/// Words a registry's failure for an image; its own hints are about charts.
pub fn about_image(image: &str, failure: Failure) -> Failure {
    let failure = match failure.reason {
        Reason::ChartNotFound => Failure {
            reason: Reason::SourceUnreachable,
            hint: "check the image's name and tag".into(),
            ..failure
        },
        Reason::Unauthorized => {
            Failure { hint: "log in with `docker login`, and check the image's name".into(), ..failure }
        }
        _ => failure,
    };
    failure.within(format!("image `{image}`"))
}
