//! Claims that take a rule: limits, groups and newest first. They hold the queue's claim lock, so
//! each counts what all the others have started, and the limits are exact.

use std::collections::HashMap;
use std::sync::Arc;

use super::options::GroupLimits;
use super::{Worker, WorkerOptions};
use crate::clock::Ms;
use crate::engine::{Author, Committed, Draft, FlowLocks, read_turn, turn_record};
use crate::job::limits::{self, Limiter, Window};
use crate::job::{Edit, EventType, Job, Json, State, Text};
use crate::store::{Depth, Line, Record, RecordKind, Records, Select};
use crate::{Error, Result};

/// How soon to look again when a limit on concurrency is reached. Other processes do not signal each end.
const CROWDED_WAIT: Ms = 200;

#[derive(Default)]
pub struct Claimed {
    pub jobs: Vec<Arc<Job>>,
    pub has_more: bool,
    pub saw_groups: bool,
    /// A limit cut the claim short, and may allow more after this long.
    pub held_back_for: Option<Ms>,
}

impl Worker {
    pub(super) async fn claim_by_rule(&self, wanted: usize) -> Result<Claimed> {
        let lease = Edit::Claim { worker: self.id.clone(), duration: self.options.lock_duration.0 };
        let (queue, options) = (self.queue.clone(), self.options.clone());
        let committed = self.engine.commit(FlowLocks::NONE, move |draft| {
            Box::pin(async move {
                Claim { draft, queue, options, windows: HashMap::new(), claimed: Claimed::default() }
                    .run(wanted, lease)
                    .await
            })
        });
        let Committed { output, mut transitions, .. } = committed.await?;
        // The leases are announced once this node's earlier writes to those jobs have been.
        transitions.retain(|transition| transition.event_type() != Some(EventType::Leased));
        self.engine.announce(&transitions, Author::Other);
        self.report_swept(&transitions).await;
        Ok(output)
    }
}

struct Claim<'a, 'r> {
    draft: &'a mut Draft<'r>,
    queue: Text,
    options: WorkerOptions,
    /// By group. The queue's own is under an empty name.
    windows: HashMap<Text, Window>,
    claimed: Claimed,
}

/// A group whose turn it is. The jobs with no group share one with an empty name, and no limits.
struct Turn {
    group: Text,
    room: usize,
}

impl Claim<'_, '_> {
    async fn run(mut self, wanted: usize, lease: Edit) -> Result<Claimed> {
        self.draft.lock("claims", &self.queue).await?;
        let pauses = self.draft.rows.pauses(&self.queue).await?;
        let room = if pauses.iter().any(|name| name.is_empty()) { 0 } else { self.room_in_queue(wanted).await? };
        let chosen = match self.options.group {
            _ if room == 0 => Vec::new(),
            Some(limits) => self.choose_fairly(room, limits).await?,
            None => self.choose_in_order(room).await?,
        };
        if chosen.len() < room && room < wanted && self.options.group.is_none() {
            // It was the queue that ran out, not the limit.
            self.claimed.held_back_for = None;
        }
        // Newest first looks at one priority at a time, so there may be more even after a short claim.
        self.claimed.has_more |= chosen.len() == wanted || (self.options.lifo && !chosen.is_empty());
        for job in &chosen {
            let is_expired = job.due_at().is_some_and(|due_at| due_at <= self.draft.at().now);
            if is_expired {
                self.draft.apply(job, &Edit::Due)?;
            } else if pauses.contains(&job.name) {
                self.draft.rewrite(job);
            } else {
                self.claimed.jobs.push(self.draft.apply(job, &lease)?);
            }
        }
        self.claimed.has_more |= self.claimed.jobs.len() < chosen.len();
        self.record_starts();
        Ok(self.claimed)
    }

    async fn room_in_queue(&mut self, wanted: usize) -> Result<usize> {
        let mut room = wanted;
        if let Some(most) = self.options.max_global_concurrency {
            let active = self.draft.rows.count(&self.queue, &[State::Active]).await?.iter().sum();
            room = self.room_beside(active, most.0, room);
        }
        if let Some(limiter) = self.options.limiter {
            self.load_windows(vec![Text::default()]).await?;
            room = self.room_in_window("", limiter, room);
        }
        Ok(room)
    }

    fn room_beside(&mut self, active: u64, most: u32, wanted: usize) -> usize {
        let room = u64::from(most).saturating_sub(active) as usize;
        if room < wanted {
            self.hold_back(CROWDED_WAIT);
        }
        room.min(wanted)
    }

    fn room_in_window(&mut self, name: &str, limiter: Limiter, wanted: usize) -> usize {
        let now = self.draft.at().now;
        let room = self.windows.get(name).unwrap_or(&Window::default()).room(limiter, now);
        if room.starts < wanted {
            self.hold_back(room.grows_at.map_or(limiter.duration.0, |at| at - now));
        }
        room.starts.min(wanted)
    }

    fn hold_back(&mut self, wait: Ms) {
        self.claimed.held_back_for = self.claimed.held_back_for.into_iter().chain([wait]).min();
    }

    async fn load_windows(&mut self, names: Vec<Text>) -> Result<()> {
        for Record { key, value, .. } in
            self.draft.rows.records(&self.queue, RecordKind::Window, Records::Keys(names)).await?
        {
            let window = serde_json::from_str(value.unwrap_or_default().as_str());
            self.windows
                .insert(key, window.map_err(|error| Error::Store(format!("A stored rate limit is damaged: {error}")))?);
        }
        Ok(())
    }

