//! Operations that change many jobs. They commit a page at a time, so they are not atomic.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::request::Index;
use super::{Context, Operation, Permission};
use crate::Result;
use crate::engine::BulkAction;
use crate::input::{Span, given};
use crate::job::State;
use crate::job::filter::FilterOptions;

#[derive(Serialize, ToSchema)]
pub struct Changed {
    count: usize,
}

async fn change_matching(
    context: &Context,
    queue: String,
    action: BulkAction,
    filter: FilterOptions,
    limit: Option<Index>,
) -> Result<Changed> {
    context.admit_filter(&filter)?;
    Ok(Changed { count: context.engine.bulk(queue.into(), action, filter, limit.map(|limit| limit.0 as usize)).await? })
}

/// Retries the jobs that match a filter. By default these are all the failed jobs, except those that were cancelled.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct RetryJobs {
    queue: String,
    #[serde(default)]
    #[schema(inline)]
    filter: FilterOptions,
    /// The most jobs to change.
    #[serde(default, deserialize_with = "given")]
    #[schema(value_type = Option<u32>)]
    limit: Option<Index>,
}

impl Operation for RetryJobs {
    const PERMISSION: Permission = Permission::Change;
    type Reply = Changed;

    fn jobs_changed(reply: &Changed) -> Option<u64> {
        Some(reply.count as u64)
    }

    async fn run(self, context: &Context) -> Result<Changed> {
        change_matching(context, self.queue, BulkAction::Retry, self.filter, self.limit).await
    }
}

/// Cancels the jobs that match a filter: by default all the unfinished ones.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct CancelJobs {
    queue: String,
    #[serde(default)]
    #[schema(inline)]
    filter: FilterOptions,
    /// The most jobs to change.
    #[serde(default, deserialize_with = "given")]
    #[schema(value_type = Option<u32>)]
    limit: Option<Index>,
}

impl Operation for CancelJobs {
    const PERMISSION: Permission = Permission::Change;
    type Reply = Changed;

    fn jobs_changed(reply: &Changed) -> Option<u64> {
        Some(reply.count as u64)
    }

    async fn run(self, context: &Context) -> Result<Changed> {
        change_matching(context, self.queue, BulkAction::Cancel, self.filter, self.limit).await
    }
}

/// Removes the jobs that match a filter: by default all.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct RemoveJobs {
    queue: String,
    #[serde(default)]
    #[schema(inline)]
    filter: FilterOptions,
    /// The most jobs to change.
    #[serde(default, deserialize_with = "given")]
    #[schema(value_type = Option<u32>)]
    limit: Option<Index>,
}

impl Operation for RemoveJobs {
    const PERMISSION: Permission = Permission::Change;
    type Reply = Changed;

    fn jobs_changed(reply: &Changed) -> Option<u64> {
        Some(reply.count as u64)
    }

    async fn run(self, context: &Context) -> Result<Changed> {
        change_matching(context, self.queue, BulkAction::Remove, self.filter, self.limit).await
    }
}

/// Ends the delay of all delayed jobs, except those that are suspended in a step.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct PromoteJobs {
    queue: String,
}

impl Operation for PromoteJobs {
    const PERMISSION: Permission = Permission::Change;
    type Reply = Changed;

    fn jobs_changed(reply: &Changed) -> Option<u64> {
        Some(reply.count as u64)
    }

    async fn run(self, context: &Context) -> Result<Changed> {
        Ok(Changed { count: context.engine.promote_jobs(self.queue.into()).await? })
    }
}

/// Removes the waiting and delayed jobs, except those that have recorded steps.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct DrainQueue {
    queue: String,
}

impl Operation for DrainQueue {
    const PERMISSION: Permission = Permission::Change;
    type Reply = Changed;

    fn jobs_changed(reply: &Changed) -> Option<u64> {
        Some(reply.count as u64)
    }

    async fn run(self, context: &Context) -> Result<Changed> {
        Ok(Changed { count: context.engine.drain(self.queue.into()).await? })
    }
}

/// Removes the jobs in one state that are at least `olderThan` old. A finished job's age counts from when it finished,
/// and any other job's from when it was added.
#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct CleanQueue {
    queue: String,
    #[schema(value_type = State)]
    state: String,
    older_than: Span,
}

impl Operation for CleanQueue {
    const PERMISSION: Permission = Permission::Change;
    type Reply = Changed;

    fn jobs_changed(reply: &Changed) -> Option<u64> {
        Some(reply.count as u64)
    }

    async fn run(self, context: &Context) -> Result<Changed> {
        Ok(Changed {
            count: context.engine.clean(self.queue.into(), self.state.parse::<State>()?, self.older_than.0).await?,
        })
    }
}

/// Removes all of a queue's jobs, schedules, pauses, settings and history.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ObliterateQueue {
    queue: String,
    /// Unless this is `true`, the call is refused while jobs are active.
    force: Option<bool>,
}

impl Operation for ObliterateQueue {
    const PERMISSION: Permission = Permission::Change;
    type Reply = ();

    async fn run(self, context: &Context) -> Result<()> {
        context.engine.obliterate(self.queue.into(), self.force == Some(true)).await
    }
}

/// Cancels and deletes the jobs of all queues that match a filter, with their descendants, and every copy that the store
/// has of their content. The filter is in the body, so that it stays out of access logs. An empty filter is refused.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct EraseJobs {
    #[serde(default)]
    #[schema(inline)]
    filter: FilterOptions,
}

impl Operation for EraseJobs {
    const PERMISSION: Permission = Permission::Change;
    type Reply = Changed;

    fn jobs_changed(reply: &Changed) -> Option<u64> {
        Some(reply.count as u64)
    }

    async fn run(self, context: &Context) -> Result<Changed> {
        context.admit_filter(&self.filter)?;
        Ok(Changed { count: context.engine.erase(self.filter).await? })
    }
}
