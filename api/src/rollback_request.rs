//! What a request for a rollback holds. Status keeps it with its run.

use crate::{recreate::Recreate, resource::fields};

fields! {
    /// Its options are those of `job-runner rollback`.
    pub struct RollbackRequest {
        /// Absent for the newest earlier revision that worked.
        pub revision: u32,
        /// Any text. It makes this another request than an earlier one with the same options.
        pub id: String,
        /// The UID of the HelmChart that it was made for. With this, the request is not carried out twice.
        pub uid: String,
        /// The number of that HelmChart's newest run then.
        pub after_run: u32,
        /// Do nothing if the newest revision is a rollback already.
        pub unless_rolled_back: bool,
        pub timeout: Option<String>,
        pub no_wait: bool,
        pub no_hooks: bool,
        pub prune_volumes: bool,
        pub allow_unsafe_crds: bool,
        pub recreate: Vec<Recreate>,
    }
}
