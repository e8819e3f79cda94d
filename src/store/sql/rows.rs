//! A rule's questions as SQL.
//!
//! Each query spells out the predicate of the one partial index that it is meant for, and of no
//! other. That leaves PostgreSQL's planner no wrong choice, however stale its statistics are.

use std::sync::Arc;

use async_trait::async_trait;

use super::row::{self, Cells, Decoder, POSITION};
use super::{Param, Query, Session};
use crate::Result;
use crate::clock::Ms;
use crate::job::{Job, Json, Position, State, Text};
use crate::store::placement::Lane;
use crate::store::{Cursor, Depth, Line, Page, Record, RecordKind, Records, Rows, Select};

const ASIDE: &str = "lane <= 2 AND (lane <> 0 OR tier <> 0 OR place < 0)";
const IN_GROUP: &str = "group_id IS NOT NULL AND lane <= 3";

pub struct SqlRows<S>(pub S);

fn query(sql: String, queue: &Text, numbers: &[i64]) -> Query {
    let params = [Param::Text(queue.clone())].into_iter().chain(numbers.iter().copied().map(Param::Int));
    Query { sql, params: params.collect(), keys: None }
}

impl Query {
    fn per_text(self, keys: &[Text]) -> Self {
        Self { keys: Some(keys.iter().cloned().map(Param::Text).collect()), ..self }
    }

    fn per_int(sql: String, keys: Vec<i64>) -> Self {
        Self { sql, params: Vec::new(), keys: Some(keys.into_iter().map(Param::Int).collect()) }
    }

    fn with_text(mut self, text: &Text) -> Self {
        self.params.push(Param::Text(text.clone()));
        self
    }
}

fn number(count: usize) -> i64 {
    i64::try_from(count).unwrap_or(i64::MAX)
}

fn lanes(state: State) -> String {
    let lanes: Vec<_> = Lane::of(state).iter().map(|lane| (*lane as u8).to_string()).collect();
    format!("lane IN ({})", lanes.join(", "))
}

impl<S: Session> SqlRows<S> {
    fn jobs_by(index: &str) -> String {
        if S::NAMES_INDEXES { format!("jobs INDEXED BY jobs_{index}") } else { "jobs".into() }
    }

    async fn collect<T: Send>(
        &mut self,
        query: Query,
        mut read: impl FnMut(&dyn Cells) -> Result<T> + Send,
    ) -> Result<Vec<T>> {
        let mut found = Vec::new();
        if query.keys.as_ref().is_none_or(|keys| !keys.is_empty()) {
            self.0.fetch(query, &mut |cells| read(cells).map(|value| found.push(value))).await?;
        }
        Ok(found)
    }

    async fn texts(&mut self, query: Query) -> Result<Vec<Text>> {
        self.collect(query, |cells| cells.some_text(0).map(Text::from)).await
    }

