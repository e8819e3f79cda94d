//! The deduplication options `replace` and `debounce`, under which the newest data wins. Until the job that holds a key
//! starts, each add with that key replaces the job's data. After the start, new data goes to a *follow-up*: a second
//! job, which stays delayed until the key's holder has ended.

use super::{Change, EventType, Job, JobOptions, Moment, State, Text};
use crate::Result;
use crate::clock::Ms;

/// The placeholder key that a follow-up holds until it takes over the real key. The placeholder cannot clash with a
/// user's key, because a user's key never contains a control character.
pub fn follow_up_key(key: &str) -> Text {
    arcstr::format!("\u{1}{key}")
}

impl Job {
    pub fn is_follow_up(&self) -> bool {
        self.details().follow_up_key.is_some()
    }

    pub fn into_follow_up(mut self) -> Self {
        self.state = State::Delayed;
        self.details_mut().follow_up_key = self.details().dedup_key.as_deref().map(follow_up_key);
        self
    }

    /// Whether an add with `supersede` may remove this job, which holds the add's key.
    pub fn can_be_superseded(&self) -> bool {
        self.state == State::Delayed && self.is_visible() && !self.has_steps() && !self.details().is_followed
    }

    /// Whether it is too late to replace this job's data, because the job has run or its children are already at work.
    pub fn has_started(&self) -> bool {
        self.started_at.is_some() || self.state == State::WaitingChildren
    }

    /// Takes the data of `newer`, along with its name and `meta`. All three belong together, because the name chooses
    /// the handler and `meta` says whose data it is.
    pub fn take_content_of(&mut self, newer: &Job) -> Result<()> {
        if self.opts.meta != newer.opts.meta {
            self.opts = self.opts.with("meta", serde_json::json!(newer.opts.meta))?;
        }
        (self.name, self.data) = (newer.name.clone(), newer.data.clone());
        Ok(())
    }

    pub(super) fn replace(&mut self, newer: &Job, at: Moment) -> Result<Change> {
        self.take_content_of(newer).map(|()| self.restart_timers(&newer.opts, at))
    }

    fn restart_timers(&mut self, by: &JobOptions, at: Moment) -> Change {
        // The expiry starts again, so that new data does not expire because of the age of the data that it replaces.
        if self.details().expires_at.is_some() {
            self.details_mut().expires_at = by.expires_in.map(|expires_in| at.now + expires_in.0);
        }
        let Some(dedup) = &by.deduplication else { return Change::Quiet };
        let latest = dedup.max_wait.map_or(Ms::MAX, |most| self.created_at + most.0);
        let until = dedup.debounce.map(|debounce| latest.min(at.now + debounce.0));
        match until.filter(|until| *until > at.now && !self.awaits_tick()) {
            Some(until) if self.state == State::Waiting => {
                self.delay(until, at);
                return Change::Lifecycle(EventType::Scheduled);
            }
            Some(_) => self.details_mut().delay_until = until.max(self.details().delay_until),
            None => {}
        }
        Change::Quiet
    }

    pub(super) fn take_over_key(&mut self, at: Moment) -> Change {
        self.details_mut().follow_up_key = None;
        match self.details().delay_until {
            _ if self.has_expired(at) => Change::Lifecycle(self.expire(at)),
            Some(until) if until > at.now => Change::Quiet,
            _ => Change::Lifecycle(self.enqueue(at)),
        }
    }
}
