//! Operations on leases that a consumer takes by hand, with no worker.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::adding::read_list;
use super::request::{Index, PageSize, length_of_wait, size_of_page};
use super::views::JobView;
use super::{Content, Context, MOST_PER_PAGE, Operation, Permission};
use crate::engine::HandClaim;
use crate::input::{Delay, Instant, Name, Period, Positive, Span};
use crate::job::settings::Limiter;
use crate::job::{Job, Json, LeaseSecret, LeaseToken, Report, Thrown, WorkerEdit};
use crate::store::Depth;
use crate::worker::WorkerOptions;
use crate::{Error, Result};

#[derive(Serialize, ToSchema)]
pub struct Lease {
    /// The secret with which any process can renew or end the lease.
    token: String,
    /// When the lease runs out unless it is renewed.
    #[schema(value_type = String, format = DateTime)]
    until: Instant,
    job: JobView,
}

impl Lease {
    fn of(job: Arc<Job>, secret: LeaseSecret, context: &Context) -> Self {
        let (token, until) = (secret.token_for(&job).to_string(), Instant(job.lock_until.unwrap_or_default()));
        Self { token, until, job: context.show(job, Depth::Whole).whole() }
    }
}

#[derive(Serialize, ToSchema)]
pub struct Leases {
    leases: Vec<Lease>,
}

/// Leases waiting jobs, as far as pauses and stored limits allow. It answers as soon as it has any job.
#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ClaimJobs {
    queue: String,
    /// From 1 to 1,000; 1 by default.
    #[schema(value_type = Option<u32>)]
    max: Option<PageSize>,
    /// How long a lease lasts from the claim and from each renewal; 30 s by default.
    #[schema(value_type = Option<Span>)]
    lock_duration: Option<Period>,
    /// How long to wait for a job, up to an hour; not at all by default.
    wait: Option<Span>,
    /// Only the jobs with these names.
    #[schema(value_type = Option<Vec<String>>)]
    names: Option<Vec<Name>>,
    /// When this claim finds expired leases, it fails the jobs that have stalled more often than this; 1 by default.
    #[schema(value_type = Option<u32>)]
    max_stalled_count: Option<Index>,
    /// Limits the rate at which jobs start, as a worker's `limiter` does: `{ "max": 10, "duration": "1s" }`.
    #[schema(value_type = Option<Object>)]
    limiter: Option<Limiter>,
    /// The consumer's name in the list of workers. Over HTTP it is `http` by default.
    #[schema(value_type = Option<String>)]
    worker: Option<Name>,
}

impl Operation for ClaimJobs {
    const PERMISSION: Permission = Permission::Work;
    type Reply = Leases;

    async fn run(self, context: &Context) -> Result<Leases> {
        let (defaults, wait) = (WorkerOptions::default(), length_of_wait(self.wait)?);
        if self.names.as_ref().is_some_and(Vec::is_empty) {
            return Err(Error::Range("Invalid names: give at least one, or leave the option out".into()));
        }
        let secret = LeaseSecret::new(self.lock_duration.unwrap_or(defaults.lock_duration).0);
        let claim = HandClaim {
            queue: self.queue.into(),
            secret,
            max: size_of_page(self.max, 1),
            names: self
                .names
                .map(|names| BTreeSet::from_iter(names.into_iter().map(|name| name.0)).into_iter().collect()),
            wait,
            limiter: self.limiter,
            worker: self.worker.map(|name| name.0).or_else(|| context.is_over_http().then(|| "http".into())),
            max_stalled_count: self.max_stalled_count.map_or(defaults.max_stalled_count.0, |count| count.0),
        };
        let jobs = context.engine.claim_by_hand(claim, &context.abandoned).await?;
        Ok(Leases { leases: jobs.into_iter().map(|job| Lease::of(job, secret, context)).collect() })
    }
}

/// The lease that has this token, with its job.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct GetLease {
    token: String,
}

impl Operation for GetLease {
    const PERMISSION: Permission = Permission::Payloads;
    const ALSO_ALLOWED_BY: Option<Permission> = Some(Permission::Work);
    const KEEPS_TO_CALLERS_QUEUES: bool = true;
    type Reply = Lease;

    async fn run(self, context: &Context) -> Result<Lease> {
        let token = context.admit_lease(&self.token).await?;
        Ok(Lease::of(context.engine.leased_job(token).await?, token.secret, context))
    }
}

#[derive(Serialize, ToSchema)]
pub struct Renewed {
    #[schema(value_type = String, format = DateTime)]
    until: Instant,
    /// Someone has cancelled the job, so its holder should stop and end the lease.
    cancelled: bool,
}

/// Extends a lease by its `lockDuration`, counting from now, and stores what its holder has to report.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct RenewLease {
    token: String,
    /// From 0 to 100.
    progress: Option<f64>,
    /// The progress message.
    message: Option<String>,
    /// Lines for the job's logs.
    logs: Option<Vec<String>>,
    /// Chunks for the job's output, each any JSON value.
    #[schema(value_type = Option<Vec<Value>>)]
    output: Option<Content>,
    /// Numbers a lease's reports, from 1 up. A report that is sent again with its number is stored only once.
    #[schema(value_type = Option<u32>)]
    sequence: Option<Positive>,
    /// How long the lease lasts from now, this once, in place of its `lockDuration`.
    #[schema(value_type = Option<Span>)]
    duration: Option<Period>,
    /// How long to wait for a cancel before answering. It is cut to two thirds of the lease's `lockDuration`.
    wait: Option<Span>,
}

