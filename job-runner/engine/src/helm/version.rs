//! Which Helm a program is, and which are too old.

use std::path::Path;

use object::{Object, ObjectSection};

use crate::os::process::find_on_path;

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub(super) struct Version {
    pub major: u32,
    pub minor: u32,
    pub patch: u32,
}

/// Hooks are guarded by a dry run with `--take-ownership`, which came in 3.17. Before 3.18, an install with that flag
/// leaves the custom resources that it adopts as they were, and kinds of one name in two groups count as one.
pub(super) const OLDEST_3: Version = Version { major: 3, minor: 18, patch: 0 };
/// 4.0.0 cannot adopt an object, and so cannot take back one that a guard has kept.
pub(super) const OLDEST_4: Version = Version { major: 4, minor: 0, patch: 1 };

impl Version {
    /// From a text such as `v3.19.0+g3d8990f`.
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.trim_start().strip_prefix('v')?;
        let dotted = text.split(|it: char| !it.is_ascii_digit() && it != '.').next()?;
        let mut numbers = dotted.split('.').map_while(|number| number.parse().ok());
        Some(Self { major: numbers.next()?, minor: numbers.next()?, patch: numbers.next().unwrap_or(0) })
    }

    pub fn is_too_old(self) -> bool {
        self < if self.major == 4 { OLDEST_4 } else { OLDEST_3 }
    }
}

impl std::fmt::Display for Version {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{}.{}.{}", self.major, self.minor, self.patch)
    }
}

/// What Go records in a binary about its modules.
pub(super) fn build_info(program: &Path) -> Option<String> {
    let file = if program.components().count() > 1 { program.into() } else { find_on_path(program)? };
    let cache = object::ReadCache::new(std::fs::File::open(file).ok()?);
    let binary = object::File::parse(&cache).ok()?;
    let section =
        binary.section_by_name(".go.buildinfo").or_else(|| binary.section_by_name("__go_buildinfo"))?;
    Some(String::from_utf8_lossy(section.data().ok()?).into_owned())
}

/// The major version, if the build information shows a Helm that is new enough. Many builds do not record Helm's own
/// version there, and then that of Kubernetes' client tells.
pub(super) fn supported_major(build_info: &str) -> Option<u32> {
    let after = |start: &str| Some(build_info.split_once(start)?.1);
    // With the first minor version of the client that no Helm which is too old has.
    let (major, first_client) = [(3, 33), (4, 35)]
        .into_iter()
        .find(|(major, _)| build_info.contains(&format!("path\thelm.sh/helm/v{major}/")))?;
    let own = after(&format!("\nmod\thelm.sh/helm/v{major}\t")).and_then(Version::parse);
    // Go calls a commit without a tag v0.0.0 or vMAJOR.0.0.
    let is_new_enough = match own.filter(|own| (own.minor, own.patch) != (0, 0)) {
        Some(own) => !own.is_too_old(),
        None => after("\ndep\tk8s.io/client-go\t").and_then(Version::parse)?.minor >= first_client,
    };
    is_new_enough.then_some(major)
}

/// Whether it is a Helm 4 that waits by kstatus 1.2, as Helm 4.2 does. Earlier ones judge and word things otherwise,
/// and later ones may.
pub(super) fn has_known_wait(build_info: &str) -> bool {
    supported_major(build_info) == Some(4) && build_info.contains("\ndep\tgithub.com/fluxcd/cli-utils\tv1.2.")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_compare_by_number() {
        for (text, is_supported) in [
            ("v3.9.4+gdbc6d8e\n", Some(false)),
            ("v3.17.4+g595a05d", Some(false)),
            ("v3.18.0-rc.1", Some(true)),
            ("v3.19+unreleased", Some(true)),
            ("v4.0.0+conda-forge+g9bd315f", Some(false)),
            ("v4.0.1", Some(true)),
            ("Client: v2.17.0+ga690bad", None),
            ("", None),
        ] {
            assert_eq!(Version::parse(text).map(|version| !version.is_too_old()), is_supported, "{text}");
        }
    }

    #[test]
    fn only_one_version_of_kstatus_is_known() {
        for (kstatus, expected) in
            [("v0.37.2-flux.1", false), ("v1.2.0", true), ("v1.20.0", false), ("v1.3.0", false)]
        {
            let info = format!(
                "path\thelm.sh/helm/v4/cmd/helm\ndep\tgithub.com/fluxcd/cli-utils\t{kstatus}\th1:x\ndep\tk8s.io/client-go\tv0.36.0\th1:x\n"
            );
            assert_eq!(has_known_wait(&info), expected, "{kstatus}");
        }
    }

    #[test]
    fn build_information_counts_only_where_it_shows_a_helm_that_is_new_enough() {
        for (module, own, client_go, expected) in [
            ("helm.sh/helm/v4", "(devel)", "v0.35.0", Some(4)),
            ("helm.sh/helm/v4", "(devel)", "v0.34.1", None),
            ("helm.sh/helm/v4", "v4.0.0", "v0.34.1", None),
            ("helm.sh/helm/v4", "v4.0.1", "v0.34.1", Some(4)),
            ("helm.sh/helm/v3", "v3.18.0", "v0.33.0", Some(3)),
            ("helm.sh/helm/v3", "v3.17.4", "v0.34.0", None),
            ("helm.sh/helm/v3", "(devel)", "v0.33.0", Some(3)),
            ("helm.sh/helm/v3", "(devel)", "v0.32.2", None),
            ("helm.sh/helm/v3", "v0.0.0-20250815121824-db99e33288fa+dirty", "v0.33.3", Some(3)),
            ("helm.sh/helm/v3", "v3.0.0-20250815121824-db99e33288fa", "v0.33.3", Some(3)),
            ("example.com/wrapper", "v1.0.0", "v0.34.0", None),
        ] {
            let info = format!(
                "path\t{module}/cmd/helm\nmod\t{module}\t{own}\t\ndep\tk8s.io/client-go\t{client_go}\th1:x\n"
            );
            assert_eq!(supported_major(&info), expected, "{info}");
        }
    }
}
