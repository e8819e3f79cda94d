//! A round is a worker's visit to the store. It writes the edits that have been queued since the last round, and claims
//! jobs for the free slots. For plain jobs, both happen in a single store call. Only one round runs at a time, so the
//! edits that arrive during a round are batched into the next round.

use std::collections::HashSet;
use std::sync::Arc;

use futures::future::join;
use tokio::sync::oneshot;

use super::leases::Work;
use super::names::NameIndex;
use super::record::{apply_edits, can_write_without_reading};
use super::{Phase, State, Worker, WorkerEvent};
use crate::clock::{Ms, doubling};
use crate::engine::{ClaimRequest, Claimed, JointClaim};
use crate::job::Holder;
use crate::store::{Claim, Exchanged, Write};
use crate::{Error, Few, Result};

/// The most jobs that one claim asks for, so that a round stays short however high the concurrency is.
const MOST_PER_CLAIM: usize = 5_000;

/// When a round needs several store calls and has at least this many jobs to write, it claims concurrently with the
/// writes rather than after them.
const WORTH_OVERLAPPING: usize = 32;

const BLOCKED_PATIENCE: Ms = 500;
const BLOCKED_RECHECK: Ms = 50;

/// A claim that shares a commit with an insert: how many jobs it asked for, and the channel that brings its result.
type PendingJointClaim = (usize, oneshot::Receiver<Result<Exchanged>>);

impl State {
    pub(super) fn is_claiming(&self) -> bool {
        self.phase == Phase::Running && !self.is_paused
    }

    fn has_work_for_steps(&self) -> bool {
        self.replays.is_any_behind() || self.kept.has_edits_to_write(&self.leases)
    }

    pub(super) fn needs_rule(&self) -> bool {
        self.policy.needs_rule() || self.last_claim.saw_groups
    }
}

impl Worker {
    pub(super) fn has_work(&self, state: &State) -> bool {
        state.linger.is_none() && (state.leases.is_dirty() || state.has_work_for_steps() || self.wanted(state) > 0)
    }

    fn wanted(&self, state: &State) -> usize {
        if state.may_have_work { self.room(state) } else { 0 }
    }

    fn room(&self, state: &State) -> usize {
        if !state.is_claiming() || state.name_index == NameIndex::Building {
            return 0;
        }
        let (slots, size) = (state.concurrency, self.options.batch_size());
        let free = slots.saturating_sub(state.slots.len());
        if free > 0 && self.is_reserving(state) {
            return (slots + self.options.prefetch.0 as usize).saturating_sub(state.slots.len()).min(MOST_PER_CLAIM);
        }
        // A worker with many slots claims for half of them at a time, so that one half's handlers run while the store
        // works for the other half.
        let share =
            if state.takes_several_trips { slots } else { slots.div_ceil(2).max(self.engine.worthwhile_batch()) };
        free.min(share).min(MOST_PER_CLAIM.div_ceil(size)) * size
    }

    /// Builds a claim for up to `limit` jobs. Returns `None` if `limit` is zero.
    fn claim_of(&self, state: &State, limit: usize) -> Option<Claim> {
        (limit > 0).then(|| Claim {
            names: self.names.get().cloned(),
            is_indexed: state.name_index == NameIndex::Ready,
            queue: self.queue.clone(),
            holder: if self.is_reserving(state) {
                Holder::reserving(&self.id)
            } else {
                Holder::running(self.id.clone())
            },
            limit,
            duration: self.options.lock_duration.0,
        })
    }

    /// Whether the runner has stopped answering, as it does when the event loop is blocked. The worker then claims
    /// nothing, because it could not start the jobs and would keep them from workers that can.
    fn is_runner_busy(&self) -> bool {
        self.runner.blocked_for() >= self.options.max_blocked_time.0.min(BLOCKED_PATIENCE)
    }

    /// If the worker is idle, starts a round and returns that round's claim. The caller makes the claim together with
    /// an insert, so that adding a job and claiming it cost one commit.
    pub(super) fn start_joint_round(self: Arc<Self>) -> Option<JointClaim> {
        let mut state = self.state.lock();
        let claim = self.claim_of(&state, self.room(&state))?;
        let is_idle = !state.in_round && state.linger.is_none();
        if !is_idle || state.last_claim.is_lost || state.needs_rule() || self.is_runner_busy() {
            return None;
        }
        (state.in_round, state.takes_several_trips) = (true, false);
        state.leases.start_round();
        drop(state);
        let (reply, replied) = oneshot::channel();
        self.engine.run_in_place(self.guarded(self.clone().run_rounds(Some((claim.limit, replied)))));
        Some((claim, reply))
    }

