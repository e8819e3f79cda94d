//! Implements [`Rows`] in SQL.
//!
//! Each query repeats the predicate of the one partial index that it should use, and of no other index. PostgreSQL's
//! planner then cannot pick a wrong index, however stale its statistics are.

use std::sync::Arc;

use async_trait::async_trait;

use super::row::POSITION;
use super::{IN_GROUP, Param, Query, Session, children_lanes, number, query};
use crate::Result;
use crate::clock::Ms;
use crate::job::settings::Settings;
use crate::job::{Entry, EntryKind, Job, Json, Position, Seq, State, Text};
use crate::store::decode::{Cells, Decoder, stored_json};
use crate::store::placement::Lane;
use crate::store::{
    Cursor, Depth, EntryRange, Lock, Page, QueueStatus, Record, RecordKind, Records, Rows, Scanned, Select, Tiers,
};

const REORDERED: &str = "lane <= 2 AND (lane <> 0 OR tier <> 0 OR place < 0)";
const CANCELLED: &str = "lane = 7 AND cancelled = 1";

pub struct SqlRows<S>(pub S);

fn lanes(state: State) -> String {
    let lanes: Vec<_> = Lane::of(state).iter().map(|lane| (*lane as u8).to_string()).collect();
    format!("lane IN ({})", lanes.join(", "))
}

impl<S: Session> SqlRows<S> {
    /// The SQL for two columns: the earliest `due_at` among the queue's jobs, and among its timed records.
    fn first_due(queue: &str) -> String {
        let first_of = |queue| format!("queue = {queue} AND due_at IS NOT NULL ORDER BY due_at LIMIT 1");
        let first = first_of(queue);
        let of_kind = |kind: RecordKind| {
            let first = first_of(if kind.is_for_any_queue() { "''" } else { queue });
            format!("SELECT (SELECT due_at FROM records WHERE kind = {} AND {first}) AS at", kind as u8)
        };
        let (jobs, records) = (Self::jobs_by("due"), RecordKind::TIMED.map(of_kind).join(" UNION ALL "));
        format!(
            "(SELECT due_at FROM {jobs} WHERE {first}) AS job, (SELECT min(at) FROM ({records}) AS timed) AS record"
        )
    }

    pub(super) fn jobs_by(index: &str) -> String {
        if S::NAMES_INDEXES { format!("jobs INDEXED BY jobs_{index}") } else { "jobs".into() }
    }

    async fn collect<T: Send>(
        &self,
        query: Query,
        mut read: impl FnMut(&dyn Cells) -> Result<T> + Send,
    ) -> Result<Vec<T>> {
        let mut found = Vec::new();
        if query.keys.iter().all(|(_, keys)| !keys.is_empty()) {
            self.0.fetch(query, &mut |cells| read(cells).map(|value| found.push(value))).await?;
        }
        Ok(found)
    }

    async fn total(&self, query: Query) -> Result<u64> {
        Ok(self.collect(query, |cells| cells.some_int(0)).await?.iter().sum::<i64>() as u64)
    }

    async fn texts(&self, query: Query) -> Result<Vec<Text>> {
        self.collect(query, |cells| cells.some_text(0).map(Text::from)).await
    }
}

#[async_trait]
impl<S: Session> Rows for SqlRows<S> {
    fn now(&self) -> Ms {
        self.0.now()
    }

    fn has_locks(&self) -> bool {
        self.0.locks_rows()
    }

    async fn lock(&self, locks: Vec<Lock>) -> Result<()> {
        self.0.lock(locks).await
    }

