//! The jobs that a worker with `prefetch` has reserved: claimed before it has a free slot for them.
//!
//! A reserved job starts without a store call only while its claim is *fresh*, because a cancel, a pause or a more
//! urgent job may arrive at any time. After that, when a slot becomes free, the job is handed back and the same round
//! makes an ordinary claim.

use std::collections::VecDeque;
use std::sync::Arc;

use super::{State, Worker};
use crate::clock::Ms;
use crate::job::{Edit, Job, WorkerEdit};
use crate::store::Lease;

/// A claim stays fresh for this many times its own duration, and for at least [`LEAST_FRESH`]. Jobs that run for longer
/// than that gain little from saving a trip to the store.
const FRESH_FOR_TRIPS: Ms = 4;
const LEAST_FRESH: Ms = 5;

/// Prefetched jobs that have not started within `lockDuration` divided by this are released to other workers, so that
/// they are not stuck behind a slow job.
const KEEP_DIVISOR: Ms = 30;

#[derive(Default)]
pub struct Reserve {
    /// The leases of the reserved jobs, in claim order. Some of the leases may have been lost since.
    leases: VecDeque<Lease>,
    /// The uptime until which the claim is fresh. `kept_until` is an uptime too.
    fresh_until: Ms,
    kept_until: Ms,
    /// Prefetching is switched off, because the last reserved jobs were released unstarted. It is switched on again
    /// when a job ends while the latest claim is still fresh.
    is_prefetch_off: bool,
    /// How many reserved jobs were handed back although a slot was free for them. The next claim fills those slots
    /// without reserving.
    returned: usize,
    /// The number of free slots that the claim in flight will fill. Reserved jobs must not take those slots.
    pub claiming: usize,
}

impl Reserve {
    pub fn len(&self) -> usize {
        self.leases.len()
    }

    pub fn deadline(&self) -> Option<Ms> {
        (!self.leases.is_empty()).then_some(self.kept_until)
    }

    /// Notes that a claim is about to be made for this many free slots. The number is 0 for a claim that reserves.
    pub fn note_claim(&mut self, slots: usize) {
        (self.returned, self.claiming) = (0, slots);
    }

    /// Ends the claim's freshness, because a poll or a signal may have brought a change that affects the reserved jobs.
    pub fn doubt(&mut self) {
        self.fresh_until = Ms::MIN;
    }
}

impl Worker {
    /// Whether the next claim reserves its jobs. The reserve is refilled only once it is empty, so that claims are few
    /// and large.
    pub(super) fn is_reserving(&self, state: &State) -> bool {
        let Reserve { leases, returned, is_prefetch_off, .. } = &state.reserve;
        self.options.prefetch.0 > 0 && leases.len() + returned == 0 && !is_prefetch_off && !state.needs_rule()
    }

    pub(super) fn note_claimed(&self, reserve: &mut Reserve, began: Ms) {
        if self.options.prefetch.0 > 0 && reserve.leases.is_empty() {
            let now = self.uptime();
            reserve.fresh_until = now + ((now - began) * FRESH_FOR_TRIPS).max(LEAST_FRESH);
            reserve.kept_until = reserve.fresh_until.max(now + self.options.lock_duration.0 / KEEP_DIVISOR);
        }
    }

    pub(super) fn note_run_ended(&self, reserve: &mut Reserve) {
        reserve.is_prefetch_off = reserve.is_prefetch_off && self.uptime() >= reserve.fresh_until;
    }

    pub(super) fn reserve(&self, state: &mut State, jobs: Vec<Arc<Job>>) {
        for job in jobs {
            state.reserve.leases.push_back(Lease::of(&job));
            self.hold(state, job);
        }
    }

    /// Starts a reserved job in each free slot, or hands the job back if it is no longer safe to start unchecked. All
    /// reserved jobs are handed back if they have waited too long, if the worker is paused or closing, or if its claims
    /// now need a rule.
    pub(super) fn use_reserve(&self, state: &mut State) {
        let now = self.uptime();
        state.reserve.is_prefetch_off = now >= state.reserve.kept_until;
        let is_over = state.reserve.is_prefetch_off || !state.is_claiming() || state.needs_rule();
        while (is_over || state.slots.len() + state.reserve.returned + state.reserve.claiming < state.concurrency)
            && let Some(lease) = state.reserve.leases.pop_front()
        {
            let Some(job) = state.leases.job(lease).cloned() else { continue };
            let is_fresh = now < state.reserve.fresh_until && state.reserve.returned == 0;
            let is_sure = is_fresh && !is_over && !job.details().lost_reservation && !state.leases.is_in_doubt(lease);
            let at = self.engine.at();
            match is_sure.then(|| Edit::Worker(WorkerEdit::Start(at.now)).apply(&job, at)) {
                Some(Ok(Some(started))) => {
                    state.leases.push(lease, WorkerEdit::Start(at.now).into(), None);
                    self.start_run(state, &[started.job]);
                }
                _ => {
                    state.leases.push(lease, WorkerEdit::HandBack.into(), None);
                    state.reserve.returned += usize::from(!is_over);
                    state.may_have_work = true;
                }
            }
        }
    }
}
