//! Reports background work that keeps failing. Such work has no caller to return an error to, so without a report the
//! store could grow unnoticed.

use parking_lot::Mutex;

use super::Engine;
use crate::clock::Ms;
use crate::{Error, Result};

const REPORT_EVERY: Ms = 30_000;

#[derive(Clone, Copy)]
pub(super) enum Chore {
    Purge,
    Retention,
    History,
    Backlog,
    Keys,
}

#[derive(Default)]
pub(super) struct Chores(Mutex<Failures>);

#[derive(Default)]
struct Failures {
    /// For each chore, the uptime at which its current run of failures began. `None` if its last attempt succeeded.
    since: [Option<Ms>; 5],
    quiet_until: Option<Ms>,
}

impl Engine {
    /// Records the outcome of a chore, and returns its value if it succeeded. A transient error is reported only once
    /// the chore has kept failing for `REPORT_EVERY`.
    pub(super) fn note_chore<T>(&self, chore: Chore, outcome: Result<T>) -> Option<T> {
        let (now, mut failures) = (self.host.clock.uptime(), self.chores.0.lock());
        let error = match outcome {
            Ok(done) => {
                failures.since[chore as usize] = None;
                return Some(done);
            }
            Err(error) => error,
        };
        let has_lasted = now - *failures.since[chore as usize].get_or_insert(now) >= REPORT_EVERY;
        let may_pass = matches!(error, Error::Unavailable(_) | Error::Contended);
        if error != Error::Closed && (has_lasted || !may_pass) && failures.quiet_until <= Some(now) {
            failures.quiet_until = Some(now + REPORT_EVERY);
            drop(failures);
            let what = [
                "Removed jobs cannot be deleted, so the store grows",
                "Retention cannot remove finished jobs, so the store grows",
                "History cannot be written",
                "Jobs cannot be told of their dependencies, so they go on waiting",
                "This process cannot use all of the encrypted store",
            ];
            (self.host.error)(format!("{}. {error}", what[chore as usize]));
        }
        None
    }
}