    async fn entries(&self, ranges: Vec<EntryRange>) -> Result<Vec<(Seq, Entry)>> {
        let column = |cell: fn(&EntryRange) -> i64| ranges.iter().map(|range| Param::Int(cell(range))).collect();
        let keys = vec![
            (":job", column(|range| range.job.seq)),
            (":kind", column(|range| range.kind as i64)),
            (":first", column(|range| range.extent.first)),
            (":next", column(|range| range.extent.next)),
        ];
        let sql = "SELECT job, kind, seq, body FROM entries \
                   WHERE job = :job AND kind = :kind AND seq >= :first AND seq < :next ORDER BY seq";
        let read = |cells: &dyn Cells| {
            // A body that is not valid JSON is replaced with null, which readers treat as an unreadable entry.
            let body = cells.some_text(3).ok().and_then(|body| stored_json(body).ok()).unwrap_or_default();
            let kind = EntryKind::ALL[cells.some_int(1)? as usize];
            Ok((cells.some_int(0)?, Entry { kind, number: cells.some_int(2)?, body }))
        };
        self.collect(Query { sql: sql.into(), params: Vec::new(), keys }, read).await
    }

    async fn entry_sizes(&self, EntryRange { job, kind, extent }: EntryRange) -> Result<Vec<u64>> {
        let sql = "SELECT CAST(octet_length(body) AS bigint) FROM entries \
                   WHERE job = ?1 AND kind = ?2 AND seq >= ?3 AND seq < ?4 ORDER BY seq";
        let query = Query::with_numbers(sql.into(), &[job.seq, kind as i64, extent.first, extent.next]);
        self.collect(query, |cells| Ok(cells.some_int(0)? as u64)).await
    }

    async fn jobs(&self, select: Select, depth: Depth) -> Result<Vec<Arc<Job>>> {
        let (mut jobs, mut decoder) = (Vec::new(), Decoder::default());
        for query in self.queries_for(select, depth) {
            jobs.extend(self.collect(query, |cells| decoder.job(cells, depth).map(Arc::new)).await?);
        }
        Ok(jobs)
    }

    async fn scan(&self, from: u64) -> Result<Scanned> {
        const PAGE: usize = 5_000;
        let sql = format!("SELECT seq FROM jobs WHERE seq >= ?1 ORDER BY seq LIMIT {PAGE}");
        let seqs = self.collect(Query::with_numbers(sql, &[from as i64]), |cells| cells.some_int(0)).await?;
        Ok(Scanned { next: seqs.get(PAGE - 1).map(|last| *last as u64 + 1), seqs })
    }

    async fn page(&self, page: Page) -> Result<Vec<Cursor>> {
        let (past, direction) = if page.newest_first { ("<", "DESC") } else { (">", "") };
        let range = |index: &str, filter: &str, at: &str| {
            format!(
                "SELECT * FROM (SELECT {at} AS at, seq FROM {} WHERE queue = ?1 AND {filter} AND {at} {past}= ?2 \
                 AND ({at} {past} ?2 OR seq {past} ?3) ORDER BY {at} {direction}, seq {direction} LIMIT ?4) AS {index}",
                Self::jobs_by(index)
            )
        };
        let above_lifo = if page.newest_first { "AND place > 0" } else { "" };
        let mut ranges =
            range("in_order", &format!("lane = {} AND tier = 0 {above_lifo}", Lane::of(page.state)[0] as u8), "place");
        if page.only_cancelled {
            ranges = range("cancelled", CANCELLED, "place");
        } else if page.state == State::Waiting {
            ranges = format!("{ranges} UNION ALL {}", range("aside", REORDERED, POSITION));
        }
        let sql = format!("{ranges} ORDER BY at {direction}, seq {direction} LIMIT ?5 OFFSET ?6");
        let (start, end) = (page.start(), page.skip.saturating_add(page.limit));
        let numbers = [start.position.0, start.seq, number(end), number(page.limit), number(page.skip)];
        let cursor = |cells: &dyn Cells| Ok(Cursor { position: Position(cells.some_int(0)?), seq: cells.some_int(1)? });
        self.collect(query(sql, &page.queue, &numbers), cursor).await
    }

    async fn peek(
        &self,
        queue: &Text,
        lane: Lane,
        [low, high]: Tiers,
        is_reversed: bool,
        limit: usize,
    ) -> Result<Vec<(i64, i64, Seq)>> {
        let (jobs, lane, way) = (Self::jobs_by("in_order"), lane as u8, if is_reversed { "DESC" } else { "" });
        let sql = format!(
            "SELECT CAST(tier AS bigint), place, seq FROM {jobs} WHERE queue = ?1 AND lane = {lane} AND tier >= 0 \
             AND tier BETWEEN ?2 AND ?3 ORDER BY tier {way}, place {way}, seq {way} LIMIT ?4"
        );
        let read = |cells: &dyn Cells| Ok((cells.some_int(0)?, cells.some_int(1)?, cells.some_int(2)?));
        self.collect(query(sql, queue, &[low, high, number(limit)]), read).await
    }

