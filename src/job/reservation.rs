//! A worker with `prefetch` leases jobs before it has slots for them. Such a job is *reserved*: no other worker may
//! claim it, but it has not started. Any edit that ends the reservation treats the job as if it were still waiting.

use super::{Change, EntryKind, EventType, Job, State, Text};
use crate::clock::Ms;

/// The worker that holds a job's lease, and whether the lease is only a reservation. Both facts are stored as one
/// string, so that no store has to know about reservations.
#[derive(Clone, Debug, PartialEq)]
pub struct Holder(Text);

impl Holder {
    /// The prefix that marks a reservation. The prefix is stored, and users see it in `lockedBy`.
    const RESERVED: &str = "reserved by ";

    pub fn running(worker: Text) -> Self {
        Self(worker)
    }

    pub fn reserving(worker: &str) -> Self {
        Self(arcstr::format!("{}{worker}", Self::RESERVED))
    }

    pub fn from_stored(text: Text) -> Self {
        Self(text)
    }

    pub fn as_stored(&self) -> &Text {
        &self.0
    }

    pub fn worker(&self) -> &str {
        self.0.strip_prefix(Self::RESERVED).unwrap_or(&self.0)
    }

    pub fn is_reserving(&self) -> bool {
        self.0.starts_with(Self::RESERVED)
    }
}

impl Job {
    pub fn is_reserved(&self) -> bool {
        self.state == State::Active && self.locked_by.as_ref().is_some_and(Holder::is_reserving)
    }

    /// Whether the job is still under the same lease as `held`. The token alone is not enough, because a store that has
    /// lost its last writes can give out a token twice.
    pub fn is_leased_like(&self, held: &Job) -> bool {
        self.is_leased_under(held.token) && self.holder() == held.holder() && self.is_same_job(held)
    }

    pub(super) fn holder(&self) -> Option<&str> {
        self.locked_by.as_ref().map(Holder::worker)
    }

    /// The lease's holder, as it is stored and shown.
    pub fn holder_text(&self) -> Option<&str> {
        self.locked_by.as_ref().map(|holder| holder.as_stored().as_str())
    }

    pub fn is_running(&self) -> bool {
        self.state == State::Active && !self.is_reserved()
    }

    /// How many of the job's claims have led to a run. A reservation that has not started does not count.
    pub fn runs(&self) -> i64 {
        self.token - self.details().unused_reservations - i64::from(self.is_reserved())
    }

    /// When the job's latest run began.
    pub fn processed_at(&self) -> Option<Ms> {
        if self.is_reserved() { self.earlier_start() } else { self.started_at }
    }

    /// When the run before the current claim began, or `None` if the job has never run. The claim has overwritten
    /// `started_at`, so the time comes from the journal. If the journal lacks it, the claim's own time is used.
    fn earlier_start(&self) -> Option<Ms> {
        let details = self.details();
        let has_run = [EntryKind::Attempt, EntryKind::Step].iter().any(|kind| !details.entries.of(*kind).is_empty());
        details.attempts.iter().next_back().map(|attempt| attempt.started_at).or(self.started_at.filter(|_| has_run))
    }

    pub(super) fn start(&mut self, at: Ms) -> Option<Change> {
        let reserving = self.locked_by.as_ref().filter(|holder| holder.is_reserving())?;
        self.locked_by = Some(Holder::running(reserving.worker().into()));
        self.started_at = Some(at);
        Some(Change::Lifecycle(EventType::Leased))
    }

    /// Undoes a claim whose handler was never called. The job keeps its place in the queue.
    pub(super) fn hand_back(&mut self) {
        if self.is_reserved() {
            self.details_mut().unused_reservations += 1;
        }
        self.started_at = self.earlier_start();
        self.keep_progress();
        (self.state, self.locked_by, self.lock_until) = (State::Waiting, None, None);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::job::{IdSource, JobOptions, Json, NewJob};

    #[test]
    fn a_lease_needs_both_its_token_and_its_holder() {
        let opts = JobOptions::parse("{}").unwrap();
        let new = NewJob { queue: "queue".into(), name: "job".into(), data: Json::null(), opts };
        let job = Job { state: State::Active, ..new.into_job(IdSource::seeded(1).at(0)) };
        let leased = |token, holder: Holder| Job { token, locked_by: Some(holder), ..job.clone() };
        let held = leased(1, Holder::running("a".into()));

        assert!(leased(1, Holder::reserving("a")).is_leased_like(&held));
        assert!(!leased(2, Holder::running("a".into())).is_leased_like(&held));
        assert!(!leased(1, Holder::running("b".into())).is_leased_like(&held));
        assert!(!Job { state: State::Waiting, ..held.clone() }.is_leased_like(&held));
    }
}
