//! What a history consists of.

use std::{collections::BTreeSet, time::Duration};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Key;

/// The label by which a chart says which release an object or hook is of.
pub const INSTANCE_LABEL: &str = "app.kubernetes.io/instance";
/// The annotation in which a chart lists, with commas, the pointers of values that plain helm cannot foretell. A key
/// named `random` differs between two renders of the same inputs.
pub const VARYING_ANNOTATION: &str = "explore.test/varying";
/// The key of a Secret whose value a chart generates once.
pub const GENERATED_KEY: &str = "generated";
/// What a story's webhook makes of a ConfigMap's greeting. It spares dry runs, so no plan can show it.
pub const WEBHOOK_GREETING: &str = "by-the-webhook";
/// A label for `nodeSelector` that the API server warns of.
pub const DEPRECATED_LABEL: &str = "beta.kubernetes.io/os";
/// The `healthyFor` of every story that has one.
pub const SOAK: Duration = Duration::from_secs(4);
/// The `reason` of a window that a story closes.
pub const FREEZE: &str = "a story's freeze";
/// What a failing script or hook prints last.
pub const LAST_WORDS: &str = "these are the last words";

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct History {
    /// In any order. Those of one time count in the order given.
    pub entries: Vec<(Timestamp, Event)>,
    /// The passwords in use, each after the name of where it is kept. One is a run of letters and digits, then
    /// punctuation, then another such run.
    pub secrets: Vec<(String, String)>,
    /// Circumstances of every finding, such as the helm in use.
    pub given: BTreeSet<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Event {
    Write(Write),
    /// Every object of these kinds, as the API server lists them at this resourceVersion or later.
    Snapshot {
        version: u64,
        kinds: Vec<String>,
        objects: Vec<(Key, Value)>,
    },
    Declared(Declaration),
    /// Someone did something. Unless it is `neutral`, that may call for a new revision.
    Acted {
        action: String,
        neutral: bool,
    },
    /// Something outside the product misbehaves, until [`Event::TroubleEnded`]. If it `passes`, a retry will help.
    TroubleBegan {
        name: String,
        passes: bool,
    },
    TroubleEnded,
    Started(Command),
    Finished(Output),
    /// A log or another text that people get to read.
    Shown {
        place: String,
        text: String,
    },
    /// The programs have had the time to act on all that came before.
    Rest(Stage),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Stage {
    Midway,
    /// Troubles are over, every spec is sound, and every plan is approved.
    Mended,
    /// Everything has been deleted.
    Deleted,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Actor {
    /// One start of job-runner on the command line, with its helms and scripts.
    Command(String),
    /// A runner's pod.
    Job(String),
    Operator,
    PlainHelm,
    Person,
    /// Someone else's controller, such as an autoscaler.
    Controller,
    /// Kubernetes' own controllers and the kubelet.
    Cluster,
}

impl Actor {
    pub fn is_runner(&self) -> bool {
        matches!(self, Self::Command(_) | Self::Job(_))
    }

    pub fn is_product(&self) -> bool {
        self.is_runner() || *self == Self::Operator
    }

    pub fn is_human(&self) -> bool {
        matches!(self, Self::Person | Self::PlainHelm)
    }
}

/// A request that the API server carried out.
#[derive(Clone, Serialize, Deserialize)]
pub struct Write {
    pub actor: Actor,
    /// The start of the user agent, in lower case, such as `helm` or `kubectl`.
    pub program: String,
    pub key: Key,
    pub is_delete: bool,
    /// `None` if the object is gone.
    pub stored: Option<Value>,
}

/// What the user asks of one release from now on.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Declaration {
    pub release: Release,
    pub wish: Wish,
    pub spec: Value,
    pub depends_on: Vec<Release>,
    /// What plain helm renders of the same chart and values: objects, hooks and CRDs. `None` if it fails.
    pub reference: Option<Vec<Value>>,
    /// Whether a run should succeed, but for the `excuses`.
    pub is_sound: bool,
    /// Reasons with which a guard, or the API server, may rightly stop a run.
    pub excuses: BTreeSet<String>,
    pub features: BTreeSet<String>,
}

impl Declaration {
    /// Whether plain helm renders this object or hook.
    pub fn renders(&self, key: &Key) -> bool {
        self.reference.iter().flatten().any(|object| Key::of_manifest(object, &self.release) == *key)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Wish {
    #[default]
    Installed,
    /// Its HelmChart or pipeline is deleted, or it is uninstalled with `--prune-volumes=false`.
    Deleted,
    /// Its pipeline or inventory no longer has it.
    Dropped,
    /// By `job-runner uninstall`.
    DeletedWithData,
    /// Nothing declares it, and it is to stay.
    Orphaned,
    /// It is dropped, and its `deletionPolicy` has changed, so the one that counts depends on what was applied last.
    Either,
}

impl Wish {
    /// Whether it may be uninstalled.
    pub fn is_gone(self) -> bool {
        !matches!(self, Self::Installed | Self::Orphaned)
    }

    pub fn must_go(self) -> bool {
        self.is_gone() && self != Self::Either
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Release {
    pub namespace: String,
    pub name: String,
}

impl Release {
    pub fn new(namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.into(), name: name.into() }
    }
}

impl std::fmt::Display for Release {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "release {}", self.name)
    }
}

/// One start of job-runner.
#[derive(Clone, Serialize, Deserialize)]
pub struct Command {
    /// As in [`Actor::Command`].
    pub id: String,
    pub verb: String,
    pub arguments: Vec<String>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Output {
    pub id: String,
    /// `None` if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
    /// The file of `--report`.
    pub report: String,
}
