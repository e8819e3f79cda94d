//! A round records whatever has happened since the last one and claims for the free slots, for
//! plain jobs in a single call. One round runs at a time, so what arrives during it is the next batch.

use std::collections::HashSet;
use std::sync::Arc;

use tokio::sync::oneshot;

use super::leases::Work;
use super::record::{fold, may_write_blind};
use super::runner::Seat;
use super::{AbortReason, State, Worker, WorkerEvent};
use crate::clock::{Ms, doubling};
use crate::engine::{Author, ClaimRequest, Claimed, JointClaim};
use crate::job::{Edit, Job, Thrown, Transition, claim};
use crate::store::{Claim, Depth, Exchanged, Lease, Select, Write};
use crate::{Error, Few, Result};

/// A claim takes no more than this, so that one round stays short whatever the concurrency.
const MOST_PER_CLAIM: usize = 5_000;

const BLOCKED_PATIENCE: Ms = 500;
const BLOCKED_RECHECK: Ms = 50;

/// How many jobs a claim that was left to an insert asked for, and its answer.
type Joint = (usize, oneshot::Receiver<Result<Exchanged>>);

impl Worker {
    pub(super) fn has_work(&self, state: &State) -> bool {
        state.leases.is_dirty() || state.replays.is_any_behind() || self.wanted(state) > 0
    }

    fn is_claiming(state: &State) -> bool {
        state.is_connected && !state.is_paused && !state.is_closing
    }

    fn wanted(&self, state: &State) -> usize {
        if state.may_have_work { self.room(state) } else { 0 }
    }

    fn room(&self, state: &State) -> usize {
        if !Self::is_claiming(state) {
            return 0;
        }
        let (slots, size) = (state.concurrency, self.options.batch_size());
        // With many slots, one half's handlers run while the store works for the other half.
        let share = slots.div_ceil(2).max(self.engine.store.worthwhile_batch()).min(MOST_PER_CLAIM.div_ceil(size));
        slots.saturating_sub(state.slots.len()).min(share) * size
    }

    fn claim_of(&self, limit: usize) -> Claim {
        Claim {
            names: self.names.get().cloned(),
            queue: self.queue.clone(),
            worker: self.id.clone(),
            limit,
            duration: self.options.lock_duration.0,
        }
    }

    fn needs_rule(&self, state: &State) -> bool {
        state.policy.needs_rule() || state.saw_groups
    }

    /// A runner that is not answering could not start a job, and would keep it from workers that can.
    fn is_runner_busy(&self) -> bool {
        self.runner.blocked_for() >= self.options.max_blocked_time.0.min(BLOCKED_PATIENCE)
    }

    /// If the worker is idle, starts a round whose claim the caller makes.
    pub(super) fn start_joint_round(self: Arc<Self>) -> Option<JointClaim> {
        let mut state = self.state.lock();
        let wanted = self.room(&state);
        if wanted == 0 || state.in_round || state.lost_claim || self.needs_rule(&state) || self.is_runner_busy() {
            return None;
        }
        state.in_round = true;
        state.leases.start_round();
        drop(state);
        let (reply, replied) = oneshot::channel();
        self.engine.run_in_place(self.guarded(self.clone().run_rounds(Some((wanted, replied)))));
        Some((self.claim_of(wanted), reply))
    }

    pub(super) async fn run_rounds(self: Arc<Self>, mut joint: Option<Joint>) {
        let mut failures = 0;
        loop {
            let outcome = if let Some((wanted, replied)) = joint.take() {
                let lost = |_| Err(Error::Unavailable("A claim's answer was lost".into()));
                self.take_claimed(replied.await.unwrap_or_else(lost).map(|it| claimed(it, wanted))).await
            } else if let Some((work, wanted)) = self.update(|state| self.next_round(state)) {
                self.round(work, wanted).await
            } else {
                break;
            };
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
            let wait = clock.sleep(self.engine.ids.jitter(doubling(20, longest, failures)));
            if self.closing.is_cancelled() { &self.closed } else { &self.closing }.run_until_cancelled(wait).await;
        }
        self.engine.note_round_over(&self.queue);
    }