    pub(super) async fn run_rounds(self: Arc<Self>, mut joint: Option<PendingJointClaim>) {
        let mut failures = 0;
        loop {
            let is_part_of_add = joint.is_some();
            let outcome = if let Some((wanted, replied)) = joint.take() {
                let lost = |_| Err(Error::Unavailable("A claim's answer was lost".into()));
                let began = self.uptime();
                Box::pin(self.take_claimed(replied.await.unwrap_or_else(lost).map(|it| claimed(it, wanted)), began))
                    .await
            } else if let Some((work, claim)) = self.update(|state| self.next_round(state)) {
                self.round(work, claim).await
            } else {
                break;
            };
            self.engine.note_round_over(&self.queue);
            let Err(error) = outcome else {
                failures = 0;
                continue;
            };
            failures += 1;
            // If the claim was part of an add, a failed add already rejects with the error. Should the fault affect the
            // worker too, the worker's next round will fail and report it.
            if !is_part_of_add {
                self.report(&error);
            }
            self.update(|state| {
                (state.may_have_work, state.reserve.claiming) = (true, 0);
                state.leases.stop_awaiting_notes();
            });
            // Back off before the next round. Closing the worker interrupts the wait, and keeps later waits short so
            // that the last results can still be stored in time.
            let (clock, longest) = (self.engine.clock(), if self.closing.is_cancelled() { 200 } else { 2_000 });
            let wait = clock.sleep(self.engine.jitter(doubling(20, longest, failures)));
            if self.closing.is_cancelled() { &self.closed } else { &self.closing }.run_until_cancelled(wait).await;
        }
        self.engine.note_round_over(&self.queue);
    }

    fn next_round(&self, state: &mut State) -> Option<(Work, Option<Claim>)> {
        if state.may_have_work && self.is_runner_busy() {
            (state.may_have_work, state.last_claim.held_back_until) = (false, Some(self.uptime() + BLOCKED_RECHECK));
        }
        state.in_round = self.has_work(state);
        if !state.in_round {
            let is_empty = !state.may_have_work && state.last_claim.held_back_until.is_none();
            if is_empty && state.leases.is_empty() && std::mem::take(&mut state.owes_drained) {
                self.runner.send(WorkerEvent::Drained);
            }
            return None;
        }
        let wanted = self.wanted(state);
        // Cleared before the claim, so that a wake-up during it is not lost.
        state.may_have_work &= wanted == 0;
        let claim = self.claim_of(state, wanted);
        state.reserve.note_claim(if self.is_reserving(state) { 0 } else { wanted });
        Some((state.leases.take_dirty(), claim))
    }

    async fn round(&self, mut direct: Work, claim: Option<Claim>) -> Result<()> {
        let transactional: Work =
            direct.extract_if(.., |(job, pending)| !can_write_without_reading(job, pending)).collect();
        let (began, is_plain) = {
            let mut state = self.state.lock();
            state.takes_several_trips = state.needs_rule() || !transactional.is_empty();
            let is_timed = state.takes_several_trips || self.options.prefetch.0 > 0;
            (
                if is_timed { self.uptime() } else { 0 },
                !state.takes_several_trips && !state.last_claim.is_lost && !state.has_work_for_steps(),
            )
        };
        let wants_jobs = claim.is_some();
        let claimed = match is_plain {
            true => self.write_and_claim(direct, claim).await,
            false => return Box::pin(self.round_in_parts(direct, transactional, claim, began)).await,
        };
        if wants_jobs { self.take_claimed(claimed, began).await } else { claimed.map(drop) }
    }

    async fn round_in_parts(&self, direct: Work, transactional: Work, claim: Option<Claim>, began: Ms) -> Result<()> {
        let (by_rule, lost_claim, may_overlap) = {
            let state = self.state.lock();
            // If the queue has a concurrency limit, or a limit held the last claim back, the claim must come after the
            // writes. Otherwise it would count the jobs that have just ended as still active.
            (
                state.needs_rule(),
                state.last_claim.is_lost,
                !state.last_claim.was_held_back && state.policy.max_active.is_none(),
            )
        };
        let Some(claim) = claim else { return self.write_all(direct, transactional, None).await.map(drop) };
        if lost_claim {
            self.write_all(direct, transactional, None).await?;
            return self.hand_back_unseen().await;
        }
        if may_overlap && direct.len() + transactional.len() >= WORTH_OVERLAPPING {
            let (written, claimed) =
                join(self.write_all(direct, transactional, None), self.claim_alone(claim, by_rule)).await;
            return self.take_claimed(claimed, began).await.and(written.map(drop));
        }
        let claimed = match self.write_all(direct, transactional, Some(claim.clone()).filter(|_| !by_rule)).await {
            Ok(_) if by_rule => self.claim_alone(claim, by_rule).await,
            other => other,
        };
        self.take_claimed(claimed, began).await
    }

