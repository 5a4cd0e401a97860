//! What happens between two of helm's requests. Helm has no pause of its own, so its requests go through a proxy, which
//! holds the first of each stage up:
//!
//! ```text
//! record ─▶ (1) ─▶ early hooks ─▶ (2) ─▶ objects, each after (3) ─▶ helm's wait ─▶ (4) ─▶ late hooks
//! ```
//!
//! 1. Hooks of a failed run are cleared away. 2. Owners are checked again, and objects readied. 3. `recreate` deletes.
//! 4. `healthChecks` are awaited.
//!
//! At any time, helm is kept from deleting a hook that is running, and from making one while the object of its name is
//! still being deleted.

use std::{
    cell::{Cell, OnceCell, RefCell},
    collections::{HashMap, HashSet},
    rc::Rc,
    time::Instant,
};

use helm_job_api::{Reason, release_record::name_prefix};
use http::Method;
use job_runner_core::{
    Failure, Result,
    address::{Address, Collection},
    failure::Kind,
    formats::manifest::{Document, Event, text_at},
    plan::{
        effects::{Action, Operation, Owner, Role, Subject, marks},
        guards::{Ruled, Ruling, Verdict},
    },
    redact,
};
use kube::api::ObjectMeta;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::OnceCell as Stage;

use super::{
    admission::{Admitted, await_hook},
    preparation, recreate, waiting,
    writer::Writer,
};
use crate::{
    cluster::{Change, for_all, proxy::Call},
    diagnose,
    run::ReleaseRun,
};

/// What a request is about, in whichever API version.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Target {
    group: String,
    namespace: String,
    plural: String,
    /// Empty for a collection, or a name that the server is to generate.
    name: String,
}

impl Target {
    fn parse(path: &str) -> Option<Self> {
        let steps: Vec<_> = path.split('/').collect();
        let (group, rest) = match &steps[..] {
            ["", "api", _, rest @ ..] => ("", rest),
            ["", "apis", group, _, rest @ ..] => (*group, rest),
            _ => return None,
        };
        let (namespace, plural, name) = match *rest {
            ["namespaces", namespace, plural] => (namespace, plural, ""),
            ["namespaces", namespace, plural, name] => (namespace, plural, name),
            [plural] => ("", plural, ""),
            [plural, name] => ("", plural, name),
            _ => return None,
        };
        Some(Self {
            group: group.into(),
            namespace: namespace.into(),
            plural: plural.into(),
            name: name.into(),
        })
    }

    /// Its kind may have come with this run, so a subject's own address will not do.
    async fn of(run: &ReleaseRun<'_>, document: &Document) -> Result<Option<Self>> {
        let resource = run.target.resource(document.api_version(), document.kind()).await?;
        Ok(resource.map(|resource| Self {
            group: document.group().into(),
            namespace: if resource.namespaced { document.namespace_or(run.namespace()) } else { "" }.into(),
            plural: resource.plural,
            name: document.name().into(),
        }))
    }
}

/// The name in an object that is posted. `None` if it is no JSON: helm sends only its records in another form.
fn posted_name(body: &[u8]) -> Option<String> {
    #[derive(Deserialize)]
    struct Posted {
        #[serde(default)]
        metadata: Value,
    }
    serde_json::from_slice(body).ok().map(|Posted { metadata }| text_at(&metadata, "/name").into())
}

/// Whether a revision has something to do between helm's requests that cannot be done before them.
pub(super) fn are_needed(ruling: &Ruling) -> bool {
    let runs_now = |row: &Ruled| {
        let is_test = |event| event == Event::Test && ruling.terms().operation != Operation::Test;
        row.subject.role == Role::Hook
            && !row.subject.document.hook().runs_at(&ruling.terms().events).all(is_test)
    };
    ruling.rows().iter().any(|row| runs_now(row) || row.is(Role::Object, Action::Replace))
}

fn runs_hook(ruling: &Ruling, is_early: bool) -> bool {
    ruling.rows().iter().filter(|row| row.subject.role == Role::Hook && row.verdict == Verdict::Allow).any(
        |row| {
            let hook = row.subject.document.hook();
            hook.runs_at(&ruling.terms().events)
                .any(|event| event != Event::Test && event.is_early() == is_early)
        },
    )
}

