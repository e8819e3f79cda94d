//! Adding rows, inside the writer's transaction.

use std::sync::{Arc, LazyLock};

use rusqlite::{Connection, params, params_from_iter};

use super::pauses::park_if_paused;
use super::{by_name, events, payloads};
use crate::Result;
use crate::clock::Ms;
use crate::job::{Job, Seq, Text};
use crate::store::decode::{Decoder, unreadable};
use crate::store::encryption::{is_ciphertext, missing_key};
use crate::store::event_lines::NewEvent;
use crate::store::sql::row::{self, Cell};
use crate::store::{Depth, Inserted, OnDuplicate};

/// The numbers of rows that one `INSERT` may hold. There are only a few sizes because each needs its
/// own prepared statement.
const ROWS_AT_ONCE: [usize; 3] = [32, 6, 1];

type NewCells<'a> = [Cell<'a>; row::NEW_COLUMNS.len()];

pub fn insert(db: &Connection, mut jobs: Vec<Job>, on_duplicate: OnDuplicate, now: Ms) -> Result<Vec<Inserted>> {
    if jobs.is_empty() {
        return Ok(Vec::new());
    }
    let sql = "SELECT (SELECT coalesce(max(seq), 0) FROM jobs), EXISTS (SELECT 1 FROM name_pauses WHERE name <> ''),
                 EXISTS (SELECT 1 FROM records WHERE kind = 3), EXISTS (SELECT 1 FROM records WHERE kind = 12),
                 (SELECT key FROM records WHERE kind = 17)";
    let (last, any_paused, any_by_name, any_event_log, key): (Seq, bool, bool, bool, Option<String>) =
        db.prepare_cached(sql)?.query_row([], |row| row.try_into())?;
    if let Some(key) = key.filter(|_| !is_ciphertext(jobs[0].data.as_str())) {
        return Err(missing_key(&key));
    }
    // Seqs keep up with the clock in microseconds, so the seq of a purged row is not used again. AUTOINCREMENT would
    // guarantee that too, but it writes an extra page in every commit.
    let first = (last + 1).max(now * 1_000);
    jobs.iter_mut().zip(first..).for_each(|(job, seq)| job.seq = seq);
    let mut new_rows = Vec::with_capacity(jobs.len());
    for job in &jobs {
        let mut cells = row::new_cells(job);
        payloads::leave_out(&mut cells, row::NEW_PAYLOADS);
        if any_paused {
            park_if_paused(db, job, &mut cells[row::LANE])?;
        }
        new_rows.push(cells);
    }
    let mut existing = Vec::new();
    if jobs.len() > 1 && !jobs.iter().any(Job::may_be_duplicate) {
        insert_together(db, &new_rows, first)?;
    } else {
        for (job, cells) in jobs.iter().zip(&new_rows) {
            existing.push(insert_unless_taken(db, job, cells)?);
        }
    }
    drop(new_rows);
    let mut existing = existing.into_iter();
    let outcome = |job| {
        let existing = existing.next().flatten();
        Inserted { is_new: existing.is_none(), job: Arc::new(existing.unwrap_or(job)) }
    };
    let inserted: Vec<_> = jobs.into_iter().map(outcome).collect();
    inserted.iter().filter(|row| row.is_new).try_for_each(|row| payloads::insert(db, &row.job))?;
    if any_by_name {
        by_name::index_if_wanted(db, inserted.iter().filter(|row| row.is_new).map(|row| &*row.job))?;
    }
    if on_duplicate == OnDuplicate::InsertNothing && inserted.iter().any(|row| !row.is_new) {
        db.execute("DELETE FROM jobs WHERE seq >= ?1", [first])?;
    } else if any_event_log {
        let new = inserted.iter().filter(|row| row.is_new);
        events::append(db, new.filter_map(|row| NewEvent::of_insert(&row.job)).collect(), now)?;
    }
    Ok(inserted)
}

/// Inserts rows that cannot be duplicates, many to a statement, because each execution of a statement opens a cursor on
/// every index. A column that has the same value in all the rows is bound only once.
fn insert_together(db: &Connection, mut rows: &[NewCells], mut seq: Seq) -> Result<()> {
    let columns = 0..row::NEW_COLUMNS.len();
    let (shared, own): (Vec<_>, Vec<_>) = columns.partition(|&nth| rows.iter().all(|row| row[nth] == rows[0][nth]));
    let names: Vec<_> = shared.iter().chain(&own).map(|&nth| row::NEW_COLUMNS[nth]).collect();
    for size in ROWS_AT_ONCE {
        let (chunks, rest) = rows.split_at(rows.len() / size * size);
        if chunks.is_empty() {
            continue;
        }
        // With OR FAIL, SQLite needs no statement journal. The writer rolls back a failed task anyway.
        let mut statement = db.prepare_cached(&format!(
            "INSERT OR FAIL INTO jobs ({}, seq) SELECT {}* FROM (VALUES {})",
            names.join(","),
            "?,".repeat(shared.len()),
            vec![format!("({}?)", "?,".repeat(own.len())); size].join(","),
        ))?;
        for (slot, &nth) in (1..).zip(&shared) {
            statement.raw_bind_parameter(slot, &rows[0][nth])?;
        }
        for chunk in chunks.chunks(size) {
            let mut slots = shared.len() + 1..;
            for row in chunk {
                for (cell, slot) in own.iter().map(|&nth| &row[nth]).chain([&Cell::Int(Some(seq))]).zip(&mut slots) {
                    statement.raw_bind_parameter(slot, cell)?;
                }
                seq += 1;
            }
            statement.raw_execute()?;
        }
        rows = rest;
    }
    Ok(())
}

/// Inserts the job and returns `None`, or returns the existing job that has the same id or deduplication key.
fn insert_unless_taken(db: &Connection, job: &Job, cells: &NewCells) -> Result<Option<Job>> {
    static INSERT: LazyLock<String> = LazyLock::new(|| {
        let (names, slots) = (row::NEW_COLUMNS.join(", "), "?, ".repeat(row::NEW_COLUMNS.len()));
        format!("INSERT OR FAIL INTO jobs ({names}, seq) VALUES ({slots}?) ON CONFLICT DO NOTHING")
    });
    if job.opts.job_id.is_some() {
        // A removed row keeps its id until a new job needs that id. Releasing the id at removal would cost every
        // removed job an index update.
        let sql =
            "UPDATE jobs INDEXED BY jobs_by_id SET gone = seq WHERE id = ?1 AND queue = ?2 AND gone = 0 AND lane >= 8";
        db.prepare_cached(sql)?.execute([&*job.id, &*job.queue])?;
    }
    let added =
        db.prepare_cached(&INSERT)?.execute(params_from_iter(cells.iter().chain([&Cell::Int(Some(job.seq))])))?;
    (added == 0).then(|| duplicate_of(db, job)).transpose()
}

fn duplicate_of(db: &Connection, job: &Job) -> Result<Job> {
    let from = format!("SELECT {} FROM jobs WHERE queue = ?1 AND", payloads::columns(Depth::Whole));
    let mut statement = db.prepare_cached(&format!("{from} id = ?2 AND gone = 0 UNION ALL {from} dedup_key = ?3"))?;
    let mut rows = statement.query(params![&*job.queue, &*job.id, job.held_key().map(Text::as_str)])?;
    Decoder::default().job(rows.next()?.ok_or_else(|| unreadable("an index has an entry without a row"))?, Depth::Whole)
}
