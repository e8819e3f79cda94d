//! Claims that take a rule: limits, groups and newest first. They hold the queue's claim lock, so
//! each counts what all the others have started, and the limits are exact.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use super::control::{head_record, paused_among, read_heads};
use super::{Author, Committed, Draft, Engine, FlowLocks};
use crate::Result;
use crate::clock::Ms;
use crate::input::Whole;
use crate::job::claim::{Allowance, GroupPolicy, Policy, Rotation, Turn, sort_for_claim};
use crate::job::{Edit, EventType, Job, Json, Seq, State, Text, Transition};
use crate::store::{Claim, Depth, Lane, Line, Page, Record, RecordKind, Records, Rows, Select};

/// Between the claims that go through a long stretch of groups at their limits.
const SEARCH_GAP: Ms = 10;
/// How many of the newest jobs' groups such a claim looks at too.
const NEWEST_JOBS: usize = 64;
/// How many jobs of paused groups a claim moves out of the way at a time.
const PARKED_AT_ONCE: usize = 256;

#[derive(Clone)]
pub struct ClaimRequest {
    pub claim: Claim,
    pub policy: Policy,
    /// Groups whose jobs this worker has just ended, and which so may have room.
    pub vacated: Vec<Text>,
}

#[derive(Default)]
pub struct Claimed {
    pub jobs: Vec<Arc<Job>>,
    pub has_more: bool,
    pub saw_groups: bool,
    /// A limit cut the claim short, and may allow more after this long.
    pub held_back_for: Option<Ms>,
}

