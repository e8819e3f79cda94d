//! Updates to rows. Running a statement costs more than changing one row, since each execution opens the indexes. So
//! rows with consecutive seqs that get the same change, such as jobs that finish together, share one statement.

use std::collections::HashSet;
use std::sync::LazyLock;

use rusqlite::{CachedStatement, Connection, params};

use super::pauses::park_if_paused;
use super::{by_name, events, payloads};
use crate::Result;
use crate::clock::Ms;
use crate::job::{Entry, Job, Seq};
use crate::store::Write;
use crate::store::event_lines::NewEvent;
use crate::store::sql::row::{self, Cell, LANE, PLACE};

/// The fewest rows that share a statement. With fewer, the extra query that checks their versions costs
/// more than sharing saves.
const LEAST_ROWS_PER_SHARED_UPDATE: usize = 4;

type Change<'a> = (&'a Write, [Cell<'a>; 19]);

/// Applies the writes, and returns the seqs of the rows that were skipped because their version had changed.
pub fn write(db: &Connection, writes: &[Write], now: Ms) -> Result<Vec<Seq>> {
    static SQL: LazyLock<[[String; 2]; 2]> = LazyLock::new(|| {
        ["", ", due_at = ?10, dedup_key = ?13"]
            .map(|more| [sql(more, "?6", "= ?1"), sql(more, "?6 + (seq - ?1) * ?21", "BETWEEN ?1 AND ?20")])
    });
    if writes.is_empty() {
        return Ok(Vec::new());
    }
    // SQLite opens the index of every column that a statement sets. Most jobs have no `due_at` or `dedup_key`, so the
    // statement sets those two columns only if some job in the batch needs that.
    let is_indexed = |job: &Job| job.due_at().is_some() || job.held_key().is_some() || job.damage().is_some();
    let [for_one, for_many] =
        &SQL[usize::from(writes.iter().any(|it| is_indexed(&it.before) || is_indexed(&it.after)))];
    let changes = writes.iter().map(|write| change_of(db, write)).collect::<Result<Vec<_>>>()?;
    let (mut one, mut bound, mut stale) = (db.prepare_cached(for_one)?, None, Vec::new());
    for alike in changes.chunk_by(is_followed_by) {
        let is_shared = alike.len() >= LEAST_ROWS_PER_SHARED_UPDATE && write_at_once(db, for_many, alike)?;
        for (write, cells) in alike {
            if is_shared || run(&mut one, cells, bound.replace(cells))? > 0 {
                write_content(db, write, cells)?;
                payloads::update(db, write)?;
                write_entries(db, write)?;
            } else {
                stale.push(write.before.seq);
            }
        }
    }
    by_name::index_if_wanted(db, writes.iter().map(|write| &*write.after))?;
    let refused = HashSet::<_>::from_iter(&stale);
    events::append(db, NewEvent::of_writes(writes.iter().filter(|write| !refused.contains(&write.before.seq))), now)?;
    Ok(stale)
}

/// Builds the `UPDATE`. The statement calls no SQL function, because SQLite would then keep a statement journal
/// for a multi-row write.
fn sql(more: &str, place: &str, seq: &str) -> String {
    format!(
        "UPDATE OR FAIL jobs SET version = ?3, lane = ?4, tier = ?5, place = {place}, token = ?7, locked_by = ?8,
           lock_until = CASE WHEN lock_until > ?9 THEN lock_until ELSE ?9 END, started_at = ?11, finished_at = ?12,
           details = ?14, result = CASE ?15 WHEN '' THEN result ELSE ?15 END,
           urgency = ?18, cancelled = ?19{more}
         WHERE seq {seq} AND version = ?2"
    )
}

fn change_of<'a>(db: &Connection, write: &'a Write) -> Result<Change<'a>> {
    let mut cells = row::changed_cells(write);
    payloads::leave_out(&mut cells, row::CHANGED_PAYLOADS);
    park_if_paused(db, &write.after, &mut cells[LANE])?;
    Ok((write, cells))
}

/// Whether the second change can share a statement with the first: its row has the next seq, and all its other values
/// except `place` are the same.
fn is_followed_by((write, cells): &Change, (next_write, next): &Change) -> bool {
    write.after.seq + 1 == next_write.after.seq
        && (row::CHANGED_SEQ + 1..cells.len()).all(|nth| nth == PLACE || cells[nth] == next[nth])
}

/// The difference between the places of consecutive rows, or `None` if the rows are not evenly spaced.
fn spacing(alike: &[Change]) -> Option<i64> {
    let gap = |pair: &[Change]| match (&pair[0].1[PLACE], &pair[1].1[PLACE]) {
        (Cell::Int(Some(place)), Cell::Int(Some(next))) => next.checked_sub(*place),
        _ => None,
    };
    gap(alike).filter(|first| alike.windows(2).all(|pair| gap(pair) == Some(*first)))
}

