//! A round records whatever has happened since the last one and claims for the free slots, for
//! plain jobs in a single call. One round runs at a time, so what arrives during it is the next batch.

use std::collections::HashSet;
use std::sync::Arc;

use super::claim::Claimed;
use super::leases::Work;
use super::record::{Folded, fold, may_write_blind};
use super::slots::Seat;
use super::{AbortReason, State, Worker, WorkerEvent};
use crate::clock::{Ms, doubling};
use crate::engine::Author;
use crate::job::{Edit, Job, Transition};
use crate::store::{Claim, Depth, Lease, Select, Write};
use crate::{Few, Result};

/// A claim takes no more than this, so that one round stays short whatever the concurrency.
const MOST_PER_CLAIM: usize = 5_000;

const BLOCKED_PATIENCE: Ms = 500;
const BLOCKED_RECHECK: Ms = 50;

impl Worker {
    pub(super) fn has_work(&self, state: &State) -> bool {
        state.leases.is_dirty() || self.wanted(state) > 0
    }

    fn is_claiming(state: &State) -> bool {
        state.is_connected && !state.is_paused && !state.is_closing
    }

    fn wanted(&self, state: &State) -> usize {
        if !Self::is_claiming(state) || !state.may_have_work {
            return 0;
        }
        let (slots, size) = (self.options.concurrency.0 as usize, self.options.batch_size());
        // With many slots, one half's handlers run while the store works for the other half.
        let share = slots.div_ceil(2).max(self.engine.store.worthwhile_batch()).min(MOST_PER_CLAIM.div_ceil(size));
        slots.saturating_sub(state.slots.len()).min(share) * size
    }

    pub(super) async fn run_rounds(self: Arc<Self>) {
        let mut failures = 0;
        while let Some((work, wanted)) = self.update(|state| self.next_round(state)) {
            let outcome = self.round(work, wanted).await;
            self.engine.note_round_over(&self.queue);
            let Err(error) = outcome else {
                failures = 0;
                continue;
            };
            failures += 1;
            self.report(&error);
            self.update(|state| {
                state.may_have_work = true;
                state.leases.excuse_notes();
            });
            // Closing cuts a long wait short, and keeps the later ones short.
            let (clock, longest) = (&self.engine.host.clock, if self.closing.is_cancelled() { 200 } else { 2_000 });
            let wait = clock.sleep(self.engine.mint.jitter(doubling(20, longest, failures)));
            if self.closing.is_cancelled() { &self.closed } else { &self.closing }.run_until_cancelled(wait).await;
        }
        self.engine.note_round_over(&self.queue);
    }

    fn next_round(&self, state: &mut State) -> Option<(Work, usize)> {
        // A runner that is not answering could not start a job, and would keep it from workers that can.
        if state.may_have_work && self.runner.blocked_for() >= self.options.max_blocked_time.0.min(BLOCKED_PATIENCE) {
            (state.may_have_work, state.held_back_until) = (false, Some(self.uptime() + BLOCKED_RECHECK));
        }
        state.in_round = self.has_work(state);
        if !state.in_round {
            let is_empty = !state.may_have_work && state.held_back_until.is_none();
            if is_empty && state.leases.is_empty() && std::mem::take(&mut state.owes_drained) {
                self.runner.send(WorkerEvent::Drained);
            }
            return None;
        }
        let wanted = self.wanted(state);
        // Cleared before the claim, so that a wake-up during it is not lost.
        state.may_have_work &= wanted == 0;
        Some((state.leases.take_dirty(), wanted))
    }

    async fn round(&self, mut blind: Work, wanted: usize) -> Result<()> {
        let careful: Work = blind.extract_if(.., |(job, backlog)| !may_write_blind(job, backlog)).collect();
        if !careful.is_empty()
            && let Err(error) = Box::pin(self.write_with_care(careful)).await
        {
            self.update(|state| blind.into_iter().for_each(|(job, backlog)| state.leases.put_back(&job, backlog)));
            return Err(error);
        }
        let (by_rule, lost_claim) = {
            let state = self.state.lock();
            (self.options.claims_by_rule() || state.saw_groups, state.lost_claim)
        };
        let claimed = self.write_and_claim(blind, if by_rule || lost_claim { 0 } else { wanted }).await;
        let claimed = match claimed {
            Ok(_) if wanted > 0 && lost_claim => return Box::pin(self.hand_back_unseen()).await,
            Ok(_) if wanted > 0 && by_rule => Box::pin(self.claim_by_rule(wanted)).await,
            other => other,
        };
        match claimed {
            Ok(claimed) if wanted > 0 => self.start_jobs(claimed).await,
            Ok(_) => {}
            Err(error) => {
                self.state.lock().lost_claim |= wanted > 0;
                return Err(error);
            }
        }
        Ok(())
    }

