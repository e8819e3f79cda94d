//! What happens when a run reaches a step: the step is replayed, goes on waiting, or begins.

use serde::Deserialize;

use super::protocol::{Handle, Opening};
use super::record::key_text;
use super::replay::{Mode, Phase, Step};
use super::{Answer, Recording, Replay, StepError, StepKind, StepRecord, StepState};
use crate::clock::Ms;
use crate::input::{Delay, Instant, Period, Positive, as_stored, check_name, from_json};
use crate::job::backoff::Backoff;
use crate::job::throttle::Demand;
use crate::job::{Json, Moment};
use crate::{Error, Result};

const MOST_STEPS: u32 = 100_000;
/// A `job.map` takes one scope for each item, and one for itself.
const MOST_SCOPES: u32 = 200_000;
const MOST_KEY_BYTES: usize = 2_048;

/// The options of `job.step`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct StepOptions {
    pub attempts: Option<Positive>,
    pub backoff: Option<Backoff>,
    pub timeout: Option<Period>,
    #[serde(rename = "undo")]
    pub has_undo: bool,
    pub undo_attempts: Option<Positive>,
    /// The options of `job.throttle`.
    #[serde(skip)]
    pub demand: Option<Demand>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WaitOptions {
    timeout: Option<Delay>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum SleepOptions {
    Duration(Delay),
    Date(Instant),
}

impl Replay {
    pub(super) fn open(&mut self, opening: Opening, at: Moment) {
        self.last_handle += 1;
        self.note_handler_went_on(at.now);
        if let Err(error) = self.reach(self.last_handle, opening, at) {
            self.refuse(self.last_handle, &error);
        }
    }

    /// Rejects a step that is invalid or over a limit. Nothing is recorded, because every replay refuses the step
    /// again.
    pub(super) fn refuse(&mut self, handle: Handle, error: &Error) {
        let error = match error {
            Error::Conflict(message) => StepError::new("UnrecoverableError", message.clone(), "unrecoverable"),
            error => StepError::of(error),
        };
        self.order.at_once.push_back(Answer::Rejected(handle, error));
    }

    fn reach(&mut self, handle: Handle, opening: Opening, at: Moment) -> Result<()> {
        let Opening(kind, scope, origin, name, key, given, child) = opening;
        let is_scope = matches!(kind, StepKind::Scope | StepKind::Race);
        check_name(if is_scope { "scope name" } else { "step name" }, &name)?;
        if key.as_ref().is_some_and(|key| key.as_str().len() > MOST_KEY_BYTES) {
            return Err(Error::Range(format!("Invalid key: it takes more than {MOST_KEY_BYTES} bytes")));
        }
        let read = || {
            Ok((
                read_options(kind, given.as_str(), at.now)?,
                child.as_ref().map(|it| self.checked_child(it)).transpose()?,
            ))
        };
        // Options that only the lenient rules for stored input accept are refused only for a new step. A step that is
        // already recorded keeps the meaning that its options had.
        let (((options, until), child), ambiguity): (_, Option<Error>) = match read() {
            Ok(read) => (read, None),
            Err(error) => (as_stored(read)?, Some(error)),
        };
        let Some((path, nth)) = self.count(scope, kind, &name, key.as_ref().map(key_text), origin)? else {
            return Ok(());
        };
        let state = if kind == StepKind::Step { StepState::Running } else { StepState::Waiting };
        let record = StepRecord {
            is_parallel: self.order.open > path.len() + self.waits.count_lost(),
            scope: path,
            kind,
            name,
            key,
            nth,
            state,
            attempts: 1,
            started_at: at.now,
            until,
            after: Some(self.order.handed),
            placed_in: self.epoch,
            output: self.writer.mark(),
            ..StepRecord::default()
        };
        let step = Step { record, options, scope, opened_in: self.order.turn, child, ..Step::default() };
        if is_scope {
            return self.enter(handle, step, &given);
        }
        let known = self.recorded.reach(&step.record.identity());
        if known.is_none() {
            ambiguity.map_or(Ok(()), Err)?;
            self.admit(kind)?;
        }
        if kind == StepKind::Patch {
            self.patch(handle, step.record, known, at.now);
            return Ok(());
        }
        self.recorded.note_progress(self.order.handed);
        self.order.open += 1;
        self.scopes.entry(scope).or_default().open.insert(handle);
        match known {
            Some(known) => self.reopen(handle, step, known, at.now),
            None => self.queue_to_begin(handle, step),
        }
        Ok(())
    }

    /// Counts a new step or scope against the job's limit.
    pub(super) fn admit(&mut self, kind: StepKind) -> Result<()> {
        let (nth, most, what) =
            if kind == StepKind::Scope { (1, MOST_SCOPES, "scopes") } else { (0, MOST_STEPS, "steps") };
        if self.counts[nth] >= most {
            return Err(Error::Conflict(format!(
                "Too many {what}: a job can have at most {most}. A loop without end needs job.restart()"
            )));
        }
        self.counts[nth] += 1;
        Ok(())
    }

    /// Answers a `job.patched`. The answer does not wait for its record to be committed, because a run without that
    /// record would work out the same answer.
    fn patch(&mut self, handle: Handle, new: StepRecord, known: Option<StepRecord>, now: Ms) {
        let is_patched = Json::of(&(!self.recorded.is_behind));
        let result = known.as_ref().map_or(Some(is_patched), |known| known.result.clone());
        if known.is_none() && matches!(self.mode, Mode::Run) {
            let (index, since, result) = (self.take_index(), self.next_record, result.clone());
            let record = StepRecord { index, since, result, state: StepState::Completed, ended_at: Some(now), ..new };
            self.store(Recording { record, ..Recording::default() });
        }
        self.order.at_once.push_back(Answer::Resolved(handle, Vec::from_iter(result)));
    }

    fn reopen(&mut self, handle: Handle, mut step: Step, mut known: StepRecord, now: Ms) {
        step.is_known = true;
        if !matches!(self.mode, Mode::Run) {
            step.record = known;
            return self.reopen_read_only(handle, step);
        }
        if known.runs_afresh_in(self.epoch)
            || known.has_left_line(self.epoch)
            || self.inbox.child_failed_before(&known, self.epoch)
        {
            let after = known.after.and(step.record.after);
            step.record = StepRecord { index: known.index, after, call: known.call, ..step.record };
            step.record.is_parallel |= known.is_parallel;
            return self.queue_to_begin(handle, step);
        }
        let has_moved = self.recorded.has_moved(&known, self.epoch);
        let gains_undo = step.options.has_undo && known.state == StepState::Completed && !known.has_undo;
        if has_moved || gains_undo {
            known.has_undo |= gains_undo;
            if has_moved {
                (known.after, known.placed_in) = (step.record.after, self.epoch);
            }
            self.store(Recording { record: known.clone(), undoable: gains_undo.into(), ..Recording::default() });
        }
        let state = known.state;
        step.record = known;
        if state == StepState::Running {
            return self.queue_to_begin(handle, step);
        }
        self.steps.insert(handle, step);
        if state == StepState::Waiting { self.start_waiting(handle, now) } else { self.make_ready(handle) }
    }

    /// Reopens a recorded step in a run that only looks for steps, which is an undo search or a `checkReplay`. A
    /// recorded outcome is handed out, and a step without an outcome stays pending.
    fn reopen_read_only(&mut self, handle: Handle, step: Step) {
        if let Mode::Undo(undoing) = &mut self.mode {
            undoing.note_reached(handle, &step);
        }
        let is_settled = step.record.is_settled();
        self.steps.insert(handle, step);
        if is_settled {
            self.make_ready(handle);
        }
    }

    fn queue_to_begin(&mut self, handle: Handle, step: Step) {
        self.steps.insert(handle, step);
        self.to_begin.push_back(handle);
    }

    pub(super) fn take_index(&mut self) -> u32 {
        self.next_index += 1;
        self.next_index - 1
    }

    /// Starts a step's work or its wait.
    pub(super) fn begin(&mut self, handle: Handle, at: Moment) {
        let Some(Step { record, is_known, scope, opened_in, .. }) = self.steps.get(&handle) else { return };
        let (kind, is_new, scope, opened_in) = (record.kind, !is_known, *scope, *opened_in);
        if self.has_lost_race(scope) || matches!(self.phase, Phase::Stopping | Phase::Over) {
            return;
        }
        if self.is_closing && matches!(kind, StepKind::Step | StepKind::Throttle) {
            return self.has_held_back = true;
        }
        if let Some(skipped) = self.recorded.first_skipped().filter(|_| is_new && self.is_retrying) {
            return self.stop(format!(
                "Step {} would begin before this attempt has passed the recorded step {skipped}, so the attempt has \
                 taken another path than the last one. Put whatever decides the path in a step, or call retry() to \
                 accept the new path.",
                record.title()
            ));
        }
        self.restore_progress();
        if is_new {
            self.accept_path();
            let index = self.take_index();
            self.steps.entry(handle).and_modify(|step| step.record.index = index);
            self.stay_until = None;
        }
        if matches!(kind, StepKind::Step | StepKind::Call) {
            self.presume_earlier_failures_stand(scope, opened_in);
        }
        match kind {
            StepKind::Step => self.start_try(handle, at),
            StepKind::Call => self.begin_call(handle, at),
            StepKind::Throttle => self.ask_throttle(handle, None, at),
            _ => {
                self.steps.entry(handle).and_modify(|step| step.record.since = self.next_record);
                self.record(handle);
                self.start_waiting(handle, at.now);
            }
        }
    }

    /// Accepts that this run has left the recorded path, because the code has changed or a user has retried the job
    /// manually. Later runs no longer expect the steps that this run has left out.
    pub(super) fn accept_path(&mut self) {
        let left_out = self.recorded.stop_expecting();
        for record in if matches!(self.mode, Mode::Run) { left_out } else { Vec::new() } {
            self.store(Recording { record, ..Recording::default() });
        }
    }
}

/// Parses a step's options. For a sleep or a `waitFor`, also returns when the wait would end if it began now.
fn read_options(kind: StepKind, text: &str, now: Ms) -> Result<(StepOptions, Option<Ms>)> {
    let until = match kind {
        StepKind::Step if text != "{}" => {
            let options: StepOptions = from_json(text)?;
            if options.undo_attempts.is_some() && !options.has_undo {
                return Err(Error::Type("Invalid undoAttempts: the step has no undo".into()));
            }
            return options.backoff.as_ref().map(Backoff::check).transpose().map(|_| (options, None));
        }
        StepKind::Throttle => {
            return Ok((StepOptions { demand: Some(Demand::parse(text)?), ..StepOptions::default() }, None));
        }
        StepKind::WaitFor => from_json::<WaitOptions>(text)?.timeout.map(|timeout| now + timeout.0),
        StepKind::Sleep => Some(match from_json(text)? {
            SleepOptions::Duration(duration) => now + duration.0,
            SleepOptions::Date(moment) => moment.0,
        }),
        _ => None,
    };
    Ok((StepOptions::default(), until))
}
