//! Writes the output of one run. The writer keeps its own copy of the row's [`Output`], because the run is ahead of
//! what the store has committed.

use super::{Chunks, Mark, Output, Owner, Withdrawal};
use crate::job::steps::StepRecord;
use crate::job::{Edit, EntryKind, Job, Json, WorkerEdit};
use crate::{Error, Result};

const MOST_BYTES: u64 = 256 << 20;
/// The row tracks the provisional chunks of at most this many steps at a time, because every edit copies the row. Any
/// further step notes its chunks in its own record.
const MOST_OWNERS_IN_ROW: usize = 16;

pub struct Writer {
    output: Output,
    epoch: u32,
    /// The job's version when this run began to write. No other run can have had that version, so it identifies the
    /// run.
    stamp: i64,
    next_entry: i64,
    /// How many of the next chunks from outside steps to skip, because an earlier run has already written them.
    to_skip: u64,
    skip_ends_at: i64,
    /// How many chunks the run has written outside steps, the skipped ones included.
    chunks_outside_steps: u64,
}

impl Writer {
    pub fn new(job: &Job) -> Self {
        let (mut output, next_entry) = (job.details().output.clone(), job.details().entries.of(EntryKind::Chunk).next);
        output.withdraw(None, next_entry, job.epoch());
        Self {
            to_skip: output.kept_of_run,
            skip_ends_at: output.kept_by,
            output,
            epoch: job.epoch(),
            stamp: job.version,
            next_entry,
            chunks_outside_steps: 0,
        }
    }

    /// A writer for a run that keeps no writer between its writes, and that replays nothing.
    pub fn continuing(job: &Job) -> Self {
        Self { output: job.details().output.clone(), to_skip: 0, ..Self::new(job) }
    }

    /// Continues writing under the job's next lease. Returns false if the store lacks a chunk that this run has
    /// written.
    pub fn resume(&mut self, job: &Job) -> bool {
        let stored = Self::new(job);
        (self.output, self.stamp) = (stored.output, stored.stamp);
        stored.next_entry == self.next_entry
    }

    pub fn mark(&self) -> Mark {
        Mark(self.next_entry, self.chunks_outside_steps)
    }

    /// Builds the entry for these chunks, or returns `None` if an earlier run has written them all. `is_in_record` says
    /// that the step's record already tracks the step's chunks, so the row need not.
    pub fn write(&mut self, owner: Owner, is_in_record: bool, chunks: &[Json]) -> Result<Option<Chunks>> {
        let skipped = if owner == Owner::RUN { self.to_skip.min(chunks.len() as u64) } else { 0 };
        self.to_skip -= skipped;
        self.chunks_outside_steps += if owner == Owner::RUN { chunks.len() as u64 } else { 0 };
        let texts: Vec<_> = chunks[skipped as usize..].iter().map(Json::as_str).collect();
        let bytes = texts.iter().map(|text| text.len() as u64).sum();
        if self.output.bytes + bytes > MOST_BYTES {
            return Err(Error::Range("Too much output: a job can write at most 256 MiB".into()));
        }
        if texts.is_empty() {
            return Ok(None);
        }
        // The text is put together at its final size, since a backlog of output can be hundreds of megabytes.
        let (head, tail) = (format!("[{},[", owner.0), format!("],{}]", self.stamp));
        let listed = texts.iter().flat_map(|text| [",", text]).skip(1);
        let body = Json::trusted(&Vec::from_iter([&*head].into_iter().chain(listed).chain([&*tail])).concat());
        let owners = &self.output.provisional;
        let has_room = owner == Owner::RUN || owners.len() < MOST_OWNERS_IN_ROW || owners.contains_key(&owner);
        let is_in_row = has_room && !is_in_record;
        let chunks = Chunks { number: self.next_entry, owner, count: texts.len() as u64, bytes, is_in_row, body };
        self.next_entry += 1;
        self.output.add(&chunks);
        Ok(Some(chunks))
    }

    /// Notes that the handler has been given the outcome of this step entry. Once the handler is past the last
    /// permanent chunk, everything that it writes is new, even if this run has written fewer chunks than the run
    /// before.
    pub fn reach(&mut self, step_entry: i64) {
        if step_entry >= self.skip_ends_at {
            self.to_skip = 0;
        }
    }

    pub fn note_record(&mut self, number: i64, record: &StepRecord) {
        self.output.note_record(number, record);
    }

    /// Withdraws what an earlier try of a step wrote.
    pub fn start_again(&mut self, step: &mut StepRecord) -> Option<Edit> {
        let owner = step.index.into();
        if let Some(first) = step.wrote_from.take() {
            let withdrawal = Withdrawal { owner: Some(owner), first, next: self.next_entry, from_step: None };
            return Some(WorkerEdit::WithdrawRange(withdrawal).into());
        }
        let has_any = self.output.provisional.contains_key(&owner);
        has_any.then(|| {
            self.output.withdraw(Some(owner), self.next_entry, self.epoch);
            WorkerEdit::Withdraw { owner: Some(owner), before: self.next_entry }.into()
        })
    }
}
