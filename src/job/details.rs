//! What only some jobs have. The stores keep it as one JSON document, so these names are a format.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use super::Text;
use super::flow::FlowLinks;
use super::logs::Logs;
use crate::clock::Ms;

// Details are rewritten whole, so their size is capped. Past a cap the oldest entries go.
const MAX_ATTEMPTS_KEPT: usize = 1_000;
const MAX_HISTORY_BYTES: usize = 4 << 20;
pub(super) const MAX_MESSAGE_BYTES: usize = 64 << 10;

pub(super) static NONE: std::sync::LazyLock<Details> = std::sync::LazyLock::new(Details::default);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Details {
    #[serde(skip_serializing_if = "is_default")]
    pub attempts_made: u32,
    /// Failed attempts from before the last retry by hand, which no longer count against the job.
    #[serde(skip_serializing_if = "is_default")]
    pub attempts_forgiven: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub retries: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub stalls: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub discarded: bool,
    /// Someone observes this job, so other processes are told when it changes.
    #[serde(skip_serializing_if = "is_default")]
    pub watched: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub key_released: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dedup_key: Option<Text>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delay_until: Option<Ms>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expires_at: Option<Ms>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cancelled_at: Option<Ms>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure: Option<Failure>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub progress: Option<Progress>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub flow: Option<FlowLinks>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tick: Option<Tick>,
    #[serde(skip_serializing_if = "Logs::is_empty")]
    pub logs: Logs,
    /// Runs that have ended, except the one that completed the job: the row itself describes that.
    #[serde(skip_serializing_if = "VecDeque::is_empty")]
    pub history: VecDeque<Attempt>,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    pub code: FailureCode,
    pub reason: Text,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum FailureCode {
    Error,
    Timeout,
    Stalled,
    Expired,
    Cancelled,
    ChildFailed,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Progress {
    pub percent: f64,
    pub message: Option<Text>,
    pub token: i64,
    /// The job's version when it was reported, which tells two reports of one value apart.
    pub version: i64,
}

/// The tick of a schedule that a job stands for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tick {
    pub schedule: Text,
    pub at: Ms,
    /// The job still waits for the schedule to start it.
    pub pending: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Attempt {
    pub token: i64,
    pub number: u32,
    pub started_at: Ms,
    pub ended_at: Ms,
    pub status: AttemptStatus,
    pub error: Option<Text>,
    pub stack: Option<Text>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum AttemptStatus {
    Completed,
    Failed,
    Cancelled,
    Stalled,
    Released,
    Postponed,
}

impl Details {
    pub(super) fn record(&mut self, attempt: Attempt) {
        self.history.push_back(attempt);
        let mut bytes = 0;
        let fits = |attempt: &&Attempt| {
            bytes += attempt.error.iter().chain(&attempt.stack).map(|text| text.len()).sum::<usize>();
            bytes <= MAX_HISTORY_BYTES
        };
        let kept = self.history.iter().rev().take(MAX_ATTEMPTS_KEPT).take_while(fits).count();
        self.history.drain(..self.history.len() - kept);
    }
}
