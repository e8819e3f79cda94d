//! A worker's options, their defaults, and the limits that those options put on claims.

use serde::Deserialize;

use crate::input::{Name, Period, Positive, Span, Whole};
use crate::job::claim::{GroupLimits, OwnLimits, Policy};
use crate::job::settings::Limiter;
use crate::job::settings::Settings;
use crate::{Error, Result};

const MOST_AT_ONCE: u32 = 100_000;

pub type Concurrency = Whole<1, MOST_AT_ONCE>;

#[derive(Clone, Debug, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct WorkerOptions {
    /// The worker's id begins with this name.
    pub name: Option<Name>,
    pub concurrency: Concurrency,
    pub auto_start: bool,
    pub lock_duration: Period,
    pub stalled_interval: Period,
    pub max_blocked_time: Period,
    pub max_stalled_count: Whole<0, { i32::MAX as u32 }>,
    pub cancel_timeout: Span,
    pub max_global_concurrency: Option<Positive>,
    pub limiter: Option<Limiter>,
    pub group: Option<GroupLimits>,
    pub batch: Option<Batch>,
    pub lifo: bool,
    pub prefetch: Whole<0, MOST_AT_ONCE>,
    /// The job names that the worker has handlers for, if it was given a map of handlers. It claims only these names.
    pub names: Option<Vec<Name>>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object with a size")]
pub struct Batch {
    pub size: Whole<1, MOST_AT_ONCE>,
}

impl Default for WorkerOptions {
    fn default() -> Self {
        Self {
            name: None,
            concurrency: Whole(1),
            auto_start: true,
            lock_duration: Period(30_000),
            stalled_interval: Period(30_000),
            max_blocked_time: Period(300_000),
            max_stalled_count: Whole(1),
            cancel_timeout: Span(5_000),
            max_global_concurrency: None,
            limiter: None,
            group: None,
            batch: None,
            lifo: false,
            prefetch: Whole(0),
            names: None,
        }
    }
}

impl WorkerOptions {
    pub(super) fn check(&self) -> Result<()> {
        let clashes = [
            ("maxGlobalConcurrency", self.max_global_concurrency.is_some()),
            ("limiter", self.limiter.is_some()),
            ("group", self.group.is_some()),
            ("batch", self.batch.is_some()),
            ("lifo", self.lifo),
        ];
        match clashes.into_iter().find(|(_, is_set)| *is_set && self.prefetch.0 > 0) {
            Some((name, _)) => Err(Error::Type(format!(
                "Invalid prefetch: it cannot be combined with {name}, which decides about each job as it starts"
            ))),
            None => Ok(()),
        }
    }

    pub(super) fn batch_size(&self) -> usize {
        self.batch.map_or(1, |batch| batch.size.0 as usize)
    }

    pub(super) fn policy(&self, stored: &Settings) -> Policy {
        let batches_by_name = self.batch.filter(|_| self.names.is_some()).map(|_| self.batch_size());
        Policy { batches_by_name, newest_first: self.lifo, ..self.limits().policy(stored) }
    }

    pub(super) fn limits(&self) -> OwnLimits {
        OwnLimits { max_active: self.max_global_concurrency, limiter: self.limiter, group: self.group }
    }
}
