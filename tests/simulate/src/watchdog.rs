//! Ends a search whose history spins while no simulated time passes. Nothing on that thread can notice it.

use std::{
    sync::mpsc::{RecvTimeoutError, Sender, channel},
    time::Duration,
};

/// Hundreds of times what a history takes in a debug build.
const LIMIT: Duration = Duration::from_secs(if cfg!(debug_assertions) { 180 } else { 30 });

/// Is told the seed that is being played, and `None` between two.
pub struct Watchdog(Sender<Option<u64>>);

impl Watchdog {
    pub fn start() -> Self {
        let (sender, seeds) = channel();
        std::thread::spawn(move || {
            let mut playing = None;
            loop {
                match (seeds.recv_timeout(LIMIT), playing) {
                    (Ok(seed), _) => playing = seed,
                    (Err(RecvTimeoutError::Disconnected), _) => return,
                    (Err(RecvTimeoutError::Timeout), None) => {}
                    (Err(RecvTimeoutError::Timeout), Some(seed)) => {
                        eprintln!(
                            "seed {seed}: It ends: the history has not ended within {LIMIT:?} of real time"
                        );
                        std::process::exit(1);
                    }
                }
            }
        });
        Self(sender)
    }

    pub fn watch<T>(&self, seed: u64, play: impl FnOnce() -> T) -> T {
        let _ = self.0.send(Some(seed));
        let played = play();
        let _ = self.0.send(None);
        played
    }
}
