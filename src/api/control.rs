//! Operations on pauses and stored settings.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use super::{Context, Operation, Permission};
use crate::Result;
use crate::engine::{PauseInfo, Scope};
use crate::input::Span;

fn scope_of(job_name: Option<String>, group: Option<String>) -> Result<Scope> {
    Scope::of(job_name.map(Into::into), group.map(Into::into))
}

/// Stops all workers from starting jobs. Running jobs go on.
#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct PauseQueue {
    queue: String,
    /// Only the jobs of this name, rather than the whole queue.
    job_name: Option<String>,
    /// Only the jobs of this group.
    group: Option<String>,
    /// The pause ends by itself after this long.
    #[serde(rename = "for")]
    duration: Option<Span>,
}

impl Operation for PauseQueue {
    const PERMISSION: Permission = Permission::Change;
    type Reply = ();

    async fn run(self, context: &Context) -> Result<()> {
        context
            .engine
            .pause(self.queue.into(), scope_of(self.job_name, self.group)?, self.duration.map(|span| span.0))
            .await
    }
}

/// Ends a pause.
#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ResumeQueue {
    queue: String,
    /// Only the jobs of this name, rather than the whole queue.
    job_name: Option<String>,
    /// Only the jobs of this group.
    group: Option<String>,
}

impl Operation for ResumeQueue {
    const PERMISSION: Permission = Permission::Change;
    type Reply = ();

    async fn run(self, context: &Context) -> Result<()> {
        context.engine.resume(self.queue.into(), scope_of(self.job_name, self.group)?).await
    }
}

#[derive(Serialize, ToSchema)]
pub struct Paused {
    paused: bool,
}

/// Whether a queue, a job name or a group is paused.
#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct IsPaused {
    queue: String,
    /// Only the jobs of this name, rather than the whole queue.
    job_name: Option<String>,
    /// Only the jobs of this group.
    group: Option<String>,
}

impl Operation for IsPaused {
    const PERMISSION: Permission = Permission::Read;
    type Reply = Paused;

    async fn run(self, context: &Context) -> Result<Paused> {
        Ok(Paused { paused: context.engine.is_paused(self.queue.into(), scope_of(self.job_name, self.group)?).await? })
    }
}

#[derive(Serialize, ToSchema)]
pub struct Pauses {
    pauses: Vec<PauseInfo>,
}

/// The pauses in force. A pause of the whole queue has neither a name nor a group.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ListPauses {
    queue: String,
}

impl Operation for ListPauses {
    const PERMISSION: Permission = Permission::Read;
    type Reply = Pauses;

    async fn run(self, context: &Context) -> Result<Pauses> {
        Ok(Pauses { pauses: context.engine.list_pauses(self.queue.into()).await? })
    }
}

/// The stored settings. Unset ones are left out. Durations are in milliseconds, but an age of 31 years or more is text.
#[derive(Serialize, ToSchema)]
#[schema(value_type = Object)]
pub struct Settings(Value);

/// A queue's stored settings.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct GetSettings {
    queue: String,
}

impl Operation for GetSettings {
    const PERMISSION: Permission = Permission::Read;
    type Reply = Settings;

    async fn run(self, context: &Context) -> Result<Settings> {
        context.engine.settings(Some(self.queue.into())).await.map(Settings)
    }
}

/// Merges a change into a queue's settings. A null clears a setting.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ConfigureQueue {
    queue: String,
    #[schema(value_type = Object)]
    settings: Value,
}

impl Operation for ConfigureQueue {
    const PERMISSION: Permission = Permission::Change;
    type Reply = Settings;

    async fn run(self, context: &Context) -> Result<Settings> {
        context.engine.configure(Some(self.queue.into()), self.settings).await.map(Settings)
    }
}

/// The store's settings, which hold the default retention for queues that have none of their own.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct GetStoreSettings {}

impl Operation for GetStoreSettings {
    const PERMISSION: Permission = Permission::Read;
    const KEEPS_TO_CALLERS_QUEUES: bool = true;
    type Reply = Settings;

    async fn run(self, context: &Context) -> Result<Settings> {
        context.engine.settings(None).await.map(Settings)
    }
}

/// Merges a change into the store's settings. A null clears a setting.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ConfigureStore {
    #[schema(value_type = Object)]
    settings: Value,
}

impl Operation for ConfigureStore {
    const PERMISSION: Permission = Permission::Change;
    type Reply = Settings;

    async fn run(self, context: &Context) -> Result<Settings> {
        context.engine.configure(None, self.settings).await.map(Settings)
    }
}

/// A group's own settings.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct GetGroupSettings {
    queue: String,
    group: String,
}

impl Operation for GetGroupSettings {
    const PERMISSION: Permission = Permission::Read;
    type Reply = Settings;

    async fn run(self, context: &Context) -> Result<Settings> {
        context.engine.group_settings(self.queue.into(), self.group.into()).await.map(Settings)
    }
}

/// Merges a change into a group's own `concurrency`, `limiter` and `weight`. A null clears a setting, or all of them.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ConfigureGroup {
    queue: String,
    group: String,
    #[schema(value_type = Option<Object>, required)]
    settings: Value,
}

impl Operation for ConfigureGroup {
    const PERMISSION: Permission = Permission::Change;
    type Reply = Settings;

    async fn run(self, context: &Context) -> Result<Settings> {
        context.engine.configure_group(self.queue.into(), self.group.into(), self.settings).await.map(Settings)
    }
}
