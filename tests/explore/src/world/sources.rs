//! The repositories, the registry and the git servers that a story's charts are published to.

use std::collections::BTreeMap;

use base64::prelude::*;
use helm_job_tests::{Chart, Namespace, Repository, Server, sha256};
use serde_json::json;

use super::namespace::provide;
use crate::story::{Defect, Published, Release, Site, Source};

pub struct Sources {
    open: Server,
    with_login: Server,
    /// By slot, as each release has its own tags.
    git: BTreeMap<usize, (Repository, Server)>,
}

impl Sources {
    pub fn start(password: &str) -> Self {
        let with_login = Server::start();
        with_login.require_authorization(&format!(
            "Basic {}",
            BASE64_STANDARD.encode(format!("reader:{password}"))
        ));
        Self { open: Server::start(), with_login, git: BTreeMap::new() }
    }

    fn commit(&mut self, ns: &Namespace, site: &Site, release: &Release, chart: &Chart) -> String {
        let (repository, server) = self.git.entry(release.slot).or_insert_with(|| {
            let repository = Repository::at(ns.path(&format!("git-{}/repo", release.slot)));
            repository.write("README", "charts").commit();
            (repository, Server::start())
        });
        let tag = site.git_tag(release);
        let replace_with = |chart: &Chart| {
            let _ = std::fs::remove_dir_all(repository.folder.join(chart.name()));
            repository.git(&["rm", "-r", "--cached", "--quiet", "--ignore-unmatch", chart.name()]).ok();
            repository.put(chart.name(), chart);
        };
        if release.source() == Some(Source::GitShadowed) {
            replace_with(&chart.clone().version(&format!("0.{}.0", release.version)));
            repository.commit();
            repository.git(&["branch", &tag]).ok();
        }
        replace_with(chart);
        if release.is(Defect::Submodule) {
            let subchart = format!("{}/charts/sub", chart.name());
            let _ = std::fs::remove_dir_all(repository.folder.join(&subchart));
            repository.submodule(&subchart);
        }
        repository.commit();
        repository.git(&["tag", &tag]).ok();
        server.serve_git(repository)
    }

    pub fn publish(&mut self, ns: &Namespace, site: &Site, release: &Release, chart: &Chart) -> Published {
        let url_of = |source: serde_json::Value| source["url"].as_str().unwrap().to_owned();
        let url = match release.source() {
            None => url_of(self.open.publish(chart)),
            Some(Source::Login) => url_of(self.with_login.publish(chart)),
            Some(Source::Oci) => url_of(chart.push(ns)),
            Some(Source::Git | Source::GitRange | Source::GitShadowed) => {
                self.commit(ns, site, release, chart)
            }
            Some(Source::InConfigMap) => {
                let archive = json!({"binaryData": {"chart": BASE64_STANDARD.encode(chart.archive())}});
                provide(site, "configmaps", &site.chart_config_map(release), archive);
                String::new()
            }
            // A command that is still at work may have yet to read the folder of the version before.
            Some(Source::Folder) => {
                chart.folder_at(ns, &format!("charts/{}-{}", chart.name(), release.version))
            }
        };
        Published { url, digest: sha256(&chart.archive()) }
    }

    /// Has the servers answer with this status, or with `None`, as usual again.
    pub fn fail_with(&self, status: Option<u16>) {
        let statuses = status.map(|status| vec![status; 10_000]).unwrap_or_default();
        let git = self.git.values().map(|(_, server)| server);
        git.chain([&self.open, &self.with_login]).for_each(|server| server.fail_next(&statuses));
    }
}
