//! One run of a handler that uses steps or writes output. A [`Replay`] is a pure state machine. Its inputs are the
//! runner's [`StepCommand`]s, the job's entries and the time, and its outputs are edits for the store and answers for
//! the runner.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::sync::Arc;

use super::check::Check;
use super::inbox::Inbox;
use super::opening::StepOptions;
use super::order::Order;
use super::protocol::{Handle, ROOT};
use super::recorded::{Recorded, Records};
use super::scopes::Scope;
use super::undo::Undoing;
use super::waits::Waits;
use super::{Answer, Recording, StepCommand, StepError, StepKind, StepRecord, StepState};
use crate::clock::Ms;
use crate::job::output::{Owner, Writer};
use crate::job::{
    AttemptStatus, Edit, Entry, EntryKind, Extent, Job, Json, Moment, NewJob, Text, Thrown, UserEdit, WorkerEdit,
};

/// Roughly how much memory a run keeps for each step or scope, not counting the result.
const BYTES_PER_HANDLE: usize = 64;

/// The settings that a run takes from its worker and its store.
#[derive(Clone, Copy, Default)]
pub struct Limits {
    pub max_payload_bytes: usize,
    pub cancel_timeout: Ms,
    /// How long a suspended run must stay quiet before it is taken to have no plain async work under way.
    pub quiet_period: Ms,
    /// How long a replay waits for a slow branch to open the step that an earlier run had opened by this point.
    pub patience: Ms,
}

#[derive(Default)]
pub struct Effects {
    pub edits: Vec<Edit>,
    pub answers: Vec<Answer>,
    /// The run has ended with the last of these edits, so the worker must not wait for the handler to return or throw.
    pub has_left: bool,
    /// The handler has returned in time, so the job's timeout no longer applies.
    pub has_returned: bool,
    /// If this is set, the handler must be aborted. The edit ends the run once the running steps have been recorded.
    pub verdict: Option<Edit>,
}

/// A step that this run has reached. It is kept until its outcome has been handed to the handler.
#[derive(Default)]
pub(super) struct Step {
    pub record: StepRecord,
    pub options: StepOptions,
    pub scope: Handle,
    /// How many outcomes the handler had been given when it opened the step.
    pub opened_in: u64,
    /// An earlier run recorded the step, so the step already has an index.
    pub is_known: bool,
    pub child: Option<NewJob>,
    /// When the try under way times out, or when the wait is due.
    pub due_at: Option<Ms>,
    pub has_lost: bool,
    /// This run has asked the step's throttle.
    pub has_asked: bool,
    /// The step or scope is in a branch of a race that has ended, and is no longer counted in `Order::open`.
    pub is_closed: bool,
    /// The current try has been told to stop. A result is still recorded, but an error does not count as a failure.
    pub is_aborted: bool,
}

