//! Handles the store's reply to a round's writes: updates the leases, emits events, and answers or aborts handlers.

use std::sync::Arc;

use super::leases::{PendingEdits, Work};
use super::record::AppliedEdits;
use super::runner::SlotRef;
use super::{AbortReason, State, Worker, WorkerEvent};
use crate::engine::Author;
use crate::job::{Change, Edit, EventType, Job, Transition, WorkerEdit};

impl Worker {
    pub(super) fn put_back_unconfirmed(&self, work: Work, tried: &[AppliedEdits]) {
        self.update(|state| {
            for (nth, (job, mut pending)) in work.into_iter().enumerate() {
                pending.unconfirmed = tried.get(nth).and_then(AppliedEdits::attempted).or(pending.unconfirmed);
                state.leases.put_back(&job, pending);
            }
        });
    }

    /// Acts on the edits that were committed. Listeners and observers are told first, and only then are the handlers
    /// that await those edits answered.
    pub(super) fn settle(
        &self,
        done: impl Iterator<Item = ((Arc<Job>, PendingEdits), AppliedEdits)>,
        transitions: &[Transition],
    ) {
        let mut answers = Vec::new();
        self.update(|state| {
            for ((held, mut pending), applied) in done {
                for transition in &applied.transitions {
                    state.tally.count(transition);
                    self.runner.send(WorkerEvent::Changed(transition));
                }
                if pending.edits[..applied.edits].iter().any(|edit| matches!(edit, Edit::Worker(WorkerEdit::Fail(_)))) {
                    self.runner.send(WorkerEvent::FailureSettled(held.seq));
                }
                for (nth, reply) in pending.replies.extract_if(.., |(nth, _)| *nth < applied.edits) {
                    let refusal = applied.refused.binary_search_by_key(&nth, |(nth, _)| *nth).ok();
                    let job = || Ok(applied.job.clone().unwrap_or_else(|| held.clone()));
                    answers.push((reply, refusal.map_or_else(job, |found| Err(applied.refused[found].1.clone()))));
                }
                if applied.edits < pending.edits.len() {
                    pending.edits.drain(..applied.edits);
                    pending.replies.iter_mut().for_each(|(nth, _)| *nth -= applied.edits);
                    state.leases.put_back(&held, PendingEdits { unconfirmed: None, ..pending });
                }
                self.follow_row(state, &held, applied);
            }
        });
        self.engine.announce(transitions, Author::Holder);
        answers.into_iter().for_each(|(reply, answer)| drop(reply.send(answer)));
    }

    /// Keeps or drops the lease according to the stored row, and aborts the handler if its job was cancelled or its
    /// lease was lost.
    fn follow_row(&self, state: &mut State, held: &Job, applied: AppliedEdits) {
        let is_cancelled = applied.job.as_ref().is_some_and(|job| job.is_being_cancelled());
        let cancelled_unseen =
            applied.job.clone().filter(|job| is_cancelled && held.is_reserved() && job.state.is_finished());
        if applied.job.as_ref().is_none_or(|job| job.token < held.token) {
            state.leases.note_token_lost(held);
        }
        let leased = applied.job.filter(|job| job.is_leased_like(held));
        let (slot_ref, is_lost) = match &leased {
            Some(job) => (state.leases.refresh(job.clone()), false),
            None => {
                state.vacated.extend(held.group().filter(|_| state.policy.group.is_some()).cloned());
                (state.leases.remove(held.seq), applied.transitions.is_empty() || applied.is_given_up)
            }
        };
        // The job was cancelled while the store still showed it as reserved, so the cancel ended it as a job that had
        // not started. This worker's listeners have already seen the job start, so they need an event for its end.
        if let Some(job) = cancelled_unseen.filter(|_| slot_ref.is_some() && is_lost) {
            let change = Change::Lifecycle(EventType::Archived);
            self.runner.send(WorkerEvent::Changed(&Transition { before: None, job, change, entries: Vec::new() }));
        }
        if let Some(slot_ref) = slot_ref.filter(|_| is_cancelled || is_lost) {
            self.stop(state, slot_ref, if is_cancelled { AbortReason::Cancelled } else { AbortReason::LockLost });
        }
        self.follow_with_replay(state, held.seq, leased.as_deref());
    }

    pub(super) fn stop(&self, state: &mut State, slot_ref: SlotRef, reason: AbortReason) {
        let deadline = self.uptime() + self.options.cancel_timeout.0;
        state.slots.stop(slot_ref, reason, deadline, &mut state.leases, &*self.runner);
    }
}
