//! What status keeps for notifications, so that a new leader repeats none and loses none.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use crate::{
    approval::ApprovalInfo,
    resource::{choices, fields},
};

choices! {
    #[serde(rename_all = "kebab-case")]
    #[strum(serialize_all = "kebab-case")]
    pub enum NoticeKind { AwaitingApproval, #[default] Deployed, Failed, Unhealthy, Drifted, Halted, Recovered }
}

fields! {
    pub struct Notifications {
        /// The UID of the object. A status that is restored to another has no notifications to send.
        pub owner: String,
        /// How many there have been.
        pub count: u32,
        /// What has been announced, and still holds.
        pub announced: Vec<Announced>,
        /// Those that a receiver has yet to get, oldest first.
        pub pending: Vec<Notice>,
    }
}

fields! {
    pub struct Announced {
        /// What was announced.
        pub kind: NoticeKind,
        /// Of a pipeline.
        pub step: String,
        /// What it is about, such as a plan or a spec. It is announced again when this changes.
        pub key: String,
    }
}

fields! {
    pub struct Notice {
        /// It counts the object's notices, and ends the event's id.
        pub number: u32,
        /// It ends the event's type.
        pub kind: NoticeKind,
        /// When it happened.
        pub at: Option<Time>,
        /// The names of the receivers that have yet to get it.
        pub receivers: Vec<String>,
        /// Of a pipeline.
        pub step: String,
        /// The reason of the run or the condition.
        pub reason: String,
        /// The cause, in words.
        pub message: String,
        /// What to run next.
        pub command: String,
        /// The id of a plan that awaits approval.
        pub plan: String,
        /// For a recovery: what has ended.
        pub problem: Option<NoticeKind>,
        /// The revision that was deployed.
        pub revision: u32,
        /// The name of its chart.
        pub chart: String,
        /// The version of its chart.
        pub version: String,
        /// The approval that it went by.
        pub approval: Option<ApprovalInfo>,
    }
}
