//! Why a run stopped, and what to do about it.

use helm_job_api::Reason;
pub use helm_job_api::text::with_causes;
use k8s_openapi::api::authorization::v1::ResourceAttributes;

pub type Result<T, E = Failure> = std::result::Result<T, E>;

#[derive(Clone, Debug, PartialEq)]
pub struct Failure {
    pub reason: Reason,
    /// Not yet redacted or shortened.
    pub message: String,
    pub hint: String,
    pub retryable: bool,
    pub kind: Kind,
}

/// What code may ask of a failure beyond its reason. Messages and hints are for people only.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Kind {
    #[default]
    Other,
    /// The API server did not accept the credentials.
    TokenRejected,
    /// The API server was not reached, or said nothing.
    NoAnswer,
    /// No operator has acted on a request.
    NoOperator,
    /// RBAC refused this.
    Denied(Box<ResourceAttributes>),
    /// Nothing speaks TLS at the address.
    NoTls,
    /// A server is there, and may well answer another time.
    Overloaded,
    /// A wait ran out of time.
    TimedOut,
    /// A hook has outlasted the wait for it, and is left running.
    HookRunning,
    /// A hook's object has outlasted the wait for its deletion.
    HookNotGone,
    /// A wait was ended for an object that cannot recover.
    Hopeless,
    /// Someone else has written a record that helm would act on.
    Rewritten,
    /// The run was about to write what its approved plan did not show.
    NotAsPlanned,
    /// A Service asks for a port or an address that another still has.
    Allocated,
    /// The release's records are in ConfigMaps.
    StoredInConfigMaps,
}

impl Failure {
    pub fn new(reason: Reason, message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self {
            reason,
            message: message.into(),
            hint: hint.into(),
            retryable: reason.is_retryable(),
            kind: Kind::Other,
        }
    }

    pub fn invalid(message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self::new(Reason::InvalidSpec, message, hint)
    }

    pub fn retryable(self, retryable: bool) -> Self {
        Self { retryable, ..self }
    }

    pub fn of_kind(self, kind: Kind) -> Self {
        Self { kind, ..self }
    }

    /// Puts the place or the task in front of the message.
    pub fn within(self, context: impl std::fmt::Display) -> Self {
        Self { message: format!("{context}: {}", self.message), ..self }
    }

    /// For a reader who can change the spec, and not the command line. A hint gives a flag after its field, in
    /// parentheses.
    pub fn without_flags(mut self) -> Self {
        while let Some(start) = self.hint.find(" (--")
            && let Some(length) = self.hint[start..].find(')')
        {
            self.hint.replace_range(start..=start + length, "");
        }
        self
    }

    pub fn with_detail(self, detail: &str) -> Self {
        let lines = detail.lines().filter(|line| !line.trim().is_empty());
        Self { message: lines.fold(self.message, |message, line| format!("{message}\n  {line}")), ..self }
    }
}

/// For the runner's own scratch files. Files that the user names get their own messages.
impl From<std::io::Error> for Failure {
    fn from(error: std::io::Error) -> Self {
        let hint = "check that the temporary folder (TMPDIR) is writable and has room";
        Self::new(Reason::InternalError, format!("cannot use a temporary file: {error}"), hint)
    }
}
