//! Turns the job that a user asks for into a row that is ready to insert.

use std::sync::Arc;

use uuid::Uuid;

use super::{Job, JobOptions, Json, Moment, Position, Presence, Seq, State, Text, dedup};
use crate::clock::Ms;
use crate::input::check_name;
use crate::{Error, Result};

pub const MAX_JOBS_PER_CALL: usize = 1_000_000;
pub const MAX_BYTES_PER_CALL: usize = 256 << 20;

#[derive(Clone, Debug)]
pub struct NewJob {
    pub queue: Text,
    pub name: Text,
    pub data: Json,
    pub opts: Arc<JobOptions>,
}

impl NewJob {
    pub fn check(&self, max_payload_bytes: usize) -> Result<()> {
        check_name("queue name", &self.queue)?;
        check_name("job name", &self.name)?;
        self.opts.on_outcome.iter().try_for_each(|on| on.check(&self.queue, &self.opts))?;
        check_payload("data", &self.data, max_payload_bytes)
    }

    pub fn into_job(self, at: Moment) -> Job {
        let position = at.next_position();
        let dedup_key = dedup::key_of(&self, at);
        let id = self.opts.job_id.as_ref().map_or_else(|| id_text(at.id_for(position)), |id| id.0.clone());
        let mut job = self.waiting(id, position, at.now);
        let debounce = job.opts.deduplication.as_ref().and_then(|dedup| dedup.debounce).map(|debounce| debounce.0);
        let until_start = job.opts.start_at.map(|start| start.0 - at.now);
        if let Some(delay) = job.opts.delay.map(|it| it.0).max(debounce).max(until_start).filter(|delay| *delay > 0) {
            job.state = State::Delayed;
            job.details_mut().delay_until = Some(at.now + delay);
        }
        if let Some(expires_in) = job.opts.expires_in {
            job.details_mut().expires_at = Some(at.now + expires_in.0);
        }
        if dedup_key.is_some() {
            job.details_mut().dedup_key = dedup_key;
        }
        job
    }

    fn waiting(self, id: Text, position: Position, created_at: Ms) -> Job {
        let Self { queue, name, data, opts } = self;
        Job {
            seq: 0,
            version: 0,
            queue,
            id,
            name,
            data,
            opts,
            state: State::Waiting,
            presence: Presence::Visible,
            position,
            token: 0,
            locked_by: None,
            lock_until: None,
            created_at,
            started_at: None,
            finished_at: None,
            result: None,
            children: None,
            details: None,
            is_outline: false,
        }
    }
}

impl Job {
    /// The job's id as a UUID if Conveyor generated the id, or `None` if the user gave a `jobId`.
    pub fn generated_id(&self) -> Option<Uuid> {
        self.opts.job_id.is_none().then(|| Uuid::try_parse(&self.id).ok())?
    }
}

fn id_text(id: Uuid) -> Text {
    Text::from(&*id.hyphenated().encode_lower(&mut Uuid::encode_buffer()))
}

/// The compact form of a plain job that has not changed since it was added. The memory store keeps such jobs in this
/// form, which takes a fraction of the space of a [`Job`].
#[derive(Clone)]
pub struct Fresh {
    new: NewJob,
    id: Uuid,
    position: Position,
    created_at: Ms,
}

impl Fresh {
    pub fn of(job: &Job, generated_id: Uuid) -> Option<Self> {
        if !(job.is_plain() && job.version == 0 && job.state == State::Waiting) {
            return None;
        }
        let (queue, name) = (job.queue.clone(), job.name.clone());
        let new = NewJob { queue, name, data: job.data.clone(), opts: job.opts.clone() };
        Some(Self { new, id: generated_id, position: job.position, created_at: job.created_at })
    }

    pub fn has_id(&self, id: &str) -> bool {
        self.id.hyphenated().encode_lower(&mut Uuid::encode_buffer()) == id
    }

    pub fn into_job(self, seq: Seq) -> Job {
        Job { seq, ..self.new.waiting(id_text(self.id), self.position, self.created_at) }
    }
}

pub fn check_payload(what: &str, payload: &Json, max_bytes: usize) -> Result<()> {
    match payload.as_str().len() {
        bytes if bytes > max_bytes => Err(Error::Range(format!(
            "Invalid {what}: it is too large, {bytes} bytes where maxPayloadBytes is {max_bytes}"
        ))),
        _ => Ok(()),
    }
}

pub fn check_call_size(jobs: usize, bytes: usize) -> Result<()> {
    if jobs > MAX_JOBS_PER_CALL || bytes > MAX_BYTES_PER_CALL {
        let limit = format!("{MAX_JOBS_PER_CALL} jobs and {} MiB of data", MAX_BYTES_PER_CALL >> 20);
        return Err(Error::Range(format!("Too many jobs: one call takes at most {limit}")));
    }
    Ok(())
}