/// While hooks ran, plain helm or a run that could not see this one's reservation may have taken an object.
async fn check_owners(run: &ReleaseRun<'_>, ruling: &Ruling) -> Result<()> {
    let check = async |row: &Ruled| {
        let subject = &row.subject;
        let Some(address) = &subject.address else { return Ok(()) };
        let live = run.target.get_metadata(address).await.ok().flatten();
        let now = Owner::of(&json!({"metadata": live}), &run.declared.release(), || true);
        let is_asked_for = run.spec().adopt && subject.role == Role::Object;
        if now == Owner::Own || now == subject.owner || is_asked_for {
            return Ok(());
        }
        let message =
            format!("{} has come to belong to {now} while the hooks of {run} ran", subject.document);
        Err(Failure::new(
            Reason::OwnedByOther,
            message,
            "leave it out of one of the two releases, and apply again",
        ))
    };
    let is_touched = |row: &&Ruled| {
        matches!(row.subject.role, Role::Object | Role::Dropped) && row.action != Action::Unchanged
    };
    for_all(ruling.rows().iter().filter(is_touched), check).await.map(drop)
}

/// The revision that helm is writing, by what its requests name.
struct Known {
    admitted: Rc<Admitted>,
    /// With the index of each one's row. None is also a hook.
    objects: HashMap<Target, usize>,
    /// With the index of each one's row.
    hooks: HashMap<Target, usize>,
    /// The hooks that have the name of an object. Only a deletion shows that a request is for the hook.
    namesakes: HashSet<Target>,
}

pub(super) struct Pauses<'a> {
    writer: &'a Writer<'a>,
    known: OnceCell<Known>,
    /// Helm goes on from posting its record only if that is stored.
    has_posted_record: Cell<bool>,
    after_record: Stage<()>,
    before_objects: Stage<()>,
    before_late_hooks: Stage<()>,
    withholds_late_hooks: Cell<bool>,
    recreated: RefCell<HashSet<usize>>,
    /// The hooks that this helm has made.
    made: RefCell<HashSet<Target>>,
    /// From then on helm may write only its records.
    failure: OnceCell<Failure>,
}

impl<'a> Pauses<'a> {
    pub fn new(writer: &'a Writer<'a>) -> Self {
        Self {
            writer,
            known: OnceCell::new(),
            has_posted_record: false.into(),
            after_record: Stage::new(),
            before_objects: Stage::new(),
            before_late_hooks: Stage::new(),
            withholds_late_hooks: false.into(),
            recreated: RefCell::default(),
            made: RefCell::default(),
            failure: OnceCell::new(),
        }
    }

    /// Until this is called helm only renders, and every request passes.
    pub async fn expect(&self, admitted: Rc<Admitted>) -> Result<()> {
        let mut objects = HashMap::new();
        let mut hooks = HashMap::new();
        for (index, row) in admitted.rows().iter().enumerate() {
            let target = Target::of(self.writer.run, &row.subject.document).await?;
            match row.subject.role {
                Role::Object | Role::Dropped => objects.extend(target.map(|target| (target, index))),
                Role::Hook => hooks.extend(target.map(|target| (target, index))),
                _ => {}
            }
        }
        let namesakes =
            objects.extract_if(|target, _| hooks.contains_key(target)).map(|(target, _)| target).collect();
        self.known.get_or_init(|| Known { admitted, objects, hooks, namesakes });
        Ok(())
    }

    /// Why helm was stopped, if it was.
    pub fn failure(&self) -> Option<Failure> {
        self.failure.get().cloned()
    }

    /// Whether helm was stopped as it was about to start its late hooks.
    pub fn has_withheld_late_hooks(&self) -> bool {
        self.withholds_late_hooks.get()
    }

