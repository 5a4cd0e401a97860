//! Whether each change of state is told once, gets to the receiver, and is followed by its recovery.

use std::collections::{BTreeMap, BTreeSet};

use helm_job_promises::{Finding, Promise};
use serde_json::Value;

use super::{
    Checks,
    view::{action, condition, holds, last_run, reason},
};
use crate::{
    names::{PASSWORD, RECEIVER, TRUSTED},
    runner::Run,
    steps::membership,
    store::{Kind, Object, Store, items, number, text},
};

/// As many as status keeps for an object, and for one step.
const ROOM: usize = 8;
const ROOM_OF_STEP: usize = 2;

#[derive(Default)]
pub struct Notices {
    pub has_receiver: bool,
    /// By UID and number, with the process that was told of the delivery, if any was.
    delivered: BTreeMap<(String, u64), Option<u32>>,
    /// The problems that have had no recovery, by UID, kind and step. Each has its reason and its generation.
    open: BTreeMap<(String, String, String), (String, u64)>,
    /// With the UID.
    plans: BTreeSet<(String, String)>,
}

fn pending(object: &Object) -> &[Value] {
    items(&object.status()["notifications"]["pending"])
}

fn untrue(check: &str, detail: String) -> Finding {
    Finding::new(Promise::TrueReports, check, detail)
}

impl Checks {
    /// `answered` is the operator's process, if the receiver's answer gets to it.
    pub fn see_delivery(&mut self, event: &Value, answered: Option<u32>) {
        let id = Vec::from_iter(text(&event["id"]).split('.'));
        let key = (id[0].to_owned(), id[2].parse().expect("an id ends in a number"));
        let earlier = self.notices.delivered.insert(key, answered).flatten();
        if earlier.is_some() && earlier == answered {
            self.findings.push(untrue("notice-sent-twice", format!("one process delivered {event} twice")));
        }
        if event.to_string().contains(PASSWORD) {
            self.findings.push(Finding::new(
                Promise::NoSecret,
                "values-shown",
                "a notification has a HelmChart's values",
            ));
        }
    }