pub(super) enum Mode {
    Run,
    Undo(Undoing),
    Check(Check),
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Phase {
    Handling,
    /// The handler has ended, but steps that it started may still be running. The data is set if the handler called
    /// `job.restart`, and the job then starts over with that data.
    Ending(Option<Json>),
    /// The handler has been aborted. The results of running steps are still recorded.
    Stopping,
    Suspended,
    Over,
}

pub struct Replay {
    pub(super) queue: Text,
    pub(super) meta: BTreeMap<String, String>,
    pub(super) epoch: u32,
    pub(super) limits: Limits,
    pub(super) mode: Mode,
    pub(super) phase: Phase,
    /// The commands that arrived before the records of earlier runs had been read. `None` once the records are read, or
    /// if there are none.
    commands_before_read: Option<Vec<StepCommand>>,
    pub(super) recorded: Recorded,
    pub(super) is_retrying: bool,
    was_postponed: bool,
    /// `next_index` is the index for the next step to begin. `counts` is how many steps and how many scopes the job has
    /// had, for the limits on both.
    pub(super) next_index: u32,
    pub(super) counts: [u32; 2],
    pub(super) last_handle: Handle,
    pub(super) steps: HashMap<Handle, Step>,
    pub(super) scopes: HashMap<Handle, Scope>,
    /// The steps that have been opened and are to begin once the run has caught up with the recorded ones.
    pub(super) to_begin: VecDeque<Handle>,
    pub(super) running: BTreeSet<Handle>,
    pub(super) timeouts: BTreeSet<(Ms, Handle)>,
    /// The running steps whose start is not recorded yet. Recording the start is put off, so that a step which ends at
    /// once needs only one record.
    pub(super) just_started: Vec<Handle>,
    pub(super) order: Order,
    pub(super) waits: Waits,
    pub(super) inbox: Inbox,
    /// The deliveries that are stored and have not been read yet.
    pub(super) deliveries: Extent,
    pub(super) writer: Writer,
    pub(super) next_record: i64,
    /// The numbers of the chunk entries that are not committed yet, each with the size to acknowledge to the runner.
    unwritten: VecDeque<(i64, u64)>,
    /// The last progress report that was held back because the run was replaying old code. The report is kept only if
    /// the job has no progress to show, and is stored once the run has caught up.
    repeated_progress: Option<Edit>,
    has_progress: bool,
    /// The job is not suspended before this time, because plain async work is known to be under way.
    pub(super) stay_until: Option<Ms>,
    /// Set if another attempt would only throw the handler's error again. The text explains why to the user.
    pub(super) no_retry_reason: Option<String>,
    /// The worker is closing. A step that would start is held back instead.
    pub is_closing: bool,
    pub(super) has_held_back: bool,
    /// Roughly how much memory is taken by the job's data and the results that the handler has been given.
    pub(super) bytes: usize,
    pub(super) effects: Effects,
}

impl Replay {
    pub fn new(job: &Job, limits: Limits, now: Ms) -> Self {
        let details = job.details();
        let (steps, workflow) = (details.entries.of(EntryKind::Step), &details.workflow);
        Self {
            queue: job.queue.clone(),
            meta: job.opts.meta.clone().unwrap_or_default(),
            epoch: job.epoch(),
            limits,
            mode: workflow.undoing.map_or(Mode::Run, |failed_searches| Mode::Undo(Undoing::new(failed_searches))),
            phase: Phase::Handling,
            commands_before_read: (!steps.is_empty()).then(Vec::new),
            recorded: Recorded::new(BTreeMap::new(), None, false),
            is_retrying: workflow.is_retrying,
            was_postponed: details.attempts.iter().next_back().is_some_and(|it| it.status == AttemptStatus::Postponed),
            next_index: 0,
            counts: [0; 2],
            last_handle: ROOT,
            steps: HashMap::new(),
            scopes: HashMap::from([(ROOT, Scope::default())]),
            to_begin: VecDeque::new(),
            running: BTreeSet::new(),
            timeouts: BTreeSet::new(),
            just_started: Vec::new(),
            order: Order::new(steps.next),
            waits: Waits::default(),
            inbox: Inbox::default(),
            deliveries: details.entries.of(EntryKind::Message),
            writer: Writer::new(job),
            next_record: steps.next,
            unwritten: VecDeque::new(),
            repeated_progress: None,
            has_progress: job.progress().is_some(),
            stay_until: workflow.stay.map(|stay| now + stay),
            no_retry_reason: None,
            is_closing: false,
            has_held_back: false,
            bytes: job.data.as_str().len(),
            effects: Effects::default(),
        }
    }

