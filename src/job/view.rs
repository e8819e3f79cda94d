//! A job as users see it.

use std::collections::{BTreeMap, HashMap};
use std::sync::LazyLock;

use serde::Serialize;
use utoipa::ToSchema;

use super::{AttemptStatus, FailureCode, Job, Json, Progress, State};
use crate::input::Instant;

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct JobData<'a> {
    id: &'a str,
    name: &'a str,
    queue_name: &'a str,
    state: State,
    #[schema(value_type = Value)]
    data: Option<&'a Json>,
    #[schema(value_type = Object)]
    opts: &'a Json,
    meta: BTreeMap<&'a str, &'a str>,
    #[schema(value_type = Value)]
    returnvalue: Option<&'a Json>,
    locked_by: Option<&'a str>,
    #[schema(value_type = String, format = DateTime)]
    created_at: Instant,
    #[schema(value_type = Option<String>, format = DateTime)]
    processed_at: Option<Instant>,
    #[schema(value_type = Option<String>, format = DateTime)]
    completed_at: Option<Instant>,
    #[schema(value_type = Option<String>, format = DateTime)]
    lock_until: Option<Instant>,
    /// Present, and `true`, if the caller may not see the job's content, which is then left out.
    #[serde(skip_serializing_if = "Option::is_none")]
    content_hidden: Option<bool>,
    /// This field and the next two are present only over HTTP, on a job that has recorded steps.
    #[serde(skip_serializing_if = "Option::is_none")]
    has_steps: Option<bool>,
    /// How many completed steps have an `undo` that has not completed.
    #[serde(skip_serializing_if = "Option::is_none")]
    steps_to_undo: Option<u32>,
    /// The job's failure or cancel is decided, and its steps are being undone.
    #[serde(skip_serializing_if = "Option::is_none")]
    undoing: Option<bool>,
    #[serde(flatten)]
    extras: Extras<'a>,
}

/// Stands in for the text of an error that the caller may not see.
pub const HIDDEN_ERROR: &str = "The error is hidden";

// These fields of `JobData` are all at their defaults for a plain job, so the message to JavaScript can leave them out.
/// A job's progress, failure, attempts and links to other jobs.
#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Extras<'a> {
    attempts_made: u32,
    progress: f64,
    progress_message: Option<&'a str>,
    #[schema(value_type = Value)]
    progress_details: Option<Json>,
    failed_reason: Option<&'a str>,
    failed_code: Option<FailureCode>,
    #[serde(flatten)]
    journal: Journal<'a>,
    discarded: bool,
    deduplication_key: Option<&'a str>,
    group_id: Option<&'a str>,
    schedule_key: Option<&'a str>,
    parent_id: Option<&'a str>,
    parent_queue_name: Option<&'a str>,
    #[schema(value_type = Vec<String>)]
    children_ids: Json,
    pending_children_count: u32,
    /// The names of the messages that a suspended job waits for.
    waiting_for: Vec<&'a str>,
    /// How many of the messages sent to the job have not been taken by a `waitFor` yet.
    unread_messages: u32,
    #[schema(value_type = Option<String>, format = DateTime)]
    failed_at: Option<Instant>,
    #[schema(value_type = Option<String>, format = DateTime)]
    cancelled_at: Option<Instant>,
    #[schema(value_type = Option<String>, format = DateTime)]
    delay_until: Option<Instant>,
    #[schema(value_type = Option<String>, format = DateTime)]
    scheduled_for: Option<Instant>,
}

/// A job's log lines and the record of its attempts.
#[derive(Default, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Journal<'a> {
    stacktrace: Vec<&'a str>,
    logs: Vec<&'a str>,
    attempt_logs: Vec<AttemptLog<'a>>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct AttemptLog<'a> {
    attempt: u32,
    #[schema(value_type = String, format = DateTime)]
    started_at: Instant,
    #[schema(value_type = Option<String>, format = DateTime)]
    ended_at: Option<Instant>,
    status: Option<AttemptStatus>,
    error: Option<&'a str>,
    stacktrace: Option<&'a str>,
    worker_id: Option<&'a str>,
    logs: Vec<&'a str>,
}

impl<'a> JobData<'a> {
    pub fn of(job: &'a Job) -> Self {
        Self::with(job, Extras::of(job))
    }

    fn with(job: &'a Job, extras: Extras<'a>) -> Self {
        Self {
            id: &job.id,
            name: &job.name,
            queue_name: &job.queue,
            state: job.state,
            data: Some(&job.data),
            opts: &job.opts.text,
            meta: job.opts.meta.iter().flatten().map(|(key, value)| (&**key, &**value)).collect(),
            returnvalue: job.result.as_ref(),
            locked_by: job.holder_text().filter(|_| job.state == State::Active),
            created_at: Instant(job.created_at),
            processed_at: job.processed_at().map(Instant),
            completed_at: finished_as(job, State::Completed),
            lock_until: job.lock_until.map(Instant),
            content_hidden: None,
            has_steps: None,
            steps_to_undo: None,
            undoing: None,
            extras,
        }
    }

    /// Adds what an operator must know before changing a job with steps.
    pub fn with_steps_of(self, job: &Job) -> Self {
        let has_steps = job.has_steps().then_some(true);
        let (steps_to_undo, undoing) = has_steps.map(|_| (job.details().workflow.undoable, job.is_undoing())).unzip();
        Self { has_steps, steps_to_undo, undoing, ..self }
    }

    /// The job without the fields that can be large, for use in lists.
    pub fn brief(job: &'a Job) -> Self {
        let extras =
            Extras { children_ids: Json::trusted("[]"), progress_details: None, ..Extras::without_journal(job) };
        Self { data: None, returnvalue: None, ..Self::with(job, extras) }
    }