    fn judge_new_notice(&mut self, object: &Object, notice: &Value, runs: &[Run]) -> Option<&'static str> {
        let key =
            |kind: &Value| (object.uid.clone(), text(kind).to_owned(), text(&notice["step"]).to_owned());
        let own = (text(&notice["reason"]).to_owned(), object.generation());
        match notice["kind"].as_str().unwrap_or("deployed") {
            "deployed" => {
                let has_made_it = |run: &Run| {
                    let revision =
                        run.report.as_ref().and_then(|it| it.release.as_ref()).map(|it| it.revision);
                    run.chart_uid() == object.uid && revision.is_some_and(|it| notice["revision"] == it)
                };
                (!runs.iter().any(has_made_it)).then_some("no run has made that revision")
            }
            "recovered" => {
                self.notices.open.remove(&key(&notice["problem"])).is_none().then_some("no problem was told")
            }
            "awaiting-approval" => {
                let is_new = self.notices.plans.insert((object.uid.clone(), text(&notice["plan"]).into()));
                (!is_new && object.key.kind == Kind::HelmChart).then_some("that plan was told before")
            }
            "failed" => {
                let is_retry = number(&last_run(object)["retry"]) > 0 && action(last_run(object)) == "Apply";
                let before = self.notices.open.insert(key(&notice["kind"]), own.clone());
                let is_of_run = last_run(object)["result"]["reason"] == notice["reason"];
                (before == Some(own) && is_retry && is_of_run)
                    .then_some("it is only a retry that failed the same way")
            }
            _ => {
                self.notices.open.insert(key(&notice["kind"]), own).map(|_| "it was told, and has not ended")
            }
        }
    }

    /// The operator has written a HelmChart or a HelmPipeline.
    pub(super) fn see_notices(&mut self, old: &Object, new: &Object, runs: &[Run]) {
        // A plan of a Job's programs keeps its id, and is told again if it waits again.
        if old.status()["plan"]["programs"] == true && new.status()["plan"].is_null() {
            self.notices.plans.remove(&(new.uid.clone(), text(&old.status()["plan"]["id"]).into()));
        }
        let known = number(&old.status()["notifications"]["count"]);
        for notice in pending(new).iter().filter(|it| number(&it["number"]) > known) {
            if let Some(why) = self.judge_new_notice(new, notice, runs) {
                self.findings
                    .push(untrue("notice-needless", format!("{} tells {notice}, but {why}", new.key)));
            }
        }
        for notice in
            pending(old).iter().filter(|it| pending(new).iter().all(|kept| kept["number"] != it["number"]))
        {
            let room = if notice["step"].is_null() { ROOM } else { ROOM_OF_STEP };
            let is_full = pending(new).iter().filter(|it| it["step"] == notice["step"]).count() >= room;
            if !is_full && !self.notices.delivered.contains_key(&(new.uid.clone(), number(&notice["number"])))
            {
                self.findings
                    .push(untrue("notice-lost", format!("{} dropped {notice} undelivered", new.key)));
            }
        }
    }

    fn missing_notice(&self, object: &Object, store: &Store) -> Option<String> {
        let is_open = |kind: &str, step: &str| {
            self.notices.open.contains_key(&(object.uid.clone(), kind.into(), step.into()))
        };
        let is_told = |plan: &Value| self.notices.plans.contains(&(object.uid.clone(), text(plan).into()));
        // The address goes with the operator's namespace.
        if !pending(object).is_empty() && store.get(&Kind::Secret.key(TRUSTED, RECEIVER)).is_some() {
            return Some(format!("still has to deliver {}", pending(object)[0]));
        }
        if object.key.kind == Kind::HelmPipeline {
            let is_missed = |step: &&Value| match text(&step["reason"]) {
                "RolloutHalted" => !is_open("halted", text(&step["name"])),
                "AwaitingApproval" => !step["members"].is_null() && !is_told(&step["plan"]),
                "Done" => is_open("halted", text(&step["name"])),
                _ => false,
            };
            let is_free = !is_open("failed", "") && !holds(object, "Reconciling");
            let step = items(&object.status()["steps"]).iter().find(is_missed).filter(|_| is_free)?;
            return Some(format!("has told nothing of step {} being {}", step["name"], step["reason"]));
        }
        let has_failed_check =
            !object.status()["lastCheck"].is_null() && object.status()["lastCheck"]["succeeded"] != true;
        let is_ready = holds(object, "Ready") && !object.is_deleting;
        let problem = [
            (holds(object, "Stalled") && !is_open("failed", ""), "is Stalled"),
            (is_ready && is_open("failed", "") && !has_failed_check, "is Ready again"),
            (is_ready && holds(object, "Drifted") && !is_open("drifted", ""), "has drifted"),
            (condition(object, "Drifted")["status"] == "False" && is_open("drifted", ""), "no longer drifts"),
            (
                is_ready && condition(object, "Healthy")["status"] == "False" && !is_open("unhealthy", ""),
                "is unhealthy",
            ),
            (holds(object, "Healthy") && is_open("unhealthy", ""), "is healthy again"),
            (
                reason(object) == "AwaitingApproval"
                    && text(&membership(object)["member"]).is_empty()
                    && !is_told(&object.status()["plan"]["id"]),
                "has a plan",
            ),
        ];
        problem
            .into_iter()
            .find(|(holds, _)| *holds)
            .map(|(_, what)| format!("{what}, and has not told that"))
    }

    pub(super) fn missing_notices(&self, store: &Store) -> Vec<Finding> {
        let all = store
            .all(Kind::HelmChart)
            .chain(store.all(Kind::HelmPipeline))
            .filter(|_| self.notices.has_receiver);
        all.filter_map(|it| {
            Some(untrue("notice-missing", format!("{} {}", it.key, self.missing_notice(it, store)?)))
        })
        .collect()
    }
}
