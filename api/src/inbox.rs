//! How the operator and the runner of a shared Job talk: through each run's input Secret.
//!
//! ```text
//! operator: creates it, with JOB_LABEL ──────────────────────────────▶ writes status, deletes it
//! runner:                  └─▶ STATE_ANNOTATION ─▶ REPORT_ANNOTATION ─┘
//! ```
//!
//! The runner starts a run only once it has set the state. The operator takes a run back by deleting the Secret at a
//! version that has none. So exactly one of the two happens.
//!
//! A Job outlives the operator that made it, and an image may hold an older runner: only add optional fields here.

use ring::{
    rand::SystemRandom,
    signature::{ED25519, Ed25519KeyPair, KeyPair, UnparsedPublicKey},
};

use crate::{names::key, resource::fields, status::Action};

/// On an input Secret: the shared Job that it is given to.
pub const JOB_LABEL: &str = key!("given-to");
/// On an input Secret: a [`State`].
pub const STATE_ANNOTATION: &str = key!("state");
/// On an input Secret: the run's report.
pub const REPORT_ANNOTATION: &str = key!("report");

/// The keys of an input Secret. Those of a Job's first run are also mounted in [`INPUT_FOLDER`].
pub const CHART_KEY: &str = "helmchart.json";
pub const ORDER_KEY: &str = "order.json";
pub const SIGNATURE_KEY: &str = "signature";
pub const INPUT_FOLDER: &str = "/input";

/// In a shared Job: an [`Inbox`]. A variable, so that a runner that knows none still does the first run.
pub const INBOX_VARIABLE: &str = "HELM_JOB_INBOX";
/// In a shared Job: the container's memory limit, in bytes.
pub const MEMORY_VARIABLE: &str = "HELM_JOB_MEMORY_LIMIT";

#[derive(Clone, Copy, Debug, PartialEq, strum::Display, strum::EnumString)]
pub enum State {
    Started,
    /// It has started, and now uses next to no CPU.
    Waiting,
}

fields! {
    /// What a shared Job is told about itself.
    pub struct Inbox {
        pub namespace: String,
        pub job: String,
        /// In hex. Whoever can create a Secret can label it for the Job, so orders are signed.
        pub public_key: String,
        pub linger_ms: u64,
    }
}

fields! {
    /// What to do with the HelmChart beside it.
    pub struct Order {
        /// The name of its Secret.
        pub input: String,
        pub helm_chart: String,
        pub number: u32,
        pub action: Action,
        pub forced: bool,
        pub inherited: bool,
        /// As [`crate::names::LAST_REVISION_VARIABLE`].
        pub last_revision: u32,
        pub deadline_seconds: u64,
    }
}

/// JSON has no raw line breaks, so no two triples give one text.
fn signed_text(job: &str, order: &[u8], chart: &[u8]) -> Vec<u8> {
    [job.as_bytes(), order, chart].join(&b'\n')
}

/// A key that is never stored. An operator that restarts gives the Jobs of its predecessor no more runs.
pub struct Signer(Ed25519KeyPair);

impl Signer {
    pub fn generate() -> Self {
        let document =
            Ed25519KeyPair::generate_pkcs8(&SystemRandom::new()).expect("the system has randomness");
        Self(Ed25519KeyPair::from_pkcs8(document.as_ref()).expect("a new key is valid"))
    }

    /// For a simulation, which must repeat.
    pub fn from_seed(seed: &[u8; 32]) -> Self {
        Self(Ed25519KeyPair::from_seed_unchecked(seed).expect("any 32 bytes are a seed"))
    }

    pub fn public_key(&self) -> String {
        hex::encode(self.0.public_key())
    }

    pub fn sign(&self, job: &str, order: &str, chart: &str) -> String {
        hex::encode(self.0.sign(&signed_text(job, order.as_bytes(), chart.as_bytes())))
    }
}

impl Inbox {
    /// Whether the operator gave exactly this to this Job.
    pub fn is_signed(&self, order: &[u8], chart: &[u8], signature: &[u8]) -> bool {
        let (Ok(key), Ok(signature)) = (hex::decode(&self.public_key), hex::decode(signature)) else {
            return false;
        };
        UnparsedPublicKey::new(&ED25519, key)
            .verify(&signed_text(&self.job, order, chart), &signature)
            .is_ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_signature_holds_for_one_job_one_order_and_one_chart() {
        let signer = Signer::generate();
        let inbox = Inbox { job: "job".into(), public_key: signer.public_key(), ..Inbox::default() };
        for (signature, expected) in [
            (signer.sign("job", "order", "chart"), true),
            (signer.sign("other", "order", "chart"), false),
            (signer.sign("job", "other", "chart"), false),
            (signer.sign("job", "order", "other"), false),
            (Signer::generate().sign("job", "order", "chart"), false),
            (String::new(), false),
        ] {
            assert_eq!(inbox.is_signed(b"order", b"chart", signature.as_bytes()), expected, "{signature}");
        }
    }
}
