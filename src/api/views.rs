//! The form that jobs take in replies.

use std::borrow::Cow;
use std::sync::Arc;

use serde::{Serialize, Serializer};
use utoipa::openapi::{RefOr, Schema};
use utoipa::{PartialSchema, ToSchema};

use super::{Context, Permission};
use crate::job::view::JobData;
use crate::job::{Event, Job, Json, MAX_BYTES_PER_CALL, Seq};
use crate::store::Depth;
use crate::{Error, Result};

/// A job in a reply, which is serialised as [`JobData`].
pub struct JobView {
    job: Arc<Job>,
    shown: Shown,
    /// The data that the caller has just given, which the caller may see again.
    own_data: Option<Json>,
    /// The row's `seq`. It is sent only to JavaScript, whose `Job` passes it back in a [`JobRef`](super::JobRef).
    seq: Option<Seq>,
    is_over_http: bool,
}

#[derive(Clone, Copy)]
enum Shown {
    Whole,
    Brief,
    WithoutContent,
    ForTicket,
}

impl JobView {
    pub(super) fn with_own_data(self, own_data: Option<Json>) -> Self {
        Self { own_data: own_data.filter(|_| matches!(self.shown, Shown::WithoutContent)), ..self }
    }

    /// For the holder of the job's lease, who needs the content to run the job.
    pub(super) fn whole(self) -> Self {
        Self { shown: Shown::Whole, ..self }
    }

    pub fn data(&self) -> JobData<'_> {
        let data = match self.shown {
            Shown::Whole => JobData::of(&self.job),
            Shown::Brief => JobData::brief(&self.job),
            Shown::WithoutContent => JobData::without_content(&self.job).with_data(self.own_data.as_ref()),
            Shown::ForTicket => JobData::for_ticket(&self.job),
        };
        if self.is_over_http { data.with_steps_of(&self.job) } else { data }
    }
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
        WithSeq { job: self.data(), seq: self.seq }.serialize(out)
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
    /// Every job in a reply or a stream is shown through this method, which leaves out what the caller may not see.
    pub fn show(&self, job: Arc<Job>, depth: Depth) -> JobView {
        let seq = Some(job.seq).filter(|_| self.is_for_javascript());
        let shown = match depth {
            _ if self.access.ticket.is_some() => Shown::ForTicket,
            _ if !self.sees_content() => Shown::WithoutContent,
            Depth::Whole => Shown::Whole,
            _ => Shown::Brief,
        };
        JobView { is_over_http: self.is_over_http(), job, shown, own_data: None, seq }
    }

    pub fn show_event(&self, event: Event) -> Event {
        if self.sees_content() { event } else { Event { last_error: String::new(), details: None, ..event } }
    }

    pub fn sees_content(&self) -> bool {
        self.access.may(Permission::Payloads)
    }

    /// Leaves out the jobs of queues that the caller does not have, such as a flow's children in other queues.
    pub(super) fn show_all(&self, mut jobs: Vec<Arc<Job>>, depth: Depth) -> Result<Vec<JobView>> {
        jobs.retain(|job| self.access.reaches(&job.queue));
        let size = |job: &Arc<Job>| job.payload_bytes() + job.journal_bytes();
        if depth == Depth::Whole && jobs.iter().map(size).sum::<usize>() > MAX_BYTES_PER_CALL {
            return Err(Error::Range("Invalid range: these jobs hold more than 256 MiB; ask for fewer".into()));
        }
        Ok(jobs.into_iter().map(|job| self.show(job, depth)).collect())
    }
}
