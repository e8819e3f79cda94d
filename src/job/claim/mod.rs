//! The rules of a claim: how many jobs may start now, and which group's turn it is.

mod allowance;
mod turns;
mod window;

use std::collections::HashMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use self::allowance::Allowance;
pub use self::turns::{Rotation, Served, Shares, Turn};
pub use self::window::Window;

use super::guests::GroupOrder;
use super::settings::{Limiter, OwnGroupSettings, Settings};
use super::{Job, Text};
use crate::input::{Positive, Whole};

/// What a claim must respect beyond the order of the queue.
#[derive(Clone, Copy, Debug, Default)]
pub struct Policy {
    pub max_active: Option<Positive>,
    pub limiters: Limiters,
    /// If this is set, groups take turns, and each group is held to these limits.
    pub group: Option<GroupPolicy>,
    pub newest_first: bool,
    /// The batch size, if all the jobs in a batch must have the same name.
    pub batches_by_name: Option<usize>,
}

/// The rate limit in a worker's options, and the rate limit in the queue's stored settings. Both apply, and each counts
/// starts in windows of its own.
#[derive(Clone, Copy, Debug, Default)]
pub struct Limiters([Option<Limiter>; 2]);

impl Limiters {
    /// Each rate limit that is set, with the name of its window for `group`. An empty `group` means the whole queue.
    pub fn of(self, group: &str) -> impl Iterator<Item = (Text, Limiter)> {
        let names = self.0.iter().any(Option::is_some).then(|| Self::window_names(group));
        names.into_iter().flatten().zip(self.0).filter_map(|(name, limiter)| Some((name, limiter?)))
    }

    pub fn window_names(group: &str) -> [Text; 2] {
        // The mark keeps the two limits' window names apart, because no group id contains a control character.
        [group.into(), arcstr::format!("\u{1}{group}")]
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct GroupPolicy {
    /// The limit in the worker's options, and the stored limit.
    pub concurrencies: [Option<Positive>; 2],
    pub limiters: Limiters,
    /// The group runs one job at a time, and no other job of the group starts while that job keeps its turn.
    pub order: Option<GroupOrder>,
    /// Some of the queue's groups have settings of their own.
    pub has_exceptions: bool,
}

impl GroupPolicy {
    pub fn concurrency(self) -> Option<Positive> {
        least([self.concurrencies[0], self.concurrencies[1], self.order.and(Some(Whole(1)))])
    }

    /// A group's own settings take the place of the queue's stored ones. The worker's limits still apply.
    fn with(mut self, own: OwnGroupSettings) -> Self {
        self.concurrencies[1] = own.concurrency.or(self.concurrencies[1]);
        self.limiters.0[1] = own.limiter.or(self.limiters.0[1]);
        self
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object")]
pub struct GroupLimits {
    pub concurrency: Option<Positive>,
    pub limiter: Option<Limiter>,
}

fn least<const N: usize>(limits: [Option<Positive>; N]) -> Option<Positive> {
    limits.into_iter().flatten().min_by_key(|limit| limit.0)
}

/// The limits in a worker's options. The field names are stored, as part of the list of workers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct OwnLimits {
    pub max_active: Option<Positive>,
    pub limiter: Option<Limiter>,
    pub group: Option<GroupLimits>,
}

impl OwnLimits {
    /// Combines the worker's limits with the queue's stored settings, so that a claim obeys both.
    pub fn policy(self, stored: &Settings) -> Policy {
        let Self { max_active, limiter, group } = self;
        let (own, common) = (group.unwrap_or_default(), stored.group.unwrap_or_default());
        let of_groups = GroupPolicy {
            concurrencies: [own.concurrency, common.concurrency],
            limiters: Limiters([own.limiter, common.limiter]),
            order: stored.group_order(),
            has_exceptions: stored.configured_groups > 0,
        };
        let takes_turns = group.is_some()
            || of_groups.concurrency().is_some()
            || common.limiter.is_some()
            || of_groups.has_exceptions;
        Policy {
            max_active: least([max_active, stored.max_global_concurrency]),
            limiters: Limiters([limiter, stored.limiter]),
            group: takes_turns.then_some(of_groups),
            ..Policy::default()
        }
    }
}

impl Policy {
    /// Whether a concurrency limit may apply. Any group with settings of its own may have such a limit.
    pub fn limits_concurrency(&self) -> bool {
        self.max_active.is_some()
            || self.group.as_ref().is_some_and(|it| it.concurrency().is_some() || it.has_exceptions)
    }

    /// Whether a claim must be decided by a rule, rather than taken from the front of the queue.
    pub fn needs_rule(&self) -> bool {
        self.newest_first
            || self.max_active.is_some()
            || self.limiters.0 != [None; 2]
            || self.group.is_some()
            || self.batches_by_name.is_some()
    }

    /// Keeps only the jobs that fit in the worker's free slots once they are batched by name. `wanted` is how many jobs
    /// those slots would hold in full batches. Returns whether any job was dropped.
    pub fn fit_to_batches(&self, jobs: &mut Vec<Arc<Job>>, wanted: usize) -> bool {
        let Some(size) = self.batches_by_name else { return false };
        let (mut batches, slots) = (batches_by_name(std::mem::take(jobs), size), wanted.div_ceil(size));
        let is_cut = batches.len() > slots;
        batches.truncate(slots);
        *jobs = batches.concat();
        is_cut
    }

    /// Merges the first jobs of several lines, such as one line per job name, and returns the `room` jobs that a single
    /// line would have given first.
    pub fn merge(&self, mut fronts: Vec<Arc<Job>>, room: usize) -> Vec<Arc<Job>> {
        sort_for_claim(&mut fronts, self.newest_first);
        // A newest-first claim has read only the most urgent priority of each line. Less urgent jobs are dropped,
        // because the jobs that should come before them may not have been read.
        if let Some(urgent) = fronts.first().map(|job| job.opts.priority()).filter(|_| self.newest_first) {
            fronts.retain(|job| job.opts.priority() == urgent);
        }
        fronts.truncate(room);
        fronts
    }
}

/// Puts runnable jobs in the order in which they are claimed.
pub fn sort_for_claim(jobs: &mut [Arc<Job>], newest_first: bool) {
    jobs.sort_by_key(|job| {
        let sign = if newest_first || job.opts.is_lifo() { -1 } else { 1 };
        (job.opts.priority(), sign * job.position.0, job.seq)
    });
}

/// Splits jobs into batches of at most `size` jobs that share a name. The batches are in the order of their first jobs.
pub fn batches_by_name(jobs: Vec<Arc<Job>>, size: usize) -> Vec<Vec<Arc<Job>>> {
    let (mut batches, mut filling) = (Vec::<Vec<_>>::new(), HashMap::new());
    for job in jobs {
        let nth = filling.entry(job.name.clone()).or_insert(batches.len());
        if batches.get(*nth).is_none_or(|batch| batch.len() == size) {
            *nth = batches.len();
            batches.push(Vec::new());
        }
        batches[*nth].push(job);
    }
    batches
}
