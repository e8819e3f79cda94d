//! Operations that change one job.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::views::JobView;
use super::{Content, Context, JobRef, Operation, Permission};
use crate::Result;
use crate::access::TicketRight;
use crate::input::{Delay, Instant, Priority, Whole};
use crate::job::filter::Status;
use crate::job::{OptionChanges, RetryFrom, Thrown, UserEdit};
use crate::store::Depth;

/// The job after the change.
#[derive(Serialize, ToSchema)]
#[schema(value_type = JobView)]
pub struct EditedJob(
    /// Null only for a handler that is being replayed to undo its steps, because that handler's changes are skipped.
    Option<JobView>,
);

async fn edit(context: &Context, job: JobRef, edit: UserEdit, if_state: Vec<Status>) -> Result<EditedJob> {
    Ok(EditedJob(context.edit(job, edit, if_state).await?.map(|job| context.show(job, Depth::Whole))))
}

/// The reply to a progress update or a change to the logs. It leaves out the job, because returning all of a job's logs
/// for each new line would take quadratic time.
#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Noted {
    /// False when a replay repeats what an earlier run has stored.
    is_new: bool,
}

async fn note(context: &Context, job: JobRef, note: UserEdit) -> Result<Noted> {
    Ok(Noted { is_new: context.edit(job, note, Vec::new()).await?.is_some() })
}

/// Cancels a job and its unfinished descendants. An active job ends once its handler has stopped.
#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct CancelJob {
    #[schema(inline)]
    job: JobRef,
    /// A job that is in none of these states is left as it is, and the call fails.
    #[serde(default)]
    if_state: Vec<Status>,
}

impl Operation for CancelJob {
    const PERMISSION: Permission = Permission::Change;
    const TICKET_RIGHT: Option<TicketRight> = Some(TicketRight::Cancel);
    type Reply = EditedJob;

    async fn run(self, context: &Context) -> Result<EditedJob> {
        edit(context, self.job, UserEdit::Cancel, self.if_state).await
    }
}

/// Runs a finished job again.
#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct RetryJob {
    #[schema(inline)]
    job: JobRef,
    /// `true` forgets the job's steps, messages and output.
    from_start: Option<bool>,
    /// Forgets the first step or scope of this name, and all the steps that began after it.
    from_step: Option<String>,
    /// A job that is in none of these states is left as it is, and the call fails.
    #[serde(default)]
    if_state: Vec<Status>,
}

impl Operation for RetryJob {
    const PERMISSION: Permission = Permission::Change;
    type Reply = EditedJob;

    async fn run(self, context: &Context) -> Result<EditedJob> {
        let from = RetryFrom::of(self.from_start == Some(true), self.from_step.map(Into::into))?;
        edit(context, self.job, UserEdit::Retry(from), self.if_state).await
    }
}

/// Ends a delayed job's delay.
#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct PromoteJob {
    #[schema(inline)]
    job: JobRef,
    /// A job that is in none of these states is left as it is, and the call fails.
    #[serde(default)]
    if_state: Vec<Status>,
}

impl Operation for PromoteJob {
    const PERMISSION: Permission = Permission::Change;
    type Reply = EditedJob;

    async fn run(self, context: &Context) -> Result<EditedJob> {
        edit(context, self.job, UserEdit::Promote, self.if_state).await
    }
}

/// Removes a job.
#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct RemoveJob {
    #[schema(inline)]
    job: JobRef,
    /// A job that is in none of these states is left as it is, and the call fails.
    #[serde(default)]
    if_state: Vec<Status>,
    /// `true` lets a parent that waits for the job go on without it.
    detach: Option<bool>,
    /// `true` removes the job's descendants too. The call then fails if one of them is active.
    descendants: Option<bool>,
}

impl Operation for RemoveJob {
    const PERMISSION: Permission = Permission::Change;
    type Reply = EditedJob;

