//! The server's time, kept locally so that a rule can know it without a round trip.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::Result;
use crate::clock::{Clock, Ms};

const CHECK_EVERY: Ms = 5_000;

/// The server's time at the last check, plus the uptime since. The host's wall clock plays no part,
/// so a host that has it wrong neither loses nor steals a lease.
pub struct ServerClock {
    pub host: Arc<dyn Clock>,
    trusts_host: bool,
    /// Server time less uptime, and the uptime of the last check.
    known: Mutex<Option<(Ms, Ms)>>,
}

impl ServerClock {
    pub fn new(host: Arc<dyn Clock>, trusts_host: bool) -> Self {
        Self { host, trusts_host, known: Mutex::default() }
    }

    pub fn now(&self) -> Ms {
        self.known.lock().map_or_else(|| self.host.wall(), |(offset, _)| self.host.uptime() + offset)
    }

    /// Awaits `server_time` only if a check is due.
    pub async fn check(&self, server_time: impl Future<Output = Result<Ms>>) -> Result<()> {
        let asked = self.host.uptime();
        if self.trusts_host || self.known.lock().is_some_and(|(_, checked)| asked - checked < CHECK_EVERY) {
            return Ok(());
        }
        let server = server_time.await?;
        let answered = self.host.uptime();
        // The true offset lies between these. Moving only as far as that demands keeps a slow reply,
        // or a process frozen in between, from disturbing a good estimate.
        let (least, most) = (server - answered - 1, server - asked + 1);
        let mut known = self.known.lock();
        *known = Some((known.map_or(server - answered, |(offset, _)| offset).clamp(least, most), answered));
        Ok(())
    }
}
