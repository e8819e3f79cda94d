//! `job.call`: the child that a call adds, and what a retry of the parent does to that child.

use super::protocol::{Child, Handle};
use super::record::Call;
use super::replay::{Phase, Step};
use super::{Answer, Delivery, Recording, Replay, StepError, StepState};
use crate::job::throttle::Ask;
use crate::job::{Job, JobOptions, Moment, NewJob, State};
use crate::{Error, Result};

/// What the commit of a step's record does outside the job.
#[derive(Clone, Debug)]
pub enum CallStart {
    Add(Box<Job>),
    /// Resume the child that the call added in an earlier attempt.
    Resume,
    Throttle(Ask),
}

/// How a call continues with the child that it added in an earlier attempt.
pub enum Resumption {
    /// The child is unfinished, so the parent only has to wait for the child's outcome.
    Wait,
    Retry,
    /// The child was removed before it had recorded any step, so adding a copy of it repeats no recorded work.
    AddAgain,
    Tell(Delivery),
}

impl Resumption {
    pub fn of(child: Option<&Job>, call: i64) -> Self {
        match child {
            Some(child) if child.state == State::Completed => Self::Tell(Delivery::outcome_of(child, call)),
            Some(child) if !child.state.is_finished() => Self::Wait,
            Some(child) if child.is_visible() => Self::Retry,
            Some(child) if !child.has_steps() => Self::AddAgain,
            _ => {
                let fault = "The call's child failed and has been removed, with the steps that it had recorded. \
                             Retry with fromStep to call a new child";
                Self::Tell(Self::refusal(&Error::Conflict(fault.into()), call))
            }
        }
    }

    /// The outcome for a call whose child cannot be resumed. The error is unrecoverable, because a later attempt could
    /// not resume the child either.
    pub fn refusal(error: &Error, call: i64) -> Delivery {
        let outcome = Err(StepError { unrecoverable: true, ..StepError::of(error) });
        Delivery::Outcome { call, outcome, child: None, is_shared: false }
    }
}

impl Replay {
    pub(super) fn checked_child(&self, Child(queue, name, options, data): &Child) -> Result<NewJob> {
        let opts = JobOptions::parse_shared(options.as_str())?;
        opts.refuse_links("in a call")?;
        if opts.on_failure.is_some() {
            return Err(Error::Type("Invalid onFailure: a call rejects when its child fails, so catch that".into()));
        }
        let opts = opts.inheriting(&self.meta)?;
        let queue = queue.as_ref().unwrap_or(&self.queue).clone();
        let child = NewJob { queue, name: name.clone(), data: data.clone(), opts };
        if child.opts.repeat.is_some() {
            return Err(Error::Type("Invalid repeat: a call cannot make a schedule".into()));
        }
        child.opts.require_plain_insert("in a call")?;
        child.check(self.limits.max_payload_bytes).map(|()| child)
    }

    pub(super) fn begin_call(&mut self, handle: Handle, at: Moment) {
        let Some(Step { record, child, .. }) = self.steps.get_mut(&handle) else { return };
        let start = match (&mut record.call, child.take()) {
            (Some(call), _) if !self.inbox.has_no_own_child(call.number) => {
                call.resumed_in = Some(self.epoch);
                CallStart::Resume
            }
            (_, Some(child)) => {
                let child = child.into_job(at);
                let link = Some((child.queue.clone(), child.id.clone()));
                record.call = Some(Call { number: self.next_record, child: link, resumed_in: None });
                CallStart::Add(Box::new(child))
            }
            // A schema or middleware in JavaScript has to process the child first. Until the child comes back, the call
            // counts as a running step.
            (_, None) => {
                record.call = None;
                self.running.insert(handle);
                return self.effects.answers.push(Answer::Run(handle, record.attempts));
            }
        };
        (record.state, record.since) = (StepState::Waiting, self.next_record);
        let record = record.clone();
        self.store(Recording { record, call: Some(start), ..Recording::default() });
        if self.phase == Phase::Handling {
            self.start_waiting(handle, at.now);
        }
    }

    pub(super) fn add_prepared(&mut self, handle: Handle, child: Child, at: Moment) {
        if !self.running.remove(&handle) {
            return;
        }
        self.set_timeout(handle, None);
        match (self.checked_child(&child), self.steps.get_mut(&handle)) {
            (Err(error), _) => self.settle(handle, Err(StepError::of(&error)), at.now),
            (Ok(child), Some(step)) => {
                let scope = step.scope;
                step.child = Some(child);
                if !self.has_lost_race(scope) {
                    self.begin_call(handle, at);
                }
            }
            (Ok(_), None) => {}
        }
    }
}