    async fn write_all(&self, direct: Work, transactional: Work, claim: Option<Claim>) -> Result<Claimed> {
        if let Err(error) = self.write_in_transactions(transactional).await {
            self.put_back_unconfirmed(direct, &[]);
            return Err(error);
        }
        self.write_and_claim(direct, claim).await
    }

    async fn claim_alone(&self, mut claim: Claim, by_rule: bool) -> Result<Claimed> {
        if !by_rule {
            return self.write_and_claim(Vec::new(), Some(claim)).await;
        }
        if self.lacks_name_index(&self.state.lock()) {
            return Ok(Claimed {
                saw_groups: self.state.lock().last_claim.saw_groups,
                needs_name_index: true,
                ..Claimed::default()
            });
        }
        let request = self.update(|state| {
            // A limit may have been configured since this round was planned as a reservation. A claim by rule cannot
            // reserve jobs, so it asks only for the free slots.
            let step = self.engine.rows_per_step().next_multiple_of(self.options.batch_size());
            let free = state.concurrency.saturating_sub(state.slots.len()) * self.options.batch_size();
            (claim.holder, claim.limit) = (Holder::running(self.id.clone()), claim.limit.min(free).min(step));
            let (vacated, turn) = (std::mem::take(&mut state.vacated), state.last_claim.turn.clone());
            ClaimRequest { claim, policy: state.policy, vacated, turn, was_held_back: state.last_claim.was_held_back }
        });
        let (claimed, passed_over) = self.engine.claim_by_rule(request).await?;
        self.report_swept(&passed_over).await;
        Ok(claimed)
    }

    async fn write_and_claim(&self, mut work: Work, claim: Option<Claim>) -> Result<Claimed> {
        let wanted = claim.as_ref().map_or(0, |claim| claim.limit);
        if work.is_empty() && wanted == 0 {
            return Ok(Claimed::default());
        }
        let at = self.engine.at();
        let mut applied: Few<_> =
            work.iter().map(|(job, pending)| apply_edits(Some(job.clone()), job, &pending.edits, at)).collect();
        let writes: Vec<_> = applied.iter().filter_map(|applied| Write::of(&applied.transitions)).collect();
        let guard = self.engine.hold_readers_of(&writes);
        let mut exchanged = match self.engine.exchange(writes, claim).await {
            Ok(exchanged) => exchanged,
            Err(error) => {
                self.put_back_unconfirmed(work, &applied);
                return Err(error);
            }
        };

        if !exchanged.stale.is_empty() {
            let stale = HashSet::<_>::from_iter(exchanged.stale.drain(..));
            let mut jobs = work.iter().map(|(job, _)| job);
            applied.retain(|_| jobs.next().is_some_and(|job| !stale.contains(&job.seq)));
            let refused = work.extract_if(.., |(job, _)| stale.contains(&job.seq));
            self.update(|state| refused.for_each(|(job, pending)| state.leases.put_back(&job, pending)));
        }
        if !work.is_empty() {
            let transitions: Few<_> = applied.iter().flat_map(|applied| &applied.transitions).cloned().collect();
            self.settle(work.into_iter().zip(applied), &transitions);
        }
        drop(guard);
        Ok(claimed(exchanged, wanted))
    }

    async fn write_in_transactions(&self, mut work: Work) -> Result<()> {
        while !work.is_empty() {
            let rest = work.split_off(work.len().min(self.engine.rows_per_step()));
            if let Err(error) = self.record_and_settle(std::mem::replace(&mut work, rest)).await {
                self.put_back_unconfirmed(work, &[]);
                return Err(error);
            }
        }
        self.edit_suspended_jobs().await?;
        if self.state.lock().replays.is_any_behind() { self.read_for_replays().await } else { Ok(()) }
    }

    async fn record_and_settle(&self, work: Work) -> Result<()> {
        match self.record_in_transaction(&work).await {
            (Ok(committed), applied) => {
                let earlier =
                    applied.iter().filter(|applied| applied.is_recognised).flat_map(|applied| &applied.transitions);
                let transitions: Vec<_> = earlier.chain(&committed.transitions).cloned().collect();
                self.settle(work.into_iter().zip(applied), &transitions);
                Ok(())
            }
            (Err(error), tried) => {
                self.put_back_unconfirmed(work, &tried);
                Err(error)
            }
        }
    }
}

fn claimed(Exchanged { claimed, has_groups, has_other_names, .. }: Exchanged, wanted: usize) -> Claimed {
    Claimed {
        has_more: has_groups || claimed.len() == wanted,
        jobs: claimed,
        saw_groups: has_groups,
        needs_name_index: has_other_names,
        ..Claimed::default()
    }
}
