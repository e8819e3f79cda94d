//! `job.throttle` as a step. Each time that the step asks to pass, it is recorded again, and the commit of that record
//! answers through the job's inbox. See [`throttle`](crate::job::throttle).

use super::protocol::Handle;
use super::record::Call;
use super::replay::Step;
use super::{CallStart, Recording, Replay, StepKind, StepRecord, StepState};
use crate::job::Moment;
use crate::job::throttle::{Ask, Invitation};

impl StepRecord {
    /// Whether this is a throttle that joined its line in an earlier epoch. The line drops such a job.
    pub(super) fn has_left_line(&self, epoch: u32) -> bool {
        let is_in_line = self.kind == StepKind::Throttle && self.state == StepState::Waiting;
        is_in_line && self.call.as_ref().is_none_or(|call| call.resumed_in != Some(epoch))
    }
}

impl Replay {
    pub(super) fn ask_throttle(&mut self, handle: Handle, invitation: Option<Invitation>, at: Moment) {
        let Some(Step { record, options, has_asked, .. }) = self.steps.get_mut(&handle) else { return };
        let Some(demand) = options.demand else { return };
        let call = Call { number: self.next_record, child: None, resumed_in: Some(self.epoch) };
        (record.since, record.call, *has_asked) = (call.number, Some(call.clone()), true);
        let (ask, record) = (Ask { name: record.name.clone(), demand, invitation }, record.clone());
        self.waits.last_unanswered = Some(call.number);
        self.store(Recording { record, call: Some(CallStart::Throttle(ask)), ..Recording::default() });
        self.start_waiting(handle, at.now);
    }

    pub(super) fn take_throttle_answer(&mut self, handle: Handle, at: Moment) {
        let Some(Step { record, has_asked, .. }) = self.steps.get(&handle) else { return };
        match record.call.as_ref().and_then(|call| self.inbox.throttle_answers.remove(&call.number)) {
            Some((_, None)) if *has_asked => self.settle(handle, Ok(None), at.now),
            // Leave to pass that an earlier run did not use is out of date, so the step asks anew.
            answer => self.ask_throttle(handle, answer.and_then(|(_, invitation)| invitation), at),
        }
    }
}
