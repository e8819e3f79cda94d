//! Handles the jobs that a claim returns: starts them, reserves them, or hands them back to the queue.

use std::sync::Arc;

use super::runner::SlotRef;
use super::{AbortReason, State, Worker, WorkerEvent};
use crate::clock::Ms;
use crate::engine::{Author, Claimed};
use crate::job::{Edit, Holder, Job, Thrown, Transition, WorkerEdit, claim};
use crate::store::{Depth, Lease, Select};
use crate::{Few, Result};

/// After a round that reserved jobs or took several trips, the worker lingers for that round's duration divided by
/// this, and for at most [`LONGEST_LINGER`].
const LINGER_DIVISOR: Ms = 4;
const LONGEST_LINGER: Ms = 20;

/// A short delay before the next round. It gives the jobs that have just started a chance to end, so that the results
/// of quick jobs are written in one batch.
#[derive(Clone, Copy)]
pub struct Linger {
    /// The uptime at which the delay ends.
    pub until: Ms,
    /// The number of slots that were busy before the jobs started. The delay ends early once no more than this many are
    /// busy.
    pub slots: usize,
}

impl Worker {
    /// Starts the jobs of a claim. `began` is the uptime at which the round began. It is used only by a round that
    /// reserves jobs or takes several trips, so other rounds may pass 0.
    pub(super) async fn take_claimed(&self, claimed: Result<Claimed>, began: Ms) -> Result<()> {
        let taken = async {
            let mut claimed = claimed?;
            if claimed.needs_name_index {
                self.start_name_index();
            }
            if !claimed.jobs.iter().all(|job| job.has_journal_attached()) {
                claimed.jobs = Box::pin(self.engine.with_journal(claimed.jobs)).await?;
            }
            self.engine.wait_for_announcement(&claimed.jobs).await;
            self.start_jobs(claimed, began);
            Ok(())
        };
        taken.await.inspect_err(|_| self.state.lock().last_claim.is_lost = true)
    }

    fn start_jobs(
        &self,
        Claimed { mut jobs, has_more, saw_groups, held_back_for, is_held_back, turn, .. }: Claimed,
        began: Ms,
    ) {
        let are_reserved = jobs.first().is_some_and(|job| job.is_reserved());
        match &jobs[..] {
            [only] if are_reserved => self.engine.note_taken(only),
            _ if are_reserved => {}
            _ => {
                self.engine.announce(&jobs.iter().cloned().map(Transition::leased).collect::<Few<_>>(), Author::Holder)
            }
        }
        self.update(|state| {
            state.may_have_work |= has_more;
            state.last_claim.saw_groups = saw_groups;
            state.last_claim.held_back_until = held_back_for.map(|wait| self.uptime() + wait);
            state.last_claim.was_held_back = is_held_back;
            (state.last_claim.turn, state.reserve.claiming) = (turn, 0);
            if !state.is_claiming() {
                return jobs.into_iter().for_each(|job| self.end_unstarted(state, job, WorkerEdit::HandBack.into()));
            }
            if (are_reserved || (jobs.len() > 1 && state.takes_several_trips)) && !self.engine.clock().is_manual() {
                let (now, slots) = (self.uptime(), state.slots.len());
                // Reserved jobs always get at least 1 ms, so that a quick job's start and end are stored in one write.
                let pause =
                    ((now - began + LINGER_DIVISOR - 1) / LINGER_DIVISOR).min(LONGEST_LINGER).max(are_reserved.into());
                // Uptime is rounded down to whole milliseconds, so one is added to give the full pause.
                state.linger = (pause > 0).then_some(Linger { until: now + pause + 1, slots });
            }
            // A store that has lost a claim, for example in a failover, gives the same token out again. The earlier
            // run's edits would then be accepted as the new run's, so the job is handed back, and its next claim gets a
            // higher token.
            let is_repeat = |job: &mut Arc<Job>| state.leases.has_had_token(job) || state.kept.has_had_token(job);
            for job in Vec::from_iter(jobs.extract_if(.., is_repeat)) {
                self.end_unstarted(state, job, WorkerEdit::HandBack.into());
            }
            for job in jobs.extract_if(.., |job| job.damage().is_some()) {
                let message = job.damage().map(ToString::to_string).unwrap_or_default();
                self.report_damage(&job);
                let lease = Lease::of(&job);
                self.end_unstarted(state, job, WorkerEdit::Start(self.engine.now()).into());
                state.leases.push(lease, WorkerEdit::Fail(Thrown::unrecoverable(message)).into(), None);
            }
            for job in jobs.extract_if(.., |job| job.deferred_failure().is_some()) {
                let lease = Lease::of(&job);
                self.end_unstarted(state, job, WorkerEdit::Start(self.engine.now()).into());
                state.leases.push(lease, WorkerEdit::FailAsDeferred.into(), None);
            }
            self.note_claimed(&mut state.reserve, began);
            if are_reserved {
                return self.reserve(state, jobs);
            }
            let batches_by_name = state.policy.batches_by_name;
            let mut start = |batch: &[Arc<Job>]| {
                batch.iter().for_each(|job| self.hold(state, job.clone()));
                self.start_run(state, batch);
            };
            match batches_by_name {
                Some(size) => claim::batches_by_name(jobs, size).iter().for_each(|batch| start(batch)),
                None => jobs.chunks(self.options.batch_size()).for_each(start),
            }
        });
    }

    /// Takes a slot for the jobs, and asks the runner to call the handler. The jobs must already be in `state.leases`.
    pub(super) fn start_run(&self, state: &mut State, jobs: &[Arc<Job>]) {
        let run = state.slots.open(jobs);
        for (nth, job) in jobs.iter().enumerate() {
            state.leases.set_slot_ref(job.seq, SlotRef { run, nth });
            if let Some(withdrawal) = job.withdrawal_at_start() {
                state.leases.push(Lease::of(job), withdrawal, None);
            }
        }
        state.owes_drained = true;
        self.runner.send(WorkerEvent::Run { run, jobs });
    }

    pub(super) fn hold(&self, state: &mut State, job: Arc<Job>) {
        if let Some(overtaken) = state.leases.add(job) {
            self.stop(state, overtaken, AbortReason::LockLost);
        }
    }

    fn end_unstarted(&self, state: &mut State, job: Arc<Job>, edit: Edit) {
        if !self.closed.is_cancelled() {
            let lease = Lease::of(&job);
            self.hold(state, job);
            state.leases.push(lease, edit, None);
        }
    }

    /// Finds the jobs that a claim leased to this worker although its reply was lost, and hands them back. Otherwise
    /// those jobs would not run until their leases had expired.
    pub(super) async fn hand_back_unseen(&self) -> Result<()> {
        let names = [Holder::running(self.id.clone())]
            .into_iter()
            .chain((self.options.prefetch.0 > 0).then(|| Holder::reserving(&self.id)));
        let ours = names.map(|holder| Select::HeldBy { queue: self.queue.clone(), holder });
        let jobs = self.engine.select(ours.collect(), Depth::Whole).await?;
        self.update(|state| {
            (state.last_claim.is_lost, state.may_have_work, state.reserve.claiming) = (false, true, 0);
            for job in jobs {
                if !state.leases.has(&job) {
                    self.end_unstarted(state, job, WorkerEdit::HandBack.into());
                }
            }
        });
        Ok(())
    }
}