    /// Returns when the request may go on. An `Err` is what helm is told, and stores in its record.
    pub async fn admit(&self, call: Call<'_>) -> Result<(), String> {
        let Some((known, mut target)) = self.known.get().zip(Target::parse(call.path)) else { return Ok(()) };
        let run = self.writer.run;
        let posted = (call.method == Method::POST).then(|| posted_name(call.body));
        if let Some(name) = &posted {
            target.name = name.clone().unwrap_or_else(|| name_prefix(run.name()));
        }
        if target.plural == "secrets"
            && target.namespace == run.namespace()
            && target.name.starts_with(&name_prefix(run.name()))
        {
            self.has_posted_record.update(|before| before || posted.is_some());
            return Ok(());
        }
        let is_write = call.method != Method::GET;
        let result = match self.failure() {
            Some(failure) if is_write => Err(failure),
            Some(_) => Ok(()),
            None => self.pause(known, &call, target).await,
        };
        result.map_err(|failure| {
            let cause = redact::text(&self.failure.get_or_init(|| failure).message);
            format!("job-runner stopped helm: {}", cause.lines().next().unwrap_or_default())
        })
    }

    async fn pause(&self, known: &Known, call: &Call<'_>, target: Target) -> Result<()> {
        let (writer, admitted) = (self.writer, &*known.admitted);
        let makes_revision = !matches!(admitted.terms().operation, Operation::Test | Operation::Uninstall);
        let is_write = call.method != Method::GET;
        if makes_revision && !self.has_posted_record.get() || !is_write && target.name.is_empty() {
            return Ok(());
        }
        if makes_revision {
            self.once(&self.after_record, preparation::clear_hooks(writer, admitted)).await?;
            if let Some(index) = known.objects.get(&target) {
                return self.before_object(admitted, *index).await;
            }
        }
        if !is_write {
            // Helm reads an object to see whether to make it.
            let is_namesake = known.namesakes.contains(&target);
            return if is_namesake { self.await_free_name(known, call.path, &target).await } else { Ok(()) };
        }
        let is_hook = call.method == Method::DELETE || !known.namesakes.contains(&target);
        if is_hook && self.before_objects.initialized() && runs_hook(admitted, false) {
            let await_health = async {
                self.withholds_late_hooks.set(true);
                waiting::await_health_checks(writer, admitted, true).await?;
                self.withholds_late_hooks.set(false);
                Ok(())
            };
            self.once(&self.before_late_hooks, await_health).await?;
        }
        if call.method == Method::DELETE {
            self.check_deletion(known, call.path, &target).await?;
            return self.remove_held_hook(known, call.path, &target).await;
        }
        self.await_free_name(known, call.path, &target).await?;
        self.made.borrow_mut().insert(target);
        Ok(())
    }

    /// The hook that a request is for, and the metadata of its object. An account may make a hook that it may not read.
    async fn live_hook(&self, known: &Known, path: &str, target: &Target) -> Option<(Subject, ObjectMeta)> {
        let index = known.hooks.get(target).filter(|_| !target.name.is_empty())?;
        let address = address_in(path, target)?;
        let live = self.writer.run.target.get_metadata(&address).await.ok()??;
        Some((Subject { address: Some(address), ..known.admitted.rows()[*index].subject.clone() }, live))
    }

    /// Helm 4 does not reliably wait for a hook that it has deleted. It would apply the new one to the object that is
    /// about to go, and then take an old Job's success for the new one's, or wait for an object that is gone.
    async fn await_free_name(&self, known: &Known, path: &str, target: &Target) -> Result<()> {
        match self.live_hook(known, path, target).await {
            Some((hook, live)) if live.deletion_timestamp.is_some() => {
                preparation::await_hook_deletion(self.writer, &hook).await
            }
            _ => Ok(()),
        }
    }

    /// Where helm would wait for the finalizers of an earlier run's hook, it would not say so, nor name them.
    async fn remove_held_hook(&self, known: &Known, path: &str, target: &Target) -> Result<()> {
        if self.made.borrow().contains(target) {
            return Ok(());
        }
        match self.live_hook(known, path, target).await {
            Some((hook, live)) if live.finalizers.as_ref().is_some_and(|all| !all.is_empty()) => {
                self.writer.write_to(&hook, Change::delete(live.uid.as_deref())).await?;
                preparation::await_hook_deletion(self.writer, &hook).await
            }
            _ => Ok(()),
        }
    }

