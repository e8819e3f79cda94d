//! An ordered group's *head* is the job that the group started last. No other job in the group may start while the head
//! keeps its turn. In a strict group the head's [guests](crate::job::guests) may, so the record lists the head and then
//! each guest that has started within the turn of the one before.

use std::collections::HashMap;
use std::sync::Arc;

use futures::future::try_join_all;

use crate::Result;
use crate::clock::Ms;
use crate::engine::CLAIMS;
use crate::engine::Engine;
use crate::job::guests::{GroupOrder, Host};
use crate::job::{Job, Json, Seq, State, Text};
use crate::store::{Depth, Record, RecordKind, Records, Rows, Select};

/// How often upkeep checks whether a head record is still needed. Stale records are deleted then, so that finishing a
/// job needs no extra write.
const REVIEW_AFTER: Ms = 600_000;
const PAGE: usize = 1_000;
const GUESTS_PER_PAGE: usize = 8;

/// A group whose turn is taken.
pub struct TakenTurn {
    pub holders: Vec<Seq>,
    /// The only job that may start now, if it is waiting. Otherwise it is the job that holds the group up.
    pub next: Arc<Job>,
}

/// The record for a group that starts `job`, within the turn of `holders`.
pub fn head_record(job: &Job, holders: &[Seq], now: Ms) -> Option<Record> {
    let value = match holders {
        [] => Json::of(&job.seq),
        _ if holders.contains(&job.seq) => Json::of(&holders),
        _ => Json::of(&[holders, &[job.seq]].concat()),
    };
    let (queue, key) = (job.queue.clone(), job.group()?.clone());
    Some(Record { queue, kind: RecordKind::Head, key, value: Some(value), due_at: Some(now + REVIEW_AFTER) })
}

/// The mark keeps these keys apart from the ids of groups.
fn guest_key(Host(key, place): Host) -> Text {
    arcstr::format!("\u{1}{key:016x}{place:016x}")
}

/// The records that list or unlist a guest, for a change from `before` to `after`.
pub fn guest_records<'a>(before: Option<&'a Job>, after: &'a Job) -> impl Iterator<Item = Record> {
    let (old, new) = (before.map_or(&[][..], Job::listed_hosts), after.listed_hosts());
    let changed = old.iter().chain(new).filter(|host| old.contains(host) != new.contains(host));
    changed.map(move |host| {
        let value = new.contains(host).then(|| Json::of(&after.id));
        Record { queue: after.queue.clone(), kind: RecordKind::Head, key: guest_key(*host), value, due_at: None }
    })
}

fn seqs_in(record: &Record) -> Vec<Seq> {
    let text = record.value.as_ref().map_or("", Json::as_str);
    text.trim_matches(['[', ']']).split(',').filter_map(|seq| seq.parse().ok()).collect()
}

async fn holders_in(
    rows: &dyn Rows,
    queue: &Text,
    records: &[Record],
    order: GroupOrder,
) -> Result<HashMap<Text, Vec<Arc<Job>>>> {
    let mut holders = HashMap::<_, Vec<_>>::new();
    for job in rows.jobs(Select::Unlocked(records.iter().flat_map(seqs_in).collect()), Depth::Outline).await? {
        if let Some(group) = job.group().filter(|_| job.queue == *queue && job.keeps_turn(order)) {
            holders.entry(group.clone()).or_default().push(job);
        }
    }
    Ok(holders)
}

/// Returns those of the groups whose turns are taken.
pub async fn read_heads(
    rows: &dyn Rows,
    queue: &Text,
    groups: Vec<Text>,
    order: GroupOrder,
) -> Result<HashMap<Text, TakenTurn>> {
    let records = rows.records(queue, RecordKind::Head, Records::Keys(groups)).await?;
    let turns = holders_in(rows, queue, &records, order).await?.into_iter().map(|(group, holders)| async move {
        let in_state = |state| holders.iter().rfind(|job| job.state == state).cloned();
        let (innermost, own) = (&holders[holders.len() - 1], in_state(State::Active).or(in_state(State::Waiting)));
        let next = match (own, innermost.flow_key().filter(|_| order == GroupOrder::Strict)) {
            (None, Some(host)) => first_waiting_guest(rows, queue, host).await?,
            (own, _) => own,
        };
        let next = next.unwrap_or_else(|| innermost.clone());
        Ok((group, TakenTurn { holders: holders.iter().map(|job| job.seq).collect(), next }))
    });
    try_join_all(Vec::from_iter(turns)).await.map(HashMap::from_iter)
}

async fn first_waiting_guest(rows: &dyn Rows, queue: &Text, host: i64) -> Result<Option<Arc<Job>>> {
    let (mut from, to, mut limit) = (guest_key(Host(host, 0)), guest_key(Host(host, i64::MAX)), GUESTS_PER_PAGE);
    loop {
        let listed = rows.records(queue, RecordKind::Head, Records::Between { from, to: to.clone(), limit }).await?;
        let ids = listed.iter().filter_map(|record| record.value_as());
        let guests = rows.jobs(Select::Ids { queue: queue.clone(), ids: ids.collect() }, Depth::Outline).await?;
        let waiting = guests.into_iter().find(|guest| guest.state == State::Waiting);
        match listed.last().filter(|_| waiting.is_none() && listed.len() == limit) {
            Some(last) => (from, limit) = (arcstr::format!("{} ", last.key), PAGE.min(limit * 4)),
            None => return Ok(waiting),
        }
    }
}

impl Engine {
    /// Deletes the due head records that are no longer needed, and schedules another review for the rest. Returns how
    /// many records it reviewed.
    pub async fn review_heads(&self, queue: Text) -> Result<usize> {
        self.change(move |draft| {
            Box::pin(async move {
                draft.lock(CLAIMS, &queue).await?;
                let due = draft.rows.records(&queue, RecordKind::Head, Records::Due { limit: PAGE }).await?;
                let holders = holders_in(draft.rows, &queue, &due, GroupOrder::Strict).await?;
                let (due_at, count) = (Some(draft.at().now + REVIEW_AFTER), due.len());
                draft.plan.records.extend(due.into_iter().map(|record| match holders.contains_key(&record.key) {
                    true => Record { due_at, ..record },
                    false => record.deletion(),
                }));
                Ok(count)
            })
        })
        .await
    }
}
