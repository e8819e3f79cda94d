//! A job that waits holds nothing: it is a row that says what will wake it.

use serde::{Deserialize, Serialize};

use super::Letter;
use crate::clock::Ms;
use crate::job::{AttemptStatus, Change, EntryKind, EventType, Job, Moment, State, Text};

/// A row names at most this many messages. A job that waits for more is woken by any.
pub(super) const MOST_NAMED: usize = 100;
/// The first of this many calls to end wakes their parent at once.
const FEW_CALLS: u32 = 16;
const LONGEST_PATIENCE: Ms = 600_000;
/// A failed call is mostly thrown at once, so it does not wait long for its siblings.
const PATIENCE_AFTER_FAILURE: Ms = 1_000;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Suspension {
    pub messages: Vec<Text>,
    /// The calls that have not ended.
    pub calls: u32,
    /// A step waits for its next attempt.
    pub is_backing_off: bool,
}

/// What a run asks for when all that it has open is waiting.
#[derive(Debug)]
pub struct Suspend {
    pub on: Suspension,
    pub until: Option<Ms>,
    pub is_only_on_calls: bool,
    pub has_begun_a_step: bool,
    /// How many letters the run has read, and how many of the messages among them it has left.
    pub letters_read: i64,
    pub unread: u32,
}

impl Job {
    pub(in crate::job) fn suspend(&mut self, suspend: &Suspend, at: Moment) -> EventType {
        self.keep_progress();
        self.end_run(AttemptStatus::Postponed, None, at);
        let details = self.details_mut();
        details.output.keep_run(details.entries.of(EntryKind::Step).next);
        details.stalls = 0;
        details.workflow.idle_runs = if suspend.has_begun_a_step { 0 } else { details.workflow.idle_runs + 1 };
        // A letter came at the last moment, and may be what the run was waiting for.
        if details.entries.of(EntryKind::Message).next > suspend.letters_read {
            self.enter(State::Waiting, at);
            return EventType::Released;
        }
        self.enter(if suspend.is_only_on_calls { State::WaitingChildren } else { State::Delayed }, at);
        let details = self.details_mut();
        (details.workflow.suspension, details.delay_until) = (Some(suspend.on.clone()), suspend.until);
        details.workflow.unread = suspend.unread;
        if suspend.is_only_on_calls { EventType::Released } else { EventType::Scheduled }
    }

    pub(super) fn wake_for(&mut self, letter: &Letter, at: Moment) -> Change {
        let details = self.details_mut();
        let Some(suspension) = &mut details.workflow.suspension else { return Change::Quiet };
        let wait = match letter {
            Letter::Message { name, .. }
                if suspension.messages.len() < MOST_NAMED && !suspension.messages.contains(name) =>
            {
                None
            }
            Letter::Outcome { outcome, .. } => suspension.calls.checked_sub(1).map(|left| {
                suspension.calls = left;
                patience(left, details.workflow.idle_runs).min(if outcome.is_ok() {
                    Ms::MAX
                } else {
                    PATIENCE_AFTER_FAILURE
                })
            }),
            _ => Some(0),
        };
        match wait {
            Some(0) => return Change::Lifecycle(self.enqueue(at)),
            Some(wait) => details.delay_until = details.delay_until.into_iter().chain([at.now + wait]).min(),
            None => {}
        }
        Change::Quiet
    }

    pub(in crate::job) fn promote(&mut self, at: Moment) -> EventType {
        if self.details().workflow.suspension.is_some() {
            self.file(&Letter::Promotion { before: self.details().entries.of(EntryKind::Step).next }, at);
        }
        self.enqueue(at)
    }
}

/// How long a parent waits for more of its calls to end, after one has. It may be racing them, so it cannot wait
/// for all. But each run that gets nowhere shows that it wants more, and so a fan-out is replayed only a few times.
fn patience(calls_left: u32, idle_runs: u32) -> Ms {
    match (calls_left, idle_runs) {
        (0, _) | (..FEW_CALLS, 0) => 0,
        (_, 0) => Ms::from(calls_left).max(250),
        _ => (250 << (2 * idle_runs.min(8))).max(Ms::from(calls_left)).min(LONGEST_PATIENCE),
    }
}
