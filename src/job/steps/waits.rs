//! Ends the waits whose time, message or child outcome has come, and suspends a run that has only waits left.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use super::inbox::{DeliveryNotice, Message};
use super::protocol::Handle;
use super::replay::{Mode, Step};
use super::suspension::MAX_MESSAGE_NAMES;
use super::{Answer, Recording, Replay, StepKind, StepRecord, StepState, Suspend, Suspension};
use crate::clock::Ms;
use crate::job::{Moment, Text, WorkerEdit};

/// The open waits, indexed so that ending one costs the same however many there are.
#[derive(Default)]
pub(super) struct Waits {
    all: BTreeSet<Handle>,
    by_time: BTreeSet<(Ms, Handle)>,
    /// The `waitFor` steps by message name. They are sorted by step index, because a replay may open them in a
    /// different order from the order in which they first began.
    by_message: BTreeMap<Text, BTreeSet<(u32, Handle)>>,
    by_call: HashMap<i64, Handle>,
    by_throttle: HashMap<i64, Handle>,
    /// The last record that asks a throttle, until it is committed. The job is not suspended meanwhile, since it may pass.
    pub last_unanswered: Option<i64>,
    backoffs: usize,
    /// The send time, order and name of each message that a wait may be able to take. Stale items are dropped when they
    /// reach the front.
    deliverable: BTreeSet<(Ms, i64, Text)>,
    /// The waits that have lost a native race. They take no message and wake nothing.
    lost: BTreeSet<Handle>,
    /// The lost waits that count again for now, because the handler has nothing else that it could be waiting for.
    revived: Vec<Handle>,
    /// A wait that has just been given a message although the handler had already continued without it, with the wait's
    /// record and scope. If the handler does nothing with the message, the wait moves to `unused_messages`.
    unconfirmed_message: Option<(Handle, StepRecord, Handle)>,
    /// For each wait whose message the handler did nothing with, the wait's scope and message name.
    unused_messages: HashMap<Handle, (Handle, Text)>,
    /// The handler is idle and has had every outcome, so only a timer or a delivery can give it more to do.
    pub is_resting: bool,
    /// How many [`Answer::Wait`] timers have run out without the handler making progress.
    pub wait_timeouts: u64,
}

impl Waits {
    pub fn count_lost(&self) -> usize {
        self.lost.len()
    }

    pub fn forget_lost(&mut self, handle: Handle) {
        self.lost.remove(&handle);
    }
}

impl Replay {
    pub(super) fn start_waiting(&mut self, handle: Handle, now: Ms) {
        let Some(step) = self.steps.get(&handle).filter(|step| !self.has_lost_race(step.scope)) else { return };
        if step.has_lost {
            self.waits.lost.insert(handle);
            return;
        }
        let (record, waits) = (&step.record, &mut self.waits);
        let mut event = None;
        match (record.kind, &record.call) {
            (StepKind::WaitFor, _) => {
                _ = waits.by_message.entry(record.name.clone()).or_default().insert((record.index, handle))
            }
            (StepKind::Call, Some(call)) => {
                waits.by_call.insert(call.number, handle);
                event = self.inbox.outcome_for(call, self.epoch).map(|ended| ended.at);
            }
            (StepKind::Throttle, Some(call)) => {
                waits.by_throttle.insert(call.number, handle);
                event = self.inbox.throttle_answers.get(&call.number).map(|(at, _)| *at);
            }
            (kind, _) => {
                waits.backoffs += usize::from(kind != StepKind::Sleep);
                event = self.inbox.promotion.filter(|(_, before)| record.since < *before).map(|(at, _)| at);
            }
        }
        let due_at = event.map(|at| at.min(now)).into_iter().chain(record.until).min();
        let name = (record.kind == StepKind::WaitFor).then(|| record.name.clone());
        waits.all.insert(handle);
        waits.by_time.extend(due_at.map(|at| (at, handle)));
        self.steps.entry(handle).and_modify(|step| step.due_at = due_at);
        name.inspect(|name| self.offer_message(name));
    }

    /// Removes a step from the open waits, and returns whether the step was waiting.
    pub(super) fn stop_waiting(&mut self, handle: Handle) -> bool {
        let waits = &mut self.waits;
        let Some(Step { record, due_at, .. }) = self.steps.get_mut(&handle).filter(|_| waits.all.remove(&handle))
        else {
            return false;
        };
        due_at.take().map(|at| waits.by_time.remove(&(at, handle)));
        match (record.kind, &record.call) {
            (StepKind::WaitFor, _) => {
                let others = waits.by_message.entry(record.name.clone()).or_default();
                others.remove(&(record.index, handle));
                if others.is_empty() {
                    waits.by_message.remove(&record.name);
                }
            }
            (StepKind::Call, Some(call)) => _ = waits.by_call.remove(&call.number),
            (StepKind::Throttle, Some(call)) => _ = waits.by_throttle.remove(&call.number),
            (kind, _) => waits.backoffs -= usize::from(kind != StepKind::Sleep),
        }
        true
    }