    async fn run(self, context: &Context) -> Result<EditedJob> {
        let removal = if self.detach == Some(true) { UserEdit::DetachAndRemove } else { UserEdit::Remove };
        if self.descendants != Some(true) {
            return edit(context, self.job, removal, self.if_state).await;
        }
        context.access.require_all_queues()?;
        let job = context.engine.remove_tree(self.job.into(), removal, self.if_state).await?;
        Ok(EditedJob(Some(context.show(job, Depth::Whole))))
    }
}

/// Changes some of a job's options. A waiting job whose `priority` or `lifo` is set takes a new place in the queue.
#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct UpdateOptions {
    #[schema(inline)]
    job: JobRef,
    /// Any of `attempts`, `backoff`, `keepProgress`, `lifo`, `meta`, `priority`, `removeOnComplete` and `removeOnFail`.
    /// A null removes the option.
    #[schema(value_type = Object)]
    opts: serde_json::Map<String, serde_json::Value>,
    /// A job that is in none of these states is left as it is, and the call fails.
    #[serde(default)]
    if_state: Vec<Status>,
}

impl Operation for UpdateOptions {
    const PERMISSION: Permission = Permission::Change;
    type Reply = EditedJob;

    async fn run(self, context: &Context) -> Result<EditedJob> {
        edit(context, self.job, UserEdit::UpdateOptions(OptionChanges::new(self.opts)?.into()), self.if_state).await
    }
}

/// Replaces an unfinished or failed job's data.
#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct UpdateData {
    #[schema(inline)]
    job: JobRef,
    data: Content,
    /// A job that is in none of these states is left as it is, and the call fails.
    #[serde(default)]
    if_state: Vec<Status>,
}

impl Operation for UpdateData {
    const PERMISSION: Permission = Permission::Change;
    const CONTENT: &[&str] = &["data"];
    type Reply = EditedJob;

    async fn run(self, context: &Context) -> Result<EditedJob> {
        edit(context, self.job, UserEdit::UpdateData(self.data.0), self.if_state).await
    }
}

/// Gives a waiting or delayed job another priority. Lower runs first.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ChangePriority {
    #[schema(inline)]
    job: JobRef,
    #[schema(value_type = u32)]
    priority: Priority,
}

impl Operation for ChangePriority {
    const PERMISSION: Permission = Permission::Change;
    type Reply = EditedJob;

    async fn run(self, context: &Context) -> Result<EditedJob> {
        edit(context, self.job, UserEdit::ChangePriority(self.priority), Vec::new()).await
    }
}

/// Changes a delayed job's delay, counted from now.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ChangeDelay {
    #[schema(inline)]
    job: JobRef,
    delay: Delay,
}

impl Operation for ChangeDelay {
    const PERMISSION: Permission = Permission::Change;
    type Reply = EditedJob;

    async fn run(self, context: &Context) -> Result<EditedJob> {
        edit(context, self.job, UserEdit::ChangeDelay(self.delay.0), Vec::new()).await
    }
}

/// Sets a job's progress. Each attempt starts again from 0.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct UpdateProgress {
    #[schema(inline)]
    job: JobRef,
    /// From 0 to 100.
    progress: f64,
    message: Option<String>,
    /// Any JSON up to 64 KiB, which is read as the job's `progressDetails`.
    #[schema(value_type = Option<Value>)]
    details: Option<Content>,
}

impl Operation for UpdateProgress {
    const PERMISSION: Permission = Permission::Work;
    const CONTENT: &[&str] = &["details"];
    type Reply = Noted;

    async fn run(self, context: &Context) -> Result<Noted> {
        let (message, details) = (self.message.map(Into::into), self.details.map(|details| details.0));
        note(context, self.job, UserEdit::Progress { percent: self.progress, message, details }).await
    }
}

/// Adds a line to a job's logs.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct AddLog {
    #[schema(inline)]
    job: JobRef,
    line: String,
}

impl Operation for AddLog {
    const PERMISSION: Permission = Permission::Work;
    type Reply = Noted;

