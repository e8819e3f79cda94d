//! Translates each [`Select`] into index ranges and hash lookups.

use std::sync::Arc;

use super::keys::{self, END, within};
use super::session::{Fetch, Range, Session};
use crate::Result;
use crate::job::{Job, State, Text};
use crate::store::placement::Lane;
use crate::store::{Depth, Line, MOST_URGENCIES, Names, Select};

fn texts(texts: &[Text]) -> Vec<String> {
    texts.iter().map(ToString::to_string).collect()
}

impl Session<'_> {
    pub async fn select(&self, select: Select, depth: Depth) -> Result<Vec<Arc<Job>>> {
        let (names, locked, now) = (&self.store.keys, Fetch::Locked(depth), self.store.clock.now());
        let seqs = |seqs: Vec<_>| seqs.into_iter().map(keys::seq).collect();
        let due = |key, start: &str, limit| Range {
            high: [start, &keys::time(now), END].concat(),
            ..Range::of(key, start, limit)
        };
        let ranges = match select {
            Select::Seqs(all) => return self.look_up(&[], seqs(all), locked).await,
            Select::Unlocked(all) => return self.look_up(&[], seqs(all), Fetch::Unlocked(depth)).await,
            Select::Ids { queue, ids } => {
                return self.look_up(&[names.of_queue(&queue, "ids"), String::new()], texts(&ids), locked).await;
            }
            Select::Keys { queue, keys } => {
                return self.look_up(&[names.of_queue(&queue, "keys"), String::new()], texts(&keys), locked).await;
            }
            Select::Latest { queue, ids } => {
                let hashes =
                    [names.of_queue(&queue, "ids"), String::new(), names.of_store("removed"), within(&queue, "")];
                return self.look_up(&hashes, texts(&ids), locked).await;
            }
            Select::Stalled { queue, limit } => {
                return self.active(&queue, |job| job.lock_until < Some(now), limit, depth).await;
            }
            Select::HeldBy { queue, holder } => {
                return self.active(&queue, |job| job.locked_by.as_ref() == Some(&holder), usize::MAX, depth).await;
            }
            Select::Children(parents) => parents
                .into_iter()
                .map(|key| Range::of(names.children("all"), &keys::ordered(key), usize::MAX))
                .collect(),
            Select::ChildPage { key, only_failed, skip, limit } => {
                vec![Range { skip, ..self.children(key, only_failed, limit) }]
            }
            Select::Due { queue, limit } => vec![due(names.of_queue(&queue, "due"), "", limit)],
            Select::DueAndMoreUrgent { queue, than, limit } => {
                let (key, than) = (names.of_queue(&queue, "urgency"), keys::ordered(than));
                let firsts = self.firsts(&key, "", MOST_URGENCIES).await?;
                let first = firsts.iter().find(|first| **first < than && keys::time_in(first) <= Some(now));
                let urgency = first.and_then(|first| first.split(keys::SEPARATOR).next());
                Vec::from_iter(urgency.map(|urgency| due(key, &within(urgency, ""), limit)))
            }
            Select::Parked { queue, groups, skip, limit } => {
                let of = |group: &Text| Range {
                    skip,
                    ..Range::of(names.groups(&queue, Lane::Parked), &within(group, ""), limit)
                };
                groups.iter().map(of).collect()
            }
            Select::Next { queue, line, limit, newest_first: false, names } => self.lines(&queue, line, names, limit),
            Select::Next { queue, line, limit, names, .. } => {
                self.newest(self.lines(&queue, line, names, 1), limit).await?
            }
        };
        Ok(self.ranges(ranges, locked).await?.jobs)
    }

    pub fn children(&self, key: i64, only_failed: bool, limit: usize) -> Range {
        Range::of(self.store.keys.children(if only_failed { "failed" } else { "visible" }), &keys::ordered(key), limit)
    }

    /// Selects the active jobs for which `is_wanted` is true. The first scan locks nothing, since workers keep changing
    /// active jobs and the transaction would keep conflicting with them. Only the matches are read again and locked.
    async fn active(
        &self,
        queue: &str,
        is_wanted: impl Fn(&Job) -> bool,
        limit: usize,
        depth: Depth,
    ) -> Result<Vec<Arc<Job>>> {
        let all = Range::of(self.store.keys.lane(queue, Lane::Active), "", usize::MAX);
        let all = self.ranges(vec![all], Fetch::WithoutResult).await?.jobs;
        let seqs = all.iter().filter(|job| is_wanted(job)).take(limit).map(|job| keys::seq(job.seq)).collect();
        let mut jobs = self.look_up(&[], seqs, Fetch::Locked(depth)).await?;
        jobs.retain(|job| job.state == State::Active && is_wanted(job));
        Ok(jobs)
    }

    fn lines(&self, queue: &str, line: Line, names: Option<Names>, limit: usize) -> Vec<Range> {
        let (keys, lane) =
            (&self.store.keys, if matches!(line, Line::Ungrouped) { Lane::Ready } else { Lane::Grouped });
        let starts = |texts: &[Text]| Vec::from_iter(texts.iter().map(|text| within(text, "")));
        let (key, starts) = match (line, names) {
            (Line::Groups(groups) | Line::OrderedGroups(groups), None) => (keys.groups(queue, lane), starts(&groups)),
            (Line::Groups(groups) | Line::OrderedGroups(groups), Some(names)) => {
                let names = starts(&names);
                let pairs = groups.iter().flat_map(|group| names.iter().map(|name| within(group, name)));
                (keys.names_in_groups(queue), pairs.collect())
            }
            (_, None) => (keys.lane(queue, lane), vec![String::new()]),
            (_, Some(names)) => (keys.names(queue, lane), starts(&names)),
        };
        starts.iter().map(|start| Range::of(key.clone(), start, limit)).collect()
    }

    /// The ranges for a newest-first claim. Within each line's most urgent priority, one range reads the `lifo` jobs
    /// from the front, and another reads the other jobs from the back.
    async fn newest(&self, lines: Vec<Range>, limit: usize) -> Result<Vec<Range>> {
        let mut firsts = self.ranges(lines.clone(), Fetch::Nothing).await?.members.into_iter().peekable();
        let mut ranges = Vec::new();
        for line in lines {
            let Some(tier) = firsts.next_if(|first| first.starts_with(&line.low)).and_then(|it| keys::tier_in(&it))
            else {
                continue;
            };
            let at = |place| line.low.clone() + &keys::place(tier, place);
            ranges.push(Range { low: at(i64::MIN), high: at(0), limit, ..line.clone() });
            ranges.push(Range { low: at(0), high: at(i64::MAX), limit, is_reversed: true, ..line.clone() });
        }
        Ok(ranges)
    }
}