    fn offer_message(&mut self, name: &Text) {
        if let Some(message) = self.inbox.oldest(name).filter(|_| self.waits.by_message.contains_key(name)) {
            self.waits.deliverable.insert((message.at, message.order, name.clone()));
        }
    }

    pub(super) fn apply_delivery(&mut self, news: DeliveryNotice, now: Ms) {
        let affected = match news {
            DeliveryNotice::Message(name) => return self.offer_message(&name),
            DeliveryNotice::Outcome(call) => {
                Vec::from_iter(self.waits.by_call.get(&call).or(self.waits.by_throttle.get(&call)).copied())
            }
            DeliveryNotice::Promotion => Vec::from_iter(self.waits.all.iter().copied()),
        };
        for handle in affected {
            self.stop_waiting(handle);
            self.start_waiting(handle, now);
        }
    }

    pub(super) fn set_lost(&mut self, handle: Handle, has_lost: bool, now: Ms) {
        let Some(step) = self.steps.get_mut(&handle) else { return };
        step.has_lost = has_lost;
        if !has_lost {
            self.waits.revived.retain(|revived| *revived != handle);
        }
        if self.stop_waiting(handle) || self.waits.lost.remove(&handle) {
            self.start_waiting(handle, now);
        }
    }

    /// Makes the lost waits count again. The runner cannot see an `await` that began before a wait lost its race. A
    /// handler that has had nothing else open for a long time is probably in such an `await`, and would otherwise hang.
    pub(super) fn revive_lost_waits(&mut self, now: Ms) {
        let lost = Vec::from_iter(self.waits.lost.iter().copied());
        lost.iter().for_each(|handle| self.set_lost(*handle, false, now));
        self.waits.revived = lost;
    }

    /// The handler has opened a step or ended a scope.
    pub(super) fn note_handler_went_on(&mut self, now: Ms) {
        self.waits.unconfirmed_message = None;
        for handle in std::mem::take(&mut self.waits.revived) {
            self.set_lost(handle, true, now);
        }
    }

    pub(super) fn note_message_given(&mut self, handle: Handle, Step { record, scope, opened_in, has_lost, .. }: Step) {
        let has_lost = has_lost || self.waits.revived.contains(&handle);
        let went_on = has_lost || self.scopes.get(&scope).is_some_and(|scope| scope.last_opened_in > opened_in);
        if went_on && !self.recorded.is_unchecked {
            self.waits.unconfirmed_message = Some((handle, record, scope));
        }
    }

    /// The handler is idle, so if a wait is still in `unconfirmed_message`, the handler has done nothing with that wait's message.
    pub(super) fn mark_message_if_unused(&mut self) {
        if let Some((handle, record, scope)) = self.waits.unconfirmed_message.take() {
            self.waits.unused_messages.insert(handle, (scope, record.name.clone()));
            self.scopes.entry(scope).or_default().unused_messages.insert(record.name.clone(), (handle, record));
        }
    }

    pub(super) fn note_used(&mut self, handle: Handle) {
        self.waits.unconfirmed_message.take_if(|(unconfirmed_message, ..)| *unconfirmed_message == handle);
        if let Some((scope, name)) = self.waits.unused_messages.remove(&handle) {
            let unused_messages = &mut self.scopes.entry(scope).or_default().unused_messages;
            if unused_messages.get(&name).is_some_and(|(wait, _)| *wait == handle) {
                unused_messages.remove(&name);
            }
        }
    }

    pub(super) fn stop_for_unused_message(&mut self, mut wait: StepRecord) {
        if matches!(self.mode, Mode::Run) {
            self.give_message_back(&mut wait);
        }
        self.stop(format!(
            "The wait for {} took a message after the handler had gone on without it, and nothing came of that message. \
             The handler now waits for that name again. Conveyor cannot see a wait lose a Promise.race from inside an \
             async function, so use job.race(). The message is still stored.",
            wait.title()
        ));
    }

    /// Puts a wait's message back in the inbox for another wait to take, and records the wait as still waiting.
    pub(super) fn give_message_back(&mut self, wait: &mut StepRecord) {
        let (Some(number), Some(at)) = (wait.message.take(), wait.ended_at.take()) else { return };
        let value = wait.result.take().unwrap_or_default();
        let order = self.inbox.carried_over.get(&number).copied().unwrap_or(number);
        self.inbox.put(wait.name.clone(), Message { number, order, at, value });
        self.offer_message(&wait.name);
        (wait.state, wait.since) = (StepState::Waiting, self.next_record);
        self.store(Recording { record: wait.clone(), unread: 1, ..Recording::default() });
    }

    pub(super) fn next_rest_end(&self) -> Option<Ms> {
        let due = self.waits.by_time.first().map(|(at, _)| *at);
        due.into_iter().chain(self.stay_until).min().filter(|_| self.waits.is_resting)
    }

