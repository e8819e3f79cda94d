//! A job that waits for other jobs, whether those are its children or its dependencies: when it starts to wait, and
//! what each of their ends does to it.

use serde::{Deserialize, Serialize};

use super::{
    AttemptStatus, Change, ChildPolicy, EventType, FailureCode, Job, Json, Moment, OnFailure, State, Text, Thrown,
};
use crate::clock::Ms;
use crate::{Error, Result};

/// The failure of a job that another job waits for.
#[derive(Clone, Debug)]
pub struct ChildFailure {
    pub(super) reason: Text,
    /// The failed job's own option.
    pub(super) on_failure: Option<OnFailure>,
}

impl ChildFailure {
    pub(super) fn of(child: &Job) -> Self {
        let reason = child.details().failure.as_ref().map_or("Job failed".into(), |failure| failure.reason.clone());
        // Nobody can retry a job that has been removed, so waiting for that would strand the other job.
        let is_in_vain = child.opts.on_failure == Some(OnFailure::Wait) && !child.is_visible();
        let reason = match child.opts.on_failure {
            Some(OnFailure::Defer) => arcstr::format!(
                "job {} of queue {}: {reason}",
                Json::of(&child.id).as_str(),
                Json::of(&child.queue).as_str()
            ),
            _ => reason,
        };
        Self { reason, on_failure: if is_in_vain { Some(OnFailure::Fail) } else { child.opts.on_failure } }
    }
}

/// What a failure does to a job that waits. The names are stored.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Effect {
    Fail,
    Remove,
    Continue,
    Ignore,
    Wait,
    Defer,
}

/// The failures of children that came while the parent was not waiting, as when it was still adding them. They take
/// effect when the parent next waits.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct EarlyFailures {
    count: u32,
    effect: Effect,
    pub(super) reason: Text,
}

impl Job {
    /// How many children and dependencies the job still waits for.
    pub fn pending_children(&self) -> u32 {
        let dependencies = self.details().dependencies.as_ref().map_or(0, |dependencies| dependencies.pending);
        self.flow().map_or(0, |links| links.pending) + dependencies
    }

    /// A job that is suspended on its calls has the same state, but only its inbox can wake it.
    pub(super) fn is_waiting_for_children(&self) -> bool {
        self.state == State::WaitingChildren && !self.is_suspended()
    }

    pub(super) fn effect_of(&self, on_failure: Option<OnFailure>) -> Effect {
        match (on_failure, self.opts.fail_parent_on_child_failure.unwrap_or_default()) {
            (Some(OnFailure::Fail), _) | (None, ChildPolicy::Fail) => Effect::Fail,
            (Some(OnFailure::Ignore), _) | (None, ChildPolicy::Ignore) => Effect::Ignore,
            (None, ChildPolicy::Remove) => Effect::Remove,
            (Some(OnFailure::Wait), _) => Effect::Wait,
            (Some(OnFailure::Continue), _) => Effect::Continue,
            (Some(OnFailure::Defer), _) => Effect::Defer,
        }
    }

    /// Moves on a job that is waiting for children, now that one of them has ended or is no longer awaited.
    pub(super) fn go_on(&mut self, failure: Option<(Effect, &str)>, at: Moment) -> Change {
        match failure {
            // Removing the job would drop the steps that it has to undo.
            Some((Effect::Remove, _)) if !self.has_steps_to_undo() => return self.remove(at),
            Some((Effect::Fail | Effect::Remove | Effect::Defer, reason)) => {
                return self.fail_through_child(reason, at);
            }
            Some((Effect::Continue, _)) => self.details_mut().was_started_early |= self.pending_children() > 0,
            // The dependency failed while this job was not waiting.
            _ if self.failed_dependencies() > 0 => return self.fail_through_dependency("A dependency has failed", at),
            _ if self.pending_children() > 0 => return Change::Quiet,
            _ => {}
        }
        if let Some(delay) = self.opts.delay.filter(|_| self.opts.delay_after_children == Some(true) && self.token == 0)
        {
            self.details_mut().delay_until = Some(at.now + delay.0);
        }
        Change::Lifecycle(match self.details().delay_until {
            Some(until) if until > at.now => {
                self.delay(until, at);
                EventType::Scheduled
            }
            _ => self.enqueue(at),
        })
    }

    pub(super) fn fail_through_child(&mut self, reason: &str, at: Moment) -> Change {
        let reason = format!("Child failed: {reason}");
        Change::Lifecycle(self.fail(FailureCode::ChildFailed, &reason, EventType::Canceled, at))
    }

    pub(super) fn child_added(&mut self, at: Moment) -> Result<Change> {
        let refuse = |why: &str| Err(Error::Conflict(format!("Cannot add a child to job {:?}: {why}", self.id)));
        if self.is_cancelled() || self.is_undoing() {
            return refuse("it has been cancelled, or is being undone");
        }
        if self.awaits_tick() || self.is_follow_up() {
            return refuse("it is a schedule's next run, or waits for its deduplication key");
        }
        self.become_parent(at);
        self.count_pending_children(1);
        // A job that is running, or is in the middle of its steps, waits only once its handler asks to.
        if matches!(self.state, State::Waiting | State::Delayed)
            && !self.has_steps()
            && self.deferred_failure().is_none()
        {
            let delay_until = self.details().delay_until;
            self.enter(State::WaitingChildren, at);
            self.details_mut().delay_until = delay_until;
        }
        Ok(Change::Quiet)
    }

