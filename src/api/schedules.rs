//! Operations on a queue's schedules. A schedule is registered by adding a job with `repeat`.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{AddedJob, Context, Operation, Permission};
use crate::job::schedule::ScheduleData;
use crate::{Error, Result};

#[derive(Serialize, ToSchema)]
pub struct Schedules {
    schedules: Vec<ScheduleData>,
}

/// A queue's schedules.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ListSchedules {
    queue: String,
}

impl Operation for ListSchedules {
    const PERMISSION: Permission = Permission::Read;
    type Reply = Schedules;

    async fn run(self, context: &Context) -> Result<Schedules> {
        let mut schedules = context.engine.schedules(self.queue.into()).await?;
        schedules.iter_mut().filter(|_| !context.sees_content()).for_each(|it| it.data = Default::default());
        Ok(Schedules { schedules })
    }
}

fn no_schedule(queue: &str, key: &str) -> Error {
    Error::NotFound(format!("Schedule {key:?} not found in queue {queue:?}"))
}

/// Adds one of a schedule's jobs now. The schedule's regular runs are not affected.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct RunSchedule {
    queue: String,
    key: String,
}

impl Operation for RunSchedule {
    const PERMISSION: Permission = Permission::Change;
    const TAKES_IDEMPOTENCY_KEY: bool = true;
    type Reply = AddedJob;

    async fn run(self, context: &Context) -> Result<AddedJob> {
        let added = context
            .engine
            .run_schedule(self.queue.as_str().into(), self.key.as_str().into(), context.idempotency_key())
            .await?;
        Ok(AddedJob::of(added.ok_or_else(|| no_schedule(&self.queue, &self.key))?, None, context))
    }
}

/// Removes a schedule and its pending run.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct RemoveSchedule {
    queue: String,
    key: String,
}

impl Operation for RemoveSchedule {
    const PERMISSION: Permission = Permission::Change;
    type Reply = ();

    async fn run(self, context: &Context) -> Result<()> {
        let existed = context.engine.remove_schedule(self.queue.as_str().into(), self.key.as_str().into()).await?;
        existed.then_some(()).ok_or_else(|| no_schedule(&self.queue, &self.key))
    }
}

/// Stops a schedule's ticks until it is resumed. Registering the schedule again does not resume it.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct PauseSchedule {
    queue: String,
    key: String,
}

impl Operation for PauseSchedule {
    const PERMISSION: Permission = Permission::Change;
    type Reply = ();

    async fn run(self, context: &Context) -> Result<()> {
        set_schedule_paused(context, &self.queue, &self.key, true).await
    }
}

/// Lets a paused schedule go on at its next tick. The ticks that it has missed are skipped.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ResumeSchedule {
    queue: String,
    key: String,
}

impl Operation for ResumeSchedule {
    const PERMISSION: Permission = Permission::Change;
    type Reply = ();

    async fn run(self, context: &Context) -> Result<()> {
        set_schedule_paused(context, &self.queue, &self.key, false).await
    }
}

async fn set_schedule_paused(context: &Context, queue: &str, key: &str, paused: bool) -> Result<()> {
    let exists = context.engine.set_schedule_paused(queue.into(), key.into(), paused).await?;
    exists.then_some(()).ok_or_else(|| no_schedule(queue, key))
}
