//! Counts of what happened in a queue during a period. The counts can be added together, so the figures of different
//! nodes and minutes can be merged.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::clock::Ms;
use crate::input::cut;
use crate::job::{EventType, Job, State, Text, Transition};

const MOST_ERRORS: usize = 20;
const MAX_ERROR_BYTES: usize = 200;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(default)]
pub struct OutcomeCounts {
    pub added: u64,
    pub completed: u64,
    /// Jobs that failed and will not be retried automatically. Cancelled jobs are not included.
    pub failed: u64,
    pub cancelled: u64,
    /// Failed attempts after which the job was given another attempt.
    pub retried: u64,
}

/// A queue's counts and timings for one period. The field names are stored, so they must not change.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Activity {
    pub counts: OutcomeCounts,
    pub wait: Durations,
    pub run: Durations,
}

/// A histogram of durations. There is one bucket per millisecond up to 16 ms, and then eight buckets for each doubling.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Durations(BTreeMap<u8, u64>);

/// Failed attempts, keyed by the start of their error message. At most `MOST_ERRORS` messages are kept, and the
/// attempts with other messages are counted under an empty key.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Failures(pub BTreeMap<String, Attempts>);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Attempts {
    pub count: u64,
    pub retried: u64,
    /// The time of the latest failed attempt, and the id and name of its job.
    pub last: (Ms, Text, Text),
    /// The rank of the error that this error has displaced.
    #[serde(skip_serializing_if = "is_zero")]
    pub head_start: u64,
}

pub trait Merge {
    fn merge(&mut self, other: &Self);
}

impl Transition {
    /// Returns how long the job waited, if this transition starts the job.
    pub(super) fn wait_time(&self) -> Option<Ms> {
        let start = self.job.started_at.filter(|_| self.event_type() == Some(EventType::Leased))?;
        Some((start - self.job.position.ms()).max(0))
    }

    /// Returns how long the run took, if this transition ends a run.
    pub(super) fn run_time(&self, now: Ms) -> Option<Ms> {
        let has_ended = self.job.state != State::Active && self.was(Job::is_running);
        let start = self.job.started_at.filter(|_| has_ended && self.event_type().is_some())?;
        Some((self.job.finished_at.unwrap_or(now) - start).max(0))
    }
}

impl OutcomeCounts {
    pub fn count(&mut self, transition: &Transition) {
        use EventType::*;
        match transition.event_type() {
            Some(Leased) => {}
            _ if transition.before.is_none() => self.added += 1,
            Some(Completed) => self.completed += 1,
            Some(Retried) => self.retried += 1,
            Some(Archived | Canceled) if transition.job.is_cancelled() => self.cancelled += 1,
            Some(Archived | Canceled) => self.failed += 1,
            _ => {}
        }
    }
}

impl Merge for OutcomeCounts {
    fn merge(&mut self, other: &Self) {
        self.added += other.added;
        self.completed += other.completed;
        self.failed += other.failed;
        self.cancelled += other.cancelled;
        self.retried += other.retried;
    }
}

impl Activity {
    pub fn count(&mut self, transition: &Transition, now: Ms) {
        self.counts.count(transition);
        transition.wait_time().inspect(|time| self.wait.add(*time));
        transition.run_time(now).inspect(|time| self.run.add(*time));
    }
}

impl Merge for Activity {
    fn merge(&mut self, other: &Self) {
        self.counts.merge(&other.counts);
        self.wait.merge(&other.wait);
        self.run.merge(&other.run);
    }
}

impl Durations {
    fn add(&mut self, time: Ms) {
        let shift = (time | 8).ilog2() - 3;
        *self.0.entry(u8::try_from(Ms::from(shift) * 8 + (time >> shift)).unwrap_or(u8::MAX)).or_default() += 1;
    }