impl Engine {
    /// Also returns what it did to the jobs that it met and could not start. The caller announces
    /// the leases, once this node's earlier writes to those jobs have been.
    pub async fn claim_by_rule(&self, request: ClaimRequest) -> Result<(Claimed, Vec<Transition>)> {
        let committed = self.commit(FlowLocks::NONE, move |draft| {
            let allowance = Allowance::new(draft.engine.is_shared());
            let (queue, claimed) = (request.claim.queue.clone(), Claimed::default());
            Box::pin(
                Claiming { draft, queue, request, allowance, claimed, pauses: Vec::new(), heads: HashMap::new() }.run(),
            )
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
    /// By ordered group, the job that has the turn, if this worker can start it.
    heads: HashMap<Text, Seq>,
}

impl Claiming<'_, '_> {
    async fn run(mut self) -> Result<Claimed> {
        let (policy, wanted) = (self.request.policy, self.request.claim.limit);
        self.draft.lock("claims", &self.queue).await?;
        self.pauses = self.draft.rows.pauses(&self.queue).await?;
        let room = if self.pauses.iter().any(|name| name.is_empty()) { 0 } else { self.room_in_queue(wanted).await? };
        let mut chosen = match policy.group {
            _ if room == 0 => Vec::new(),
            Some(limits) => self.choose_fairly(room, limits).await?,
            None => self.choose_in_order(room).await?,
        };
        // If it was the queue that ran out rather than a limit, there is nothing to come back for.
        if chosen.len() == room || policy.group.is_some() {
            self.claimed.held_back_for = self.allowance.held_back_for;
        }
        // Newest first looks at one priority at a time, so there may be more even after a short claim.
        self.claimed.has_more |= chosen.len() == wanted || (policy.newest_first && !chosen.is_empty());
        self.claimed.has_more |= policy.fit_to_batches(&mut chosen, wanted);
        let lease = Edit::Claim { worker: self.request.claim.worker.clone(), duration: self.request.claim.duration };
        let now = self.draft.at().now;
        for job in &chosen {
            if job.due_at().is_some_and(|due_at| due_at <= now) {
                self.draft.apply(job, &Edit::Due)?;
            } else if self.pauses.contains(&job.name) {
                self.draft.apply(job, &Edit::Touch)?;
            } else {
                self.claimed.jobs.push(self.draft.apply(job, &lease)?);
            }
        }
        self.claimed.has_more |= self.claimed.jobs.len() < chosen.len();
        if policy.group.is_some_and(|group| group.is_ordered) {
            self.draft.plan.records.extend(self.claimed.jobs.iter().filter_map(|job| head_record(job, now)));
        }
        for (key, window) in self.allowance.record_starts(&self.claimed.jobs, &policy, now) {
            let (queue, value, due_at) = (self.queue.clone(), Some(Json::of(&window)), Some(window.expires_at()));
            self.draft.plan.records.push(Record { queue, kind: RecordKind::Window, key, value, due_at });
        }
        Ok(self.claimed)
    }

    async fn room_in_queue(&mut self, mut room: usize) -> Result<usize> {
        if let Some(most) = self.request.policy.max_active {
            let active = self.draft.rows.count(&self.queue, &[State::Active]).await?.iter().sum();
            room = self.allowance.beside(active, most, room);
        }
        for (name, limiter) in self.request.policy.limiters.of("") {
            self.load_windows(vec![name.clone()]).await?;
            room = self.allowance.within(&name, limiter, room, self.draft.at().now);
        }
        Ok(room)
    }

    /// One that cannot be read starts afresh.
    async fn load_windows(&mut self, names: Vec<Text>) -> Result<()> {
        let records = self.draft.rows.records(&self.queue, RecordKind::Window, Records::Keys(names)).await?;
        let read = |record: Record| Some((record.key, serde_json::from_str(record.value?.as_str()).ok()?));
        self.allowance.windows.extend(records.into_iter().filter_map(read));
        Ok(())
    }

    /// A damaged job may not even say which group it is in, so it is failed here.
    async fn fronts(&mut self, line: Line, limit: usize) -> Result<Vec<Arc<Job>>> {
        let is_ordered = matches!(line, Line::OrderedGroups(_));
        let newest_first = self.request.policy.newest_first && !is_ordered;
        let next = Select::Next {
            queue: self.queue.clone(),
            line,
            limit,
            newest_first,
            names: self.request.claim.names.clone().filter(|_| !is_ordered),
        };
        let mut jobs = self.draft.load(next, Depth::Whole).await?;
        for damaged in jobs.extract_if(.., |job| job.damage().is_some()) {
            self.draft.apply(&damaged, &Edit::Due)?;
            self.claimed.has_more = true;
        }
        Ok(jobs)
    }

    /// Ignores groups, but for merging their jobs with the others.
    async fn choose_in_order(&mut self, room: usize) -> Result<Vec<Arc<Job>>> {
        let mut jobs = self.fronts(Line::AllGrouped, room).await?;
        self.claimed.saw_groups = !jobs.is_empty();
        let groups: Vec<_> = jobs.iter().filter_map(|job| job.group()).cloned().collect();
        let paused = self.park_paused(&groups).await?;
        jobs.extend(self.fronts(Line::Ungrouped, room).await?);
        let mut jobs = self.request.policy.merge(jobs, room);
        jobs.retain(|job| job.group().is_none_or(|group| !paused.contains(group)));
        Ok(jobs)
    }

    /// Returns those of these groups that are paused.
    async fn park_paused(&mut self, groups: &[Text]) -> Result<BTreeSet<Text>> {
        let paused = paused_among(self.draft.rows, &self.queue, groups).await?;
        self.claimed.has_more |= self.draft.park(&self.queue, paused.iter().cloned().collect(), PARKED_AT_ONCE).await?;
        Ok(paused)
    }

    async fn choose_fairly(&mut self, room: usize, limits: GroupPolicy) -> Result<Vec<Arc<Job>>> {
        let last = read_turn(self.draft.rows, &self.queue).await?.unwrap_or_default();
        let mut rotation = Rotation::new(last.clone(), room);
        while let Some((after, limit)) = rotation.next_page() {
            let groups = self.draft.rows.groups(&self.queue, Lane::Grouped, after, limit).await?;
            rotation.take_page(self.turns_of(groups, room, limits).await?);
        }
        let stopped_at = rotation.stopped_at().cloned();
        if stopped_at.is_some() {
            let likely = self.groups_likely_to_have_room().await?;
            rotation.add(self.turns_of(likely, room, limits).await?);
            self.allowance.hold_back(SEARCH_GAP);
        }
        let mut shares = rotation.into_shares();
        while let Some((groups, most)) = shares.next_request() {
            let (ungrouped, groups): (Vec<_>, Vec<_>) = groups.into_iter().partition(|group| group.is_empty());
            let mut found = match limits.is_ordered {
                true => self.load_heads(&groups).await?,
                false => self.fronts(Line::Groups(groups), most).await?,
            };
            if !ungrouped.is_empty() {
                found.extend(self.fronts(Line::Ungrouped, most).await?);
            }
            shares.take(found, self.request.policy.newest_first);
        }
        let dealt = shares.deal();
        let served = stopped_at.or_else(|| dealt.last().map(|job| job.group().cloned().unwrap_or_default()));
        self.draft.plan.records.extend(served.filter(|it| *it != last).map(|it| turn_record(&self.queue, &it)));
        Ok(dealt)
    }

    /// By ordered group, the one job that may start next, whether or not this worker can start it now.
    async fn next_in_order(&mut self, mut groups: Vec<Text>) -> Result<HashMap<Text, Arc<Job>>> {
        let mut next = read_heads(self.draft.rows, &self.queue, groups.clone()).await?;
        groups.retain(|group| !next.contains_key(group));
        let mut fronts = self.fronts(Line::OrderedGroups(groups.clone()), 1).await?;
        // A parked job keeps its place, also while a resume has yet to get to it.
        let parked = Select::Parked { queue: self.queue.clone(), groups, skip: 0, limit: 1 };
        fronts.extend(self.draft.load(parked, Depth::Whole).await?);
        sort_for_claim(&mut fronts, false);
        next.extend(fronts.into_iter().rev().filter_map(|job| Some((job.group()?.clone(), job))));
        Ok(next)
    }

    async fn load_heads(&mut self, groups: &[Text]) -> Result<Vec<Arc<Job>>> {
        let heads = groups.iter().filter_map(|group| self.heads.get(group).copied()).collect();
        let mut jobs = self.draft.load(Select::Seqs(heads), Depth::Whole).await?;
        // One that has changed since it was looked at leaves its group to the next claim.
        self.claimed.has_more |= jobs.extract_if(.., |job| job.state != State::Waiting).count() > 0;
        Ok(jobs)
    }

    /// With very many groups at their limits, these need not wait for the rotation to get to them.
    async fn groups_likely_to_have_room(&mut self) -> Result<Vec<Text>> {
        let newest = Page { newest_first: true, ..Page::first(self.queue.clone(), State::Waiting, NEWEST_JOBS) };
        let seqs = self.draft.rows.page(newest).await?.iter().map(|at| at.seq).collect();
        let jobs = self.draft.rows.jobs(Select::Unlocked(seqs), Depth::Outline).await?;
        let groups = jobs.iter().filter_map(|job| job.group()).chain(&self.request.vacated);
        Ok(Vec::from_iter(groups.cloned().collect::<BTreeSet<_>>()))
    }

    async fn turns_of(&mut self, groups: Vec<Text>, wanted: usize, limits: GroupPolicy) -> Result<Vec<Turn>> {
        let mut turns: Vec<_> = groups.iter().map(|group| Turn { group: group.clone(), room: wanted }).collect();
        let paused = self.park_paused(&groups).await?;
        turns.iter_mut().filter(|turn| paused.contains(&turn.group)).for_each(|turn| turn.room = 0);
        if limits.is_ordered {
            let heads = self.next_in_order(groups.clone()).await?;
            for (head, turn) in turns.iter_mut().filter_map(|turn| Some((heads.get(&turn.group)?, turn))) {
                let is_ours = self.request.claim.names.as_ref().is_none_or(|names| names.contains(&head.name));
                if head.state == State::Waiting && is_ours && !self.pauses.contains(&head.name) {
                    self.heads.insert(turn.group.clone(), head.seq);
                } else {
                    turn.room = self.allowance.beside(1, Whole(1), turn.room);
                }
            }
        } else if self.request.claim.names.is_some() {
            let fronts = self.fronts(Line::Groups(groups.clone()), 1).await?;
            let with_jobs: BTreeSet<_> = fronts.iter().filter_map(|job| job.group()).collect();
            turns.iter_mut().filter(|turn| !with_jobs.contains(&turn.group)).for_each(|turn| turn.room = 0);
        }
        if let Some(most) = limits.concurrency {
            let active = self.draft.rows.count_in_groups(&self.queue, State::Active, &groups).await?;
            turns
                .iter_mut()
                .zip(active)
                .for_each(|(turn, active)| turn.room = self.allowance.beside(active, most, turn.room));
        }
        self.load_windows(groups.iter().flat_map(|group| limits.limiters.of(group)).map(|(name, _)| name).collect())
            .await?;
        for turn in &mut turns {
            for (name, limiter) in limits.limiters.of(&turn.group) {
                turn.room = self.allowance.within(&name, limiter, turn.room, self.draft.at().now);
            }
        }
        Ok(turns)
    }
}

/// The group that was served last, which is what a queue's own record holds.
pub(super) async fn read_turn(rows: &dyn Rows, queue: &Text) -> Result<Option<Text>> {
    let record = rows.records(queue, RecordKind::Queue, Records::Keys(vec![Text::default()])).await?.pop();
    Ok(record.and_then(|record| serde_json::from_str(record.value?.as_str()).ok()))
}

pub(super) fn turn_record(queue: &Text, group: &str) -> Record {
    let (key, value) = (Text::default(), Some(Json::of(&group)));
    Record { queue: queue.clone(), kind: RecordKind::Queue, key, value, due_at: None }
}
