//! What to tell the operator's receivers. A notice is written to status with the change that it tells of, so each
//! change has one, whoever leads. `notify` delivers them from there.

pub mod chart;
pub mod pipeline;

use helm_job_api::{
    notice::{Announced, Notice, NoticeKind, Notifications},
    report::cut_middle,
    text,
};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

/// For one object. While a receiver is down, the oldest give way.
pub const MOST_PENDING: usize = 8;
const MESSAGE_BYTES: usize = 1000;

/// The notifications of one object, while they are brought up to date.
pub struct Outbox {
    pub all: Notifications,
    /// Those that the object concerns.
    pub receivers: Vec<String>,
    pub now: Timestamp,
    /// A receiver's name for each notice that it will not get.
    pub dropped: Vec<String>,
}

fn notice(kind: NoticeKind, reason: &str, message: &str, command: String) -> Notice {
    let message = cut_middle(&text::plain(message), MESSAGE_BYTES);
    Notice { kind, reason: reason.into(), message, command, ..Notice::default() }
}

impl Outbox {
    fn post(&mut self, notice: Notice) {
        self.all.count = (self.all.count + 1) % i32::MAX as u32;
        let (number, at, receivers) = (self.all.count, Some(Time(self.now)), self.receivers.clone());
        self.all.pending.push(Notice { number, at, receivers, ..notice });
    }

    fn key_of(&self, kind: NoticeKind, step: &str) -> Option<&str> {
        self.all.announced.iter().find(|it| it.kind == kind && it.step == step).map(|it| &*it.key)
    }

    /// Gives whether it had been announced.
    fn forget(&mut self, kind: NoticeKind, step: &str) -> bool {
        self.all.announced.extract_if(.., |it| it.kind == kind && it.step == step).count() > 0
    }

    /// Posts it, unless it was announced with this key and has not ended since. Its text decides nothing.
    fn announce(&mut self, key: &str, notice: Notice) {
        if self.key_of(notice.kind, &notice.step) != Some(key) {
            self.forget(notice.kind, &notice.step);
            self.all.announced.push(Announced {
                kind: notice.kind,
                step: notice.step.clone(),
                key: key.into(),
            });
            self.post(notice);
        }
    }

    /// Posts the end of a problem, if that was announced.
    fn recover(&mut self, problem: NoticeKind, recovery: Notice) {
        if self.forget(problem, &recovery.step) {
            self.post(Notice { kind: NoticeKind::Recovered, problem: Some(problem), ..recovery });
        }
    }

    /// Each step of a pipeline has room of its own.
    pub fn close(mut self) -> (Notifications, Vec<String>) {
        for index in (0..self.all.pending.len()).rev() {
            let (notice, later) = (&self.all.pending[index], &self.all.pending[index + 1..]);
            let room = if notice.step.is_empty() { MOST_PENDING } else { MOST_PENDING / 4 };
            if later.iter().filter(|it| it.step == notice.step).count() >= room {
                self.dropped.extend(self.all.pending.remove(index).receivers);
            }
        }
        (self.all, self.dropped)
    }
}
