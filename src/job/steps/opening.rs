//! What happens when a run reaches a step: it is replayed, goes on waiting, or begins.

use super::protocol::{SleepOptions, StepOptions, WaitOptions};
use super::replay::{Opened, outcome_of};
use super::{Answer, Replay, StepError, StepKind, StepRecord, StepState};
use crate::clock::Ms;
use crate::input::{check_name, from_json};
use crate::job::backoff::Backoff;
use crate::job::{JobOptions, Json, Moment, NewJob, Text};
use crate::{Error, Result};

const MOST_STEPS: u32 = 100_000;

impl Replay {
    pub(super) fn open(&mut self, open: impl FnOnce(&mut Self, usize) -> Result<()>) {
        let handle = self.handles;
        self.handles += 1;
        let refusal = match open(self, handle) {
            Ok(()) => return,
            Err(Error::Type(message)) => StepError { name: "TypeError".into(), message, code: None },
            Err(Error::Range(message)) => StepError { name: "RangeError".into(), message, code: None },
            Err(error) => StepError::new("UnrecoverableError", error.to_string(), "unrecoverable"),
        };
        self.outcomes += 1;
        self.effects.answers.push(Answer::Rejected(handle, -1, refusal));
    }

    pub(super) fn child(&self, queue: Option<Text>, name: Text, options: &Json, data: Json) -> Result<NewJob> {
        let queue = queue.unwrap_or_else(|| self.queue.clone());
        let child = NewJob { queue, name, data, opts: JobOptions::parse_shared(options.as_str())? };
        if child.opts.repeat.is_some() {
            return Err(Error::Type("Invalid repeat: a call cannot make a schedule".into()));
        }
        child.opts.refuse_replacing("in a call")?;
        child.check(self.max_payload_bytes).map(|()| child)
    }

    pub(super) fn reach(
        &mut self,
        handle: usize,
        kind: StepKind,
        name: Text,
        given: &Json,
        child: Option<NewJob>,
        at: Moment,
    ) -> Result<()> {
        check_name("step name", &name)?;
        let (options, until) = read_options(kind, given.as_str(), at.now)?;
        let reached = self.reached.entry((kind, name.clone())).or_default();
        let (nth, known) =
            (*reached, self.recorded.as_mut().and_then(|all| all.remove(&(kind, name.clone(), *reached))));
        if known.is_none() && self.count >= MOST_STEPS {
            return Err(Error::Conflict(format!("Too many steps: a job can have at most {MOST_STEPS}")));
        }
        *reached += 1;
        let index = known.as_ref().map_or(self.count, |known| known.index);
        self.count = self.count.max(index + 1);
        // A failure that ended an attempt is tried afresh.
        let known = known.filter(|known| {
            known.uncaught_in.is_none_or(|epoch| epoch == self.epoch) && !self.inbox.is_spent_call(known, self.epoch)
        });
        let is_new = known.is_none();
        let record = known.unwrap_or(StepRecord {
            index,
            kind,
            name,
            nth,
            state: if kind == StepKind::Step { StepState::Running } else { StepState::Waiting },
            attempts: 1,
            started_at: at.now,
            ended_at: None,
            until,
            since: self.next_record,
            result: None,
            error: None,
            uncaught_in: None,
            message: None,
        });
        let state = record.state;
        if self.is_closing && (is_new || state == StepState::Running) {
            self.has_held_back = true;
            return Ok(());
        }
        self.has_begun_a_step |= is_new;
        let answer = outcome_of(handle, &record);
        self.opened.insert(handle, Opened { record, options, deadline: None });
        match state {
            StepState::Running => self.start_try(handle, at),
            StepState::Waiting if is_new => _ = self.record(handle, child),
            StepState::Waiting => {}
            StepState::Completed | StepState::Failed => {
                self.outcomes += 1;
                self.effects.answers.push(answer);
            }
        }
        Ok(())
    }
}

/// Also returns when a wait that begins now would end.
fn read_options(kind: StepKind, text: &str, now: Ms) -> Result<(StepOptions, Option<Ms>)> {
    let until = match kind {
        StepKind::Step if text != "{}" => {
            let options: StepOptions = from_json(text)?;
            return options.backoff.as_ref().map(Backoff::check).transpose().map(|_| (options, None));
        }
        StepKind::Step | StepKind::Call => None,
        StepKind::WaitFor => from_json::<WaitOptions>(text)?.timeout.map(|timeout| now + timeout.0),
        StepKind::Sleep => Some(match from_json(text)? {
            SleepOptions::Duration(duration) => now + duration.0,
            SleepOptions::Date(moment) => moment.0,
        }),
    };
    Ok((StepOptions::default(), until))
}
