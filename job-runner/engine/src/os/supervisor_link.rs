//! A run's end of the sockets to its [supervisors](super::supervisor).

use std::{
    net::Shutdown,
    os::unix::net::UnixStream,
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use tokio::time::{Instant, timeout};

use super::supervisor::{Order, Uptime};

/// For a process that SIGKILL does not end, as one in a hung system call.
const LONGEST_WAIT: Duration = Duration::from_secs(2);

#[derive(Default)]
struct State {
    /// `None` while the run holds no Lease.
    deadline: Option<Uptime>,
    supervisors: Vec<UnixStream>,
}

#[derive(Default)]
pub(super) struct SupervisorLink(Mutex<State>);

impl SupervisorLink {
    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Gives a new supervisor its first order, without which it starts nothing.
    pub fn attach(&self, supervisor: UnixStream) -> std::io::Result<()> {
        let mut state = self.state();
        let order = Order::KillAt(state.deadline.unwrap_or(Uptime::NEVER));
        state.supervisors.retain(|earlier| order.send(earlier).is_ok());
        order.send(&supervisor)?;
        state.supervisors.push(supervisor);
        Ok(())
    }

    pub fn has_expired(&self) -> bool {
        self.state().deadline.is_some_and(Uptime::has_passed)
    }

    /// A deadline that has passed stands: the supervisors have acted on it.
    pub fn extend(&self, deadline: Instant) {
        let deadline = Uptime::at(deadline.into_std());
        if !self.has_expired() {
            let mut state = self.state();
            state.deadline = Some(deadline);
            state.supervisors.retain(|supervisor| Order::KillAt(deadline).send(supervisor).is_ok());
        }
    }

    pub fn cut(&self) {
        for supervisor in &self.state().supervisors {
            // It may have ended already.
            let _ = supervisor.shutdown(Shutdown::Write);
        }
    }

    /// Cuts the link, and waits for the supervisors, which end after the last of their processes.
    pub async fn release(&self) {
        self.cut();
        let State { supervisors, .. } = std::mem::take(&mut *self.state());
        let all_ended = async {
            for mut supervisor in supervisors.into_iter().flat_map(tokio::net::UnixStream::from_std) {
                let _ = tokio::io::copy(&mut supervisor, &mut tokio::io::sink()).await;
            }
        };
        let _ = timeout(LONGEST_WAIT, all_ended).await;
    }
}