    /// Resumes a suspended run in place, under the job's next lease. `before` is the job as that run last saw it.
    /// Returns false if the job has changed in a way that the handler would see only in a replay from the top.
    pub fn resume(&mut self, before: &Job, job: &Job) -> bool {
        let steps = job.details().entries.of(EntryKind::Step);
        let is_unchanged = self.phase == Phase::Suspended
            && job.follows_run_of(before)
            && job.epoch() == self.epoch
            && !job.is_undoing()
            && (steps.first, steps.next) == (before.details().entries.of(EntryKind::Step).first, self.next_record)
            && (job.data == before.data && job.opts.text == before.opts.text)
            && self.writer.resume(job);
        if is_unchanged {
            // The run need not stay active for plain async work. Any such work is still under way in this same run, and
            // wakes the job again if it has more to do.
            (self.phase, self.stay_until) = (Phase::Handling, None);
            self.recorded.is_behind = false;
            self.follow(job);
        }
        is_unchanged
    }

    pub fn bytes(&self) -> usize {
        self.bytes + self.inbox.bytes + BYTES_PER_HANDLE * self.last_handle
    }

    pub fn is_suspended(&self) -> bool {
        self.phase == Phase::Suspended
    }

    pub fn has_running_steps(&self) -> bool {
        !self.running.is_empty()
    }

    /// The entries that the run needs before it can go on.
    pub fn wants(&self, job: &Job) -> Vec<(EntryKind, Extent)> {
        let steps =
            self.commands_before_read.is_some().then(|| (EntryKind::Step, job.details().entries.of(EntryKind::Step)));
        let wanted = steps.into_iter().chain([(EntryKind::Message, self.deliveries)]);
        wanted.filter(|(_, extent)| !extent.is_empty() && self.is_live()).collect()
    }

    /// Takes the entries that [`wants`](Self::wants) asked for.
    pub fn read(&mut self, asked: &[(EntryKind, Extent)], entries: &[Entry], at: Moment) {
        let is_whole = asked.iter().map(|(_, extent)| extent.len()).sum::<i64>() == entries.len() as i64;
        let read = Records::read(entries).and_then(|Records { by_index, taken }| {
            self.inbox.taken.extend(taken);
            self.inbox.read(entries).map(|news| (by_index, news))
        });
        // A missing or unreadable entry stops the job, because continuing without a record would run its step twice.
        let Some((records, news)) = read.ok().filter(|_| is_whole) else {
            return self.stop("A stored step or message of this job is damaged; retry it with fromStart".into());
        };
        let deliveries = asked.iter().find(|(kind, _)| *kind == EntryKind::Message);
        self.deliveries.first = deliveries.map_or(self.deliveries.first, |(_, extent)| extent.next);
        news.into_iter().for_each(|news| self.apply_delivery(news, at.now));
        if let Some(commands_before_read) = self.commands_before_read.take() {
            self.adopt(records);
            self.take(commands_before_read, at);
        }
        self.effects.answers.push(Answer::Ready(()));
    }

    fn adopt(&mut self, mut records: BTreeMap<u32, StepRecord>) {
        self.next_index = records.last_key_value().map_or(0, |(index, _)| index + 1);
        for record in records.values_mut() {
            self.counts[usize::from(record.kind == StepKind::Scope)] += 1;
            if !record.is_final() && record.uncaught_in != Some(self.epoch) {
                self.effects.edits.extend(self.writer.start_again(record));
            }
        }
        if let Mode::Undo(undoing) = &mut self.mode {
            undoing.adopt(&mut records);
        }
        let epoch = matches!(self.mode, Mode::Run).then_some(self.epoch);
        self.recorded = Recorded::new(records, epoch, self.was_postponed);
        self.recorded.note_progress(-1);
    }

    /// Takes note of a newly committed version of the row, which tells what has been stored and what has been
    /// delivered.
    pub fn follow(&mut self, job: &Job) {
        let entries = &job.details().entries;
        self.deliveries.next = entries.of(EntryKind::Message).next;
        let count = self.unwritten.partition_point(|(number, _)| *number < entries.of(EntryKind::Chunk).next);
        self.effects.answers.extend(self.unwritten.drain(..count).map(|(_, size)| Answer::Written(size)));
        let committed = entries.of(EntryKind::Step).next;
        let is_answered = self.waits.last_unanswered.take_if(|record| *record < committed).is_some();
        if (self.order.note_committed(committed) || is_answered) && self.is_live() {
            self.effects.answers.push(Answer::Ready(()));
        }
    }

