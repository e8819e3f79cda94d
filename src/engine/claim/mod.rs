//! Claims that need a transaction: those with limits, groups or newest-first order. Such a claim holds the queue's
//! claim lock, so it sees every job that the other claims have started, and the limits are exact.
//!
//! To save trips to the store, a claim reads everything that it is likely to need at once. It does not read jobs ahead
//! if a limit held back the worker's previous claim, since there may still be no room for them.

mod groups;

use std::collections::HashMap;
use std::sync::Arc;

use futures::future::{try_join, try_join3};

pub(super) use self::groups::{read_turn, turn_record};

use super::control::{head_record, paused_among};
use super::{Author, Committed, Draft, Engine, FlowLocks};
use crate::Result;
use crate::clock::Ms;
use crate::engine::CLAIMS;
use crate::job::claim::{Allowance, Policy};
use crate::job::{EngineEdit, EventType, Job, Json, Seq, State, Text, Transition};
use crate::store::{Claim, Depth, Line, Record, RecordKind, Records, Select};

/// How many jobs of paused groups one claim parks at a time, so that later claims do not have to skip them.
const PARKED_AT_ONCE: usize = 256;

type Jobs = Vec<Arc<Job>>;

#[derive(Clone)]
pub struct ClaimRequest {
    pub claim: Claim,
    pub policy: Policy,
    /// The groups in which this worker has just ended a job, and which may therefore have room.
    pub vacated: Vec<Text>,
    /// This field and the next are the `turn` and `is_held_back` that this worker's previous claim returned.
    pub turn: Text,
    pub was_held_back: bool,
}

#[derive(Default)]
pub struct Claimed {
    pub jobs: Vec<Arc<Job>>,
    pub has_more: bool,
    pub saw_groups: bool,
    /// The claim could not be made without the index by name.
    pub needs_name_index: bool,
    /// Set if a limit cut the claim short: the time after which the limit may allow more jobs.
    pub held_back_for: Option<Ms>,
    /// Whether a limit left the claim with fewer jobs than it asked for.
    pub is_held_back: bool,
    /// The group that was served last.
    pub turn: Text,
}

impl Engine {
    /// Claims jobs in a transaction. Also returns the transitions of the jobs that the claim read but could not start,
    /// such as expired or paused jobs, which are announced here. The caller announces the new leases, after this node's
    /// earlier writes to those jobs have been announced.
    pub async fn claim_by_rule(&self, request: ClaimRequest) -> Result<(Claimed, Vec<Transition>)> {
        let committed = self.commit(FlowLocks::NONE, move |draft| {
            let allowance = Allowance::new(draft.engine.is_shared());
            let (queue, claimed) = (request.claim.queue.clone(), Claimed::default());
            let (pauses, fronts, holders) = Default::default();
            Box::pin(Claiming { draft, queue, request, allowance, claimed, pauses, fronts, holders }.run())
        });
        let Committed { output, mut transitions, .. } = committed.await?;
        transitions.retain(|transition| transition.event_type() != Some(EventType::Leased));
        self.announce(&transitions, Author::Other);
        Ok((output, transitions))
    }
}

struct Claiming<'a, 'r> {
    draft: &'a mut Draft<'r>,
    queue: Text,
    request: ClaimRequest,
    allowance: Allowance,
    claimed: Claimed,
    pauses: Vec<Text>,
    /// For each group, the jobs already read from its front, and how many jobs that read asked for.
    fronts: HashMap<Text, (Jobs, usize)>,
    /// For each ordered group whose turn is taken, the jobs that hold the turn.
    holders: HashMap<Text, Vec<Seq>>,
}

/// The stored state that limits claims on the queue as a whole.
struct Limits {
    pauses: Vec<Text>,
    active: u64,
    windows: Vec<Record>,
}

impl Claiming<'_, '_> {
    async fn run(mut self) -> Result<Claimed> {
        let (policy, wanted) = (self.request.policy, self.request.claim.limit);
        self.draft.lock(CLAIMS, &self.queue).await?;
        let (room, mut chosen) = match policy.group {
            Some(limits) => self.choose_fairly(limits).await?,
            None => self.choose_in_order().await?,
        };
        // If the queue ran out of jobs before a limit was reached, the worker has no reason to try again on a timer.
        if chosen.len() == room || policy.group.is_some() {
            self.claimed.held_back_for = self.allowance.held_back_for;
        }
        self.claimed.is_held_back = self.claimed.held_back_for.is_some() && chosen.len() < wanted;
        // A newest-first claim reads only the most urgent priority, so more jobs may be waiting even if it got fewer
        // than it asked for.
        self.claimed.has_more |= chosen.len() == wanted || (policy.newest_first && !chosen.is_empty());
        self.claimed.has_more |= policy.fit_to_batches(&mut chosen, wanted);
        let lease =
            EngineEdit::Claim { holder: self.request.claim.holder.clone(), duration: self.request.claim.duration }
                .into();
        let now = self.draft.at().now;
        for job in &chosen {
            if job.due_at().is_some_and(|due_at| due_at <= now) {
                self.draft.apply(job, &EngineEdit::Due.into())?;
            } else if self.pauses.contains(&job.name) {
                self.draft.apply(job, &EngineEdit::Touch.into())?;
            } else {
                self.claimed.jobs.push(self.draft.apply(job, &lease)?);
            }
        }
        self.claimed.has_more |= self.claimed.jobs.len() < chosen.len();
        if policy.group.is_some_and(|group| group.order.is_some()) {
            let holders = |job: &Job| job.group().and_then(|group| self.holders.get(group)).map_or(&[][..], |it| it);
            self.draft
                .plan
                .records
                .extend(self.claimed.jobs.iter().filter_map(|job| head_record(job, holders(job), now)));
        }
        for (key, window) in self.allowance.record_starts(&self.claimed.jobs, &policy, now) {
            let (queue, value, due_at) = (self.queue.clone(), Some(Json::of(&window)), Some(window.expires_at()));
            self.draft.plan.records.push(Record { queue, kind: RecordKind::Window, key, value, due_at });
        }
        Ok(self.claimed)
    }

