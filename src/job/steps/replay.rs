//! One run of a handler that uses steps or writes output. It takes the runner's requests, the job's
//! entries and the time, and gives edits for the store and answers for the runner.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::sync::Arc;

use super::inbox::Inbox;
use super::protocol::StepOptions;
use super::{Answer, Recording, Request, StepError, StepKind, StepRecord, StepState};
use crate::clock::Ms;
use crate::job::output::{Owner, Writer};
use crate::job::{Edit, Entry, EntryKind, Extent, Job, Json, Moment, NewJob, Text, Thrown};

#[derive(Default)]
pub struct Effects {
    pub edits: Vec<Edit>,
    pub answers: Vec<Answer>,
    /// The last edit ends the run, and no outcome of the handler is to be waited for.
    pub is_suspended: bool,
    /// The last edit fails the job, and the handler should stop.
    pub has_failed: bool,
}

/// A step that this run has reached.
pub(super) struct Opened {
    pub record: StepRecord,
    pub options: StepOptions,
    /// When the try under way times out.
    pub deadline: Option<Ms>,
}

pub struct Replay {
    pub(super) queue: Text,
    pub(super) epoch: u32,
    pub(super) max_payload_bytes: usize,
    /// The records of earlier runs that this one has not reached. `None` until they have been read.
    pub(super) recorded: Option<HashMap<(StepKind, Text, u32), StepRecord>>,
    /// Requests that came before that.
    early: Vec<Request>,
    pub(super) reached: HashMap<(StepKind, Text), u32>,
    /// How many steps the job has had.
    pub(super) count: u32,
    /// By handle. A request that was refused has none.
    pub(super) opened: BTreeMap<usize, Opened>,
    pub(super) handles: usize,
    pub(super) running: BTreeSet<usize>,
    /// Those of them whose start is not recorded. A step that ends at once needs only one record.
    pub(super) just_started: Vec<usize>,
    /// The unsettled steps that something awaits.
    pub(super) heeded: BTreeSet<usize>,
    pub(super) inbox: Inbox,
    /// Those that are stored and not read yet.
    pub(super) letters: Extent,
    pub(super) writer: Writer,
    pub(super) next_record: i64,
    /// Answers that wait for the commit of the entry with their number: a step's, and a chunk's.
    pub(super) uncommitted: [VecDeque<(i64, Answer)>; 2],
    /// How many steps have been settled, and how many of those the handler has dealt with.
    pub(super) outcomes: u64,
    pub(super) idle: Option<(u64, bool)>,
    pub(super) has_begun_a_step: bool,
    /// The worker is closing. A step that would start is held back instead.
    pub is_closing: bool,
    pub(super) has_held_back: bool,
    pub(super) effects: Effects,
    pub(super) is_over: bool,
}

impl Replay {
    pub fn new(job: &Job, max_payload_bytes: usize) -> Self {
        let (steps, letters) =
            (job.details().entries.of(EntryKind::Step), job.details().entries.of(EntryKind::Message));
        Self {
            queue: job.queue.clone(),
            epoch: job.epoch(),
            max_payload_bytes,
            recorded: steps.is_empty().then(HashMap::new),
            early: Vec::new(),
            reached: HashMap::new(),
            count: 0,
            opened: BTreeMap::new(),
            handles: 0,
            running: BTreeSet::new(),
            just_started: Vec::new(),
            heeded: BTreeSet::new(),
            inbox: Inbox::default(),
            letters,
            writer: Writer::new(job),
            next_record: steps.next,
            uncommitted: Default::default(),
            outcomes: 0,
            idle: None,
            has_begun_a_step: false,
            is_closing: false,
            has_held_back: false,
            effects: Effects::default(),
            is_over: false,
        }
    }

    /// The entries that it needs before it can go on.
    pub fn wants(&self, job: &Job) -> Vec<(EntryKind, Extent)> {
        let steps = self.recorded.is_none().then(|| (EntryKind::Step, job.details().entries.of(EntryKind::Step)));
        let wanted = steps.into_iter().chain([(EntryKind::Message, self.letters)]);
        wanted.filter(|(_, extent)| !extent.is_empty() && !self.is_over).collect()
    }

    /// Takes what [`wants`](Self::wants) asked for.
    pub fn read(&mut self, asked: &[(EntryKind, Extent)], entries: &[Entry], at: Moment) {
        let is_whole = asked.iter().map(|(_, extent)| extent.len()).sum::<i64>() == entries.len() as i64;
        let read = StepRecord::latest(entries).and_then(|records| {
            self.inbox.taken.extend(records.values().filter_map(|record| record.message));
            self.inbox.read(entries).map(|()| records)
        });
        // Going on without a record would do its step's work twice.
        let Some(records) = read.ok().filter(|_| is_whole) else {
            return self.fail("A stored step or message of this job is damaged; retry it with fromStart".into());
        };
        let letters = asked.iter().find(|(kind, _)| *kind == EntryKind::Message);
        self.letters.first = letters.map_or(self.letters.first, |(_, extent)| extent.next);
        if self.recorded.is_none() {
            self.count = records.last_key_value().map_or(0, |(index, _)| index + 1);
            self.recorded = Some(records.into_values().map(|it| ((it.kind, it.name.clone(), it.nth), it)).collect());
            let early = std::mem::take(&mut self.early);
            self.take(early, at);
        }
    }