    pub fn take(&mut self, requests: Vec<StepCommand>, at: Moment) {
        if let Some(commands_before_read) = &mut self.commands_before_read {
            // `Idle` is dropped, because the handler may continue before the records are read. The runner sends `Idle`
            // again after the `Ready` that follows the read.
            return commands_before_read
                .extend(requests.into_iter().filter(|request| !matches!(request, StepCommand::Idle { .. })));
        }
        let started_earlier = std::mem::take(&mut self.just_started);
        self.waits.is_resting = false;
        for request in requests {
            match request {
                _ if matches!(self.phase, Phase::Suspended | Phase::Over) => return,
                StepCommand::Write(step, size, chunks) => self.write(step, size, chunks),
                StepCommand::Returned(handle, attempt, mut result) => {
                    self.end_try(handle, attempt, Ok(result.pop()), at)
                }
                StepCommand::Threw(handle, attempt, error, is_final) => {
                    self.end_try(handle, attempt, Err((error, is_final)), at)
                }
                _ if self.phase == Phase::Stopping => {}
                StepCommand::Prepared(handle, child) => self.add_prepared(handle, child, at),
                StepCommand::Idle { is_busy } => self.idle(is_busy, at),
                StepCommand::Waited(number) => self.handle_wait_timeout(number, at),
                _ if self.phase != Phase::Handling => {}
                StepCommand::Open(opening) => self.open(opening, at),
                StepCommand::Leave(scope, has_thrown) => self.leave(scope, has_thrown, at),
                StepCommand::Lost(handle, has_lost) => self.set_lost(handle, has_lost, at.now),
                StepCommand::Used(handle) => self.note_used(handle),
                StepCommand::End(errors) => self.end(errors, None, at),
                StepCommand::Restart(data) => self.restart(data, at),
            }
        }
        for handle in started_earlier {
            if self.running.contains(&handle) && self.phase != Phase::Over {
                self.record(handle);
            }
        }
    }

    /// Whether a log line or progress report from outside a step is new, and so should be stored. A replay runs the
    /// code of the old ones again, and those must not be repeated.
    pub fn takes_note(&mut self, note: &Edit) -> bool {
        let is_behind = self.commands_before_read.is_some() || (self.recorded.is_behind && !self.order.has_new_outcome);
        let is_new = !is_behind && matches!(self.mode, Mode::Run);
        if matches!(note, Edit::User(UserEdit::Progress { .. })) {
            self.repeated_progress = (!is_new && !self.has_progress).then(|| note.clone());
        }
        is_new
    }

    /// Stores the progress report that was held back during the replay. A new attempt starts with no progress, so the
    /// job would otherwise show none until its next report.
    pub(super) fn restore_progress(&mut self) {
        self.effects.edits.extend(self.repeated_progress.take());
    }

    /// Handles the timeouts and waits that are due, and returns all the effects that have built up since the last call.
    pub fn advance(&mut self, at: Moment) -> Effects {
        if self.is_live() {
            self.time_out_tries(at);
            if self.next_rest_end().is_some_and(|end| end <= at.now) {
                self.waits.is_resting = false;
                self.effects.answers.push(Answer::Ready(()));
            }
        }
        std::mem::take(&mut self.effects)
    }

    /// The next time at which [`advance`](Self::advance) has a timeout or a wait to handle.
    pub fn next_wake(&self) -> Option<Ms> {
        let timeout = self.timeouts.first().map(|(at, _)| *at);
        timeout.into_iter().chain(self.next_rest_end()).min().filter(|_| self.is_live())
    }

    /// Notes that the handler's abort signal has fired.
    pub fn note_aborted(&mut self) {
        if self.is_live() {
            self.phase = Phase::Stopping;
            self.abort_running();
        }
    }