    async fn read_limits(&self) -> Result<Limits> {
        let (rows, policy) = (self.draft.rows, &self.request.policy);
        let active = async {
            let Some(_) = policy.max_active else { return Ok(0) };
            Ok(rows.count(&self.queue, &[State::Active]).await?.iter().sum())
        };
        let windows = self.read_windows(policy.limiters.of("").map(|(name, _)| name).collect());
        let (pauses, active, windows) = try_join3(rows.pauses(&self.queue), active, windows).await?;
        Ok(Limits { pauses, active, windows })
    }

    fn room_in_queue(&mut self, Limits { pauses, active, windows }: Limits) -> usize {
        self.pauses = pauses;
        if self.pauses.iter().any(|name| name.is_empty()) {
            return 0;
        }
        self.take_windows(windows);
        let (policy, wanted) = (self.request.policy, self.request.claim.limit);
        let room =
            policy.max_active.map_or(wanted, |most| self.allowance.under_concurrency_limit(active, most, wanted));
        let now = self.draft.at().now;
        policy
            .limiters
            .of("")
            .fold(room, |room, (name, limiter)| self.allowance.under_rate_limit(&name, limiter, room, now))
    }

    async fn read_windows(&self, names: Vec<Text>) -> Result<Vec<Record>> {
        self.draft.rows.records(&self.queue, RecordKind::Window, Records::Keys(names)).await
    }

    fn take_windows(&mut self, records: Vec<Record>) {
        records.into_iter().for_each(|record| self.allowance.take_window(record.key, record.value));
    }

    async fn read_fronts(&self, line: Line, limit: usize) -> Result<Jobs> {
        let is_ordered = matches!(line, Line::OrderedGroups(_));
        let newest_first = self.request.policy.newest_first && !is_ordered;
        let names = self.request.claim.names.clone().filter(|_| !is_ordered);
        match limit {
            0 => Ok(Vec::new()),
            _ => {
                self.draft
                    .fetch(Select::Next { queue: self.queue.clone(), line, limit, newest_first, names }, Depth::Whole)
                    .await
            }
        }
    }

    /// Adds the jobs that were read to the draft. A damaged job is failed here and left out, because even its group may
    /// be unreadable.
    fn take_fronts(&mut self, found: Jobs) -> Result<Jobs> {
        let mut jobs = self.draft.adopt(found);
        for damaged in jobs.extract_if(.., |job| job.damage().is_some()) {
            self.draft.apply(&damaged, &EngineEdit::Due.into())?;
            self.claimed.has_more = true;
        }
        Ok(jobs)
    }

    /// Chooses jobs in plain queue order: grouped and ungrouped jobs are merged, and groups do not take turns. Returns
    /// how many jobs the queue's limits had room for, and the jobs.
    async fn choose_in_order(&mut self) -> Result<(usize, Jobs)> {
        let ClaimRequest { claim, policy, was_held_back, .. } = &self.request;
        let likely = policy.max_active.map_or(claim.limit, |most| claim.limit.min(most.0 as usize));
        let early = if *was_held_back { 0 } else { likely };
        let (limits, mut fronts) = try_join(self.read_limits(), self.read_both_fronts(early)).await?;
        let room = self.room_in_queue(limits);
        if room > early {
            fronts = self.read_both_fronts(room).await?;
        }
        self.claimed.saw_groups = !fronts.0.is_empty();
        let mut jobs = self.take_fronts([fronts.0, fronts.1].concat())?;
        let groups: Vec<_> = jobs.iter().filter_map(|job| job.group()).cloned().collect();
        let paused = paused_among(self.draft.rows, &self.queue, &groups).await?;
        self.park(paused.iter().cloned().collect()).await?;
        jobs = self.request.policy.merge(jobs, room);
        jobs.retain(|job| job.group().is_none_or(|group| !paused.contains(group)));
        Ok((room, jobs))
    }

    async fn read_both_fronts(&self, limit: usize) -> Result<(Jobs, Jobs)> {
        try_join(self.read_fronts(Line::AllGrouped, limit), self.read_fronts(Line::Ungrouped, limit)).await
    }

    async fn park(&mut self, paused_groups: Vec<Text>) -> Result<()> {
        self.claimed.has_more |= self.draft.park(&self.queue, paused_groups, PARKED_AT_ONCE).await?;
        Ok(())
    }
}