    async fn write_and_claim(&self, mut work: Work, wanted: usize) -> Result<Claimed> {
        if work.is_empty() && wanted == 0 {
            return Ok(Claimed::default());
        }
        let at = self.engine.at();
        let mut folded: Few<_> =
            work.iter().map(|(job, backlog)| fold(Some(job.clone()), job, &backlog.edits, at)).collect();
        let write = |((job, _), folded): (&(Arc<Job>, _), &Folded)| {
            Some(Write { before: job.clone(), after: folded.transitions.last()?.job.clone() })
        };
        let writes: Vec<_> = work.iter().zip(&folded).filter_map(write).collect();
        let ticket =
            (!writes.is_empty()).then(|| self.engine.in_flight.ticket(writes.iter().map(|write| write.after.position)));
        let (queue, worker, duration) = (self.queue.clone(), self.id.clone(), self.options.lock_duration.0);
        let claim = (wanted > 0).then_some(Claim { queue, worker, limit: wanted, duration });
        let exchanged = match self.engine.store.exchange(writes, claim).await {
            Ok(exchanged) => exchanged,
            Err(error) => {
                self.put_back_unconfirmed(work, &folded);
                return Err(error);
            }
        };

        if !exchanged.stale.is_empty() {
            let stale = HashSet::<_>::from_iter(exchanged.stale);
            let mut jobs = work.iter().map(|(job, _)| job);
            folded.retain(|_| jobs.next().is_some_and(|job| !stale.contains(&job.seq)));
            let refused = work.extract_if(.., |(job, _)| stale.contains(&job.seq));
            self.update(|state| refused.for_each(|(job, backlog)| state.leases.put_back(&job, backlog)));
        }
        if !work.is_empty() {
            let transitions: Few<_> = folded.iter().flat_map(|folded| &folded.transitions).cloned().collect();
            self.settle(work.into_iter().zip(folded), &transitions);
        }
        drop(ticket);
        let has_more = exchanged.has_groups || exchanged.claimed.len() == wanted;
        Ok(Claimed { jobs: exchanged.claimed, has_more, saw_groups: exchanged.has_groups, held_back_for: None })
    }

    async fn write_with_care(&self, work: Work) -> Result<()> {
        match self.record_with_care(&work).await {
            (Ok(committed), folded) => {
                let earlier =
                    folded.iter().filter(|folded| folded.is_recognised).flat_map(|folded| &folded.transitions);
                let transitions: Vec<_> = earlier.chain(&committed.transitions).cloned().collect();
                self.settle(work.into_iter().zip(folded), &transitions);
                Ok(())
            }
            (Err(error), tried) => {
                self.put_back_unconfirmed(work, &tried);
                Err(error)
            }
        }
    }

    async fn start_jobs(&self, Claimed { jobs, has_more, saw_groups, held_back_for }: Claimed) {
        self.engine.in_flight.wait_for(&jobs).await;
        self.engine.announce(&jobs.iter().cloned().map(Transition::leased).collect::<Few<_>>(), Author::Holder);
        self.update(|state| {
            state.may_have_work |= has_more;
            state.saw_groups = saw_groups;
            state.held_back_until = held_back_for.map(|wait| self.uptime() + wait);
            if !Self::is_claiming(state) {
                return jobs.into_iter().for_each(|job| self.hand_back(state, job));
            }
            for batch in jobs.chunks(self.options.batch_size()) {
                let run = state.slots.open(batch);
                batch.iter().enumerate().for_each(|(nth, job)| self.hold(state, job.clone(), Some(Seat { run, nth })));
                state.owes_drained = true;
                self.runner.send(WorkerEvent::Run { run, jobs: batch });
            }
        });
    }

    fn hold(&self, state: &mut State, job: Arc<Job>, seat: Option<Seat>) {
        if let Some(overtaken) = state.leases.add(job, seat) {
            self.stop(state, overtaken, AbortReason::LockLost);
        }
    }

    fn hand_back(&self, state: &mut State, job: Arc<Job>) {
        if !self.closed.is_cancelled() {
            let lease = Lease { seq: job.seq, token: job.token };
            self.hold(state, job, None);
            state.leases.push(lease, Edit::HandBack, None);
        }
    }

    /// Spares the jobs of a claim whose reply was lost from waiting out their leases.
    async fn hand_back_unseen(&self) -> Result<()> {
        let ours = Select::HeldBy { queue: self.queue.clone(), worker: self.id.clone() };
        let jobs = self.engine.select(vec![ours], Depth::Whole).await?;
        self.update(|state| {
            (state.lost_claim, state.may_have_work) = (false, true);
            for job in jobs {
                if !state.leases.has(&job) {
                    self.hand_back(state, job);
                }
            }
        });
        Ok(())
    }
}