    /// Takes the row as it has been committed.
    pub fn follow(&mut self, job: &Job) {
        let entries = &job.details().entries;
        self.letters.next = entries.of(EntryKind::Message).next;
        for (waiting, kind) in self.uncommitted.iter_mut().zip([EntryKind::Step, EntryKind::Chunk]) {
            let count = waiting.partition_point(|(number, _)| *number < entries.of(kind).next);
            self.effects.answers.extend(waiting.drain(..count).map(|(_, answer)| answer));
        }
    }

    pub fn take(&mut self, requests: Vec<Request>, at: Moment) {
        let started_earlier = std::mem::take(&mut self.just_started);
        self.idle = None;
        for request in requests {
            match request {
                _ if self.is_over => return,
                Request::Write(step, size, chunks) => self.write(step, size, chunks),
                request if self.recorded.is_none() => self.early.push(request),
                Request::Open(kind, name, options) => {
                    self.open(|replay, handle| replay.reach(handle, kind, name, &options, None, at))
                }
                Request::Call(name, queue, job_name, options, data) => self.open(|replay, handle| {
                    let child = replay.child(queue, job_name, &options, data)?;
                    replay.reach(handle, StepKind::Call, name, &options, Some(child), at)
                }),
                Request::Returned(handle, attempt, mut result) => self.end_try(handle, attempt, Ok(result.pop()), at),
                Request::Threw(handle, attempt, error, is_final) => {
                    self.end_try(handle, attempt, Err((error, is_final)), at)
                }
                Request::Reached(order) => self.writer.reach(order),
                Request::Caught(handle) => self.catch(handle),
                Request::Heeded(handle, true) if self.is_unsettled(handle) => _ = self.heeded.insert(handle),
                Request::Heeded(handle, _) => _ = self.heeded.remove(&handle),
                Request::Idle { outcomes, is_busy } => self.idle = Some((outcomes, is_busy)),
            }
        }
        for handle in started_earlier {
            if self.running.contains(&handle) {
                self.record(handle, None);
            }
        }
    }

    /// Does what the time and the inbox now allow, and hands over all that there is to do.
    pub fn advance(&mut self, at: Moment) -> Effects {
        if !self.is_over {
            self.time_out_tries(at);
            self.end_waits(at);
        }
        std::mem::take(&mut self.effects)
    }

    fn is_unsettled(&self, handle: usize) -> bool {
        self.opened
            .get(&handle)
            .is_some_and(|step| matches!(step.record.state, StepState::Running | StepState::Waiting))
    }

    fn catch(&mut self, handle: usize) {
        if self.opened.get_mut(&handle).and_then(|step| step.record.uncaught_in.take()).is_some() {
            self.record(handle, None);
        }
    }

    /// Returns the number of the entry.
    pub(super) fn record(&mut self, handle: usize, child: Option<NewJob>) -> i64 {
        let (number, record) = (self.next_record, self.opened[&handle].record.clone());
        self.next_record += 1;
        self.writer.note_record(number, &record);
        self.effects.edits.push(Edit::Record(Arc::new(Recording { number, record, child })));
        number
    }

    /// Moves a step to another state, and records that.
    pub(super) fn change(&mut self, handle: usize, change: impl FnOnce(&mut StepRecord)) {
        if let Some(Opened { record, .. }) = self.opened.get_mut(&handle) {
            change(record);
            record.since = self.next_record;
            self.record(handle, None);
        }
    }

    /// The handler hears of it once it is committed.
    pub(super) fn settle(&mut self, handle: usize, outcome: Result<Option<Json>, StepError>, now: Ms) {
        let epoch = self.epoch;
        self.change(handle, |record| {
            (record.state, record.uncaught_in) =
                if outcome.is_ok() { (StepState::Completed, None) } else { (StepState::Failed, Some(epoch)) };
            (record.result, record.error) = outcome.map_or_else(|error| (None, Some(error)), |result| (result, None));
            (record.ended_at, record.until) = (Some(now), None);
        });
        self.heeded.remove(&handle);
        self.outcomes += 1;
        let record = &self.opened[&handle].record;
        self.uncommitted[0].push_back((record.since, outcome_of(handle, record)));
        // Only a failure is ever recorded again, so a long run need not keep its results.
        if record.state == StepState::Completed {
            self.opened.remove(&handle);
        }
    }

    fn write(&mut self, step: Option<(usize, u32)>, size: u64, chunks: Vec<Json>) {
        let owner = match step {
            None => Some(Owner::RUN),
            // A try that is over has no say any more.
            Some((handle, attempt)) => self.try_under_way(handle, attempt).map(|record| record.index.into()),
        };
        match owner.map_or(Ok(None), |owner| self.writer.write(owner, &chunks)) {
            Ok(Some(chunks)) => {
                self.uncommitted[1].push_back((chunks.number, Answer::Written(size)));
                self.effects.edits.push(Edit::Write(Arc::new(chunks)));
            }
            Ok(None) => self.effects.answers.push(Answer::Written(size)),
            Err(error) => self.fail(error.to_string()),
        }
    }

    fn fail(&mut self, message: String) {
        self.effects.edits.push(Edit::Fail(Thrown { message, stack: None, unrecoverable: true }));
        (self.effects.has_failed, self.is_over) = (true, true);
    }
}

pub(super) fn outcome_of(handle: usize, record: &StepRecord) -> Answer {
    match &record.error {
        Some(error) => Answer::Rejected(handle, record.since, error.clone()),
        None => Answer::Resolved(handle, record.since, Vec::from_iter(record.result.clone())),
    }
}