    fn is_live(&self) -> bool {
        matches!(self.phase, Phase::Handling | Phase::Ending(_))
    }

    /// Appends a record of the step's current state.
    pub(super) fn record(&mut self, handle: Handle) {
        if let Some(step) = self.steps.get(&handle) {
            self.store(Recording { record: step.record.clone(), ..Recording::default() });
        }
    }

    pub(super) fn store(&mut self, recording: Recording) {
        let number = self.next_record;
        self.next_record += 1;
        self.writer.note_record(number, &recording.record);
        self.effects.edits.push(WorkerEdit::Record(Arc::new(Recording { number, ..recording })).into());
    }

    /// Records a step's outcome. The handler is given the outcome once the record is committed and all earlier outcomes
    /// have been handed out.
    pub(super) fn settle(&mut self, handle: Handle, outcome: Result<Option<Json>, StepError>, now: Ms) {
        let Some(Step { record, options, .. }) = self.steps.get_mut(&handle) else { return };
        match outcome {
            Ok(result) => (record.state, record.result, record.error) = (StepState::Completed, result, None),
            Err(error) => (record.state, record.error) = (StepState::Failed, Some(error)),
        }
        let is_done = record.state == StepState::Completed;
        record.uncaught_in = (!is_done && record.kind != StepKind::Undo).then_some(self.epoch);
        record.has_undo = is_done && options.has_undo;
        (record.since, record.ended_at, record.until) = (self.next_record, Some(now), None);
        let undoable = i32::from(record.has_undo) - i32::from(is_done && record.kind == StepKind::Undo);
        let unread = -i32::from(record.message.is_some());
        let record = record.clone();
        self.store(Recording { record, unread, undoable, ..Recording::default() });
        self.make_ready(handle);
    }

    fn write(&mut self, step: Option<(Handle, u32)>, size: u64, chunks: Vec<Json>) {
        let owner = match step {
            None => Some((Owner::RUN, false)).filter(|_| matches!(self.mode, Mode::Run)),
            // Output from a try that has already ended, as by a timeout, is dropped.
            Some((handle, attempt)) => {
                self.try_under_way(handle, attempt).map(|record| (record.index.into(), record.wrote_from.is_some()))
            }
        };
        match owner.map_or(Ok(None), |(owner, is_in_record)| self.writer.write(owner, is_in_record, &chunks)) {
            Ok(Some(chunks)) => {
                if let Some((handle, _)) = step.filter(|_| !chunks.is_in_row)
                    && let Some(step) = self.steps.get_mut(&handle).filter(|step| step.record.wrote_from.is_none())
                {
                    step.record.wrote_from = Some(chunks.number);
                    self.record(handle);
                }
                self.stay_until = None;
                self.unwritten.push_back((chunks.number, size));
                self.effects.edits.push(WorkerEdit::Write(Arc::new(chunks)).into());
            }
            Ok(None) => self.effects.answers.push(Answer::Written(size)),
            Err(error) => self.abort_with(WorkerEdit::Fail(Thrown::unrecoverable(error.to_string())).into()),
        }
    }

    /// Ends the run with a replay stop, because the run cannot be sure to do what one uninterrupted run would do.
    pub(super) fn stop(&mut self, message: String) {
        match self.mode {
            Mode::Check(_) => self.finish_with(None, Answer::Stopped(message)),
            _ => self.abort_with(WorkerEdit::StopReplay(message.into()).into()),
        }
    }

    fn abort_with(&mut self, verdict: Edit) {
        if self.is_live() {
            self.note_aborted();
            self.effects.verdict = Some(verdict);
        }
    }

    /// Ends the run without waiting for the handler to return or throw.
    pub(super) fn finish_with(&mut self, edit: Option<Edit>, answer: Answer) {
        self.phase = if matches!(answer, Answer::Suspended(())) { Phase::Suspended } else { Phase::Over };
        self.effects.edits.extend(edit);
        self.effects.answers.push(answer);
        self.effects.has_left = true;
    }
}
