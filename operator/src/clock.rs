//! The one source of the time of day. Pauses and deadlines use tokio's clock, which a test can pause.

use jiff::Timestamp;
use tokio::time::Instant;

#[derive(Clone, Copy, Debug)]
pub enum Clock {
    System,
    /// It read `time` at `instant`, and runs as tokio's clock does.
    Since {
        time: Timestamp,
        instant: Instant,
    },
}

impl Clock {
    pub fn now(self) -> Timestamp {
        match self {
            Self::System => Timestamp::now(),
            Self::Since { time, instant } => time + instant.elapsed(),
        }
    }
}