    /// Helm sends several requests at once. Each waits for the stage, which is not tried again if it fails.
    async fn once(&self, stage: &Stage<()>, work: impl Future<Output = Result<()>>) -> Result<()> {
        let run = async || {
            if let Err(failure) = Box::pin(work).await {
                self.failure.get_or_init(|| failure);
            }
        };
        stage.get_or_init(run).await;
        self.failure().map_or(Ok(()), Err)
    }

    async fn before_object(&self, admitted: &Admitted, index: usize) -> Result<()> {
        let writer = self.writer;
        let ready_all = async {
            if runs_hook(admitted, true) {
                check_owners(writer.run, admitted).await?;
            }
            preparation::ready_objects(writer, admitted).await
        };
        self.once(&self.before_objects, ready_all).await?;
        let row = &admitted.rows()[index];
        if row.is(Role::Object, Action::Replace) && self.recreated.borrow_mut().insert(index) {
            recreate::delete_all(writer, admitted, &[&row.subject]).await?;
        }
        Ok(())
    }

    /// Helm deletes a hook that has timed out, and whatever has the name of one that it is about to make.
    async fn check_deletion(&self, known: &Known, path: &str, target: &Target) -> Result<()> {
        let run = self.writer.run;
        let is_unjudged = !known.hooks.contains_key(target) && !self.made.borrow().contains(target);
        if !is_unjudged && !["jobs", "pods"].contains(&target.plural.as_str()) {
            return Ok(());
        }
        let Some(address) = address_in(path, target) else { return Ok(()) };
        let Ok(Some(live)) = run.target.get::<Value>(&address).await else { return Ok(()) };
        let hook = Document::new(live);
        if diagnose::is_at_work(run.target, hook.value()).await {
            if known.hooks.contains_key(target) && !self.made.borrow().contains(target) {
                // An earlier run made it, and it was still blocked when this one was planned.
                return await_hook(run, &hook, Instant::now()).await;
            }
            let failure = Failure::new(
                Reason::HookFailed,
                format!("hook {hook} is still running"),
                diagnose::STILL_RUNNING_HINT,
            );
            return Err(failure.of_kind(Kind::HookRunning));
        }
        if is_unjudged && !marks::was_made_as_hook(hook.value()) {
            let message =
                format!("helm would delete {hook} for a hook that no earlier render of the chart had");
            return Err(Failure::new(
                Reason::OwnedByOther,
                message,
                "rename or remove that object, or use Helm 4",
            ));
        }
        Ok(())
    }
}

/// In the API version of the request.
fn address_in(path: &str, target: &Target) -> Option<Address> {
    let version = path.split('/').nth(if target.group.is_empty() { 2 } else { 3 })?;
    let api_version =
        if target.group.is_empty() { version.into() } else { format!("{}/{version}", target.group) };
    let namespace = Some(target.namespace.as_str()).filter(|namespace| !namespace.is_empty());
    Some(Collection::new(&api_version, &target.plural, namespace).object(&target.name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_names_one_object_in_any_version() {
        for (path, expected) in [
            ("/api/v1/namespaces/ns/secrets/a", Some(["", "ns", "secrets", "a"])),
            ("/api/v1/namespaces/ns/secrets", Some(["", "ns", "secrets", ""])),
            ("/api/v1/namespaces/ns", Some(["", "", "namespaces", "ns"])),
            ("/apis/batch/v1/namespaces/ns/jobs/a", Some(["batch", "ns", "jobs", "a"])),
            ("/apis/g.test/v2/things/a:b", Some(["g.test", "", "things", "a:b"])),
            ("/api/v1/namespaces/ns/pods/a/log", None),
            ("/apis/batch/v1", None),
            ("/version", None),
        ] {
            let target = Target::parse(path);
            let parts = target.as_ref().map(|it| [&*it.group, &*it.namespace, &*it.plural, &*it.name]);
            assert_eq!(parts, expected, "{path}");
            if let Some(target) = target.filter(|target| !target.name.is_empty()) {
                let address = address_in(path, &target).unwrap();
                assert_eq!(format!("{}/{}", address.collection.path(), address.name), path);
            }
        }
    }
}
