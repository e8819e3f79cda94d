//! The form that jobs take in replies.

use std::borrow::Cow;
use std::sync::Arc;

use serde::{Serialize, Serializer};
use utoipa::openapi::{RefOr, Schema};
use utoipa::{PartialSchema, ToSchema};

use super::Context;
use crate::job::view::JobData;
use crate::job::{Job, MAX_BYTES_PER_CALL, Seq};
use crate::store::Depth;
use crate::{Error, Result};

/// A job in a reply, which is serialised as [`JobData`].
pub struct JobView {
    job: Arc<Job>,
    has_payloads: bool,
    /// The row's `seq`. It is sent only to JavaScript, whose `Job` passes it back in a [`JobRef`](super::JobRef).
    seq: Option<Seq>,
}

impl Serialize for JobView {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct WithSeq<'a> {
            #[serde(flatten)]
            job: JobData<'a>,
            #[serde(skip_serializing_if = "Option::is_none")]
            seq: Option<Seq>,
        }
        let job = if self.has_payloads { JobData::of(&self.job) } else { JobData::brief(&self.job) };
        WithSeq { job, seq: self.seq }.serialize(out)
    }
}

impl PartialSchema for JobView {
    fn schema() -> RefOr<Schema> {
        JobData::schema()
    }
}

impl ToSchema for JobView {
    fn name() -> Cow<'static, str> {
        JobData::name()
    }

    fn schemas(all: &mut Vec<(String, RefOr<Schema>)>) {
        JobData::schemas(all);
    }
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct JobPage {
    pub(super) jobs: Vec<JobView>,
    /// Null on the last page.
    pub(super) next_cursor: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct JobList {
    pub(super) jobs: Vec<JobView>,
}

impl Context {
    pub(super) fn show(&self, job: Arc<Job>, depth: Depth) -> JobView {
        let seq = Some(job.seq).filter(|_| self.is_for_javascript());
        JobView { job, has_payloads: depth == Depth::Whole, seq }
    }

    pub(super) fn show_all(&self, jobs: Vec<Arc<Job>>, depth: Depth) -> Result<Vec<JobView>> {
        let size = |job: &Arc<Job>| {
            let result = job.result.as_ref().map_or(0, |result| result.as_str().len());
            job.data.as_str().len() + result + job.journal_bytes()
        };
        if depth == Depth::Whole && jobs.iter().map(size).sum::<usize>() > MAX_BYTES_PER_CALL {
            return Err(Error::Range("Invalid range: these jobs hold more than 256 MiB; ask for fewer".into()));
        }
        Ok(jobs.into_iter().map(|job| self.show(job, depth)).collect())
    }
}
