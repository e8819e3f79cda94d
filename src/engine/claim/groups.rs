//! Claims that serve a queue's groups in rotation, so that each group gets a fair share.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use futures::future::{try_join, try_join3, try_join4};

use super::{Claiming, Jobs};
use crate::Result;
use crate::clock::Ms;
use crate::engine::control::{paused_among, read_exceptions, read_heads};
use crate::engine::jobs::outlines_of;
use crate::input::Whole;
use crate::job::claim::{GroupPolicy, Rotation, Served, Turn, sort_for_claim};
use crate::job::guests::GroupOrder;
use crate::job::{Job, Json, State, Text};
use crate::store::{Depth, Lane, Line, Page, Record, RecordKind, Records, Rows, Select};

/// The wait before the next claim, when a claim gave up its search because too many groups were at their limits.
const SEARCH_GAP: Ms = 10;
/// A claim that gave up its search also tries the groups of this many of the newest waiting jobs.
const NEWEST_JOBS: usize = 64;

impl Claiming<'_, '_> {
    /// Chooses jobs from the groups in rotation. Returns how many jobs the queue's limits had room for, and the jobs.
    pub(super) async fn choose_fairly(&mut self, limits: GroupPolicy) -> Result<(usize, Jobs)> {
        let (rows, queue, guess) = (self.draft.rows, self.queue.clone(), Served::parse(&self.request.turn).group);
        // The rotation continues where this worker left it, unless another worker has claimed since. So the groups
        // after that point are read in the same trip as the stored position, and discarded if the guess was wrong.
        let likely = rows.groups(&queue, Lane::Grouped, &guess, self.request.claim.limit + 1);
        let (of_queue, last, likely) = try_join3(self.read_limits(), read_turn(rows, &queue), likely).await?;
        self.claimed.turn = last.unwrap_or_default();
        let (room, last) = (self.room_in_queue(of_queue), Served::parse(&self.claimed.turn));
        if room == 0 {
            return Ok((0, Vec::new()));
        }
        let (mut rotation, mut known) =
            (Rotation::new(last.group.clone(), room), (last.group == guess).then_some(likely));
        while let Some((after, limit)) = rotation.next_page() {
            let groups = match known.take() {
                Some(groups) => groups.into_iter().take(limit).collect(),
                None => rows.groups(&queue, Lane::Grouped, after, limit).await?,
            };
            rotation.take_page(self.turns_of(groups, room, limits).await?);
        }
        let stopped_at = rotation.stopped_at().cloned();
        if stopped_at.is_some() {
            let likely = self.groups_likely_to_have_room().await?;
            rotation.add(self.turns_of(likely, room, limits).await?);
            self.allowance.hold_back(SEARCH_GAP);
        }
        if last.used > 0
            && let Some(turn) = self.turns_of(vec![last.group.clone()], room, limits).await?.pop()
        {
            rotation.put_first(Turn { used: last.used, ..turn });
        }
        let mut shares = rotation.into_shares();
        while let Some(requests) = shares.next_requests() {
            let mut found = Vec::new();
            for (groups, most) in requests {
                found.extend(self.fronts_of(groups, most).await?);
            }
            shares.take(found, self.request.policy.newest_first);
        }
        let (dealt, served) = shares.deal();
        if let Some(served) = stopped_at.map(|group| Served { group, used: 0 }).or(served) {
            self.claimed.turn = served.to_text();
            self.draft.plan.records.extend((served != last).then(|| turn_record(&queue, &self.claimed.turn)));
        }
        Ok((room, dealt))
    }

    /// Returns the first `most` waiting jobs of each group, and perhaps more. An empty group name stands for the jobs
    /// that have no group.
    async fn fronts_of(&mut self, mut groups: Vec<Text>, most: usize) -> Result<Jobs> {
        let ungrouped = if groups.extract_if(.., |group| group.is_empty()).count() > 0 { most } else { 0 };
        let mut jobs = Vec::new();
        groups.retain(|group| match self.fronts.get(group) {
            Some((known, asked)) if *asked >= most || known.len() < *asked => {
                jobs.extend(known.iter().cloned());
                false
            }
            _ => true,
        });
        let found =
            try_join(self.read_fronts(Line::Groups(groups), most), self.read_fronts(Line::Ungrouped, ungrouped))
                .await?;
        jobs.extend(self.take_fronts([found.0, found.1].concat())?);
        Ok(jobs)
    }

    /// Returns, for each ordered group, the only job that may start next, whether or not this worker can start it now.
    async fn next_in_order(&mut self, mut groups: Vec<Text>, order: GroupOrder) -> Result<HashMap<Text, Arc<Job>>> {
        let mut next = HashMap::new();
        for (group, turn) in read_heads(self.draft.rows, &self.queue, groups.clone(), order).await? {
            self.holders.insert(group.clone(), turn.holders);
            next.insert(group, turn.next);
        }
        groups.retain(|group| !next.contains_key(group));
        let retrying =
            next.values().filter(|head| head.state == State::Waiting).map(|head| head.seq).collect::<BTreeSet<_>>();
        // A parked job keeps its place in its group's order, even if its pause has ended and it is yet to be unparked.
        let parked = Select::Parked { queue: self.queue.clone(), groups: groups.clone(), skip: 0, limit: 1 };
        let found = try_join3(
            self.draft.fetch(Select::Seqs(retrying.into_iter().collect()), Depth::Whole),
            // Parked jobs are read before the groups' fronts. A concurrent resume moves jobs from the former to the
            // latter, so the other order could miss a job.
            self.draft.fetch(parked, Depth::Whole),
            self.read_fronts(Line::OrderedGroups(groups), 1),
        )
        .await?;
        let mut fronts = self.take_fronts([found.0, found.1, found.2].concat())?;
        sort_for_claim(&mut fronts, false);
        next.extend(fronts.into_iter().rev().filter_map(|job| Some((job.group()?.clone(), job))));
        Ok(next)
    }

