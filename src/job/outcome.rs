//! The `onOutcome` option: the commit that ends a job also adds another job, which reports the outcome.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{FailureCode, Job, JobOptions, Json, Moment, NewJob, State, Text, Transition};
use crate::input::Name;
use crate::{Error, Result};

const OUTCOME_NAMES: [&str; 3] = ["completed", "failed", "cancelled"];

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, expecting = "an object with a queueName")]
pub struct OnOutcome {
    queue_name: Name,
    outcomes: Option<Vec<Outcome>>,
    opts: Option<Map<String, Value>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Outcome {
    Completed,
    Failed,
    Cancelled,
}

/// The data of an `onOutcome` job.
#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Report {
    queue_name: Text,
    id: Text,
    name: Text,
    pub data: Json,
    result: Option<Json>,
    pub error: Option<Text>,
    failed_code: Option<FailureCode>,
}

impl JobOptions {
    /// The queues of the job's parent and dependencies, and those that its outcome is reported to.
    pub fn linked_queues(&self) -> Result<Vec<Text>> {
        let addresses = self.parent.as_deref().into_iter().chain(self.depends_on.iter().flat_map(|all| all.iter()));
        let mut queues = Vec::from_iter(addresses.map(|job| job.queue_name.0.clone()));
        if let Some(next) = &self.on_outcome {
            queues.push(next.queue_name.0.clone());
            queues.extend(JobOptions::parse(&next.options_text(None))?.linked_queues()?);
        }
        Ok(queues)
    }
}

impl OnOutcome {
    /// Checks the option when the source job is added. Everything that could refuse the reporting job is checked now,
    /// because a refusal when the source job ends would lose the outcome.
    pub(super) fn check(&self, source_queue: &str, source: &JobOptions) -> Result<()> {
        let refuse = |fault: &str| Err(Error::Type(format!("Invalid onOutcome.{fault}")));
        if self.queue_name.0 == source_queue {
            return refuse("queueName: it is the job's own queue, which would so feed itself");
        }
        if self.outcomes.as_ref().is_some_and(Vec::is_empty) {
            return refuse("outcomes: name at least one, or leave it out for all");
        }
        let opts = JobOptions::parse(&self.options_text(source.meta.as_ref()))?;
        if opts.job_id.is_some() || opts.deduplication.is_some() || opts.repeat.is_some() {
            return refuse("opts: each outcome makes exactly one job, so it takes no jobId, deduplication or repeat");
        }
        opts.refuse_links("in onOutcome.opts")?;
        opts.on_outcome.iter().try_for_each(|next| next.check(&self.queue_name.0, &opts))
    }

    fn options_text(&self, meta: Option<&BTreeMap<String, String>>) -> String {
        let mut opts = self.opts.clone().unwrap_or_default();
        opts.entry("attempts").or_insert(10.into());
        opts.entry("backoff").or_insert(json!({ "type": "exponential", "delay": 1_000 }));
        for (key, value) in meta.into_iter().flatten() {
            if let Value::Object(own) = opts.entry("meta").or_insert(json!({})) {
                own.entry(key).or_insert(value.as_str().into());
            }
        }
        Json::string_of(&opts)
    }
}

impl Transition {
    pub fn ends_the_job(&self) -> bool {
        self.job.state.is_finished() && self.was(|job| !job.state.is_finished())
    }
}

impl Job {
    fn outcome(&self) -> Outcome {
        match &self.details().failure {
            _ if self.state == State::Completed => Outcome::Completed,
            Some(failure) if failure.code == FailureCode::Cancelled => Outcome::Cancelled,
            _ => Outcome::Failed,
        }
    }

    /// The `onOutcome` option of this finished job, if that option asks for the outcome that the job has had.
    pub fn outcome_target(&self) -> Option<&OnOutcome> {
        let is_wanted = |on: &&OnOutcome| on.outcomes.as_ref().is_none_or(|wanted| wanted.contains(&self.outcome()));
        self.opts.on_outcome.as_deref().filter(|_| !self.is_erased()).filter(is_wanted)
    }

    pub(super) fn report(&self) -> Option<Report> {
        let is_report = OUTCOME_NAMES.contains(&&*self.name) && self.data.as_str().starts_with(r#"{"queueName":"#);
        is_report.then(|| serde_json::from_str(self.data.as_str()).ok())?
    }

    /// If this job's data is a report of an outcome, this job with the queue, id, name, data and end of the job that it reports.
    pub fn reported_job(&self) -> Option<Job> {
        let Report { queue_name, id, name, data, .. } = self.report()?;
        Some(Job { queue: queue_name, id, name, data, finished_at: Some(self.created_at), ..self.clone() })
    }

    /// Builds the job that reports this job's outcome. `data` is this job's data, which is passed separately because
    /// `self` may be an outline.
    pub fn outcome_job(&self, target: &OnOutcome, data: &Json, at: Moment) -> Result<Job> {
        let failure = self.details().failure.as_ref();
        let report = Report {
            queue_name: self.queue.clone(),
            id: self.id.clone(),
            name: self.name.clone(),
            data: data.clone(),
            result: self.result.clone(),
            error: failure.map(|failure| failure.reason.clone()),
            failed_code: failure.map(|failure| failure.code),
        };
        // If the stored options are damaged, the defaults are used. Damaged options must neither lose the outcome nor
        // keep the source job from ending.
        let opts: Arc<JobOptions> = JobOptions::parse_stored(&target.options_text(self.opts.meta.as_ref()))
            .or_else(|_| JobOptions::parse("{}"))?;
        let name = OUTCOME_NAMES[self.outcome() as usize].into();
        let mut job = NewJob { queue: target.queue_name.0.clone(), name, data: Json::of(&report), opts }.into_job(at);
        job.details_mut().report_of = Some(self.seq);
        Ok(job)
    }
}
