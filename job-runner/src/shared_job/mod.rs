//! Being a shared Job: doing the run that it was made for, and whatever else it is given, until it has been idle.

mod capacity;
mod claim;
mod mailbox;
mod summary;
mod worker;

use std::{
    cell::Cell,
    collections::{HashMap, VecDeque},
    path::Path,
    rc::Rc,
    time::Duration,
};

use futures::{FutureExt, StreamExt, future::LocalBoxFuture, stream::FuturesUnordered};
use helm_job_api::{
    Report, RunRequest,
    inbox::{Inbox, MEMORY_VARIABLE, State},
    request::{CHART_KEY, INPUT_FOLDER},
};
use job_runner_core::{Result, api_error::ApiError};
use job_runner_engine::{
    cluster::LazyCluster,
    os::{Cancellation, Progress, scratch, usage::Processes},
};
use nix::unistd::Pid;
use tokio::{
    sync::{Notify, mpsc},
    time::{Instant, MissedTickBehavior, interval, sleep, sleep_until},
};

pub use self::claim::claim;
use self::{
    capacity::Load,
    mailbox::{Mail, Mailbox, RunInput},
    summary::Summary,
};

/// How long a report is still offered to the API server once the pod has been told to stop.
const LAST_POST: Duration = Duration::from_secs(4);

/// What the Job and one of its runs both see.
struct Handle {
    stop: Cancellation,
    process: Cell<Option<Pid>>,
    load: Cell<Load>,
    has_begun_to_wait: Notify,
}

struct Job<'a> {
    mailbox: &'a Mailbox<'a>,
    chart_store: &'a Path,
    stop: &'a Cancellation,
    memory_limit: u64,
    queue: VecDeque<RunInput>,
    /// By the name of the input.
    handles: HashMap<String, Rc<Handle>>,
    runs: FuturesUnordered<LocalBoxFuture<'a, (RunInput, Option<Report>)>>,
}

/// `None` if the run was taken back before it started.
async fn perform(
    mailbox: &Mailbox<'_>,
    given: &RunInput,
    handle: &Handle,
    chart_store: &Path,
    is_first: bool,
) -> Option<Report> {
    let input = &given.name;
    if !is_first {
        handle.stop.unless_requested(async { Ok(mailbox.mark(input, State::Started).await?) }).await.ok()?;
    }
    let tell_of_wait = async {
        handle.has_begun_to_wait.notified().await;
        if mailbox.is_open() {
            // It only frees the run's slot sooner.
            let _ = mailbox.mark(input, State::Waiting).await;
        }
        std::future::pending().await
    };
    let report = tokio::select! {
        report = worker::run(given, chart_store, &handle.process, &handle.stop) => report,
        never = tell_of_wait => never,
    };
    let (text, too_late) = (report.to_json(), handle.stop.requested().then(|_| sleep(LAST_POST)));
    tokio::select! {
        posted = mailbox.post(input, &text) => if let Err(ApiError { code: 400..=403, message, .. }) = posted && mailbox.is_open() {
            worker::log(&given.request, format!("cannot hand the report over: {message}").as_bytes());
        },
        () = too_late => {}
    }
    Some(report)
}

impl Job<'_> {
    fn start(&mut self, given: RunInput, is_first: bool) {
        let handle = Rc::new(Handle {
            stop: self.stop.child(),
            process: Cell::default(),
            load: Cell::default(),
            has_begun_to_wait: Notify::new(),
        });
        self.handles.insert(given.name.clone(), handle.clone());
        let (mailbox, chart_store) = (self.mailbox, self.chart_store);
        self.runs.push(Box::pin(async move {
            let report = perform(mailbox, &given, &handle, chart_store, is_first).await;
            (given, report)
        }));
    }

    fn start_what_fits(&mut self) {
        while self.stop.check().is_ok()
            && capacity::has_capacity(
                &Vec::from_iter(self.handles.values().map(|run| run.load.get())),
                self.memory_limit,
            )
            && let Some(given) = self.queue.pop_front()
        {
            self.start(given, false);
        }
    }

    fn take_back(&mut self, input: &str) {
        self.queue.retain(|given| given.name != input);
        self.handles.get(input).inspect(|run| run.stop.request("the deletion of its input"));
    }

    fn measure(&self) {
        let processes = Processes::now();
        for run in self.handles.values() {
            let Some(process) = run.process.get() else { continue };
            run.load.set(run.load.get().measured(processes.usage(process)));
            if run.load.get().is_waiting() {
                run.has_begun_to_wait.notify_one();
            }
        }
    }
}

/// Gives the Job's exit code. `deliver` gets the Job's report so far after each run, so that one that is killed has it too.
pub async fn run(
    request: &RunRequest,
    inbox: &Inbox,
    home: &LazyCluster,
    stop: &Cancellation,
    progress: &Progress,
    deliver: impl Fn(Report),
) -> Result<u8> {
    let cluster = home.get().await?;
    let first = &request.input.clone().unwrap_or_default();
    let chart_store = scratch::folder()?;
    let mailbox = &Mailbox::new(cluster, inbox, first);
    let mut job = Job {
        mailbox,
        chart_store: chart_store.path(),
        stop,
        memory_limit: std::env::var(MEMORY_VARIABLE).ok().and_then(|bytes| bytes.parse().ok()).unwrap_or(0),
        queue: VecDeque::new(),
        handles: HashMap::new(),
        runs: FuturesUnordered::new(),
    };
    // If this ends the Job, the operator gives the runs that have joined it to another.
    stop.unless_requested(claim(cluster, first)).await?;
    let chart = std::fs::read(Path::new(INPUT_FOLDER).join(CHART_KEY))?;
    job.start(RunInput { name: first.name.clone(), request: request.clone(), chart }, true);

    let (sender, mut mail) = mpsc::unbounded_channel();
    let mut following = std::pin::pin!(mailbox.follow(sender, progress));
    let (mut summary, mut is_following, mut idle_since) = (Summary::default(), true, Instant::now());
    let mut ticks = interval(capacity::TICK);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        job.start_what_fits();
        let is_idle = job.runs.is_empty();
        let linger =
            Duration::from_millis(if is_following && mailbox.is_open() { inbox.linger_ms } else { 0 });
        tokio::select! {
            biased;
            Some((given, report)) = job.runs.next() => {
                job.handles.remove(&given.name);
                idle_since = Instant::now();
                if let Some(report) = report {
                    summary.add(&given.request.helm_chart, report);
                    deliver(summary.report(job.runs.is_empty()));
                }
            }
            () = &mut following, if is_following => is_following = false,
            Some(news) = mail.recv() => match news {
                Mail::Given(given) => job.queue.push_back(*given),
                Mail::TakenBack(input) => job.take_back(&input),
            },
            _ = ticks.tick(), if !is_idle => job.measure(),
            _ = stop.requested(), if is_idle => break,
            () = sleep_until(idle_since + linger), if is_idle => break,
        }
    }
    deliver(summary.report(true));
    Ok(summary.report(true).outcome.exit_code())
}
