//! The helm commands that change no cluster, and so need no transaction.

#[derive(Clone, Copy)]
pub enum Query {
    Version,
    History,
    Template,
    DryRunInstall,
    DryRunUpgrade,
    /// With no cluster.
    ClientDryRun,
    Package,
    BuildDependencies,
    Verify,
}

impl Query {
    pub(super) fn args(self) -> &'static [&'static str] {
        match self {
            Self::Version => &["version", "--short"],
            Self::History => &["history", "--output=json"],
            Self::Template => &["template"],
            Self::DryRunInstall => &["install", "--replace", "--dry-run=server", "--skip-crds"],
            Self::DryRunUpgrade => &["upgrade", "--reset-values", "--dry-run=server", "--skip-crds"],
            Self::ClientDryRun => &["install", "--dry-run=client"],
            Self::Package => &["package"],
            Self::BuildDependencies => &["dependency", "build"],
            Self::Verify => &["verify"],
        }
    }
}
