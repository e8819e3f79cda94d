//! The tries of a `job.step`: starting one, and what its end or its timeout leads to.

use super::replay::Opened;
use super::{Answer, Replay, StepError, StepRecord, StepState};
use crate::job::moves::shortened;
use crate::job::{Json, Moment, check_payload};

impl Replay {
    pub(super) fn start_try(&mut self, handle: usize, at: Moment) {
        let Some(Opened { record, options, deadline }) = self.opened.get_mut(&handle) else { return };
        if record.state == StepState::Waiting {
            (record.state, record.attempts, record.until) = (StepState::Running, record.attempts + 1, None);
        }
        *deadline = options.timeout.map(|timeout| at.now + timeout.0);
        self.effects.edits.extend(self.writer.start_again(record.index.into()));
        self.effects.answers.push(Answer::Run(handle, record.attempts));
        self.running.insert(handle);
        self.just_started.push(handle);
    }

    pub(super) fn try_under_way(&self, handle: usize, attempt: u32) -> Option<&StepRecord> {
        let record = &self.opened.get(&handle)?.record;
        (record.state == StepState::Running && record.attempts == attempt).then_some(record)
    }

    /// A failure comes with whether another try would be of no use.
    pub(super) fn end_try(
        &mut self,
        handle: usize,
        attempt: u32,
        outcome: Result<Option<Json>, (StepError, bool)>,
        at: Moment,
    ) {
        if self.try_under_way(handle, attempt).is_none() {
            return;
        }
        self.running.remove(&handle);
        let too_large =
            outcome.iter().flatten().find_map(|it| check_payload("result", it, self.max_payload_bytes).err());
        let (mut error, is_final) = match (outcome, too_large) {
            (_, Some(fault)) => (StepError { name: "RangeError".into(), message: fault.to_string(), code: None }, true),
            (Ok(result), None) => return self.settle(handle, Ok(result), at.now),
            (Err(failure), None) => failure,
        };
        error.message = shortened(&error.message).to_string();
        let options = &self.opened[&handle].options;
        if is_final || attempt >= options.attempts.map_or(1, |attempts| attempts.0) {
            return self.settle(handle, Err(error), at.now);
        }
        let wait = options.backoff.as_ref().map_or(0, |backoff| backoff.after(attempt, at.ids));
        self.change(handle, |record| {
            (record.state, record.until, record.error) = (StepState::Waiting, Some(at.now + wait), Some(error));
        });
        if wait == 0 && !self.is_closing {
            self.start_try(handle, at);
        }
    }

    pub(super) fn time_out_tries(&mut self, at: Moment) {
        let is_late = |handle: &&usize| self.opened[handle].deadline.is_some_and(|deadline| deadline <= at.now);
        for handle in Vec::from_iter(self.running.iter().filter(is_late).copied()) {
            let Opened { record, options, .. } = &self.opened[&handle];
            let message = format!("Step {:?} timed out after {}ms", record.name, options.timeout.map_or(0, |it| it.0));
            let (error, attempt) = (StepError::new("Error", message, "timeout"), record.attempts);
            self.effects.answers.push(Answer::TimedOut(handle, error.clone()));
            self.end_try(handle, attempt, Err((error, false)), at);
        }
    }
}
