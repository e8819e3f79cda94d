//! The edits that a user's code may ask for, from any process.

use std::sync::Arc;

use super::{Thrown, event, quietly};
use crate::clock::Ms;
use crate::input::Priority;
use crate::job::lineage::next_version;
use crate::job::moves::shortened;
use crate::job::steps::Delivery;
use crate::job::{
    AttemptStatus, Change, EventType, FailureCode, Job, Json, Moment, OptionChanges, Progress, State, Text,
};
use crate::{Error, Result};

pub const MAX_PROGRESS_DETAILS_BYTES: usize = 64 << 10;

#[derive(Clone, Debug)]
pub enum UserEdit {
    Progress {
        percent: f64,
        message: Option<Text>,
        details: Option<Json>,
    },
    Log(Text),
    /// Keeps this many of the newest lines.
    ClearLogs(u32),
    UpdateOptions(Arc<OptionChanges>),
    UpdateData(Json),
    ChangePriority(Priority),
    ChangeDelay(Ms),
    Promote,
    Postpone(Ms),
    PostponeUntil(Ms),
    /// Ends the run without spending an attempt, and gives the job its old place among the waiting jobs.
    Release,
    WaitForChildren,
    Detach,
    Discard,
    MoveToFailed(Thrown),
    Cancel,
    Retry(RetryFrom),
    Remove,
    /// Removes the job without failing a parent that waits for it.
    DetachAndRemove,
    /// Removes the job even if it has steps to undo.
    Obliterate,
    /// Puts a delivery in the job's inbox: a user's message, or the outcome of a child that the job called.
    Deliver(Arc<Delivery>),
    /// Like `Deliver`, for a message that was sent earlier in a caller's transaction. The time is when it was sent.
    DeliverSent(Arc<Delivery>, Ms),
    /// Notes in the row that `job.once` is about to write a marker entry, so that a purge later deletes the marker.
    ExpectMarkers,
}

/// Where a job resumes when it is retried manually.
#[derive(Clone, Debug, PartialEq)]
pub enum RetryFrom {
    /// Resume after the recorded steps. A completed job has no failure to resume from, so it starts over.
    Failure,
    /// Start over, with no steps, messages or output.
    Start,
    Step(Text),
}

impl RetryFrom {
    pub fn of(from_start: bool, from_step: Option<Text>) -> Result<Self> {
        match (from_start, from_step) {
            (true, Some(_)) => Err(Error::Type("Invalid retry options: give fromStart or fromStep, not both".into())),
            (true, None) => Ok(Self::Start),
            (false, step) => Ok(step.map_or(Self::Failure, Self::Step)),
        }
    }
}

impl UserEdit {
    pub(super) fn check(&self) -> Result<()> {
        let Self::Progress { percent, details, .. } = self else { return Ok(()) };
        if !(0.0..=100.0).contains(percent) {
            return Err(Error::Range(format!("Invalid progress: it must be between 0 and 100, got {percent}")));
        }
        match details.as_ref().map_or(0, |details| details.as_str().len()) {
            bytes if bytes > MAX_PROGRESS_DETAILS_BYTES => {
                Err(Error::Range(format!("Invalid progress details: they take {bytes} bytes, and the limit is 64 KiB")))
            }
            _ => Ok(()),
        }
    }

    /// Whether the edit is a *note*, which changes only progress or logs. Losing a note is never a reason to fail a
    /// handler.
    pub fn is_note(&self) -> bool {
        matches!(self, Self::Progress { .. } | Self::Log(_) | Self::ClearLogs(_))
    }

    /// Whether a handler's job object may still ask for this edit once the handler has ended. Any other edit could
    /// affect a later attempt by mistake, so it is allowed only under the handler's own lease.
    pub fn outlives_handler(&self) -> bool {
        use UserEdit::*;
        matches!(
            self,
            ChangePriority(_) | ChangeDelay(_) | Promote | Cancel | Retry(_) | Remove | Detach | DetachAndRemove
        )
    }

    pub(super) fn ends_the_run(&self) -> bool {
        use UserEdit::*;
        matches!(self, Postpone(_) | PostponeUntil(_) | Release | WaitForChildren | MoveToFailed(_))
    }