    async fn count_waiting(&self, queue: &Text, tiers: Tiers) -> Result<u64> {
        let (jobs, lanes) = (Self::jobs_by("in_order"), lanes(State::Waiting));
        let sql = format!(
            "SELECT count(*) FROM {jobs} WHERE queue = ?1 AND {lanes} AND tier >= 0 AND tier BETWEEN ?2 AND ?3"
        );
        self.total(query(sql, queue, &tiers)).await
    }

    async fn count(&self, queue: &Text, states: &[State]) -> Result<Vec<u64>> {
        let jobs = Self::jobs_by("in_order");
        let count = |state: &State| {
            format!("(SELECT count(*) FROM {jobs} WHERE queue = ?1 AND {} AND tier >= 0)", lanes(*state))
        };
        let sql = format!("SELECT {}", states.iter().map(count).collect::<Vec<_>>().join(", "));
        let read = |cells: &dyn Cells| (0..states.len()).map(|column| Ok(cells.some_int(column)? as u64)).collect();
        Ok(self.collect(query(sql, queue, &[]), read).await?.pop().unwrap_or_default())
    }

    async fn count_lane(&self, queue: &Text, lane: Lane) -> Result<u64> {
        let (jobs, lane) = (Self::jobs_by("in_order"), lane as u8);
        let sql = format!("SELECT count(*) FROM {jobs} WHERE queue = ?1 AND lane = {lane} AND tier >= 0");
        self.total(query(sql, queue, &[])).await
    }

    async fn count_cancelled(&self, queue: &Text) -> Result<u64> {
        let sql = format!("SELECT count(*) FROM {} WHERE queue = ?1 AND {CANCELLED}", Self::jobs_by("cancelled"));
        self.total(query(sql, queue, &[])).await
    }

    async fn count_in_groups(&self, queue: &Text, state: State, groups: &[Text]) -> Result<Vec<u64>> {
        let (jobs, lanes) = (Self::jobs_by("by_group"), lanes(state));
        let sql =
            format!("SELECT count(*) FROM {jobs} WHERE queue = ?1 AND {IN_GROUP} AND {lanes} AND group_id = :key");
        self.collect(query(sql, queue, &[]).per_text(groups), |cells| Ok(cells.some_int(0)? as u64)).await
    }

    async fn count_children(&self, key: i64, only_failed: bool) -> Result<u64> {
        let (jobs, lanes) = (Self::jobs_by("by_parent"), children_lanes(only_failed));
        self.total(Query::with_numbers(
            format!("SELECT count(*) FROM {jobs} WHERE parent_key = ?1 AND {lanes}"),
            &[key],
        ))
        .await
    }

    async fn groups(&self, queue: &Text, lane: Lane, after: &Text, limit: usize) -> Result<Vec<Text>> {
        let (jobs, lane) = (Self::jobs_by("by_group"), lane as u8);
        let first_after = |name: &str| {
            format!(
                "(SELECT group_id FROM {jobs} WHERE queue = ?1 AND {IN_GROUP} AND lane = {lane} AND group_id > {name} \
                 ORDER BY group_id LIMIT 1)"
            )
        };
        let sql = format!(
            "WITH RECURSIVE hop(found) AS (SELECT {} UNION ALL SELECT {} FROM hop WHERE found IS NOT NULL) \
             SELECT found FROM hop WHERE found IS NOT NULL LIMIT ?2",
            first_after("?3"),
            first_after("hop.found"),
        );
        self.texts(query(sql, queue, &[number(limit)]).with_text(after)).await
    }

