//! What a login gives.

use jiff::Timestamp;

#[derive(Clone, Default)]
pub struct Proof {
    pub token: Option<String>,
    /// A client certificate and its key, in PEM.
    pub identity: Option<(String, String)>,
    pub expiry: Option<Timestamp>,
}