impl Operation for RenewLease {
    const PERMISSION: Permission = Permission::Work;
    const KEEPS_TO_CALLERS_QUEUES: bool = true;
    const CONTENT: &[&str] = &["output"];
    type Reply = Renewed;

    async fn run(self, context @ Context { engine, abandoned, .. }: &Context) -> Result<Renewed> {
        let (token, wait) = (context.admit_lease(&self.token).await?, length_of_wait(self.wait)?);
        let output: Option<_> = self.output.map_or(Ok(None), |output| read_list("output", &output))?;
        let report = Report {
            percent: self.progress,
            message: self.message.map(Into::into),
            logs: self.logs.into_iter().flatten().map(Into::into).collect(),
            output: output.unwrap_or_default(),
            sequence: self.sequence.map(|sequence| sequence.0),
        };
        report.check()?;
        let duration = self.duration.map_or(token.secret.duration, |duration| duration.0);
        let renewal = engine.renew_lease_for(token, report, duration).await?;
        let renewal = engine.wait_for_cancel(token, renewal, wait, abandoned).await?;
        Ok(Renewed { until: Instant(renewal.until), cancelled: renewal.job.is_being_cancelled() })
    }
}

/// Completes a lease's job. Repeating a call that has taken effect succeeds, and changes nothing.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct CompleteLease {
    token: String,
    #[serde(default)]
    result: Content,
}

impl Operation for CompleteLease {
    const PERMISSION: Permission = Permission::Work;
    const KEEPS_TO_CALLERS_QUEUES: bool = true;
    const CONTENT: &[&str] = &["result"];
    type Reply = ();

    async fn run(self, context: &Context) -> Result<()> {
        context
            .engine
            .end_lease(context.admit_lease(&self.token).await?, WorkerEdit::Complete(self.result.0).into())
            .await
    }
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "an object with a token")]
struct Completion {
    token: String,
    #[serde(default)]
    #[schema(value_type = Value)]
    result: Json,
}

#[derive(Serialize, ToSchema)]
pub struct CompletedLeases {
    /// The tokens whose leases were gone. The other jobs are completed.
    lost: Vec<String>,
}

/// Completes the jobs of up to 1,000 leases. Repeating the call succeeds, and changes nothing more.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct CompleteLeases {
    #[schema(value_type = Vec<Completion>)]
    leases: Content,
}

impl Operation for CompleteLeases {
    const PERMISSION: Permission = Permission::Work;
    const KEEPS_TO_CALLERS_QUEUES: bool = true;
    const CONTENT: &[&str] = &["leases"];
    type Reply = CompletedLeases;

    async fn run(self, context: &Context) -> Result<CompletedLeases> {
        let all: Vec<Completion> = read_list("leases", &self.leases)?;
        if all.len() > MOST_PER_PAGE {
            return Err(Error::Range(format!("Invalid leases: one call takes at most {MOST_PER_PAGE}")));
        }
        let ending =
            |it: &Completion| Ok((LeaseToken::parse(&it.token)?, WorkerEdit::Complete(it.result.clone()).into()));
        let endings: Vec<_> = all.iter().map(ending).collect::<Result<_>>()?;
        context.admit_leases(&Vec::from_iter(endings.iter().map(|(token, _)| *token))).await?;
        let ended = context.engine.end_leases(endings).await?;
        let lost = all.into_iter().zip(ended).filter_map(|(it, has_ended)| (!has_ended).then_some(it.token));
        Ok(CompletedLeases { lost: lost.collect() })
    }
}

/// Fails the attempt. The job is retried if it has attempts left.
#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct FailLease {
    token: String,
    message: String,
    stack: Option<String>,
    /// Fails the job whatever attempts it has left.
    unrecoverable: Option<bool>,
    /// The wait before the next attempt, in place of the job's backoff.
    #[schema(value_type = Option<Span>)]
    retry_after: Option<RetryAfter>,
}

#[derive(Deserialize)]
#[serde(transparent)]
struct RetryAfter(#[serde(deserialize_with = "Delay::with_unit_if_text")] Delay);

impl Operation for FailLease {
    const PERMISSION: Permission = Permission::Work;
    const KEEPS_TO_CALLERS_QUEUES: bool = true;
    type Reply = ();

    async fn run(self, context: &Context) -> Result<()> {
        let Self { token, message, stack, unrecoverable, retry_after } = self;
        let retry_after = retry_after.map(|RetryAfter(delay)| delay.0);
        let thrown = Thrown { message, stack, unrecoverable: unrecoverable == Some(true), retry_after };
        context.engine.end_lease(context.admit_lease(&token).await?, WorkerEdit::Fail(thrown).into()).await
    }
}

/// Returns a lease's job to the queue, without using up an attempt.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ReleaseLease {
    token: String,
}

impl Operation for ReleaseLease {
    const PERMISSION: Permission = Permission::Work;
    const KEEPS_TO_CALLERS_QUEUES: bool = true;
    type Reply = ();

    async fn run(self, context: &Context) -> Result<()> {
        context.engine.end_lease(context.admit_lease(&self.token).await?, WorkerEdit::Release.into()).await
    }
}
