//! Tracks how many jobs the concurrency limits and rate limits still allow, over the course of one claim.

use std::collections::HashMap;
use std::sync::Arc;

use super::{GroupPolicy, Policy, Window};
use crate::clock::Ms;
use crate::input::Positive;
use crate::job::settings::{Limiter, OwnGroupSettings};
use crate::job::{Job, Json, Text};

/// How soon to claim again after a concurrency limit was reached. Polling is needed because other processes do not send
/// a signal each time that a job ends.
const CONCURRENCY_POLL_INTERVAL: Ms = 200;

pub struct Allowance {
    concurrency_poll_interval: Ms,
    /// The rate limits' windows, under the names that [`Limiters::of`](super::Limiters::of) gives them.
    windows: HashMap<Text, Window>,
    /// The settings of the groups that have their own, as far as the claim has read them.
    exceptions: HashMap<Text, OwnGroupSettings>,
    /// Set if a limit cut the claim short. After this long, the limit may allow more jobs.
    pub held_back_for: Option<Ms>,
}

impl Allowance {
    /// `is_shared` says whether other processes may use the store. If not, this node sees every job end, and so hardly
    /// needs to poll for a free place under a concurrency limit.
    pub fn new(is_shared: bool) -> Self {
        let concurrency_poll_interval = if is_shared { CONCURRENCY_POLL_INTERVAL } else { 3_600_000 };
        Self { concurrency_poll_interval, windows: HashMap::new(), exceptions: HashMap::new(), held_back_for: None }
    }

    pub fn take_exceptions(&mut self, exceptions: Vec<(Text, OwnGroupSettings)>) {
        self.exceptions.extend(exceptions);
    }

    /// The limits of one group, given the limits that are common to all.
    pub fn limits_of(&self, group: &str, common: GroupPolicy) -> GroupPolicy {
        self.exceptions.get(group).map_or(common, |own| common.with(*own))
    }

    pub fn weight_of(&self, group: &str) -> usize {
        self.exceptions.get(group).and_then(|own| own.weight).map_or(1, |weight| weight.0 as usize)
    }

    /// Whether any of these groups has a concurrency limit, so that their active jobs must be counted.
    pub fn limits_concurrency(&self, groups: &[Text], common: GroupPolicy) -> bool {
        groups.iter().any(|group| self.limits_of(group, common).concurrency().is_some())
    }

    /// The names of the windows that these groups' rate limits count in.
    pub fn windows_of(&self, groups: &[Text], common: GroupPolicy) -> Vec<Text> {
        groups.iter().flat_map(|group| self.limits_of(group, common).limiters.of(group)).map(|(name, _)| name).collect()
    }

    /// How many of `wanted` jobs may start under the concurrency limit `most`, when `active` jobs are already running.
    pub fn under_concurrency_limit(&mut self, active: u64, most: Positive, wanted: usize) -> usize {
        let room = u64::from(most.0).saturating_sub(active) as usize;
        if room < wanted {
            self.hold_back(self.concurrency_poll_interval);
        }
        room.min(wanted)
    }

    /// How many of `wanted` jobs may start under a rate limit, given the starts in the window called `name`.
    pub fn under_rate_limit(&mut self, name: &str, limiter: Limiter, wanted: usize, now: Ms) -> usize {
        let room = self.windows.get(name).unwrap_or(&Window::default()).room(limiter, now);
        if room.starts < wanted {
            self.hold_back(room.grows_at.map_or(limiter.duration.0, |at| at - now));
        }
        room.starts.min(wanted)
    }

    /// How many of `wanted` jobs may start under all of a group's limits. `active` is the number of the group's active
    /// jobs, and is needed only if the group has a concurrency limit.
    pub fn in_group(&mut self, group: &str, common: GroupPolicy, active: Option<u64>, wanted: usize, now: Ms) -> usize {
        let limits = self.limits_of(group, common);
        let room = active
            .zip(limits.concurrency())
            .map_or(wanted, |(active, most)| self.under_concurrency_limit(active, most, wanted));
        limits.limiters.of(group).fold(room, |room, (name, limiter)| self.under_rate_limit(&name, limiter, room, now))
    }

    /// Loads a window from its stored form. A window that cannot be parsed starts again empty.
    pub fn take_window(&mut self, name: Text, stored: Option<Json>) {
        self.windows.extend(stored.and_then(|it| serde_json::from_str(it.as_str()).ok()).map(|window| (name, window)));
    }

    pub fn hold_back(&mut self, wait: Ms) {
        self.held_back_for = self.held_back_for.into_iter().chain([wait]).min();
    }

    /// Counts these jobs' starts against the rate limits. Returns the windows that have changed and must be stored.
    pub fn record_starts(&mut self, jobs: &[Arc<Job>], policy: &Policy, now: Ms) -> Vec<(Text, Window)> {
        let mut starts: HashMap<Text, (Limiter, usize)> = HashMap::new();
        for job in jobs {
            let of_group = job
                .group()
                .zip(policy.group)
                .into_iter()
                .flat_map(|(id, common)| self.limits_of(id, common).limiters.of(id));
            for (name, limiter) in of_group.chain(policy.limiters.of("")) {
                starts.entry(name).or_insert((limiter, 0)).1 += 1;
            }
        }
        let record = |(name, (limiter, count))| {
            let mut window = self.windows.remove(&name).unwrap_or_default();
            window.record(limiter, count, now);
            (name, window)
        };
        starts.into_iter().map(record).collect()
    }
}