    /// The middle of the bucket that holds this percentile.
    pub fn percentile(&self, percent: u64) -> Option<Ms> {
        let (rank, mut seen) = ((self.0.values().sum::<u64>() * percent).div_ceil(100), 0);
        let (&bucket, _) = self.0.iter().find(|(_, count)| {
            seen += **count;
            seen >= rank
        })?;
        let shift = (bucket / 8).saturating_sub(1);
        Some((Ms::from(bucket - shift * 8) << shift) + (1 << shift) / 2)
    }
}

impl Merge for Durations {
    fn merge(&mut self, other: &Self) {
        other.0.iter().for_each(|(bucket, count)| *self.0.entry(*bucket).or_default() += count);
    }
}

impl Failures {
    pub fn count(&mut self, transition: &Transition, now: Ms) {
        use EventType::*;
        let (Some(event @ (Retried | Archived | Canceled)), job) = (transition.event_type(), &transition.job) else {
            return;
        };
        if let Some(failure) = job.details().failure.as_ref().filter(|_| !job.is_cancelled()) {
            let error = failure.reason.trim().lines().next().map_or("(no message)", |line| cut(line, MAX_ERROR_BYTES));
            let last = (now, job.id.clone(), job.name.clone());
            self.add(error, &Attempts { count: 1, retried: (event == Retried).into(), last, head_start: 0 });
        }
    }

    /// This is the Space-Saving algorithm. A new error displaces the lowest in rank and starts from its rank, so an
    /// error that causes more than one in `MOST_ERRORS` of the failures is always kept, however late it begins.
    fn add(&mut self, error: &str, attempts: &Attempts) {
        let rank = |attempts: &Attempts| attempts.count + attempts.head_start;
        let named = self.0.iter().filter(|(error, _)| !error.is_empty());
        let mut head_start = 0;
        if !error.is_empty()
            && !self.0.contains_key(error)
            && named.clone().count() >= MOST_ERRORS
            && let Some((lowest, its)) = named.min_by_key(|(_, attempts)| (rank(attempts), attempts.count))
        {
            head_start = rank(its);
            self.forget(&lowest.clone());
        }
        let sum = self.0.entry(error.into()).or_default();
        sum.merge(attempts);
        sum.head_start += head_start;
    }

    /// Counts an error's attempts among the other errors, without its text.
    pub fn forget(&mut self, error: &str) {
        if let Some(attempts) = self.0.remove(error) {
            self.0.entry(String::new()).or_default().merge(&attempts);
        }
    }
}

fn is_zero(number: &u64) -> bool {
    *number == 0
}

impl Merge for Failures {
    fn merge(&mut self, other: &Self) {
        other.0.iter().for_each(|(error, attempts)| self.add(error, attempts));
    }
}

impl Merge for Attempts {
    fn merge(&mut self, other: &Self) {
        self.count += other.count;
        self.retried += other.retried;
        if other.last.0 >= self.last.0 {
            self.last = other.last.clone();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_frequent_error_is_kept_however_late_it_begins() {
        let (mut failures, once) = (Failures::default(), Attempts { count: 1, ..Attempts::default() });
        (0..25 * 4).for_each(|nth| failures.add(&format!("early {}", nth % 25), &once));
        for nth in 0..150 {
            failures.add("Database is down", &once);
            failures.add(&format!("noise {nth}"), &once);
        }
        assert_eq!(failures.0["Database is down"].count, 150);
        assert_eq!(failures.0.values().map(|attempts| attempts.count).sum::<u64>(), 400);
        assert_eq!(failures.0.len(), MOST_ERRORS + 1);
    }

    #[test]
    fn a_percentile_is_within_a_sixteenth_of_the_truth() {
        for time in (0..100).chain((7..33).map(|bits| (1 << bits) + 37)).chain([999, 86_400_000]) {
            let mut durations = Durations::default();
            durations.add(time);
            let told = durations.percentile(50).unwrap();
            assert!((told - time).abs() <= time / 16, "{time} was told as {told}");
        }
    }
}
