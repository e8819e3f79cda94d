//! Operations for monitoring queues: overviews, history, failures, groups, workers and metrics.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::request::{PageSize, size_of_page};
use super::{Context, Operation, Permission};
use crate::clock::Ms;
use crate::engine::operations::{AuditEntry, FailureInfo, GroupInfo, HistoryRange, HistoryStep, Overview, WorkerInfo};
use crate::input::{Instant, Period, When};
use crate::{Error, Result};

const AN_HOUR_AGO: When = When::Ago(3_600_000);

#[derive(Serialize, ToSchema)]
pub struct Overviews {
    /// The current time by the store's clock.
    #[schema(value_type = String, format = DateTime)]
    now: Instant,
    queues: Vec<Overview>,
}

/// An overview of every queue: its counts, and warning signs such as recent failures or jobs that no worker would take.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ListOverviews {
    /// `true` does not wait for the count of a very large queue. Its overview then has `counting`; ask again for the rest.
    quick: Option<bool>,
}

impl Operation for ListOverviews {
    const PERMISSION: Permission = Permission::Read;
    const KEEPS_TO_CALLERS_QUEUES: bool = true;
    type Reply = Overviews;

    async fn run(self, context: &Context) -> Result<Overviews> {
        let mut queues = context.engine.overviews(None, self.quick == Some(true)).await?;
        queues.retain(|queue| context.access.reaches(&queue.info.name));
        Ok(Overviews { queues, now: Instant(context.engine.now()) })
    }
}

/// An overview of one queue: its counts, and warning signs such as recent failures or jobs that no worker would take.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct GetOverview {
    queue: String,
    /// `true` does not wait for the count of a very large queue. Its overview then has `counting`; ask again for the rest.
    quick: Option<bool>,
}

impl Operation for GetOverview {
    const PERMISSION: Permission = Permission::Read;
    type Reply = Overview;

    async fn run(self, context: &Context) -> Result<Overview> {
        let overview = context.engine.overviews(Some(self.queue.into()), self.quick == Some(true)).await?.pop();
        overview.ok_or_else(|| Error::Internal("a queue has no overview".into()))
    }
}

#[derive(Serialize, ToSchema)]
pub struct Age {
    #[schema(value_type = i64)]
    ms: Ms,
}

/// How long the oldest waiting job has waited, or 0 if there is none.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct GetOldestWaitingAge {
    queue: String,
}

impl Operation for GetOldestWaitingAge {
    const PERMISSION: Permission = Permission::Read;
    type Reply = Age;

    async fn run(self, context: &Context) -> Result<Age> {
        Ok(Age { ms: context.engine.oldest_waiting(self.queue.into()).await? })
    }
}

#[derive(Serialize, ToSchema)]
pub struct QueueHistory {
    steps: Vec<HistoryStep>,
}

/// A queue's counts and timings over time, oldest first.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct GetHistory {
    queue: String,
    /// An hour ago by default.
    since: Option<When>,
    /// Now by default.
    until: Option<When>,
    /// A whole number of minutes, such as `5m`.
    step: Option<Period>,
}

impl Operation for GetHistory {
    const PERMISSION: Permission = Permission::Read;
    type Reply = QueueHistory;

    async fn run(self, context: &Context) -> Result<QueueHistory> {
        let range = HistoryRange { since: self.since.unwrap_or(AN_HOUR_AGO), until: self.until, step: self.step };
        Ok(QueueHistory { steps: context.engine.history(self.queue.into(), range).await? })
    }
}

#[derive(Serialize, ToSchema)]
pub struct Failures {
    failures: Vec<FailureInfo>,
}

/// Recent failed attempts, grouped by error, the most frequent first. Attempts that were retried count too.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ListFailures {
    queue: String,
    /// An hour ago by default.
    since: Option<When>,
}

impl Operation for ListFailures {
    const PERMISSION: Permission = Permission::Payloads;
    type Reply = Failures;

    async fn run(self, context: &Context) -> Result<Failures> {
        Ok(Failures { failures: context.engine.failures(self.queue.into(), self.since).await? })
    }
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Groups {
    groups: Vec<GroupInfo>,
    next_cursor: Option<String>,
}

/// The groups that have a waiting or an active job, or a pause, by id.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ListGroups {
    queue: String,
    /// From 1 to 1,000; 100 by default.
    #[schema(value_type = Option<u32>)]
    limit: Option<PageSize>,
    /// The `nextCursor` of the page before.
    cursor: Option<String>,
}

impl Operation for ListGroups {
    const PERMISSION: Permission = Permission::Read;
    type Reply = Groups;

    async fn run(self, context: &Context) -> Result<Groups> {
        let groups = context
            .engine
            .list_groups(self.queue.into(), self.cursor.map(Into::into), size_of_page(self.limit, 100))
            .await?;
        Ok(Groups { groups: groups.found, next_cursor: groups.cursor })
    }
}

#[derive(Serialize, ToSchema)]
pub struct Workers {
    workers: Vec<WorkerInfo>,
}

/// The live workers of all nodes.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ListWorkers {}

impl Operation for ListWorkers {
    const PERMISSION: Permission = Permission::Read;
    const KEEPS_TO_CALLERS_QUEUES: bool = true;
    type Reply = Workers;

    async fn run(self, context: &Context) -> Result<Workers> {
        let mut workers = context.engine.list_workers().await?;
        workers.retain(|worker| context.access.reaches(&worker.queue_name));
        Ok(Workers { workers })
    }
}

/// This node's metrics and the store's gauges, in Prometheus' text format.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct CollectMetrics {}

impl Operation for CollectMetrics {
    const PERMISSION: Permission = Permission::Read;
    const KEEPS_TO_CALLERS_QUEUES: bool = true;
    type Reply = String;

    async fn run(self, context: &Context) -> Result<String> {
        // JavaScript may call this before its store has connected, whereas an HTTP server is always connected. A
        // failure to connect is ignored, because the node's own metrics matter most when the store is unreachable.
        if !context.is_over_http() {
            let _ = context.engine.connect().await;
        }
        context.engine.refresh_gauges().await;
        Ok(context.engine.render_metrics(context.access.queues()))
    }
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct AuditLog {
    entries: Vec<AuditEntry>,
    next_cursor: Option<String>,
}

/// The changes that have come through the HTTP API, the dashboard or the CLI, newest first. A page may be short or empty
/// even though more entries follow, so continue until `nextCursor` is null.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct GetAuditLog {
    since: Option<When>,
    /// From 1 to 1,000; 100 by default.
    #[schema(value_type = Option<u32>)]
    limit: Option<PageSize>,
    /// The `nextCursor` of the page before.
    cursor: Option<String>,
}

impl Operation for GetAuditLog {
    const PERMISSION: Permission = Permission::Read;
    const KEEPS_TO_CALLERS_QUEUES: bool = true;
    type Reply = AuditLog;

    async fn run(self, Context { engine, access, .. }: &Context) -> Result<AuditLog> {
        let is_shown = |entry: &AuditEntry| access.reaches(entry.queue_name.as_deref().unwrap_or_default());
        let page = engine.audit_log(self.since, (self.cursor, size_of_page(self.limit, 100)), is_shown).await?;
        Ok(AuditLog { entries: page.found, next_cursor: page.cursor })
    }
}
