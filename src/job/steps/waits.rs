//! Ending the waits whose time, message or child has come, and suspending a run that has only waits left.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use super::suspension::MOST_NAMED;
use super::{Answer, Replay, StepKind, StepRecord, StepState, Suspend, Suspension};
use crate::clock::Ms;
use crate::job::{Edit, Moment};

impl Replay {
    /// When [`advance`](Self::advance) next has something to do by the clock.
    pub fn next_wake(&self) -> Option<Ms> {
        let timeouts = self.running.iter().filter_map(|handle| self.opened[handle].deadline);
        let waits = self.waits().filter(|_| self.is_at_rest()).filter_map(|(_, record)| record.until);
        timeouts.chain(waits).min().filter(|_| !self.is_over)
    }

    /// The waits that something awaits, oldest first.
    fn waits(&self) -> impl DoubleEndedIterator<Item = (usize, &StepRecord)> {
        let heeded = self.heeded.iter().map(|handle| (*handle, &self.opened[handle].record));
        heeded.filter(|(_, record)| record.state == StepState::Waiting)
    }

    /// Only then is it known which waits have lost a race, and which the handler has yet to reach.
    fn is_at_rest(&self) -> bool {
        self.letters.is_empty() && self.idle.is_some_and(|(outcomes, _)| outcomes == self.outcomes)
    }

    pub(super) fn end_waits(&mut self, at: Moment) {
        if !self.is_at_rest() {
            return;
        }
        let ready = self.ready(at.now);
        for (nth, &(_, handle, takes_message)) in ready.iter().enumerate() {
            // What has just been settled may have won a race against this wait, which must then leave its message.
            if takes_message && nth > 0 {
                break;
            }
            self.end_wait(handle, takes_message, at);
        }
        let is_busy = self.idle.is_some_and(|(_, is_busy)| is_busy);
        if self.is_at_rest() && self.running.is_empty() && !is_busy {
            self.suspend();
        }
    }

    /// In the order in which they became ready, each with whether that was by a message.
    fn ready(&self, now: Ms) -> Vec<(Ms, usize, bool)> {
        let (mut ready, mut served) = (Vec::new(), HashSet::new());
        // A message goes to the newest wait of its name.
        for (handle, record) in self.waits().rev() {
            let in_time = |at: &Ms| record.until.is_none_or(|until| *at <= until);
            let promoted = self.inbox.promotion.filter(|(_, before)| record.since < *before).map(|(at, _)| at);
            let (event, is_message) = match record.kind {
                StepKind::Step | StepKind::Sleep => (promoted, false),
                StepKind::Call => (self.inbox.outcomes.get(&record.since).map(|ended| ended.at), false),
                StepKind::WaitFor => {
                    let oldest = self.inbox.unread.get(&record.name).and_then(|messages| messages.front());
                    (oldest.map(|message| message.at).filter(in_time).filter(|_| served.insert(&record.name)), true)
                }
            };
            let due = record.until.filter(|until| *until <= now);
            ready.extend(event.filter(in_time).or(due).map(|at| (at, handle, is_message && event.is_some())));
        }
        // Within one millisecond, a message counts as the earlier, and messages keep their order.
        let number = |handle| self.inbox.unread.get(&self.opened[&handle].record.name)?.front().map(|it| it.number);
        ready.sort_by_key(|&(at, handle, is_message)| (at, !is_message, number(handle).filter(|_| is_message), handle));
        ready
    }

    fn end_wait(&mut self, handle: usize, takes_message: bool, at: Moment) {
        let Some(record) = self.opened.get_mut(&handle).map(|step| &mut step.record) else { return };
        let outcome = match record.kind {
            StepKind::Step if self.is_closing => return self.has_held_back = true,
            StepKind::Step => return self.start_try(handle, at),
            StepKind::Call => {
                self.inbox.outcomes.remove(&record.since).map_or(Ok(None), |ended| ended.outcome.map(Some))
            }
            StepKind::WaitFor if takes_message => {
                let message = self.inbox.unread.get_mut(&record.name).and_then(|messages| messages.pop_front());
                record.message = message.as_ref().map(|message| message.number);
                Ok(message.map(|message| message.value))
            }
            StepKind::WaitFor | StepKind::Sleep => Ok(None),
        };
        self.settle(handle, outcome, at.now);
    }

    fn suspend(&mut self) {
        let of_kind = |kind| self.waits().map(|(_, record)| record).filter(move |record| record.kind == kind);
        let names: BTreeSet<_> = of_kind(StepKind::WaitFor).map(|record| record.name.clone()).collect();
        let (waits, calls) = (self.waits().count(), of_kind(StepKind::Call).count());
        let edit = match (self.has_held_back, waits) {
            (true, _) => Edit::Release,
            (_, 0) => return,
            _ => Edit::Suspend(Arc::new(Suspend {
                on: Suspension {
                    messages: names.into_iter().take(MOST_NAMED).collect(),
                    calls: calls as u32,
                    is_backing_off: of_kind(StepKind::Step).next().is_some(),
                },
                until: self.waits().filter_map(|(_, record)| record.until).min(),
                is_only_on_calls: calls == waits,
                has_begun_a_step: self.has_begun_a_step,
                letters_read: self.letters.first,
                unread: self.inbox.count_unread(),
            })),
        };
        self.effects.edits.push(edit);
        self.effects.answers.push(Answer::Suspended(()));
        (self.effects.is_suspended, self.is_over) = (true, true);
    }
}