    fn next_round(&self, state: &mut State) -> Option<(Work, usize)> {
        if state.may_have_work && self.is_runner_busy() {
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
        if (!careful.is_empty() || self.state.lock().replays.is_any_behind())
            && let Err(error) = Box::pin(self.write_with_care(careful)).await
        {
            self.update(|state| blind.into_iter().for_each(|(job, backlog)| state.leases.put_back(&job, backlog)));
            return Err(error);
        }
        let (by_rule, lost_claim) = {
            let state = self.state.lock();
            (self.needs_rule(&state), state.lost_claim)
        };
        let claimed = self.write_and_claim(blind, if by_rule || lost_claim { 0 } else { wanted }).await;
        let claimed = match claimed {
            Ok(_) if wanted > 0 && lost_claim => return Box::pin(self.hand_back_unseen()).await,
            Ok(_) if wanted > 0 && by_rule => Box::pin(self.claim_by_rule(wanted)).await,
            other => other,
        };
        if wanted == 0 { claimed.map(drop) } else { self.take_claimed(claimed).await }
    }

    async fn claim_by_rule(&self, wanted: usize) -> Result<Claimed> {
        let (policy, vacated) = self.update(|state| (state.policy, std::mem::take(&mut state.vacated)));
        let request = ClaimRequest { claim: self.claim_of(wanted), policy, vacated };
        let (claimed, passed_over) = self.engine.claim_by_rule(request).await?;
        self.report_swept(&passed_over).await;
        Ok(claimed)
    }

    async fn take_claimed(&self, claimed: Result<Claimed>) -> Result<()> {
        let taken = async {
            let mut claimed = claimed?;
            if !claimed.jobs.iter().all(|job| job.has_history_attached()) {
                claimed.jobs = Box::pin(self.engine.with_history(claimed.jobs)).await?;
            }
            self.start_jobs(claimed).await;
            Ok(())
        };
        taken.await.inspect_err(|_| self.state.lock().lost_claim = true)
    }

    async fn write_and_claim(&self, mut work: Work, wanted: usize) -> Result<Claimed> {
        if work.is_empty() && wanted == 0 {
            return Ok(Claimed::default());
        }
        let at = self.engine.at();
        let mut folded: Few<_> =
            work.iter().map(|(job, backlog)| fold(Some(job.clone()), job, &backlog.edits, at)).collect();
        let writes: Vec<_> = folded.iter().filter_map(|folded| Write::of(&folded.transitions)).collect();
        let ticket =
            (!writes.is_empty()).then(|| self.engine.in_flight.ticket(writes.iter().map(|write| write.after.position)));
        let claim = (wanted > 0).then(|| self.claim_of(wanted));
        let mut exchanged = match self.engine.store.exchange(writes, claim).await {
            Ok(exchanged) => exchanged,
            Err(error) => {
                self.put_back_unconfirmed(work, &folded);
                return Err(error);
            }
        };

        if !exchanged.stale.is_empty() {
            let stale = HashSet::<_>::from_iter(exchanged.stale.drain(..));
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
        Ok(claimed(exchanged, wanted))
    }

    async fn write_with_care(&self, work: Work) -> Result<()> {
        if !work.is_empty() {
            self.record_and_settle(work).await?;
        }
        if self.state.lock().replays.is_any_behind() { self.read_for_replays().await } else { Ok(()) }
    }

    async fn record_and_settle(&self, work: Work) -> Result<()> {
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

    async fn start_jobs(&self, Claimed { mut jobs, has_more, saw_groups, held_back_for }: Claimed) {
        self.engine.in_flight.wait_for(&jobs).await;
        self.engine.announce(&jobs.iter().cloned().map(Transition::leased).collect::<Few<_>>(), Author::Holder);
        self.update(|state| {
            state.may_have_work |= has_more;
            state.saw_groups = saw_groups;
            state.held_back_until = held_back_for.map(|wait| self.uptime() + wait);
            if !Self::is_claiming(state) {
                return jobs.into_iter().for_each(|job| self.end_unstarted(state, job, Edit::HandBack));
            }
            for job in jobs.extract_if(.., |job| job.damage().is_some()) {
                let message = job.damage().map(ToString::to_string).unwrap_or_default();
                self.report_damage(&job);
                self.end_unstarted(state, job, Edit::Fail(Thrown { message, stack: None, unrecoverable: true }));
            }
            match state.policy.batches_by_name {
                Some(size) => claim::batches_by_name(jobs, size).iter().for_each(|batch| self.start_run(state, batch)),
                None => jobs.chunks(self.options.batch_size()).for_each(|batch| self.start_run(state, batch)),
            }
        });
    }

    fn start_run(&self, state: &mut State, jobs: &[Arc<Job>]) {
        let run = state.slots.open(jobs);
        for (nth, job) in jobs.iter().enumerate() {
            self.hold(state, job.clone(), Some(Seat { run, nth }));
            if let Some(withdrawal) = job.withdrawal_at_start() {
                state.leases.push(Lease { seq: job.seq, token: job.token }, withdrawal, None);
            }
        }
        state.owes_drained = true;
        self.runner.send(WorkerEvent::Run { run, jobs });
    }

    fn hold(&self, state: &mut State, job: Arc<Job>, seat: Option<Seat>) {
        if let Some(overtaken) = state.leases.add(job, seat) {
            self.stop(state, overtaken, AbortReason::LockLost);
        }
    }

    fn end_unstarted(&self, state: &mut State, job: Arc<Job>, edit: Edit) {
        if !self.closed.is_cancelled() {
            let lease = Lease { seq: job.seq, token: job.token };
            self.hold(state, job, None);
            state.leases.push(lease, edit, None);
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
                    self.end_unstarted(state, job, Edit::HandBack);
                }
            }
        });
        Ok(())
    }
}

fn claimed(Exchanged { claimed, has_groups, .. }: Exchanged, wanted: usize) -> Claimed {
    Claimed {
        has_more: has_groups || claimed.len() == wanted,
        jobs: claimed,
        saw_groups: has_groups,
        held_back_for: None,
    }
}
