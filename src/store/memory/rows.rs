//! Implements [`Rows`] for the memory store.

use std::collections::BTreeSet;
use std::ops::Bound::{Excluded, Unbounded};
use std::sync::{Arc, LazyLock};

use async_trait::async_trait;

use super::index::{Entry, QueueIndex};
use super::sorted::Sorted;
use super::tables::Tables;
use crate::Result;
use crate::clock::Ms;
use crate::job::settings::Settings;
use crate::job::{self, Job, Position, Seq, State, Text};
use crate::store::placement::Lane;
use crate::store::{
    Cursor, Depth, EntryRange, Line, Lock, Names, Page, QueueStatus, Record, RecordKind, Records, Rows, Scanned,
    Select, Tiers,
};

pub struct MemoryRows<'a> {
    pub tables: &'a Tables,
    pub now: Ms,
}

impl<'a> MemoryRows<'a> {
    fn index(&self, queue: &str) -> &'a QueueIndex {
        static EMPTY: LazyLock<QueueIndex> = LazyLock::new(QueueIndex::default);
        self.tables.queues.get(queue).unwrap_or(&EMPTY)
    }

    fn fetch(&self, seqs: impl IntoIterator<Item = Seq>) -> impl Iterator<Item = Arc<Job>> {
        seqs.into_iter().filter_map(|seq| self.tables.rows.get(&seq))
    }

    fn latest(&self, queue: &str, ids: Vec<Text>) -> impl Iterator<Item = Arc<Job>> {
        let index = self.index(queue);
        self.fetch(ids.into_iter().filter_map(|id| index.ids.get(&id, &self.tables.rows)))
    }

    fn active(&self, queue: &str) -> impl Iterator<Item = Arc<Job>> {
        self.fetch(self.index(queue).lane(Lane::Active).iter().map(|entry| entry.2))
    }

    fn children(&self, key: i64) -> impl Iterator<Item = Arc<Job>> {
        self.fetch(self.tables.children.range((key, 0)..=(key, Seq::MAX)).map(|child| child.1))
    }

    fn visible_children(&self, key: i64, only_failed: bool) -> impl Iterator<Item = Arc<Job>> {
        self.children(key).filter(move |child| child.is_visible() && (!only_failed || child.has_failed()))
    }

    fn most_urgent_due(&self, queue: &str, than: i64, limit: usize) -> Vec<Arc<Job>> {
        let delayed = &self.index(queue).due_by_urgency;
        let next_urgency = |first: &&(i64, Ms, Seq)| delayed.range((first.0 + 1, Ms::MIN, 0)..).next();
        let mut firsts = std::iter::successors(delayed.first(), next_urgency).take_while(|first| first.0 < than);
        let Some(&first) = firsts.find(|first| first.1 <= self.now) else { return Vec::new() };
        self.fetch(delayed.range(first..=(first.0, self.now, Seq::MAX)).take(limit).map(|due| due.2)).collect()
    }

    fn next(&self, queue: &str, line: Line, limit: usize, newest_first: bool, names: Option<Names>) -> Vec<Arc<Job>> {
        let index = self.index(queue);
        let lane = if matches!(line, Line::Ungrouped) { Lane::Ready } else { Lane::Grouped };
        let of_groups = |groups: Vec<Text>| groups.into_iter().filter_map(|id| index.groups.get(&(lane, id)));
        // Each line is paired with a name to filter by, if the line also holds jobs with other names.
        let lines: Vec<(&Sorted<Entry>, Option<&Text>)> = match (line, &names) {
            (Line::Groups(groups) | Line::OrderedGroups(groups), None) => {
                of_groups(groups).map(|line| (line, None)).collect()
            }
            (Line::Groups(groups) | Line::OrderedGroups(groups), Some(names)) => {
                of_groups(groups).flat_map(|line| names.iter().map(move |name| (line, Some(name)))).collect()
            }
            (_, None) => vec![(index.lane(lane), None)],
            (_, Some(names)) => {
                names.iter().filter_map(|name| Some((index.names.get(&(lane, name.clone()))?, None))).collect()
            }
        };
        let fronts = |(line, name): (&Sorted<Entry>, Option<&Text>)| -> Vec<Seq> {
            let fits = |entry: &&Entry| name.is_none_or(|name| self.fetch([entry.2]).any(|job| job.name == *name));
            match line.iter().find(fits) {
                Some(&(tier, ..)) if newest_first => {
                    let lifo = line.range(..(tier, 0, 0)).filter(fits).take(limit);
                    let newest = line.range((tier, 0, 0)..(tier + 1, i64::MIN, 0)).rev().filter(fits).take(limit);
                    lifo.chain(newest).map(|entry| entry.2).collect()
                }
                _ => line.iter().filter(fits).take(limit).map(|entry| entry.2).collect(),
            }
        };
        self.fetch(lines.into_iter().flat_map(fronts)).collect()
    }
}

