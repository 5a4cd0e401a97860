//! Output that waits for a slow reader, on a thread of its own, so that no writer has to.

use std::{
    collections::VecDeque,
    io::{self, ErrorKind, Write},
    sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

/// From here on the output of other programs is left out, until half of this has been read.
const MOST_WAITING_BYTES: usize = 16 << 20;
const BYTES_PER_WRITE: usize = 64 << 10;

#[derive(Default)]
struct State {
    /// With the bytes that are being written.
    waiting: VecDeque<u8>,
    lines_left_out: u64,
}

impl State {
    fn tell_of_gap(&mut self) {
        let count = std::mem::take(&mut self.lines_left_out);
        if count > 0 {
            let note = format!("[{count} lines are left out, as the reader of this output fell behind]\n");
            self.waiting.extend(note.as_bytes());
        }
    }
}

#[derive(Default)]
pub(super) struct Queue {
    state: Mutex<State>,
    has_grown: Condvar,
    has_emptied: Condvar,
}

impl Queue {
    pub fn start(target: impl Write + Send + 'static) -> io::Result<Arc<Self>> {
        let queue = Arc::new(Self::default());
        let own = queue.clone();
        std::thread::Builder::new().spawn(move || own.write_to(target))?;
        Ok(queue)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn next_bytes(&self) -> Vec<u8> {
        let state = self.has_grown.wait_while(self.state(), |state| state.waiting.is_empty());
        let state = state.unwrap_or_else(PoisonError::into_inner);
        let (front, _) = state.waiting.as_slices();
        front[..front.len().min(BYTES_PER_WRITE)].to_vec()
    }

    fn write_to(&self, mut target: impl Write) {
        loop {
            let bytes = self.next_bytes();
            let done = match target.write(&bytes) {
                Ok(written) => written,
                Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {
                    std::thread::sleep(Duration::from_millis(5));
                    0
                }
                // The reader has left.
                Err(_) => bytes.len(),
            };
            let mut state = self.state();
            state.waiting.drain(..done);
            if state.waiting.is_empty() {
                state.tell_of_gap();
                self.has_emptied.notify_all();
            }
        }
    }

    pub fn push(&self, text: &str) {
        let mut state = self.state();
        state.tell_of_gap();
        state.waiting.extend(text.as_bytes());
        self.has_grown.notify_one();
    }

    pub fn is_full(&self) -> bool {
        self.state().waiting.len() > MOST_WAITING_BYTES
    }

    /// Whether there is space for a line that may be left out. If not, it is counted.
    pub fn admits_line(&self) -> bool {
        let mut state = self.state();
        let limit = if state.lines_left_out > 0 { MOST_WAITING_BYTES / 2 } else { MOST_WAITING_BYTES };
        let admits = state.waiting.len() <= limit;
        state.lines_left_out += u64::from(!admits);
        admits
    }

    /// Whether all is written within this time.
    pub fn empties_within(&self, limit: Duration) -> bool {
        let waited = self.has_emptied.wait_timeout_while(self.state(), limit, |it| !it.waiting.is_empty());
        waited.unwrap_or_else(PoisonError::into_inner).0.waiting.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader};

    use super::*;

    #[test]
    fn a_reader_that_pauses_gets_all_but_the_lines_that_did_not_fit_and_is_told_of_those() {
        let (reader, writer) = io::pipe().unwrap();
        let queue = Queue::start(writer).unwrap();
        let line = "x".repeat((1 << 20) - 1) + "\n";
        let offered = 40;
        for _ in 0..offered {
            if queue.admits_line() {
                queue.push(&line);
            }
        }
        queue.push("last\n");
        assert!(queue.is_full() && !queue.empties_within(Duration::ZERO));

        let lines = BufReader::new(reader).lines().map(Result::unwrap);
        let read: Vec<_> = lines.take_while(|line| line != "last").collect();
        let (note, kept) = read.split_last().unwrap();
        assert!(kept.len() <= 17 && kept.iter().all(|it| it == line.trim_end()));
        assert!(note.starts_with(&format!("[{} lines are left out", offered - kept.len())), "{note}");
    }

    #[test]
    fn nothing_waits_for_a_reader_that_has_left() {
        let (reader, writer) = io::pipe().unwrap();
        let queue = Queue::start(writer).unwrap();
        queue.push(&"x".repeat(1 << 20));
        drop(reader);
        assert!(queue.empties_within(Duration::from_secs(60)));
    }
}
