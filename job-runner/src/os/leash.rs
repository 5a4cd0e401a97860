//! A run's end of the sockets to its [wardens](super::warden).

use std::{
    net::Shutdown,
    os::unix::net::UnixStream,
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use tokio::time::{Instant, timeout};

use super::warden::{Order, Uptime};

/// For a process that SIGKILL does not end, as one in a hung system call.
const PATIENCE: Duration = Duration::from_secs(2);

#[derive(Default)]
struct State {
    /// `None` while the run holds no Lease.
    deadline: Option<Uptime>,
    wardens: Vec<UnixStream>,
}

#[derive(Default)]
pub(super) struct Leash(Mutex<State>);

impl Leash {
    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Gives a new warden its first order, without which it starts nothing.
    pub fn attach(&self, warden: UnixStream) -> std::io::Result<()> {
        let mut state = self.state();
        let order = Order::KillAt(state.deadline.unwrap_or(Uptime::NEVER));
        state.wardens.retain(|earlier| order.send(earlier).is_ok());
        order.send(&warden)?;
        state.wardens.push(warden);
        Ok(())
    }

    pub fn has_expired(&self) -> bool {
        self.state().deadline.is_some_and(Uptime::has_passed)
    }

    /// A deadline that has passed stands: the wardens have acted on it.
    pub fn extend(&self, deadline: Instant) {
        let deadline = Uptime::at(deadline.into_std());
        if !self.has_expired() {
            let mut state = self.state();
            state.deadline = Some(deadline);
            state.wardens.retain(|warden| Order::KillAt(deadline).send(warden).is_ok());
        }
    }

    pub fn cut(&self) {
        for warden in &self.state().wardens {
            // It may have ended already.
            let _ = warden.shutdown(Shutdown::Write);
        }
    }

    /// Cuts the leash, and waits for the wardens, which end after the last of their processes.
    pub async fn release(&self) {
        self.cut();
        let State { wardens, .. } = std::mem::take(&mut *self.state());
        let all_ended = async {
            for mut warden in wardens.into_iter().flat_map(tokio::net::UnixStream::from_std) {
                let _ = tokio::io::copy(&mut warden, &mut tokio::io::sink()).await;
            }
        };
        let _ = timeout(PATIENCE, all_ended).await;
    }
}
