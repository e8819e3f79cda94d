//! The SQL of each [`Select`].

use super::{IN_GROUP, Query, Session, SqlRows, children_lanes, number, query};
use crate::store::{Depth, Line, MOST_URGENCIES, Select};

impl<S: Session> SqlRows<S> {
    pub(super) fn queries_for(&self, select: Select, depth: Depth) -> Vec<Query> {
        let (wait, skip) = if self.0.locks_rows() { ("FOR UPDATE", "FOR UPDATE SKIP LOCKED") } else { ("", "") };
        let (columns, now) = (S::columns(depth), self.0.now());
        let from = |index: &str| format!("SELECT {columns} FROM {} WHERE", Self::jobs_by(index));
        let active = || format!("{} queue = ?1 AND lane = 3 AND tier = 0", from("in_order"));
        vec![match select {
            Select::Seqs(seqs) => Query::per_int(format!("SELECT {columns} FROM jobs WHERE seq = :key {wait}"), seqs),
            Select::Unlocked(seqs) => Query::per_int(format!("SELECT {columns} FROM jobs WHERE seq = :key"), seqs),
            Select::Ids { queue, ids } => query(
                format!("{} id = :key AND queue = ?1 AND gone = 0 AND lane < 8 {wait}", from("by_id")),
                &queue,
                &[],
            )
            .per_text(&ids),
            Select::Latest { queue, ids } => {
                let same = format!("FROM {} WHERE id = :key AND queue = ?1", Self::jobs_by("by_id"));
                // `gone` is 0, or else the row's seq. The row is locked by its seq, since a removal may change `gone`
                // while the query waits for the lock.
                let seq = format!("coalesce((SELECT seq {same} AND gone = 0), (SELECT max(gone) {same}))");
                query(format!("SELECT {columns} FROM jobs WHERE seq = {seq} {wait}"), &queue, &[]).per_text(&ids)
            }
            Select::Keys { queue, keys } => {
                query(format!("{} dedup_key = :key AND queue = ?1 {wait}", from("by_key")), &queue, &[]).per_text(&keys)
            }
            Select::Children(keys) => Query::per_int(format!("{} parent_key = :key {wait}", from("by_parent")), keys),
            Select::ChildPage { key, only_failed, skip, limit } => {
                let lanes = children_lanes(only_failed);
                let sql = format!("{} parent_key = ?1 AND {lanes} ORDER BY seq LIMIT ?2 OFFSET ?3", from("by_parent"));
                Query::with_numbers(sql, &[key, number(limit), number(skip)])
            }
            Select::DueAndMoreUrgent { queue, than, limit } => {
                let source = format!("FROM {} WHERE queue = ?1 AND lane = 5", Self::jobs_by("due_by_urgency"));
                let above = |floor| format!("(SELECT urgency {source} AND urgency > {floor} ORDER BY urgency LIMIT 1)");
                let first_due = format!("SELECT due_at {source} AND urgency = found ORDER BY due_at LIMIT 1");
                let sql = format!(
                    "WITH RECURSIVE hop(found, nth) AS (SELECT {}, 1 UNION ALL \
                       SELECT {}, nth + 1 FROM hop WHERE found < ?4 AND nth < {MOST_URGENCIES}) \
                     SELECT {columns} {source} AND due_at <= ?2 AND urgency >= 0 \
                       AND urgency = (SELECT min(found) FROM hop WHERE found < ?4 AND ({first_due}) <= ?2) \
                     ORDER BY urgency, due_at LIMIT ?3 {skip}",
                    above("-1"),
                    above("hop.found"),
                );
                query(sql, &queue, &[now, number(limit), than])
            }
            Select::Due { queue, limit } => {
                let sql = format!("{} queue = ?1 AND due_at <= ?2 ORDER BY due_at, seq LIMIT ?3 {skip}", from("due"));
                query(sql, &queue, &[now, number(limit)])
            }
            Select::Stalled { queue, limit } => {
                let sql = format!("{} AND lock_until < ?2 ORDER BY place, seq LIMIT ?3 {skip}", active());
                query(sql, &queue, &[now, number(limit)])
            }
            Select::HeldBy { queue, holder } => {
                query(format!("{} AND locked_by = ?2 ORDER BY place, seq {wait}", active()), &queue, &[])
                    .with_text(holder.as_stored())
            }
            Select::Parked { queue, groups, skip, limit } => {
                let filter = format!("queue = ?1 AND {IN_GROUP} AND lane = 2 AND group_id = :key");
                let sql = format!("{} {filter} ORDER BY tier, place, seq LIMIT ?2 OFFSET ?3 {wait}", from("by_group"));
                query(sql, &queue, &[number(limit), number(skip)]).per_text(&groups)
            }
            Select::Next { queue, line, limit, newest_first, names } => {
                let lane = if matches!(line, Line::Ungrouped) { 0 } else { 1 };
                let (index, mut filter) = match (&line, &names) {
                    (Line::Groups(_) | Line::OrderedGroups(_), _) => {
                        ("by_group", format!("{IN_GROUP} AND lane = 1 AND group_id = :key"))
                    }
                    (_, Some(_)) => ("by_name", format!("by_name = 1 AND lane <= 1 AND lane = {lane}")),
                    (_, None) => ("in_order", format!("lane = {lane} AND tier >= 0")),
                };
                filter.extend(names.as_ref().map(|_| " AND name = :name"));
                let source = format!("FROM {} WHERE queue = ?1 AND {filter}", Self::jobs_by(index));
                let urgent = format!("AND tier = (SELECT tier {source} ORDER BY tier LIMIT 1)");
                let orders = match newest_first {
                    false => vec!["ORDER BY tier, place, seq".into()],
                    true => vec![
                        format!("{urgent} AND place < 0 ORDER BY place, seq"),
                        format!("{urgent} AND place > 0 ORDER BY place DESC, seq DESC"),
                    ],
                };
                let skip = if matches!(line, Line::OrderedGroups(_)) { wait } else { skip };
                let build = |order: String| {
                    let query =
                        query(format!("SELECT {columns} {source} {order} LIMIT ?2 {skip}"), &queue, &[number(limit)]);
                    let query = if let Line::Groups(groups) | Line::OrderedGroups(groups) = &line {
                        query.per_text(groups)
                    } else {
                        query
                    };
                    if let Some(names) = &names { query.also_per(":name", names) } else { query }
                };
                return orders.into_iter().map(build).collect();
            }
        }]
    }
}
