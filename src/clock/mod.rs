//! Time, behind a trait so that tests can move it.

mod test_clock;

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use futures::future::BoxFuture;
use tokio::time::Instant;

pub use self::test_clock::TestClock;

/// Milliseconds: a length of time, or a moment on one of the two scales of [`Clock`].
pub type Ms = i64;

pub trait Clock: Send + Sync + 'static {
    /// Time since the Unix epoch. It can jump, and a store may overrule it.
    fn wall(&self) -> Ms;

    /// Time that only moves forward, for this process's own deadlines.
    fn uptime(&self) -> Ms;

    fn sleep_until(&self, uptime: Ms) -> BoxFuture<'static, ()>;

    fn sleep(&self, duration: Ms) -> BoxFuture<'static, ()> {
        self.sleep_until(self.uptime() + duration)
    }

    /// For housekeeping, which nobody would move a clock for. It ends at the same time as `sleep`, or later.
    fn sleep_at_least(&self, duration: Ms) -> BoxFuture<'static, ()> {
        self.sleep(duration)
    }

    /// Whether it stands still until a user's test moves it. Then no lease runs out, and all that a
    /// move sets off is done before it returns.
    fn is_manual(&self) -> bool {
        false
    }
}

pub struct SystemClock {
    started: Instant,
}

impl Default for SystemClock {
    fn default() -> Self {
        Self { started: Instant::now() }
    }
}

impl Clock for SystemClock {
    fn wall(&self) -> Ms {
        SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as Ms)
    }

    fn uptime(&self) -> Ms {
        self.started.elapsed().as_millis() as Ms
    }

    fn sleep_until(&self, uptime: Ms) -> BoxFuture<'static, ()> {
        Box::pin(tokio::time::sleep_until(self.started + duration(uptime)))
    }
}

pub fn duration(ms: Ms) -> Duration {
    Duration::from_millis(ms.max(0) as u64)
}

/// Waits that double from `first` up to `most`, for as long as something keeps failing.
pub(crate) fn doubling(first: Ms, most: Ms, failures: u32) -> Ms {
    first.saturating_mul(1 << failures.saturating_sub(1).min(40)).min(most)
}
