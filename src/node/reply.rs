//! The values with which calls resolve.

use std::sync::Arc;

use serde::Serialize;

use super::wire::{self, Out, put};
use crate::job::Job;
use crate::{Error, Result};

/// Writes the value with which a call resolves. It is dropped only once that is posted, and with it
/// whatever keeps workers from the jobs that the call added.
pub type Reply = Box<dyn FnMut(&mut Out) + Send>;

pub fn reply(value: impl Serialize + Send + 'static) -> Reply {
    reply_with(value, |out, value| put(out, value))
}

pub fn reply_with<T: Send + 'static>(value: T, write: fn(&mut Out, &T)) -> Reply {
    Box::new(move |out| write(out, &value))
}

pub fn pair(mut first: Reply, mut second: Reply) -> Reply {
    Box::new(move |out| {
        out.push(b'[');
        first(out);
        out.push(b',');
        second(out);
        out.push(b']');
    })
}

pub fn reply_job(job: Option<Arc<Job>>) -> Reply {
    job.map_or_else(|| reply(()), |job| reply_with(job, |out, job| wire::row(out, job)))
}

pub fn reply_jobs(jobs: Vec<Arc<Job>>) -> Result<Reply> {
    let size = |job: &Arc<Job>| {
        job.data.as_str().len() + job.result.as_ref().map_or(0, |result| result.as_str().len()) + job.history_bytes()
    };
    if jobs.iter().map(size).sum::<usize>() > crate::job::MAX_BYTES_PER_CALL {
        return Err(Error::Range("Invalid range: these jobs hold more than 256 MiB; ask for fewer".into()));
    }
    Ok(reply_with(jobs, |out, jobs| wire::list(out, jobs, |out, job| wire::row(out, job))))
}