    pub(super) fn child_ended(&mut self, failure: Option<&ChildFailure>, at: Moment) -> Change {
        self.count_pending_children(-1);
        let failure = failure.map(|failure| (self.effect_of(failure.on_failure), &failure.reason));
        let is_deferred = matches!(failure, Some((Effect::Defer, _)));
        if self.is_waiting_for_children() && !is_deferred {
            return self.go_on(failure.map(|(effect, reason)| (effect, &**reason)), at);
        }
        if let Some((effect, reason)) = failure.filter(|(effect, _)| *effect != Effect::Ignore)
            && !self.state.is_finished()
            && let Some(links) = &mut self.details_mut().flow
        {
            let new = EarlyFailures { count: 0, effect, reason: reason.clone() };
            let early = links.early_failures.get_or_insert_with(|| new.clone());
            if early.effect == Effect::Continue {
                *early = EarlyFailures { count: early.count, ..new };
            }
            early.count += 1;
        }
        if is_deferred && matches!(self.state, State::WaitingChildren | State::Delayed) && !self.is_suspended() {
            return Change::Lifecycle(self.enqueue(at));
        }
        Change::Quiet
    }

    /// The reason of a child's failure with `onFailure: 'defer'`. Whoever claims the job fails it instead of running it.
    pub fn deferred_failure(&self) -> Option<&Text> {
        let early = self.flow()?.early_failures.as_ref()?;
        (early.effect == Effect::Defer && !self.is_undoing()).then_some(&early.reason)
    }

    /// Ends a claim that was made for a [deferred failure](Self::deferred_failure).
    pub(super) fn fail_as_deferred(&mut self, at: Moment) -> Change {
        // The child may have been retried since the claim.
        let Some(reason) = self.deferred_failure().map(|reason| format!("Child failed: {reason}")) else {
            return self.wait_for_children(at);
        };
        self.forget_failed_children();
        self.end_run(AttemptStatus::Failed, Some(&Thrown::unrecoverable(reason.clone())), at);
        Change::Lifecycle(self.fail(FailureCode::ChildFailed, &reason, EventType::Archived, at))
    }

    pub(super) fn child_revived(&mut self, failure: Option<&ChildFailure>, at: Moment) {
        self.count_pending_children(1);
        failure.inspect(|failure| self.take_back_failure(failure, at));
    }

    pub(super) fn take_back_failure(&mut self, failure: &ChildFailure, at: Moment) {
        let was_queued_to_fail = self.state == State::Waiting && self.deferred_failure().is_some();
        if self.effect_of(failure.on_failure) != Effect::Ignore
            && let Some(links) = &mut self.details_mut().flow
        {
            links.early_failures.iter_mut().for_each(|early| early.count -= 1);
            links.early_failures.take_if(|early| early.count == 0);
        }
        if was_queued_to_fail && self.deferred_failure().is_none() && self.pending_children() > 0 {
            self.enter(State::WaitingChildren, at);
        }
    }

    pub(super) fn forget_failed_children(&mut self) {
        let details = self.details_mut();
        details.flow.iter_mut().for_each(|links| links.early_failures = None);
        details.dependencies.iter_mut().for_each(|dependencies| dependencies.has_failed_job = false);
    }

    /// Ends the run without spending an attempt. The job runs again once its children have ended, which may be at once.
    pub(super) fn wait_for_children(&mut self, at: Moment) -> Change {
        self.keep_progress();
        self.end_run(AttemptStatus::Postponed, None, at);
        self.details_mut().stalls = 0;
        self.wait_in_turn(None, at)
    }

    /// A run that was cut short may have added children, and noted that it has, without having come to wait for them. The
    /// next run would then take their results for complete, so the job waits first. Returns a change if that ends the job.
    pub(super) fn wait_before_next_run(&mut self, at: Moment) -> Option<Change> {
        self.flow().filter(|links| links.pending > 0 || links.early_failures.is_some())?;
        if self.state.is_finished() || self.is_undoing() || self.details().was_started_early {
            return None;
        }
        Some(self.wait_in_turn(self.details().delay_until, at)).filter(|_| self.state.is_finished())
    }

    fn wait_in_turn(&mut self, delay_until: Option<Ms>, at: Moment) -> Change {
        if self.deferred_failure().is_some() {
            self.enter(State::Waiting, at);
            return Change::Lifecycle(EventType::Released);
        }
        self.enter(State::WaitingChildren, at);
        let details = self.details_mut();
        (details.waits_in_turn, details.delay_until) = (!details.was_started_early, delay_until);
        let early = details.flow.as_mut().and_then(|links| links.early_failures.take());
        match self.go_on(early.as_ref().map(|early| (early.effect, &*early.reason)), at) {
            Change::Quiet | Change::Lifecycle(EventType::Enqueued) => Change::Lifecycle(EventType::Released),
            Change::Lifecycle(EventType::Canceled) => Change::Lifecycle(EventType::Archived),
            other => other,
        }
    }
}
