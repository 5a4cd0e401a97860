//! Image references, with Docker's defaults filled in.

use job_runner_core::formats::digest;

pub const DOCKER_HUB: &str = "index.docker.io";

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Reference {
    pub host: String,
    pub repository: String,
    pub tag: Option<String>,
    pub digest: Option<String>,
}

fn is_word(text: &str, extra: &[u8]) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || extra.contains(&byte))
}

fn is_host(text: &str) -> bool {
    let (name, port) = text.rsplit_once(':').filter(|_| !text.ends_with(']')).unwrap_or((text, "1"));
    let is_ipv6 = name
        .strip_prefix('[')
        .and_then(|rest| rest.strip_suffix(']'))
        .is_some_and(|inner| is_word(inner, b":"));
    is_word(port, b"")
        && port.parse::<u16>().is_ok()
        && (is_ipv6 || name.split('.').all(|label| is_word(label, b"-")))
}

fn is_path_part(part: &str) -> bool {
    let is_edge = |c: char| c.is_ascii_alphanumeric();
    is_word(part, b"._-")
        && !part.contains(|c: char| c.is_ascii_uppercase())
        && part.starts_with(is_edge)
        && part.ends_with(is_edge)
}

impl Reference {
    /// The first part is a host only if it has a dot or a port, or is `localhost`.
    pub fn parse(text: &str) -> Option<Self> {
        match text.split_once('/') {
            Some((first, _)) if first.contains(['.', ':']) || first == "localhost" => {
                Self::parse_with_host(text)
            }
            _ => Self::parse_with_host(&format!("{DOCKER_HUB}/{text}")),
        }
    }

    pub fn parse_with_host(text: &str) -> Option<Self> {
        let (host, rest) = text.split_once('/')?;
        let (rest, digest) = rest.split_once('@').map_or((rest, None), |(rest, digest)| (rest, Some(digest)));
        let (repository, tag) = rest.split_once(':').map_or((rest, None), |(rest, tag)| (rest, Some(tag)));
        let is_valid = is_host(host)
            && repository.split('/').all(is_path_part)
            && tag.is_none_or(|tag| is_word(tag, b"._-") && tag.len() <= 128 && !tag.starts_with(['.', '-']))
            && digest.is_none_or(digest::is_valid);
        let is_hub = ["docker.io", "registry-1.docker.io", DOCKER_HUB].contains(&host);
        is_valid.then(|| Self {
            host: if is_hub { DOCKER_HUB } else { host }.into(),
            repository: if is_hub && !repository.contains('/') {
                format!("library/{repository}")
            } else {
                repository.into()
            },
            tag: tag.map(Into::into),
            digest: digest.map(Into::into),
        })
    }

    /// `host/repository`.
    pub fn name(&self) -> String {
        format!("{}/{}", self.host, self.repository)
    }

    /// The digest if there is one, else the tag, else `latest`.
    pub fn version(&self) -> &str {
        self.digest.as_deref().or(self.tag.as_deref()).unwrap_or("latest")
    }

    /// One spelling for all that name the same image.
    pub fn canonical(&self) -> String {
        format!("{}{}{}", self.name(), if self.digest.is_some() { '@' } else { ':' }, self.version())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn spellings_of_one_image_agree() {
        let canonical = |text| Reference::parse(text).map(|reference| reference.canonical());
        for text in [
            "nginx",
            "nginx:latest",
            "library/nginx",
            "docker.io/nginx",
            "index.docker.io/library/nginx:latest",
        ] {
            assert_eq!(canonical(text).unwrap(), "index.docker.io/library/nginx:latest");
        }
        assert_eq!(canonical("localhost:5000/a/b:1").unwrap(), "localhost:5000/a/b:1");
        for text in [
            "",
            "Nginx",
            "a b",
            "https://example.com/a.png",
            "/a",
            "a:",
            "a@sha256:1",
            "u:p@host/a",
            "a/../b",
        ] {
            assert_eq!(canonical(text), None, "{text}");
        }
    }

    proptest! {
        #![proptest_config(job_runner_core::testing::seeded(1024))]

        #[test]
        fn the_canonical_form_is_a_fixed_point(text in "[ab1.:/_-]{1,12}") {
            if let Some(canonical) = Reference::parse(&text).map(|reference| reference.canonical()) {
                prop_assert_eq!(Reference::parse(&canonical).unwrap().canonical(), canonical);
            }
        }
    }
}