/// Updates all the rows in one statement. Returns false, having written nothing, unless their places are evenly spaced
/// and every row is at the expected version.
fn write_at_once(db: &Connection, sql: &str, alike: &[Change]) -> Result<bool> {
    let Some(spacing) = spacing(alike) else { return Ok(false) };
    let ((Write { before, .. }, cells), last) = (&alike[0], alike[alike.len() - 1].0.before.seq);
    let current: i64 = db
        .prepare_cached("SELECT count(*) FROM jobs WHERE seq BETWEEN ?1 AND ?2 AND version = ?3")?
        .query_row([before.seq, last, before.version], |row| row.get(0))?;
    if current != alike.len() as i64 {
        return Ok(false);
    }
    let mut statement = db.prepare_cached(sql)?;
    statement.raw_bind_parameter(cells.len() + 1, last)?;
    statement.raw_bind_parameter(cells.len() + 2, spacing)?;
    run(&mut statement, cells, None).map(|_| true)
}

/// Runs the statement. Parameters keep their values between runs, so only the cells that differ from `bound`, the cells
/// of the previous run, are bound again.
fn run(statement: &mut CachedStatement, cells: &[Cell; 19], bound: Option<&[Cell; 19]>) -> Result<usize> {
    for (nth, cell) in cells.iter().enumerate() {
        if bound.is_none_or(|bound| bound[nth] != *cell) {
            statement.raw_bind_parameter(nth + 1, cell)?;
        }
    }
    Ok(statement.raw_execute()?)
}

/// Writes a changed name, options or data, each in a separate statement. Processes of earlier formats set `opts` and
/// `data` in the same statement as `version`. The format 3 triggers detect and stop such a process that way, so the
/// main `UPDATE` must not set those columns.
fn write_content(db: &Connection, write: &Write, cells: &[Cell; 19]) -> Result<()> {
    if write.changes_name() {
        db.execute("UPDATE jobs SET name = ?2 WHERE seq = ?1", params![write.after.seq, &*write.after.name])?;
    }
    if write.detaches() {
        db.execute("UPDATE jobs SET parent_key = NULL WHERE seq = ?1", [write.after.seq])?;
    }
    for (column, cell) in [("opts", &cells[row::CHANGED_OPTIONS]), ("data", &cells[row::CHANGED_PAYLOADS[1]])] {
        if *cell != Cell::Text(None) {
            let sql = format!("UPDATE jobs SET {column} = ?2 WHERE seq = ?1");
            db.prepare_cached(&sql)?.execute(params![write.after.seq, cell])?;
        }
    }
    Ok(())
}

fn write_entries(db: &Connection, write: &Write) -> Result<()> {
    for (kind, from, to) in write.dropped_entries() {
        db.prepare_cached("DELETE FROM entries WHERE job = ?1 AND kind = ?2 AND seq >= ?3 AND seq < ?4")?.execute([
            write.after.seq,
            kind as i64,
            from,
            to,
        ])?;
    }
    write.new_entries().try_for_each(|entry| put_entry(db, write.after.seq, entry))
}

pub fn put_entry(db: &Connection, job: Seq, Entry { kind, number, body }: &Entry) -> Result<()> {
    // REPLACE, because a job whose `details` were damaged has lost count of its entries and may reuse a number.
    let mut statement = db.prepare_cached("REPLACE INTO entries VALUES (?1, ?2, ?3, ?4)")?;
    statement.execute(params![job, *kind as i64, number, body.as_str()])?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::super::{SqliteOptions, Synchronous, file, insert::insert};
    use super::*;
    use crate::job::{Edit, IdSource, JobOptions, Json, NewJob, State, WorkerEdit};
    use crate::store::{Inserted, OnDuplicate};

    /// Adds one job for each result and completes the jobs. Returns how many rows the last statement changed.
    fn rows_in_last_statement(results: &[u8]) -> u64 {
        let filename = file::IN_MEMORY.into();
        let (db, _) =
            file::open(&SqliteOptions { filename, synchronous: Synchronous::Normal, migrating: Default::default() })
                .unwrap();
        let (ids, opts) = (IdSource::seeded(1), JobOptions::parse("{}").unwrap());
        let new_job = |_| {
            let job = NewJob { queue: "queue".into(), name: "job".into(), data: Json::null(), opts: opts.clone() };
            Job { state: State::Active, token: 1, ..job.into_job(ids.at(1)) }
        };
        let rows = insert(&db, results.iter().map(new_job).collect(), OnDuplicate::default(), 1).unwrap();
        let complete = |(row, result): (&Inserted, &u8)| {
            Write::of(&[Edit::Worker(WorkerEdit::Complete(Json::of(result)))
                .apply(&row.job, ids.at(2))
                .unwrap()
                .unwrap()])
            .unwrap()
        };
        assert_eq!(write(&db, &Vec::from_iter(rows.iter().zip(results).map(complete)), 2), Ok(vec![]));
        db.changes()
    }

    #[test]
    fn only_rows_that_end_alike_share_a_statement() {
        assert_eq!(rows_in_last_statement(&[7; 20]), 20);
        assert_eq!(rows_in_last_statement(&[1, 2, 7, 7, 7, 7, 7]), 5);
        assert_eq!(rows_in_last_statement(&[1, 2, 3, 4, 5, 6, 7]), 1);
    }
}