    async fn run(self, context: &Context) -> Result<Noted> {
        note(context, self.job, UserEdit::Log(self.line.into())).await
    }
}

/// Removes a job's log lines.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ClearLogs {
    #[schema(inline)]
    job: JobRef,
    /// How many of the newest lines stay; none by default.
    #[schema(value_type = Option<u32>)]
    keep: Option<Whole<0, { i32::MAX as u32 }>>,
}

impl Operation for ClearLogs {
    const PERMISSION: Permission = Permission::Work;
    type Reply = Noted;

    async fn run(self, context: &Context) -> Result<Noted> {
        note(context, self.job, UserEdit::ClearLogs(self.keep.map_or(0, |keep| keep.0))).await
    }
}

/// Moves an active job to `delayed` for this long, without using up an attempt.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct PostponeJob {
    #[schema(inline)]
    job: JobRef,
    #[serde(deserialize_with = "Delay::with_unit_if_text")]
    duration: Delay,
}

impl Operation for PostponeJob {
    const PERMISSION: Permission = Permission::Work;
    type Reply = EditedJob;

    async fn run(self, context: &Context) -> Result<EditedJob> {
        edit(context, self.job, UserEdit::Postpone(self.duration.0), Vec::new()).await
    }
}

/// Moves an active job to `delayed` until this time, without using up an attempt.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct MoveToDelayed {
    #[schema(inline)]
    job: JobRef,
    timestamp: Instant,
}

impl Operation for MoveToDelayed {
    const PERMISSION: Permission = Permission::Work;
    type Reply = EditedJob;

    async fn run(self, context: &Context) -> Result<EditedJob> {
        edit(context, self.job, UserEdit::PostponeUntil(self.timestamp.0), Vec::new()).await
    }
}

/// Returns an active job to the place that it had among the waiting jobs, without using up an attempt.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ReleaseJob {
    #[schema(inline)]
    job: JobRef,
}

impl Operation for ReleaseJob {
    const PERMISSION: Permission = Permission::Work;
    type Reply = EditedJob;

    async fn run(self, context: &Context) -> Result<EditedJob> {
        edit(context, self.job, UserEdit::Release, Vec::new()).await
    }
}

/// Ends an active job's run without spending an attempt. The job runs again once its children have ended.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct WaitForChildren {
    #[schema(inline)]
    job: JobRef,
}

impl Operation for WaitForChildren {
    const PERMISSION: Permission = Permission::Work;
    type Reply = EditedJob;

    async fn run(self, context: &Context) -> Result<EditedJob> {
        edit(context, self.job, UserEdit::WaitForChildren, Vec::new()).await
    }
}

/// Takes a job from its parent, which then no longer waits for it.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct DetachJob {
    #[schema(inline)]
    job: JobRef,
}

impl Operation for DetachJob {
    const PERMISSION: Permission = Permission::Change;
    type Reply = EditedJob;

    async fn run(self, context: &Context) -> Result<EditedJob> {
        edit(context, self.job, UserEdit::Detach, Vec::new()).await
    }
}

/// Marks an active job so that it is not retried if its current attempt fails.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct DiscardJob {
    #[schema(inline)]
    job: JobRef,
}

impl Operation for DiscardJob {
    const PERMISSION: Permission = Permission::Change;
    type Reply = EditedJob;

    async fn run(self, context: &Context) -> Result<EditedJob> {
        edit(context, self.job, UserEdit::Discard, Vec::new()).await
    }
}

/// Fails an unfinished job, with no further attempts.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct MoveToFailed {
    #[schema(inline)]
    job: JobRef,
    message: String,
    stack: Option<String>,
}

impl Operation for MoveToFailed {
    const PERMISSION: Permission = Permission::Change;
    type Reply = EditedJob;

    async fn run(self, context: &Context) -> Result<EditedJob> {
        let error = Thrown { stack: self.stack, ..Thrown::unrecoverable(self.message) };
        edit(context, self.job, UserEdit::MoveToFailed(error), Vec::new()).await
    }
}
