//! Keeps a story's history: what it does, and its part of the audit log.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{BufRead, BufReader, Seek, SeekFrom},
    time::{Duration, Instant},
};

use helm_job_promises::{Actor, Event, History, Key, Object, read_audit_line};
use helm_job_tests::env;
use jiff::Timestamp;
use serde_json::Value;

pub struct Recorder {
    pub history: History,
    /// Each object as it was last written or listed.
    pub latest: BTreeMap<Key, Value>,
    /// The name of the story's namespace, which is somewhere in every object of the story.
    mark: String,
    log: BufReader<File>,
    /// The start of a line that is still being written.
    line: Vec<u8>,
    last_activity: Instant,
}

impl Recorder {
    /// From the end of the log on.
    pub fn start(mark: &str, history: History) -> Self {
        let path = format!("{}/log/audit", env("CLUSTER_DIR"));
        let file =
            File::open(&path).unwrap_or_else(|error| panic!("{path}: {error}; start the local cluster anew"));
        let mut log = BufReader::new(file);
        log.seek(SeekFrom::End(0)).unwrap();
        Self {
            history,
            latest: BTreeMap::new(),
            mark: mark.into(),
            log,
            line: Vec::new(),
            last_activity: Instant::now(),
        }
    }

    pub fn note(&mut self, event: Event) {
        if let Event::Snapshot { version, kinds, objects } = &event {
            self.latest.retain(|key, object| !kinds.contains(&key.kind) || object.version() > *version);
            for (key, object) in objects {
                self.latest.entry(key.clone()).or_insert_with(|| object.clone());
            }
        }
        self.history.entries.push((Timestamp::now(), event));
    }

    /// Puts an event behind the first `count` entries, at the time of the last of them.
    pub fn note_after(&mut self, count: usize, event: Event) {
        let entries = &mut self.history.entries;
        let time = entries[..count].iter().map(|(time, _)| *time).max().unwrap_or_else(Timestamp::now);
        entries.insert(count, (time, event));
    }

    pub fn note_activity(&mut self) {
        self.last_activity = Instant::now();
    }

    /// Reads what the log has gained.
    pub fn catch_up(&mut self) {
        while self.log.read_until(b'\n', &mut self.line).unwrap() > 0 && self.line.ends_with(b"\n") {
            let bytes = std::mem::take(&mut self.line);
            let line = String::from_utf8_lossy(&bytes);
            let Some((time, write)) = line.contains(&self.mark).then(|| read_audit_line(&line)).flatten()
            else {
                continue;
            };
            if write.actor != Actor::Cluster {
                self.note_activity();
            }
            match &write.stored {
                Some(object) if object["kind"] == "PartialObjectMetadata" => {}
                Some(object) => _ = self.latest.insert(write.key.clone(), object.clone()),
                None => _ = self.latest.remove(&write.key),
            }
            self.history.entries.push((time, Event::Write(write)));
        }
    }

    /// For how long nobody but Kubernetes itself has written anything.
    pub fn quiet_for(&mut self) -> Duration {
        self.catch_up();
        self.last_activity.elapsed()
    }
}