    fn queries_for(&self, select: Select, depth: Depth) -> Vec<Query> {
        let (wait, skip) = if self.0.locks_rows() { ("FOR UPDATE", "FOR UPDATE SKIP LOCKED") } else { ("", "") };
        let (columns, now) = (row::columns(depth), self.0.now());
        let from = |index: &str| format!("SELECT {columns} FROM {} WHERE", Self::jobs_by(index));
        let active = || format!("{} queue = ?1 AND lane = 3 AND tier = 0", from("in_order"));
        vec![match select {
            Select::Seqs(seqs) => Query::per_int(format!("SELECT {columns} FROM jobs WHERE seq = :key {wait}"), seqs),
            Select::Ids { queue, ids } => query(
                format!("{} id = :key AND queue = ?1 AND gone = 0 AND lane < 8 {wait}", from("by_id")),
                &queue,
                &[],
            )
            .per_text(&ids),
            Select::Latest { queue, ids } => {
                let same = format!("FROM {} WHERE id = :key AND queue = ?1", Self::jobs_by("by_id"));
                let gone = format!("coalesce((SELECT gone {same} AND gone = 0), (SELECT max(gone) {same}))");
                query(format!("SELECT {columns} {same} AND gone = {gone} {wait}"), &queue, &[]).per_text(&ids)
            }
            Select::Keys { queue, keys } => {
                query(format!("{} dedup_key = :key AND queue = ?1 {wait}", from("by_key")), &queue, &[]).per_text(&keys)
            }
            Select::Children(keys) => Query::per_int(format!("{} parent_key = :key {wait}", from("by_parent")), keys),
            Select::Due { queue, limit } => {
                let sql = format!("{} queue = ?1 AND due_at <= ?2 ORDER BY due_at, seq LIMIT ?3 {skip}", from("due"));
                query(sql, &queue, &[now, number(limit)])
            }
            Select::Stalled { queue, limit } => {
                let sql = format!("{} AND lock_until < ?2 ORDER BY place, seq LIMIT ?3 {skip}", active());
                query(sql, &queue, &[now, number(limit)])
            }
            Select::HeldBy { queue, worker } => {
                query(format!("{} AND locked_by = ?2 ORDER BY place, seq {wait}", active()), &queue, &[])
                    .with_text(&worker)
            }
            Select::Next { queue, line, limit, newest_first } => {
                let (index, filter) = match line {
                    Line::Ungrouped => ("in_order", "lane = 0 AND tier >= 0".into()),
                    Line::AllGrouped => ("in_order", "lane = 1 AND tier >= 0".into()),
                    Line::Groups(_) => ("by_group", format!("{IN_GROUP} AND lane = 1 AND group_id = :key")),
                };
                let source = format!("FROM {} WHERE queue = ?1 AND {filter}", Self::jobs_by(index));
                let urgent = format!("AND tier = (SELECT tier {source} ORDER BY tier LIMIT 1)");
                let orders = match newest_first {
                    false => vec!["ORDER BY tier, place, seq".into()],
                    true => vec![
                        format!("{urgent} AND place < 0 ORDER BY place, seq"),
                        format!("{urgent} AND place > 0 ORDER BY place DESC, seq DESC"),
                    ],
                };
                let build = |order: String| {
                    let query =
                        query(format!("SELECT {columns} {source} {order} LIMIT ?2 {skip}"), &queue, &[number(limit)]);
                    if let Line::Groups(groups) = &line { query.per_text(groups) } else { query }
                };
                return orders.into_iter().map(build).collect();
            }
        }]
    }
}

#[async_trait]
impl<S: Session> Rows for SqlRows<S> {
    fn now(&self) -> Ms {
        self.0.now()
    }

    async fn lock(&mut self, names: Vec<String>) -> Result<()> {
        self.0.lock(names).await
    }

    async fn jobs(&mut self, select: Select, depth: Depth) -> Result<Vec<Arc<Job>>> {
        let (mut jobs, mut decoder) = (Vec::new(), Decoder::default());
        for query in self.queries_for(select, depth) {
            jobs.extend(self.collect(query, |cells| decoder.job(cells, depth).map(Arc::new)).await?);
        }
        Ok(jobs)
    }

    async fn page(&mut self, page: Page) -> Result<Vec<Cursor>> {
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
        if page.state == State::Waiting {
            ranges = format!("{ranges} UNION ALL {}", range("aside", ASIDE, POSITION));
        }
        let sql = format!("{ranges} ORDER BY at {direction}, seq {direction} LIMIT ?5 OFFSET ?6");
        let (start, end) = (page.start(), page.skip.saturating_add(page.limit));
        let numbers = [start.position.0, start.seq, number(end), number(page.limit), number(page.skip)];
        let cursor = |cells: &dyn Cells| Ok(Cursor { position: Position(cells.some_int(0)?), seq: cells.some_int(1)? });
        self.collect(query(sql, &page.queue, &numbers), cursor).await
    }

