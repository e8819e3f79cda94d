//! Operations that find jobs.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::request::{PageSize, depth_of, size_of_page};
use super::views::JobPage;
use super::{Context, Operation, Permission};
use crate::Result;
use crate::job::filter::FilterOptions;
use crate::store::Depth;

/// A page of the jobs that match a filter. A page may be short or empty even though more matches follow, so continue
/// until `nextCursor` is null.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct FindJobs {
    queue: String,
    #[serde(default)]
    #[schema(inline)]
    filter: FilterOptions,
    /// From 1 to 1,000; 50 by default.
    #[schema(value_type = Option<u32>)]
    limit: Option<PageSize>,
    /// The `nextCursor` of the page before.
    cursor: Option<String>,
    /// `false` leaves out data, results, logs, attempts and child ids.
    payloads: Option<bool>,
}

impl Operation for FindJobs {
    const PERMISSION: Permission = Permission::Read;
    type Reply = JobPage;

    async fn run(self, context: &Context) -> Result<JobPage> {
        context.admit_filter(&self.filter)?;
        let (page, depth) =
            ((self.cursor.as_deref(), size_of_page(self.limit, 50)), depth_of(self.payloads != Some(false)));
        let jobs = context.engine.find_jobs(self.queue.into(), self.filter, page, depth).await?;
        Ok(JobPage { jobs: context.show_all(jobs.found, depth)?, next_cursor: jobs.cursor })
    }
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct PartialCount {
    count: u64,
    next_cursor: Option<String>,
}

/// Counts the jobs that match a filter, a page at a time. For the total, add up the pages until `nextCursor` is null.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct CountJobs {
    queue: String,
    #[serde(default)]
    #[schema(inline)]
    filter: FilterOptions,
    /// The `nextCursor` of the page before.
    cursor: Option<String>,
}

impl Operation for CountJobs {
    const PERMISSION: Permission = Permission::Read;
    type Reply = PartialCount;

    async fn run(self, context: &Context) -> Result<PartialCount> {
        context.admit_filter(&self.filter)?;
        let count = context.engine.count_matches(self.queue.into(), self.filter, self.cursor.as_deref()).await?;
        Ok(PartialCount { count: count.found, next_cursor: count.cursor })
    }
}

/// Searches all queues for jobs with this id or, if there are none, for jobs whose id starts or ends with it, in any
/// letter case. The jobs come without their payloads.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct LocateJobs {
    /// An id, or the start or end of one. Without it nothing is found.
    id: Option<String>,
    /// The `nextCursor` of the page before.
    cursor: Option<String>,
}

impl Operation for LocateJobs {
    const PERMISSION: Permission = Permission::Read;
    const KEEPS_TO_CALLERS_QUEUES: bool = true;
    type Reply = JobPage;

    async fn run(self, context: &Context) -> Result<JobPage> {
        let Some(id) = self.id else { return Ok(JobPage { jobs: Vec::new(), next_cursor: None }) };
        let jobs = context.engine.locate(context.queue_names().await?, id.into(), self.cursor.as_deref()).await?;
        Ok(JobPage { jobs: context.show_all(jobs.found, Depth::Outline)?, next_cursor: jobs.cursor })
    }
}