    pub(super) fn allowed_in(&self) -> &'static [State] {
        use UserEdit::*;
        match self {
            Promote | ChangeDelay(_) => &[State::Delayed],
            ChangePriority(_) => &[State::Waiting, State::Delayed],
            UpdateData(_) => &[State::Waiting, State::WaitingChildren, State::Delayed, State::Active, State::Failed],
            Postpone(_) | PostponeUntil(_) | Release | WaitForChildren | Discard => &[State::Active],
            Retry(_) => &[State::Failed, State::Completed],
            MoveToFailed(_) | DeliverSent(..) => State::UNFINISHED,
            Deliver(delivery) if delivery.is_message() => State::UNFINISHED,
            Deliver(_)
            | Progress { .. }
            | Log(_)
            | ClearLogs(_)
            | UpdateOptions(_)
            | DetachAndRemove
            | Cancel
            | Remove
            | Obliterate
            | Detach
            | ExpectMarkers => &State::ALL,
        }
    }

    pub(super) fn change(&self, job: &mut Job, at: Moment) -> Result<Option<Change>> {
        Ok(match self {
            Self::Progress { percent, message, details } => {
                let (token, version) = (job.token, next_version(job.version, at.now));
                let (message, details) = (message.as_deref().map(shortened), details.as_ref().map(Json::text).cloned());
                job.details_mut().progress = Some(Progress { percent: *percent, message, details, token, version });
                Some(Change::Progress)
            }
            Self::Log(line) => {
                let token = if job.state == State::Active { job.token } else { 0 };
                quietly(job, |job| job.details_mut().log(token, line))
            }
            Self::ClearLogs(keep) => quietly(job, |job| job.details_mut().clear_logs(*keep)),
            Self::UpdateData(data) => quietly(job, |job| job.data = data.clone()),
            // Rewriting a damaged job's options would lose the options that could not be read.
            Self::ChangePriority(_) | Self::UpdateOptions(_) if let Some(damage) = job.damage() => {
                return Err(Error::Store(damage.to_string()));
            }
            Self::UpdateOptions(changes) => Some(job.update_options(changes, at)?),
            Self::ChangePriority(priority) => {
                job.opts = job.opts.with("priority", priority.0.into())?;
                Some(Change::Quiet)
            }
            Self::ChangeDelay(delay) => {
                job.stop_awaiting_tick();
                job.details_mut().delay_until = Some(at.now + delay);
                // If the new delay has already ended, the job moves to waiting now. Otherwise only a worker's upkeep
                // would move the job, and the queue may have no worker.
                job.fall_due(at).or(Some(Change::Quiet))
            }
            Self::Promote if job.is_follow_up() => quietly(job, |job| job.details_mut().delay_until = None),
            Self::Promote => event(job.promote(at)),
            Self::Postpone(delay) => event(job.postpone(at.now + delay, at)),
            Self::PostponeUntil(until) => event(job.postpone(at.now.max(*until), at)),
            Self::Release => event(job.release_in_place(at)),
            Self::WaitForChildren => Some(job.wait_for_children(at)),
            Self::Detach => job.detach()?,
            Self::Discard => quietly(job, |job| job.details_mut().discarded = true),
            Self::MoveToFailed(thrown) if job.is_undoing() => event(job.give_up_undoing(&thrown.message, at)),
            Self::MoveToFailed(thrown) => {
                job.end_run(AttemptStatus::Failed, Some(thrown), at);
                event(job.fail(FailureCode::Error, &thrown.message, EventType::Archived, at))
            }
            Self::Cancel if job.state.is_finished() || job.is_cancelled() => None,
            Self::Cancel if job.state == State::Active => {
                job.details_mut().cancelled_at = Some(at.now);
                Some(Change::CancelRequested)
            }
            Self::Cancel => event(job.cancel(EventType::Canceled, at)),
            Self::Retry(from) => Some(job.retry(from, at)),
            Self::Remove | Self::DetachAndRemove if job.has_steps_to_undo() && !job.state.is_finished() => {
                let advice = if job.is_undoing() { "wait until it has ended" } else { "cancel it first" };
                return Err(Error::Conflict(format!("Cannot remove job {:?}: it has steps to undo; {advice}", job.id)));
            }
            Self::DetachAndRemove => {
                job.detach_if_awaited()?;
                Some(job.remove(at))
            }
            Self::Remove | Self::Obliterate => Some(job.remove(at)),
            Self::Deliver(delivery) => Some(job.deliver(delivery, None, at)?),
            Self::DeliverSent(delivery, sent_at) => Some(job.deliver(delivery, Some(*sent_at), at)?),
            Self::ExpectMarkers if job.details().has_markers => None,
            Self::ExpectMarkers => quietly(job, |job| job.details_mut().has_markers = true),
        })
    }
}
