//! How a caller identifies a job.

use std::sync::Arc;

use super::{Job, Seq, Text};
use crate::Error;

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Target {
    pub queue: Text,
    pub id: Text,
    /// The job's row number. An id can be reused, and this number picks one of the jobs that have had the id.
    pub seq: Option<Seq>,
}

impl Target {
    /// The target for this job's own row, which a later job with the same id does not match.
    pub fn of(job: &Job) -> Self {
        Self { queue: job.queue.clone(), id: job.id.clone(), seq: Some(job.seq) }
    }

    /// The two targets that refer to a job, each paired with the job: one with the row number, and one with only the
    /// id.
    pub fn each_for(job: Arc<Job>) -> [(Self, Arc<Job>); 2] {
        [Some(job.seq), None].map(|seq| (Self { queue: job.queue.clone(), id: job.id.clone(), seq }, job.clone()))
    }

    /// Whether `job` has this target's queue and id. A row that was looked up by its number alone needs this check,
    /// because a store that has lost a row can give that number to another job.
    pub fn names(&self, job: &Job) -> bool {
        self.id == job.id && self.queue == job.queue
    }

    pub fn not_found(&self) -> Error {
        Error::not_found(&self.queue, &self.id)
    }
}
