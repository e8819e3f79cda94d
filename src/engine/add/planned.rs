//! The job that each input of an add resolves with, as a transaction knows it before its commit.

use std::sync::Arc;

use crate::engine::Draft;
use crate::job::Job;
use crate::store::Inserted;

#[derive(Clone)]
pub(in crate::engine) enum Planned {
    /// The job's index in the plan's inserts, and whether this input made the job rather than an earlier one.
    New(usize, bool),
    Stored(Arc<Job>),
}

impl Planned {
    /// Adds the job to the plan's inserts.
    pub fn insert(draft: &mut Draft, job: Job) -> Self {
        draft.plan.inserts.push(job);
        Self::New(draft.plan.inserts.len() - 1, true)
    }

    pub fn resolve(&self, inserted: &[Inserted]) -> Inserted {
        match self {
            Self::Stored(job) => Inserted { job: job.clone(), is_new: false },
            Self::New(nth, is_maker) => {
                Inserted { job: inserted[*nth].job.clone(), is_new: inserted[*nth].is_new && *is_maker }
            }
        }
    }
}