    /// Returns the groups of the newest waiting jobs, and the groups in which this worker has just ended a job. When
    /// very many groups are at their limits, these groups are tried without waiting for the rotation to reach them.
    async fn groups_likely_to_have_room(&mut self) -> Result<Vec<Text>> {
        let newest = Page { newest_first: true, ..Page::first(self.queue.clone(), State::Waiting, NEWEST_JOBS) };
        let jobs = outlines_of(self.draft.rows, newest).await?;
        let groups = jobs.iter().filter_map(|job| job.group()).chain(&self.request.vacated);
        Ok(Vec::from_iter(groups.cloned().collect::<BTreeSet<_>>()))
    }

    async fn turns_of(&mut self, groups: Vec<Text>, wanted: usize, limits: GroupPolicy) -> Result<Vec<Turn>> {
        let (rows, is_by_name) = (self.draft.rows, self.request.claim.names.is_some());
        self.allowance.take_exceptions(read_exceptions(rows, &self.queue, &groups, limits).await?);
        let share =
            wanted.div_ceil(groups.len().max(1)).min(limits.concurrency().map_or(wanted, |most| most.0 as usize));
        // The groups' first jobs are read early if they are likely to be claimed. A worker that handles only some job
        // names always needs them, to know which groups have a job that it can run.
        let is_likely = !self.request.was_held_back && groups.len() <= wanted + 1;
        let early = if limits.order.is_none() && (is_likely || is_by_name) { share } else { 0 };
        let counted = if self.allowance.limits_concurrency(&groups, limits) { &groups[..] } else { &[] };
        let (paused, active, windows, fronts) = try_join4(
            paused_among(rows, &self.queue, &groups),
            rows.count_in_groups(&self.queue, State::Active, counted),
            self.read_windows(self.allowance.windows_of(&groups, limits)),
            self.read_fronts(Line::Groups(groups.clone()), early),
        )
        .await?;
        self.take_windows(windows);
        let fronts = self.take_fronts(fronts)?;
        self.park(paused.iter().cloned().collect()).await?;
        let turn_of = |group: &Text| Turn {
            group: group.clone(),
            room: if paused.contains(group) { 0 } else { wanted },
            weight: self.allowance.weight_of(group),
            used: 0,
        };
        let mut turns = Vec::from_iter(groups.iter().map(turn_of));
        if let Some(order) = limits.order {
            self.follow_heads(&mut turns, order).await?;
        } else if early > 0 {
            self.fronts.extend(groups.iter().map(|group| (group.clone(), (Vec::new(), early))));
            for job in fronts {
                job.group()
                    .and_then(|group| self.fronts.get_mut(group))
                    .into_iter()
                    .for_each(|it| it.0.push(job.clone()));
            }
            turns
                .iter_mut()
                .filter(|turn| is_by_name && self.fronts[&turn.group].0.is_empty())
                .for_each(|turn| turn.room = 0);
        }
        for (nth, turn) in turns.iter_mut().enumerate() {
            let (active, now) = (active.get(nth).copied(), self.draft.at().now);
            turn.room = self.allowance.in_group(&turn.group, limits, active, turn.room, now);
        }
        Ok(turns)
    }

    /// Limits each ordered group to the one job that may start next. If this worker cannot start that job now, the
    /// group has no room.
    async fn follow_heads(&mut self, turns: &mut [Turn], order: GroupOrder) -> Result<()> {
        let mut heads = self.next_in_order(turns.iter().map(|turn| turn.group.clone()).collect(), order).await?;
        for turn in turns {
            let is_ours = |head: &Job| self.request.claim.names.as_ref().is_none_or(|names| names.contains(&head.name));
            let mut front = Vec::new();
            match heads.remove(&turn.group) {
                Some(head)
                    if head.state == State::Waiting
                        && !head.is_outline
                        && is_ours(&head)
                        && !self.pauses.contains(&head.name) =>
                {
                    front.push(head)
                }
                Some(_) => turn.room = self.allowance.under_concurrency_limit(1, Whole(1), turn.room),
                None => {}
            }
            self.fronts.insert(turn.group.clone(), (front, usize::MAX));
        }
        Ok(())
    }
}

/// Reads where the rotation stands, as the text of a [`Served`], which is stored as the value of the queue's own record.
pub(in crate::engine) async fn read_turn(rows: &dyn Rows, queue: &Text) -> Result<Option<Text>> {
    let record = rows.records(queue, RecordKind::Queue, Records::Keys(vec![Text::default()])).await?.pop();
    Ok(record.and_then(|record| record.value_as()))
}

pub(in crate::engine) fn turn_record(queue: &Text, group: &str) -> Record {
    let (key, value) = (Text::default(), Some(Json::of(&group)));
    Record { queue: queue.clone(), kind: RecordKind::Queue, key, value, due_at: None }
}