    async fn count(&mut self, queue: &Text, states: &[State]) -> Result<Vec<u64>> {
        let jobs = Self::jobs_by("in_order");
        let count = |state: &State| {
            format!("(SELECT count(*) FROM {jobs} WHERE queue = ?1 AND {} AND tier >= 0)", lanes(*state))
        };
        let sql = format!("SELECT {}", states.iter().map(count).collect::<Vec<_>>().join(", "));
        let read = |cells: &dyn Cells| (0..states.len()).map(|column| Ok(cells.some_int(column)? as u64)).collect();
        Ok(self.collect(query(sql, queue, &[]), read).await?.pop().unwrap_or_default())
    }

    async fn count_in_groups(&mut self, queue: &Text, state: State, groups: &[Text]) -> Result<Vec<u64>> {
        let (jobs, lanes) = (Self::jobs_by("by_group"), lanes(state));
        let sql =
            format!("SELECT count(*) FROM {jobs} WHERE queue = ?1 AND {IN_GROUP} AND {lanes} AND group_id = :key");
        self.collect(query(sql, queue, &[]).per_text(groups), |cells| Ok(cells.some_int(0)? as u64)).await
    }

    async fn groups(&mut self, queue: &Text, after: &Text, limit: usize) -> Result<Vec<Text>> {
        let jobs = Self::jobs_by("by_group");
        let first_after = |name: &str| {
            format!(
                "(SELECT group_id FROM {jobs} WHERE queue = ?1 AND {IN_GROUP} AND lane = 1 AND group_id > {name} \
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

    async fn queues(&mut self) -> Result<Vec<Text>> {
        let jobs = Self::jobs_by("in_order");
        let first_after =
            |name| format!("(SELECT queue FROM {jobs} WHERE tier >= 0 AND queue > {name} ORDER BY queue LIMIT 1)");
        let sql = format!(
            "WITH RECURSIVE hop(found) AS (SELECT {} UNION ALL SELECT {} FROM hop WHERE found IS NOT NULL) \
             SELECT found FROM hop WHERE found IS NOT NULL \
             UNION SELECT queue FROM records UNION SELECT queue FROM pauses WHERE paused ORDER BY 1",
            first_after("''"),
            first_after("hop.found"),
        );
        self.texts(Query { sql, params: Vec::new(), keys: None }).await
    }

    async fn pauses(&mut self, queue: &Text) -> Result<Vec<Text>> {
        self.texts(query("SELECT name FROM pauses WHERE queue = ?1 AND paused ORDER BY name".into(), queue, &[])).await
    }

    async fn next_due(&mut self, queue: &Text) -> Result<Option<Ms>> {
        let first = "queue = ?1 AND due_at IS NOT NULL ORDER BY due_at LIMIT 1";
        let sql = format!(
            "SELECT (SELECT due_at FROM {} WHERE {first}), (SELECT due_at FROM records WHERE kind = ?2 AND {first})",
            Self::jobs_by("due")
        );
        let earlier = |cells: &dyn Cells| Ok(cells.int(0)?.into_iter().chain(cells.int(1)?).min());
        Ok(self.collect(query(sql, queue, &[RecordKind::Schedule as i64]), earlier).await?.pop().flatten())
    }

    async fn records(&mut self, queue: &Text, kind: RecordKind, which: Records) -> Result<Vec<Record>> {
        let from = format!("SELECT key, value, due_at FROM records WHERE kind = {} AND queue = ?1", kind as u8);
        let query = match which {
            Records::All => query(format!("{from} ORDER BY key"), queue, &[]),
            Records::Keys(keys) => query(format!("{from} AND key = :key"), queue, &[]).per_text(&keys),
            Records::Due { limit } => query(
                format!("{from} AND due_at <= ?2 ORDER BY due_at LIMIT ?3"),
                queue,
                &[self.0.now(), number(limit)],
            ),
        };
        let read = |cells: &dyn Cells| {
            let (key, value) = (cells.some_text(0)?.into(), cells.text(1)?.map(Json::trusted));
            Ok(Record { queue: queue.clone(), kind, key, value, due_at: cells.int(2)? })
        };
        self.collect(query, read).await
    }
}
