//! A job as BullMQ has stored it, and the same job in Conveyor's terms.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use serde_json::{Map, Value};

use super::options::{self, Placing};
use super::source::{List, Listing, native_name};
use crate::clock::Ms;
use crate::engine::Restorable;
use crate::job::restore::{Outcome, Past};
use crate::job::{JobOptions, Json, MAX_PROGRESS_DETAILS_BYTES, NewJob, Text};

/// A delayed job's score is its due time times this, plus a counter. Its `delay` field is out of date after a retry.
const SCORES_PER_MS: f64 = 4096.0;

#[derive(Clone, PartialEq)]
pub struct JobKey {
    pub prefix: String,
    pub queue: String,
    pub id: String,
}

impl JobKey {
    /// A prefix and an id may both have colons, so only a key with the given prefix can be split.
    pub fn parse(key: &str, prefix: &str) -> Option<Self> {
        let (queue, id) = key.strip_prefix(prefix)?.strip_prefix(':')?.split_once(':')?;
        Some(Self { prefix: prefix.into(), queue: queue.into(), id: id.into() })
    }

    pub fn of_queue(&self, suffix: &str) -> String {
        format!("{}:{}:{suffix}", self.prefix, self.queue)
    }
}

impl fmt::Display for JobKey {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.of_queue(&self.id))
    }
}

pub struct StoredJob {
    pub key: JobKey,
    pub listing: Listing,
    pub fields: HashMap<String, String>,
    pub logs: Vec<String>,
    pub has_children: bool,
    /// The job's deduplication id still names this job.
    pub holds_key: bool,
}

impl StoredJob {
    /// A child that has been removed, from what its parent has kept of it.
    pub fn remains(key: JobKey, list: List, fields: &[(&str, &str)]) -> Self {
        let fields = fields.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect();
        Self {
            key,
            listing: Listing { list, score: 0.0 },
            fields,
            logs: Vec::new(),
            has_children: false,
            holds_key: false,
        }
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        self.fields.get(name).map(String::as_str).filter(|text| !text.is_empty())
    }

    pub fn number(&self, name: &str) -> Option<i64> {
        self.text(name)?.parse::<f64>().ok().map(|number| number as i64)
    }

    fn json(&self, name: &str) -> Result<Option<Json>, String> {
        self.text(name).map(Json::checked).transpose().map_err(|error| format!("its {name} is not JSON: {error}"))
    }

    pub fn options(&self) -> Result<Map<String, Value>, String> {
        options::spelled_out(self.text("opts"))
    }

    pub fn data(&self) -> Result<Json, String> {
        Ok(self.json("data")?.unwrap_or_else(|| Json::trusted("{}")))
    }

    /// `parent` is the index of the job's parent in its flow.
    pub fn restorable(&self, parent: Option<usize>) -> Result<Restorable, String> {
        let past = self.past()?;
        let shown_runs = past.stacks.len() as i64
            + i64::from(matches!(past.outcome, Outcome::Completed(_)) && past.started_at.is_some());
        let placing = Placing {
            id: Some(&self.key.id),
            priority: self.number("priority"),
            is_child: parent.is_some(),
            has_progress: past.progress.is_some(),
            unshown_starts: self.number("ats").map_or(0, |started| started - shown_runs),
        };
        let mut given = self.options()?;
        given.extend(self.text("rjk").map(|key| ("repeatJobKey".into(), key.into())));
        let opts = JobOptions::parse(Json::of(&options::native(given, &placing)).as_str())
            .map_err(|error| error.to_string())?;
        let (queue, name) =
            (native_name(&self.key.prefix, &self.key.queue), self.text("name").unwrap_or("default").into());
        Ok(Restorable { job: NewJob { queue, name, data: self.data()?, opts }, parent, past: Arc::new(past) })
    }

    fn past(&self) -> Result<Past, String> {
        let outcome = match self.listing.list {
            List::Active | List::Wait | List::Paused | List::Prioritized => Outcome::Waiting,
            List::Delayed => Outcome::Delayed((self.listing.score / SCORES_PER_MS) as Ms),
            List::WaitingChildren => Outcome::WaitingChildren,
            List::Completed => Outcome::Completed(self.json("returnvalue")?.unwrap_or_default()),
            List::Failed => Outcome::Failed,
        };
        // BullMQ counts the attempt that completes a job too.
        let attempts = self.number("atm").or(self.number("attemptsMade")).unwrap_or(0)
            - i64::from(self.listing.list == List::Completed);
        let stacks: Vec<Option<Text>> =
            self.text("stacktrace").and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default();
        Ok(Past {
            outcome,
            created_at: self.number("timestamp").unwrap_or(0),
            started_at: self.number("processedOn"),
            finished_at: self.number("finishedOn"),
            failed_attempts: attempts.clamp(0, i32::MAX.into()) as u32,
            stacks: stacks.into_iter().flatten().collect(),
            error: self.text("failedReason").map(Into::into),
            logs: self.logs.iter().map(|line| line.as_str().into()).collect(),
            progress: self.progress()?,
            holds_key: self.holds_key,
            is_removed: !self.fields.contains_key("timestamp"),
        })
    }

    fn progress(&self) -> Result<Option<(f64, Option<Json>)>, String> {
        let Some(given) = self.json("progress")?.filter(|given| given.as_str() != "0") else { return Ok(None) };
        match given.as_str().parse().ok().filter(|percent| (0.0..=100.0).contains(percent)) {
            Some(percent) => Ok(Some((percent, None))),
            None if given.as_str().len() > MAX_PROGRESS_DETAILS_BYTES => {
                Err("its progress takes more than 64 KiB".into())
            }
            None => Ok(Some((0.0, Some(given)))),
        }
    }
}