    async fn queues(&self) -> Result<Vec<Text>> {
        let jobs = Self::jobs_by("in_order");
        let first_after =
            |name| format!("(SELECT queue FROM {jobs} WHERE tier >= 0 AND queue > {name} ORDER BY queue LIMIT 1)");
        let sql = format!(
            "WITH RECURSIVE hop(found) AS (SELECT {} UNION ALL SELECT {} FROM hop WHERE found IS NOT NULL) \
             SELECT found FROM hop WHERE found IS NOT NULL \
             UNION SELECT queue FROM records UNION SELECT queue FROM name_pauses ORDER BY 1",
            first_after("''"),
            first_after("hop.found"),
        );
        self.texts(Query::with_numbers(sql, &[])).await
    }

    async fn pauses(&self, queue: &Text) -> Result<Vec<Text>> {
        self.texts(query("SELECT name FROM name_pauses WHERE queue = ?1 ORDER BY name".into(), queue, &[])).await
    }

    async fn next_due(&self, queue: &Text) -> Result<Option<Ms>> {
        let sql = format!("SELECT {}", Self::first_due("?1"));
        Ok(self.collect(query(sql, queue, &[]), earlier_due).await?.pop().flatten())
    }

    async fn queue_statuses(&self, queues: &[Text]) -> Result<Vec<QueueStatus>> {
        let jobs = Self::jobs_by("in_order");
        let any_in = |lane: Lane| {
            let filter = format!("queue = :key AND lane = {} AND tier >= 0", lane as u8);
            format!("(SELECT lane FROM {jobs} WHERE {filter} ORDER BY tier, place LIMIT 1)")
        };
        let kind = RecordKind::Settings as u8;
        let settings =
            |queue| format!("(SELECT value FROM records WHERE kind = {kind} AND queue = {queue} AND key = '')");
        let is_paused = "EXISTS (SELECT 1 FROM name_pauses WHERE queue = :key AND name = '')";
        let sql = format!(
            "SELECT {}, CASE WHEN NOT {is_paused} THEN coalesce({}, {}) END AS waiting, {} AS active, {} AS own, {} AS common",
            Self::first_due(":key"),
            any_in(Lane::Ready),
            any_in(Lane::Grouped),
            any_in(Lane::Active),
            settings(":key"),
            settings("''"),
        );
        let read = |cells: &dyn Cells| {
            let (has_waiting, has_active) = (cells.int(2)?.is_some(), cells.int(3)?.is_some());
            let settings = Settings::in_force(cells.text(4).unwrap_or(None), cells.text(5).unwrap_or(None));
            Ok(QueueStatus { has_waiting, has_active, settings, next_due: earlier_due(cells)? })
        };
        self.collect(Query::with_numbers(sql, &[]).per_text(queues), read).await
    }

    async fn records(&self, queue: &Text, kind: RecordKind, which: Records) -> Result<Vec<Record>> {
        let from =
            format!("SELECT key, value, due_at FROM {} WHERE kind = {} AND queue = ?1", kind.table(), kind as u8);
        let query = match which {
            Records::All => query(format!("{from} ORDER BY key"), queue, &[]),
            Records::Keys(keys) => query(format!("{from} AND key = :key"), queue, &[]).per_text(&keys),
            Records::Between { from: first, to, limit } => {
                let sql = format!("{from} AND key >= ?3 AND key < ?4 ORDER BY key LIMIT ?2");
                query(sql, queue, &[number(limit)]).with_text(&first).with_text(&to)
            }
            Records::Due { limit } => query(
                format!("{from} AND due_at <= ?2 ORDER BY due_at LIMIT ?3"),
                queue,
                &[self.0.now(), number(limit)],
            ),
        };
        let read = |cells: &dyn Cells| {
            let (key, value) = (cells.some_text(0)?.into(), cells.text(1).unwrap_or(Some("")).map(Json::trusted));
            Ok(Record { queue: queue.clone(), kind, key, value, due_at: cells.int(2)? })
        };
        self.collect(query, read).await
    }
}

fn earlier_due(cells: &dyn Cells) -> Result<Option<Ms>> {
    Ok(cells.int(0)?.into_iter().chain(cells.int(1)?).min())
}
