//! Operations on queues, their counts and their deduplication keys.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Context, Operation, Permission};
use crate::Result;
use crate::engine::{Counts, QueueInfo};
use crate::input::Positive;
use crate::job::filter::Status;

#[derive(Serialize, ToSchema)]
pub struct Queues {
    queues: Vec<QueueInfo>,
}

/// All queues, with their counts. A large queue's counts may be some seconds old.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ListQueues {}

impl Operation for ListQueues {
    const PERMISSION: Permission = Permission::Read;
    const KEEPS_TO_CALLERS_QUEUES: bool = true;
    type Reply = Queues;

    async fn run(self, context: &Context) -> Result<Queues> {
        let mut queues = context.engine.queue_infos().await?;
        queues.retain(|queue| context.access.reaches(&queue.name));
        Ok(Queues { queues })
    }
}

#[derive(Serialize, ToSchema)]
pub struct QueueNames {
    names: Vec<String>,
}

/// The queues that have a job, a schedule or a pause, or have had a worker.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ListQueueNames {}

impl Operation for ListQueueNames {
    const PERMISSION: Permission = Permission::Read;
    const KEEPS_TO_CALLERS_QUEUES: bool = true;
    type Reply = QueueNames;

    async fn run(self, context: &Context) -> Result<QueueNames> {
        Ok(QueueNames { names: context.queue_names().await?.iter().map(ToString::to_string).collect() })
    }
}

/// One queue, with its counts. A queue that has never been used is reported as empty.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct GetQueue {
    queue: String,
}

impl Operation for GetQueue {
    const PERMISSION: Permission = Permission::Read;
    type Reply = QueueInfo;

    async fn run(self, context: &Context) -> Result<QueueInfo> {
        context.engine.queue_info(self.queue.into()).await
    }
}

/// The number of a queue's jobs in each state, counted now rather than taken from a cache.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct GetJobCounts {
    queue: String,
}

impl Operation for GetJobCounts {
    const PERMISSION: Permission = Permission::Read;
    type Reply = Counts;

    async fn run(self, context: &Context) -> Result<Counts> {
        context.engine.counts(self.queue.into()).await
    }
}

#[derive(Serialize, ToSchema)]
pub struct Count {
    count: u64,
}

/// The number of jobs in one state, counted now rather than taken from a cache. Here `failed` includes the cancelled
/// jobs.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct CountInState {
    queue: String,
    state: Status,
}

impl Operation for CountInState {
    const PERMISSION: Permission = Permission::Read;
    type Reply = Count;

    async fn run(self, context: &Context) -> Result<Count> {
        let count = match self.state {
            Status::Is(state) => context.engine.count(self.queue.into(), state).await?,
            Status::Cancelled => context.engine.count_cancelled(self.queue.into()).await?,
        };
        Ok(Count { count })
    }
}

#[derive(Serialize, ToSchema)]
pub struct Released {
    /// Whether a job or a window held the key.
    released: bool,
}

/// Frees a deduplication key, so that the next add with that key makes a new job. The job that held the key goes on.
#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ReleaseKey {
    queue: String,
    key: String,
    /// Frees the key only if the job with this id holds it.
    held_by: Option<String>,
}

impl Operation for ReleaseKey {
    const PERMISSION: Permission = Permission::Change;
    type Reply = Released;

    async fn run(self, context: &Context) -> Result<Released> {
        let held_by = self.held_by.map(Into::into);
        Ok(Released { released: context.engine.release_key(self.queue.into(), self.key.into(), held_by).await? })
    }
}

#[derive(Serialize, ToSchema)]
pub struct KeyHolder {
    /// Null if the key is free.
    id: Option<String>,
}

/// The id of the job that holds a deduplication key.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct GetKeyHolder {
    queue: String,
    key: String,
}

impl Operation for GetKeyHolder {
    // A key can be a hash of a job's data, so asking for one tests a guess at that data.
    const PERMISSION: Permission = Permission::Payloads;
    type Reply = KeyHolder;

    async fn run(self, context: &Context) -> Result<KeyHolder> {
        let id = context.engine.key_holder(self.queue.into(), self.key.into()).await?;
        Ok(KeyHolder { id: id.map(|id| id.to_string()) })
    }
}

#[derive(Serialize, ToSchema)]
pub struct Numbers {
    first: u64,
}

/// Takes consecutive numbers from a queue's counter, which starts at 1 and gives no number twice.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct TakeNumbers {
    queue: String,
    /// 1 by default.
    #[schema(value_type = Option<u32>)]
    count: Option<Positive>,
}

impl Operation for TakeNumbers {
    const PERMISSION: Permission = Permission::Add;
    type Reply = Numbers;

    async fn run(self, context: &Context) -> Result<Numbers> {
        Ok(Numbers { first: context.engine.take_numbers(self.queue.into(), self.count.map_or(1, |it| it.0), 0).await? })
    }
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct LimiterUse {
    /// How many recent starts count against the limit.
    starts: u64,
    /// How long until the oldest of them stops counting; 0 if there is none.
    frees_in_ms: i64,
}

/// How much of a queue's rate limit is in use.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct GetLimiterUse {
    queue: String,
}

impl Operation for GetLimiterUse {
    const PERMISSION: Permission = Permission::Read;
    type Reply = LimiterUse;

    async fn run(self, context: &Context) -> Result<LimiterUse> {
        let (starts, until) = context.engine.limited_starts(self.queue.into()).await?;
        Ok(LimiterUse { starts, frees_in_ms: until.map_or(0, |until| (until - context.engine.now()).max(0)) })
    }
}
