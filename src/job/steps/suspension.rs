//! Suspending and waking a job. A suspended job holds no lease and no slot: its row just says what will wake it.

use serde::{Deserialize, Serialize};

use super::Delivery;
use crate::clock::Ms;
use crate::job::{AttemptStatus, Change, EntryKind, EventType, Job, Moment, State, Text};

/// A row lists at most this many message names. A job that waits for this many names or more is woken by any message.
pub(super) const MAX_MESSAGE_NAMES: usize = 100;
/// If [`wake_delay`] works out a shorter wait than this, the parent's replay is cheap, and the parent is woken as soon as
/// each call ends.
const MIN_WAKE_DELAY: Ms = 10;
const STEP_ENTRIES_PER_MS: i64 = 4;
/// The longest that a parent waits for more calls to end after one has failed. The wait is short because a handler
/// usually throws a call's failure at once.
const MAX_WAKE_DELAY_AFTER_FAILURE: Ms = 1_000;
/// The base of `Workflow::stay`. Twice the time that the last run had taken when it continued on its own is added.
const LEAST_STAY: Ms = 10_000;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Suspension {
    pub messages: Vec<Text>,
    /// How many of the job's calls have not ended.
    pub calls: u32,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_at_throttle: bool,
    /// A step waits for its next attempt.
    pub is_backing_off: bool,
    /// When the job is woken for a replay, in case its worker dies with plain async work under way. The worker clears
    /// this time once the run has stayed quiet for the quiet period.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replay_at: Option<Ms>,
}

/// What a run asks for when all of its open steps are waiting.
#[derive(Debug)]
pub struct Suspend {
    pub on: Suspension,
    pub until: Option<Ms>,
    pub is_only_on_calls: bool,
    /// `deliveries_read` is the number of the first delivery that the run has not read. `unread` is how many of the
    /// messages before that delivery no wait has taken.
    pub deliveries_read: i64,
    pub unread: u32,
}

impl Job {
    pub(in crate::job) fn suspend(&mut self, suspend: &Suspend, at: Moment) -> EventType {
        self.keep_progress();
        self.end_run(AttemptStatus::Postponed, None, at);
        let details = self.details_mut();
        details.output.keep_run(details.entries.of(EntryKind::Step).next);
        (details.stalls, details.workflow.is_retrying, details.workflow.stay) = (0, false, None);
        // A delivery has arrived that the run has not read. It may be what the run is waiting for, so the job goes back
        // to waiting instead, and the wake-up is not lost.
        if details.entries.of(EntryKind::Message).next > suspend.deliveries_read {
            self.enter(State::Waiting, at);
            return EventType::Released;
        }
        self.enter(if suspend.is_only_on_calls { State::WaitingChildren } else { State::Delayed }, at);
        let details = self.details_mut();
        (details.workflow.suspension, details.delay_until) = (Some(suspend.on.clone()), suspend.until);
        details.workflow.unread = suspend.unread;
        if suspend.is_only_on_calls { EventType::Released } else { EventType::Scheduled }
    }

    /// Wakes a job whose run was suspended in the middle of plain async work, and has now continued.
    pub(in crate::job) fn wake_for_late_work(&mut self, at: Moment) -> Option<Change> {
        self.details().workflow.suspension.as_ref()?;
        let took = at.now - self.started_at.unwrap_or(at.now);
        // The stay is kept below the job's timeout, so that staying active does not itself make the job time out.
        let longest = self.opts.timeout.map_or(Ms::MAX, |timeout| timeout.0 / 10 * 9);
        self.details_mut().workflow.stay = Some(longest.min(LEAST_STAY + 2 * took));
        Some(Change::Lifecycle(self.enqueue(at)))
    }

    pub(in crate::job) fn set_replay_time(&mut self, time: Option<Ms>) -> Option<Change> {
        let suspension = self.details_mut().workflow.suspension.as_mut()?;
        (std::mem::replace(&mut suspension.replay_at, time) != time).then_some(Change::Quiet)
    }

    pub(super) fn wake_for(&mut self, delivery: &Delivery, at: Moment) -> Change {
        let details = self.details_mut();
        let Some(suspension) = &mut details.workflow.suspension else { return Change::Quiet };
        let wait = match delivery {
            Delivery::Message { name, .. }
                if suspension.messages.len() < MAX_MESSAGE_NAMES && !suspension.messages.contains(name) =>
            {
                None
            }
            Delivery::Outcome { outcome, .. } => suspension.calls.checked_sub(1).map(|left| {
                suspension.calls = left;
                let longest = if outcome.is_ok() { Ms::MAX } else { MAX_WAKE_DELAY_AFTER_FAILURE };
                if left == 0 { 0 } else { wake_delay(details.entries.of(EntryKind::Step).len()).min(longest) }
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
            self.file(&Delivery::Promotion { before: self.details().entries.of(EntryKind::Step).next }, at.now);
        }
        self.enqueue(at)
    }
}

/// How long a parent waits for more of its calls to end, after one call has ended. The parent may need only some of the
/// calls, so it cannot wait for all of them. The wait is in proportion to the cost of a replay, so that replays take
/// only a small share of the time.
fn wake_delay(step_entries: i64) -> Ms {
    Some(step_entries / STEP_ENTRIES_PER_MS).filter(|wait| *wait >= MIN_WAKE_DELAY).unwrap_or(0)
}