    fn record_starts(&mut self) {
        let mut starts: HashMap<Text, (Limiter, usize)> = HashMap::new();
        for job in &self.claimed.jobs {
            let of_group = job.group().cloned().zip(self.options.group.and_then(|group| group.limiter));
            for (name, limiter) in
                of_group.into_iter().chain(self.options.limiter.map(|limiter| (Text::default(), limiter)))
            {
                starts.entry(name).or_insert((limiter, 0)).1 += 1;
            }
        }
        for (key, (limiter, count)) in starts {
            let mut window = self.windows.remove(&key).unwrap_or_default();
            window.record(limiter, count, self.draft.at().now);
            let (value, due_at) = (Some(Json::of(&window)), Some(window.lapses_at()));
            self.draft.plan.records.push(Record {
                queue: self.queue.clone(),
                kind: RecordKind::Window,
                key,
                value,
                due_at,
            });
        }
    }

    async fn heads(&mut self, line: Line, limit: usize) -> Result<Vec<Arc<Job>>> {
        let next = Select::Next { queue: self.queue.clone(), line, limit, newest_first: self.options.lifo };
        self.draft.load(next, Depth::Whole).await
    }

    /// Ignores groups, but for merging their jobs with the others.
    async fn choose_in_order(&mut self, room: usize) -> Result<Vec<Arc<Job>>> {
        let mut jobs = self.heads(Line::AllGrouped, room).await?;
        self.claimed.saw_groups = !jobs.is_empty();
        jobs.extend(self.heads(Line::Ungrouped, room).await?);
        limits::sort_for_claim(&mut jobs, self.options.lifo);
        if let Some(urgent) = jobs.first().map(|job| job.opts.priority()).filter(|_| self.options.lifo) {
            jobs.retain(|job| job.opts.priority() == urgent);
        }
        jobs.truncate(room);
        Ok(jobs)
    }

    async fn choose_fairly(&mut self, room: usize, limits: GroupLimits) -> Result<Vec<Arc<Job>>> {
        let last = read_turn(self.draft.rows, &self.queue).await?.unwrap_or_default();
        let turns = self.next_turns(&last, room, limits).await?;
        let mut lines = vec![Vec::new(); turns.len()];
        // Asks each line for an even share, and those that had that many for more, until the room is filled.
        let (mut share, mut asking) = (room.div_ceil(turns.len().max(1)), Vec::from_iter(0..turns.len()));
        while !asking.is_empty() && lines.iter().map(Vec::len).sum::<usize>() < room {
            let (ungrouped, groups): (Vec<_>, Vec<_>) =
                asking.iter().map(|nth| turns[*nth].group.clone()).partition(|group| group.is_empty());
            let most = asking.iter().map(|nth| turns[*nth].room).max().unwrap_or(0).min(share);
            let mut found = self.heads(Line::Groups(groups), most).await?;
            if !ungrouped.is_empty() {
                found.extend(self.heads(Line::Ungrouped, most).await?);
            }
            limits::sort_for_claim(&mut found, self.options.lifo);
            let mut by_group: HashMap<Text, Vec<_>> = HashMap::new();
            found
                .into_iter()
                .for_each(|job| by_group.entry(job.group().cloned().unwrap_or_default()).or_default().push(job));
            asking.retain(|&nth| {
                lines[nth] = by_group.remove(&turns[nth].group).unwrap_or_default();
                lines[nth].truncate(share.min(turns[nth].room));
                lines[nth].len() == share && turns[nth].room > share
            });
            share *= 2;
        }
        let dealt = limits::deal(&lines, room);
        let served = dealt.last().map(|job| job.group().cloned().unwrap_or_default());
        self.draft
            .plan
            .records
            .extend(served.filter(|served| *served != last).map(|served| turn_record(&self.queue, &served)));
        Ok(dealt)
    }

    /// Goes round the groups from the one after `last`, passing over those at a limit, until it has
    /// enough or is back where it began.
    async fn next_turns(&mut self, last: &Text, room: usize, limits: GroupLimits) -> Result<Vec<Turn>> {
        // One more than the room, since the line of ungrouped jobs may be empty.
        let (mut turns, mut after, mut page, mut has_wrapped) = (Vec::new(), last.clone(), room + 1, false);
        while turns.len() <= room {
            let mut groups = self.draft.rows.groups(&self.queue, &after, page).await?;
            groups.retain(|group| !has_wrapped || group <= last);
            let is_at_end = groups.len() < page;
            after = groups.last().filter(|_| !is_at_end).cloned().unwrap_or_default();
            turns.extend(self.open_turns(groups, room, limits).await?);
            page *= 2;
            if is_at_end && !has_wrapped {
                turns.push(Turn { group: Text::default(), room });
            }
            if is_at_end && (std::mem::replace(&mut has_wrapped, true) || last.is_empty()) {
                break;
            }
        }
        turns.truncate(room + 1);
        Ok(turns)
    }

    async fn open_turns(&mut self, groups: Vec<Text>, wanted: usize, limits: GroupLimits) -> Result<Vec<Turn>> {
        let mut turns: Vec<_> = groups.iter().map(|group| Turn { group: group.clone(), room: wanted }).collect();
        if let Some(most) = limits.concurrency {
            let active = self.draft.rows.count_in_groups(&self.queue, State::Active, &groups).await?;
            turns
                .iter_mut()
                .zip(active)
                .for_each(|(turn, active)| turn.room = self.room_beside(active, most.0, wanted));
        }
        if let Some(limiter) = limits.limiter {
            self.load_windows(groups).await?;
            turns.iter_mut().for_each(|turn| turn.room = self.room_in_window(&turn.group, limiter, turn.room));
        }
        turns.retain(|turn| turn.room > 0);
        Ok(turns)
    }
}
