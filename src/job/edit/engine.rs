//! The edits that the engine makes by itself: in claims and upkeep, and because of what has happened to another job.

use std::sync::Arc;

use super::{event, quietly};
use crate::clock::Ms;
use crate::job::erasure::CopyErasure;
use crate::job::graph::{Dependant, DependencyNews, Notification};
use crate::job::guests::GroupedJob;
use crate::job::restore::Past;
use crate::job::steps::Forget;
use crate::job::{Change, ChildFailure, EventType, Holder, Job, Moment, Presence, State};
use crate::{Error, Result};

#[derive(Clone, Debug)]
pub enum EngineEdit {
    Claim {
        holder: Holder,
        duration: Ms,
    },
    Stall {
        allowed: u32,
    },
    Due,
    /// Moves a schedule's pending run to a later tick.
    Reschedule(Ms),
    /// Starts a schedule's pending run.
    Tick,
    ChildAdded,
    ChildEnded(Option<ChildFailure>),
    /// A child that had ended, perhaps with this failure, has been retried.
    ChildRevived(Option<ChildFailure>),
    FailedChildDetached(ChildFailure),
    /// These grouped jobs now wait for this job, through other jobs.
    HostsAdded(Vec<GroupedJob>),
    /// Another job now waits for this one. The list has the grouped jobs that wait for this job through the dependant.
    DependantAdded(Dependant, Vec<GroupedJob>),
    /// These dependants have been given the news.
    Notified(Notification),
    /// News of one of the job's dependencies.
    Dependency(DependencyNews),
    /// This many more of the job's dependencies know that it waits for them.
    Linked(u32),
    /// Turns a removed child's kept row into a tombstone, because the parent that could ask for its result is gone too.
    Orphan,
    /// Forgets recorded steps. This edit comes just before the retry that runs those steps again.
    Forget(Forget),
    ReleaseKey,
    /// A retried job takes its deduplication key back, because no other job holds the key.
    ReclaimKey,
    /// Replaces the job's data with the data of this newer job, which was added under the same deduplication key. The
    /// newer job's options decide the debounce and the expiry.
    Replace(Arc<Job>),
    /// A follow-up now waits for this job to end.
    Followed,
    /// The job that this follow-up waited for has ended.
    TakeOverKey,
    /// Gives a job in transit the state and the history that it had in another system.
    Restore(Arc<Past>),
    MarkErased,
    EraseCopies(Arc<CopyErasure>),
    ExpireErased,
    Watch,
    /// Moves a waiting job of a paused group to the parked lane, where claims do not look.
    Park,
    /// Writes the row again unchanged, so that the store parks or unparks the job according to the current pauses.
    Touch,
}

impl EngineEdit {
    pub(super) fn allowed_in(&self) -> &'static [State] {
        use EngineEdit::*;
        match self {
            Claim { .. } | Park => &[State::Waiting],
            Stall { .. } => &[State::Active],
            Reschedule(_) | Tick | TakeOverKey => &[State::Delayed],
            Replace(_) => &[State::Waiting, State::Delayed],
            Restore(_) => &[State::WaitingChildren],
            Forget(_) => &[State::Failed, State::Completed],
            Followed | ChildAdded => State::UNFINISHED,
            DependantAdded(..) | Notified(_) | Dependency(_) | Linked(_) | HostsAdded(_) | FailedChildDetached(_) => {
                &State::ALL
            }
            MarkErased | EraseCopies(_) | ExpireErased => &State::ALL,
            Due | ChildEnded(_) | ChildRevived(_) | Orphan | ReleaseKey | ReclaimKey | Watch | Touch => &State::ALL,
        }
    }

    pub(super) fn applies_to_removed_jobs(&self) -> bool {
        matches!(self, Self::Orphan | Self::Notified(_) | Self::MarkErased | Self::EraseCopies(_) | Self::ExpireErased)
    }

    pub(super) fn change(&self, job: &mut Job, at: Moment) -> Result<Option<Change>> {
        Ok(match self {
            Self::Claim { holder, duration } => {
                job.lease(holder, at.now, *duration);
                event(EventType::Leased)
            }
            Self::Stall { allowed } => event(job.stall(*allowed, at)),
            Self::Due => job.fall_due(at),
            Self::Reschedule(tick) => {
                job.await_tick(*tick);
                event(EventType::Scheduled)
            }
            Self::Tick if job.has_expired(at) => event(job.expire(at)),
            Self::Tick => event(job.enqueue(at)),
            Self::ChildEnded(failure) => Some(job.child_ended(failure.as_ref(), at)),
            Self::ChildRevived(failure) => quietly(job, |job| job.child_revived(failure.as_ref(), at)),
            Self::FailedChildDetached(failure) => quietly(job, |job| job.take_back_failure(failure, at)),
            Self::HostsAdded(hosts) => quietly(job, |job| job.accept_hosts(hosts, at)),
            Self::ChildAdded => Some(job.child_added(at)?),
            Self::DependantAdded(dependant, hosts) => quietly(job, |job| job.add_dependant(dependant, hosts, at)),
            Self::Notified(notification) => quietly(job, |job| job.note_notified(*notification, at)),
            Self::Dependency(news) => Some(job.hear_of_dependency(news, at)),
            Self::Linked(count) => quietly(job, |job| job.note_linked(*count)),
            Self::Orphan if job.presence != Presence::Kept => None,
            Self::Orphan => quietly(job, |job| job.make_tombstone(at)),
            Self::Forget(forget) => Some(job.forget_from(*forget)),
            Self::ReleaseKey if job.held_key().is_none() => None,
            Self::ReleaseKey => quietly(job, |job| job.details_mut().key_released = true),
            Self::ReclaimKey => quietly(job, |job| job.details_mut().key_released = false),
            Self::Replace(newer) => Some(job.replace(newer, at)?),
            Self::Followed if job.details().is_followed => None,
            Self::Followed => quietly(job, |job| job.details_mut().is_followed = true),
            Self::TakeOverKey => Some(job.take_over_key(at)),
            Self::Restore(past) => Some(job.restore(past, at)),
            Self::MarkErased => quietly(job, |job| job.mark_erased(at)),
            Self::EraseCopies(erasure) => Some(job.erase_copies(erasure, at)),
            Self::ExpireErased if job.has_backlog() => {
                return Err(Error::Unavailable(format!("The dependants of job {:?} could not all be told", job.id)));
            }
            Self::ExpireErased => quietly(job, Job::expire_erased),
            Self::Watch if job.state.is_finished() || job.details().watched => None,
            Self::Watch => quietly(job, |job| job.details_mut().watched = true),
            Self::Park => quietly(job, |job| job.details_mut().is_parked = true),
            Self::Touch => Some(Change::Quiet),
        })
    }
}