#[async_trait]
impl Rows for MemoryRows<'_> {
    fn now(&self) -> Ms {
        self.now
    }

    fn has_locks(&self) -> bool {
        false
    }

    async fn lock(&self, _: Vec<Lock>) -> Result<()> {
        Ok(())
    }

    async fn entries(&self, ranges: Vec<EntryRange>) -> Result<Vec<(Seq, job::Entry)>> {
        let read = |EntryRange { job: job::Identity { seq: job, .. }, kind, extent }| {
            let stored = self.tables.entries.get(&job).filter(|_| !extent.is_empty()).into_iter();
            let found = stored.flat_map(move |entries| entries.range((kind, extent.first)..(kind, extent.next)));
            found.map(move |(&(_, number), body)| (job, job::Entry { kind, number, body: body.clone() }))
        };
        Ok(ranges.into_iter().flat_map(read).collect())
    }

    async fn entry_sizes(&self, range: EntryRange) -> Result<Vec<u64>> {
        Ok(self.entries(vec![range]).await?.iter().map(|(_, entry)| entry.body.as_str().len() as u64).collect())
    }

    /// The rows are not kept in order, so all of them come at once.
    async fn scan(&self, _: u64) -> Result<Scanned> {
        Ok(Scanned { seqs: self.tables.rows.seqs().collect(), next: None })
    }

    async fn jobs(&self, select: Select, _: Depth) -> Result<Vec<Arc<Job>>> {
        Ok(match select {
            Select::Seqs(seqs) | Select::Unlocked(seqs) => self.fetch(seqs).collect(),
            Select::Ids { queue, ids } => self.latest(&queue, ids).filter(|job| job.is_visible()).collect(),
            Select::Latest { queue, ids } => self.latest(&queue, ids).collect(),
            Select::Keys { queue, keys } => {
                self.fetch(keys.iter().filter_map(|key| self.index(&queue).keys.get(key).copied())).collect()
            }
            Select::Children(keys) => keys.into_iter().flat_map(|key| self.children(key)).collect(),
            Select::ChildPage { key, only_failed, skip, limit } => {
                self.visible_children(key, only_failed).skip(skip).take(limit).collect()
            }
            Select::DueAndMoreUrgent { queue, than, limit } => self.most_urgent_due(&queue, than, limit),
            Select::Due { queue, limit } => {
                self.fetch(self.index(&queue).due.range(..=(self.now, Seq::MAX)).take(limit).map(|due| due.1)).collect()
            }
            Select::Stalled { queue, limit } => {
                self.active(&queue).filter(|job| job.lock_until < Some(self.now)).take(limit).collect()
            }
            Select::HeldBy { queue, holder } => {
                self.active(&queue).filter(|job| job.locked_by.as_ref() == Some(&holder)).collect()
            }
            Select::Parked { queue, groups, skip, limit } => {
                let lines =
                    groups.into_iter().filter_map(|group| self.index(&queue).groups.get(&(Lane::Parked, group)));
                self.fetch(lines.flat_map(|line| line.iter().skip(skip).take(limit)).map(|entry| entry.2)).collect()
            }
            Select::Next { queue, line, limit, newest_first, names } => {
                self.next(&queue, line, limit, newest_first, names)
            }
        })
    }

    async fn page(&self, page: Page) -> Result<Vec<Cursor>> {
        let (index, start) = (self.index(&page.queue), page.start());
        let start = (0, start.position.0, start.seq);
        let reordered = (page.state == State::Waiting).then_some(&index.reordered);
        let mut found: Vec<&Entry> = Vec::new();
        let lane = if page.only_cancelled { &index.cancelled } else { index.lane(Lane::of(page.state)[0]) };
        for entries in reordered.into_iter().chain([lane]) {
            let wanted = page.skip.saturating_add(page.limit);
            if page.newest_first {
                found.extend(entries.range((0, 0, 0)..start).rev().take(wanted));
            } else {
                found.extend(entries.range((Excluded(start), Excluded((1, i64::MIN, 0)))).take(wanted));
            }
        }
        found.sort_by(|a, b| if page.newest_first { b.cmp(a) } else { a.cmp(b) });
        let chosen = found.into_iter().skip(page.skip).take(page.limit);
        Ok(chosen.map(|&(_, place, seq)| Cursor { position: Position(place), seq }).collect())
    }

    async fn peek(
        &self,
        queue: &Text,
        lane: Lane,
        [low, high]: Tiers,
        is_reversed: bool,
        limit: usize,
    ) -> Result<Vec<(i64, i64, Seq)>> {
        let all = self.index(queue).lane(lane).range((low, i64::MIN, 0)..(high + 1, i64::MIN, 0)).copied();
        Ok(if is_reversed { all.rev().take(limit).collect() } else { all.take(limit).collect() })
    }

    async fn count_waiting(&self, queue: &Text, [low, high]: Tiers) -> Result<u64> {
        let count =
            |lane: &Lane| self.index(queue).lane(*lane).range((low, i64::MIN, 0)..(high + 1, i64::MIN, 0)).count();
        Ok(Lane::of(State::Waiting).iter().map(count).sum::<usize>() as u64)
    }

    async fn count(&self, queue: &Text, states: &[State]) -> Result<Vec<u64>> {
        let index = self.index(queue);
        Ok(states
            .iter()
            .map(|state| Lane::of(*state).iter().map(|lane| index.lane(*lane).len() as u64).sum())
            .collect())
    }

    async fn count_lane(&self, queue: &Text, lane: Lane) -> Result<u64> {
        Ok(self.index(queue).lane(lane).len() as u64)
    }

    async fn count_cancelled(&self, queue: &Text) -> Result<u64> {
        Ok(self.index(queue).cancelled.len() as u64)
    }

    async fn count_in_groups(&self, queue: &Text, state: State, groups: &[Text]) -> Result<Vec<u64>> {
        let count = |group: &Text| {
            let lines = Lane::of(state).iter().filter_map(|lane| self.index(queue).groups.get(&(*lane, group.clone())));
            lines.map(|line| line.len() as u64).sum()
        };
        Ok(groups.iter().map(count).collect())
    }

    async fn count_children(&self, key: i64, only_failed: bool) -> Result<u64> {
        Ok(self.visible_children(key, only_failed).count() as u64)
    }

    async fn groups(&self, queue: &Text, lane: Lane, after: &Text, limit: usize) -> Result<Vec<Text>> {
        let later = self.index(queue).groups.range((Excluded((lane, after.clone())), Unbounded));
        Ok(later.map(|(key, _)| key).take_while(|key| key.0 == lane).take(limit).map(|key| key.1.clone()).collect())
    }

    async fn queues(&self) -> Result<Vec<Text>> {
        let listed = self.tables.queues.iter().filter(|(_, index)| index.is_listed());
        Ok(Vec::from_iter(listed.map(|(name, _)| name.clone()).collect::<BTreeSet<_>>()))
    }

    async fn pauses(&self, queue: &Text) -> Result<Vec<Text>> {
        Ok(self.index(queue).paused.iter().cloned().collect())
    }

    async fn next_due(&self, queue: &Text) -> Result<Option<Ms>> {
        let index = self.index(queue);
        let owner = |kind: RecordKind| if kind.is_for_any_queue() { self.index("") } else { index };
        let records = RecordKind::TIMED.into_iter().filter_map(|kind| owner(kind).timed_records(kind).next()?.due_at);
        Ok(index.due.first().map(|due| due.0).into_iter().chain(records).min())
    }

    async fn queue_statuses(&self, queues: &[Text]) -> Result<Vec<QueueStatus>> {
        let mut queue_statuses = Vec::with_capacity(queues.len());
        for queue in queues {
            let (index, next_due) = (self.index(queue), self.next_due(queue).await?);
            let has = |lane| !index.lane(lane).is_empty();
            let has_waiting = !index.paused.contains("") && (has(Lane::Ready) || has(Lane::Grouped));
            let stored = |queue| {
                self.index(queue)
                    .records
                    .get(&(RecordKind::Settings, Text::default()))?
                    .value
                    .as_ref()
                    .map(job::Json::as_str)
            };
            let settings = Settings::in_force(stored(queue), stored(""));
            queue_statuses.push(QueueStatus { settings, has_waiting, has_active: has(Lane::Active), next_due });
        }
        Ok(queue_statuses)
    }

    async fn records(&self, queue: &Text, kind: RecordKind, which: Records) -> Result<Vec<Record>> {
        let index = self.index(queue);
        Ok(match which {
            Records::All => {
                let from_first = index.records.range((kind, Text::default())..).map(|(_, record)| record);
                from_first.take_while(|record| record.kind == kind).cloned().collect()
            }
            Records::Keys(keys) => {
                keys.into_iter().filter_map(|key| index.records.get(&(kind, key))).cloned().collect()
            }
            Records::Between { from, to, limit } => {
                let from_first = index.records.range((kind, from)..).map(|(_, record)| record);
                from_first.take_while(|record| record.kind == kind && record.key < to).take(limit).cloned().collect()
            }
            Records::Due { limit } => index
                .timed_records(kind)
                .take_while(|record| record.due_at <= Some(self.now))
                .take(limit)
                .cloned()
                .collect(),
        })
    }
}