    /// The job without anything that a user's code has handed in. Every field that can hold content must be reset here.
    pub fn without_content(job: &'a Job) -> Self {
        let all = Extras::without_journal(job);
        let without_text = |attempt| AttemptLog { error: None, stacktrace: None, logs: Vec::new(), ..attempt };
        let is_hashed = job.opts.deduplication.as_ref().is_some_and(|it| it.hash == Some(true));
        let extras = Extras {
            progress_message: None,
            progress_details: None,
            failed_reason: all.failed_reason.and(Some(HIDDEN_ERROR)),
            journal: Journal {
                attempt_logs: attempt_logs(job).into_iter().map(without_text).collect(),
                ..Journal::default()
            },
            // A hash of the data would let its reader test a guess.
            deduplication_key: all.deduplication_key.filter(|_| !is_hashed),
            ..all
        };
        Self { data: None, returnvalue: None, content_hidden: Some(true), ..Self::with(job, extras) }
    }

    /// What the holder of a ticket sees: the progress and the result, as in the job's output, and not even its options.
    pub fn for_ticket(job: &'a Job) -> Self {
        static NO_OPTIONS: LazyLock<Json> = LazyLock::new(|| Json::trusted("{}"));
        let (hidden, all) = (Self::without_content(job), Extras::without_journal(job));
        let extras = Extras {
            progress_message: all.progress_message,
            progress_details: all.progress_details,
            journal: Journal::default(),
            deduplication_key: None,
            group_id: None,
            ..hidden.extras
        };
        let (opts, meta, returnvalue) = (&*NO_OPTIONS, BTreeMap::new(), job.result.as_ref());
        Self { opts, meta, returnvalue, locked_by: None, extras, ..hidden }
    }

    pub fn with_data(self, data: Option<&'a Json>) -> Self {
        Self { data: data.or(self.data), ..self }
    }
}

impl<'a> Extras<'a> {
    pub fn of(job: &'a Job) -> Self {
        Self { journal: Journal::of(job), ..Self::without_journal(job) }
    }

    pub fn without_journal(job: &'a Job) -> Self {
        let details = job.details();
        let suspension = details.workflow.suspension.as_ref();
        Self {
            attempts_made: details.attempts_made,
            progress: job.progress().map_or(0.0, |progress| progress.percent),
            progress_message: job.progress().and_then(|progress| progress.message.as_deref()),
            progress_details: job.progress().and_then(Progress::details_as_json),
            failed_reason: details
                .failure
                .as_ref()
                .map(|failure| &failure.reason)
                .or(job.damage())
                .map(|reason| &**reason),
            failed_code: details.failure.as_ref().map(|failure| failure.code),
            journal: Journal::default(),
            discarded: details.discarded,
            deduplication_key: details.dedup_key.as_deref(),
            group_id: job.group().map(|group| &**group),
            schedule_key: details.tick.as_ref().map(|tick| &*tick.schedule),
            parent_id: job.parent().map(|parent| &*parent.id),
            parent_queue_name: job.parent().map(|parent| &*parent.queue),
            children_ids: job.children.clone().unwrap_or_else(|| Json::trusted("[]")),
            pending_children_count: job.pending_children() + suspension.map_or(0, |it| it.calls),
            waiting_for: suspension.iter().flat_map(|it| &it.messages).map(|name| &**name).collect(),
            unread_messages: details.workflow.unread,
            failed_at: finished_as(job, State::Failed),
            cancelled_at: details.cancelled_at.map(Instant),
            delay_until: details.delay_until.map(Instant),
            scheduled_for: details.tick.as_ref().map(|tick| Instant(tick.at)),
        }
    }
}

impl<'a> Journal<'a> {
    pub fn of(job: &'a Job) -> Self {
        let details = job.details();
        Self {
            stacktrace: details.attempts.iter().filter_map(|attempt| attempt.stack.as_deref()).collect(),
            logs: details.logs.iter().map(|(_, line)| &**line).collect(),
            attempt_logs: attempt_logs(job),
        }
    }
}

fn finished_as(job: &Job, state: State) -> Option<Instant> {
    job.finished_at.filter(|_| job.state == state).map(Instant)
}

fn attempt_logs(job: &Job) -> Vec<AttemptLog<'_>> {
    let details = job.details();
    let mut lines: HashMap<i64, Vec<&str>> = HashMap::new();
    for (token, line) in details.logs.iter() {
        lines.entry(*token).or_default().push(line);
    }
    let ended = details.attempts.iter().map(|attempt| AttemptLog {
        attempt: attempt.number,
        started_at: Instant(attempt.started_at),
        ended_at: Some(Instant(attempt.ended_at)),
        status: Some(attempt.status),
        error: attempt.error.as_deref(),
        stacktrace: attempt.stack.as_deref(),
        worker_id: attempt.worker.as_deref(),
        logs: lines.remove(&attempt.token).unwrap_or_default(),
    });
    let mut attempts: Vec<_> = ended.collect();
    if let (State::Active | State::Completed, Some(started_at)) =
        (job.state, job.started_at.filter(|_| !job.is_reserved()))
    {
        attempts.push(AttemptLog {
            attempt: details.attempts_made + 1,
            started_at: Instant(started_at),
            ended_at: job.finished_at.map(Instant),
            status: job.finished_at.map(|_| AttemptStatus::Completed),
            error: None,
            stacktrace: None,
            worker_id: job.holder_text(),
            logs: lines.remove(&job.token).unwrap_or_default(),
        });
    }
    attempts
}
