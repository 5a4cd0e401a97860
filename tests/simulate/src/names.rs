//! The labels, annotations and names that the fakes and the checks read. They are spelt out here, as a user would
//! have them, so that a change to the product's shows.

macro_rules! keys {
    ($($name:ident = $key:literal;)*) => {
        $(pub const $name: &str = concat!("plugin-helm-chart.kloudlite.github.com/", $key);)*
    };
}

keys! {
    API_VERSION = "v1";
    FINALIZER = "finalizer";
    FORCE = "force-reconcile";
    APPROVE = "approve";
    APPROVED_BY = "approved-by";
    ROLLBACK = "rollback";
    ROLLED_BACK_TO = "rolled-back-to";
    SUSPENSION = "suspension";
    HANDED_OVER_BY = "handed-over-by";
    MADE_FOR = "made-for";
    HELMCHART_UID = "helmchart-uid";
    GRANTED_TO = "granted-to";
    GIVEN_TO = "given-to";
    STATE = "state";
    REPORT = "report";
    OWNER = "owner";
    OWNER_NAMESPACE = "owner-namespace";
    TAKEN_FROM = "taken-from";
    INPUTS = "inputs";
    UNFINISHED = "unfinished";
    MEMBERSHIP = "membership";
}

/// A force token that starts with this asks for a run, and for no revision.
pub const UNFORCED: &str = "if-needed/";

/// What follows that in a token that waits for no soak and no window.
pub const NOW: &str = "now/";

/// The names of the Namespaces, and of the kubeconfig Secrets, that a `forEach` may match.
pub const SITES: [&str; 5] = ["site-0", "site-1", "site-2", "site-3", "site-4"];
/// The label by which it does.
pub const RING: &str = "ring";
/// Where a member is in its values.
pub const VALUES_PATH: &str = "member";

/// As the value of [`ROLLED_BACK_TO`], it ends a rollback.
pub const RESUMED: &str = "resumed";

pub const CRDS: [&str; 2] = [
    "helmcharts.plugin-helm-chart.kloudlite.github.com",
    "helmpipelines.plugin-helm-chart.kloudlite.github.com",
];

/// The operator trusts this namespace, and no other.
pub const TRUSTED: &str = "ops";
pub const TENANT: &str = "shop";
/// Holds releases, and no HelmChart.
pub const AWAY: &str = "away";
/// An account that an administrator has given every right.
pub const DEPLOYER: &str = "deployer";
/// The one who approves by name.
pub const APPROVER: &str = "approver@example.com";
/// The receiver of notifications, and its Secret in the trusted namespace.
pub const RECEIVER: &str = "on-call";
pub const MISSING_IMAGE: &str = "example.com/missing";
/// Its runner knows no requests.
pub const OLD_IMAGE: &str = "example.com/old-runner";
pub const FAILING_SCRIPT: &str = "exit 1";
/// In every spec's values. The operator may write it only to HelmCharts and Secrets.
pub const PASSWORD: &str = "marker-4f7a1c";