    /// Ends the waits that are ready, or else suspends the job if nothing is running. This happens only once the
    /// handler has had every outcome, because only then is it known which waits have lost a race.
    pub(super) fn rest(&mut self, is_busy: bool, at: Moment) {
        if !self.deliveries.is_empty() || self.end_waits(at) {
            return;
        }
        self.stay_until.take_if(|until| *until <= at.now);
        self.waits.is_resting = true;
        if !self.running.is_empty() || is_busy || self.waits.last_unanswered.is_some() {
            return;
        }
        if self.has_held_back {
            self.finish_with(Some(WorkerEdit::Release.into()), Answer::Over(()));
        } else if !self.waits.all.is_empty() && (self.stay_until.is_none() || self.is_closing) {
            self.suspend(at.now);
        } else if self.waits.all.is_empty() && !self.waits.lost.is_empty() {
            self.wait_for_handler(self.limits.quiet_period);
        }
    }

    /// Ends waits in the order in which they became ready, and returns whether any wait was ready. A message is taken
    /// only if no other wait has ended in this pass, because an earlier outcome may win a race against its wait.
    fn end_waits(&mut self, at: Moment) -> bool {
        let mut ended = None;
        loop {
            let due = self.waits.by_time.first().copied().filter(|(due_at, _)| *due_at <= at.now);
            // If a message was sent in the same millisecond in which a wait fell due, the message comes first.
            if let Some((_, name, wait)) =
                self.next_message().filter(|(sent_at, ..)| due.is_none_or(|(at, _)| *sent_at <= at))
            {
                if ended.is_none() {
                    self.take_message(wait, &name, at.now);
                }
                return true;
            }
            let Some((handle, kind)) = due.and_then(|(_, handle)| Some((handle, self.steps.get(&handle)?.record.kind)))
            else {
                return ended.is_some();
            };
            // Only waits of one kind end in one pass. For example, the handler must be able to act on the outcomes of
            // its calls before a deadline that fell due after those outcomes.
            if *ended.get_or_insert(kind) != kind {
                return true;
            }
            self.end_wait(handle, at);
        }
    }

    /// The next message that a wait can take: when it was sent, its name, and the newest wait for that name.
    fn next_message(&mut self) -> Option<(Ms, Text, Handle)> {
        while let Some((sent_at, order, name)) = self.waits.deliverable.first() {
            let wait = self.waits.by_message.get(name).and_then(BTreeSet::last);
            if let Some((_, wait)) = wait.filter(|_| self.inbox.oldest(name).is_some_and(|it| it.order == *order)) {
                return Some((*sent_at, name.clone(), *wait));
            }
            self.waits.deliverable.pop_first();
        }
        None
    }

    fn take_message(&mut self, handle: Handle, name: &Text, now: Ms) {
        let Some(message) = self.inbox.take(name) else { return };
        self.stop_waiting(handle);
        self.offer_message(name);
        self.steps.entry(handle).and_modify(|step| step.record.message = Some(message.number));
        self.settle(handle, Ok(Some(message.value)), now);
    }

    fn end_wait(&mut self, handle: Handle, at: Moment) {
        self.stop_waiting(handle);
        let Some(record) = self.steps.get_mut(&handle).map(|step| &mut step.record) else { return };
        let outcome = match (record.kind, &mut record.call) {
            (StepKind::Step | StepKind::Undo | StepKind::Throttle, _) if self.is_closing => {
                self.has_held_back = true;
                return self.effects.answers.push(Answer::Ready(()));
            }
            (StepKind::Step | StepKind::Undo, _) => return self.start_try(handle, at),
            (StepKind::Throttle, _) => return self.take_throttle_answer(handle, at),
            (StepKind::Call, Some(call)) => self.inbox.take_outcome(call),
            _ => Ok(None),
        };
        self.settle(handle, outcome, at.now);
    }

    fn suspend(&mut self, now: Ms) {
        let (waits, is_undoing) = (&self.waits, matches!(self.mode, Mode::Undo(_)));
        let until = waits.by_time.first().map(|(at, _)| *at);
        // Plain async work may still be under way, and would be lost if the worker closed or died. So the job is given
        // a time for a replay, which is at once if the worker is already closing.
        let replay_at = now + if self.is_closing { 0 } else { 2 * self.limits.quiet_period };
        let suspend = Suspend {
            on: Suspension {
                messages: waits.by_message.keys().take(MAX_MESSAGE_NAMES).cloned().collect(),
                calls: waits.by_call.len() as u32,
                is_at_throttle: !waits.by_throttle.is_empty(),
                is_backing_off: waits.backoffs > 0,
                replay_at: Some(replay_at).filter(|_| !is_undoing),
            },
            until,
            is_only_on_calls: waits.by_call.len() == waits.all.len(),
            deliveries_read: self.deliveries.first,
            unread: self.inbox.count_unread(),
        };
        let answer = if is_undoing { Answer::Over(()) } else { Answer::Suspended(()) };
        self.finish_with(Some(WorkerEdit::Suspend(Arc::new(suspend)).into()), answer);
    }
}
