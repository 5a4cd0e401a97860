//! How the operator and a Job talk: through each run's input Secret.
//!
//! ```text
//! operator: creates it, with JOB_LABEL ──────────────────────────────▶ writes status, deletes it
//! runner:                  └─▶ STATE_ANNOTATION ─▶ REPORT_ANNOTATION ─┘
//! ```
//!
//! The runner starts a run only once it has set the state. The operator takes a run back by deleting the Secret at a
//! version that has none. So exactly one of the two happens. Only a shared Job posts its reports there.
//!
//! A Job outlives the operator that made it, so the label and the annotations are stored data.

use ring::{
    rand::SystemRandom,
    signature::{ED25519, Ed25519KeyPair, KeyPair, UnparsedPublicKey},
};

use crate::{names::key, resource::fields};

/// On an input Secret: the Job that it is given to.
pub const JOB_LABEL: &str = key!("given-to");
/// On an input Secret: a [`State`].
pub const STATE_ANNOTATION: &str = key!("state");
/// On an input Secret: the run's report.
pub const REPORT_ANNOTATION: &str = key!("report");

/// The key of an input Secret that holds what [`Signer::sign`] gives.
pub const SIGNATURE_KEY: &str = "signature";

/// In a shared Job: the container's memory limit, in bytes.
pub const MEMORY_VARIABLE: &str = "HELM_JOB_MEMORY_LIMIT";

#[derive(Clone, Copy, Debug, PartialEq, strum::Display, strum::EnumString)]
pub enum State {
    /// The Job's first run has started, and the Job has not shown that it can serve others.
    Claimed,
    Started,
    /// It has started, and now uses next to no CPU.
    Waiting,
}

fields! {
    /// What a shared Job is told about itself.
    pub struct Inbox {
        /// In hex. Whoever can create a Secret can label it for the Job, so requests are signed.
        pub public_key: String,
        pub linger_ms: u64,
    }
}

/// JSON has no raw line breaks, so no two triples give one text.
fn signed_text(job: &str, request: &[u8], chart: &[u8]) -> Vec<u8> {
    [job.as_bytes(), request, chart].join(&b'\n')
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

    pub fn sign(&self, job: &str, request: &str, chart: &str) -> String {
        hex::encode(self.0.sign(&signed_text(job, request.as_bytes(), chart.as_bytes())))
    }
}

impl Inbox {
    /// Whether the operator gave exactly this to this Job.
    pub fn is_signed(&self, job: &str, request: &[u8], chart: &[u8], signature: &[u8]) -> bool {
        let (Ok(key), Ok(signature)) = (hex::decode(&self.public_key), hex::decode(signature)) else {
            return false;
        };
        UnparsedPublicKey::new(&ED25519, key).verify(&signed_text(job, request, chart), &signature).is_ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_signature_holds_for_one_job_one_request_and_one_chart() {
        let signer = Signer::generate();
        let inbox = Inbox { public_key: signer.public_key(), ..Inbox::default() };
        for (signature, expected) in [
            (signer.sign("job", "request", "chart"), true),
            (signer.sign("other", "request", "chart"), false),
            (signer.sign("job", "other", "chart"), false),
            (signer.sign("job", "request", "other"), false),
            (Signer::generate().sign("job", "request", "chart"), false),
            (String::new(), false),
        ] {
            assert_eq!(
                inbox.is_signed("job", b"request", b"chart", signature.as_bytes()),
                expected,
                "{signature}"
            );
        }
    }

    #[test]
    fn the_signature_of_an_input_of_format_2_holds() {
        let secret: k8s_openapi::api::core::v1::Secret =
            serde_json::from_str(include_str!("../../tests/stored/v2/shared-input.json")).unwrap();
        let inbox: Inbox = serde_json::from_str(include_str!("../../tests/stored/v2/inbox.json")).unwrap();
        let job = &secret.metadata.labels.unwrap()[JOB_LABEL];
        let data = secret.data.unwrap();
        assert!(inbox.is_signed(
            job,
            &data["order.json"].0,
            &data["helmchart.json"].0,
            &data[SIGNATURE_KEY].0
        ));
    }
}
