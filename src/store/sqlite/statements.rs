//! The writes other than inserts. Each runs inside the writer's transaction.

use std::sync::{Arc, LazyLock};

use rusqlite::{Connection, OptionalExtension, params};

use crate::Result;
use crate::clock::Ms;
use crate::job::{Job, Position, Seq};
use crate::store::placement::Lane;
use crate::store::sql::row::{self, Cell, Decoder, POSITION};
use crate::store::{Claim, Depth, Lease, Record, RecordKind, Write};

/// A reader that falls further behind than this resyncs.
const SIGNALS_KEPT: i64 = 1_000;

pub fn park_if_paused(db: &Connection, job: &Job, lane: &mut Cell) -> Result<()> {
    if matches!(lane, Cell::Int(Some(lane)) if *lane < Lane::Parked as i64)
        && db
            .prepare_cached("SELECT 1 FROM pauses WHERE queue = ?1 AND name = ?2")?
            .exists([&*job.queue, &*job.name])?
    {
        *lane = Cell::Int(Some(Lane::Parked as i64));
    }
    Ok(())
}

/// Returns the rows that were no longer at their version.
pub fn write(db: &Connection, writes: &[Write]) -> Result<Vec<Seq>> {
    macro_rules! update {
        ($more:literal) => {
            concat!(
                "UPDATE OR FAIL jobs SET version = ?3, lane = ?4, tier = ?5, place = ?6, token = ?7, locked_by = ?8,
                   lock_until = max(?9, coalesce(lock_until, 0)), started_at = ?11, finished_at = ?12, details = ?14,
                   result = ?15, opts = coalesce(?16, opts), data = coalesce(?17, data)",
                $more,
                " WHERE seq = ?1 AND version = ?2"
            )
        };
    }
    if writes.is_empty() {
        return Ok(Vec::new());
    }
    // To set a column is to open its index, and most jobs are in neither of these two.
    let is_indexed = |job: &Job| job.due_at().is_some() || job.held_key().is_some();
    let mut statement =
        db.prepare_cached(match writes.iter().any(|write| is_indexed(&write.before) || is_indexed(&write.after)) {
            true => update!(", due_at = ?10, dedup_key = ?13"),
            false => update!(""),
        })?;
    let (mut stale, mut bound) = (Vec::new(), None::<[Cell; _]>);
    for write in writes {
        let mut cells = row::changed_cells(write);
        park_if_paused(db, &write.after, &mut cells[3])?;
        // A parameter keeps its value, and neighbours differ in few.
        for (nth, cell) in cells.iter().enumerate() {
            if bound.as_ref().is_none_or(|bound| bound[nth] != *cell) {
                statement.raw_bind_parameter(nth + 1, cell)?;
            }
        }
        bound = Some(cells);
        if statement.raw_execute()? == 0 {
            stale.push(write.before.seq);
        }
    }
    Ok(stale)
}

/// `None` when grouped jobs are waiting.
pub fn claim(db: &Connection, claim: &Claim, now: Ms) -> Result<Option<Vec<Arc<Job>>>> {
    static NEXT: LazyLock<String> = LazyLock::new(|| {
        format!(
            "SELECT {} FROM jobs INDEXED BY jobs_in_order
             WHERE queue = ?1 AND lane = 0 AND tier >= 0 AND (due_at IS NULL OR due_at > ?2) ORDER BY tier, place, seq",
            row::columns(Depth::Whole)
        )
    });
    static LEASE: LazyLock<String> = LazyLock::new(|| {
        format!(
            "UPDATE OR FAIL jobs SET version = version + 1, token = token + 1, lane = 3, tier = 0, due_at = NULL,
               place = {POSITION}, locked_by = ?2, lock_until = ?3, started_at = ?4
             WHERE seq BETWEEN ?1 AND ?5"
        )
    });
    let sql = "SELECT EXISTS (SELECT 1 FROM pauses WHERE queue = ?1 AND name = ''),
                 EXISTS (SELECT 1 FROM jobs INDEXED BY jobs_in_order WHERE queue = ?1 AND lane = 1 AND tier >= 0)";
    match db.prepare_cached(sql)?.query_row([&*claim.queue], |row| Ok((row.get(0)?, row.get(1)?)))? {
        (true, _) => return Ok(Some(Vec::new())),
        (_, true) => return Ok(None),
        _ => {}
    }
    let (mut claimed, mut decoder) = (Vec::new(), Decoder::default());
    let mut next = db.prepare_cached(&NEXT)?;
    let mut rows = next.query(params![&*claim.queue, now])?;
    while claimed.len() < claim.limit
        && let Some(row) = rows.next()?
    {
        let mut job = decoder.job(row, Depth::Whole)?;
        job.lease(&claim.worker, now, claim.duration);
        claimed.push(Arc::new(job));
    }
    drop(rows);
    let mut lease = db.prepare_cached(&LEASE)?;
    for run in claimed.chunk_by(|job, next| job.seq + 1 == next.seq) {
        lease.execute(params![run[0].seq, &*claim.worker, run[0].lock_until, now, run[run.len() - 1].seq])?;
    }
    Ok(Some(claimed))
}

pub fn renew(db: &Connection, leases: &[Lease], until: Ms) -> Result<Vec<(Seq, i64)>> {
    let sql = "UPDATE jobs SET lock_until = ?3 WHERE seq = ?1 AND token = ?2 AND lane = 3 RETURNING seq, version";
    let mut statement = db.prepare_cached(sql)?;
    let mut held = Vec::new();
    for lease in leases {
        held.extend(
            statement.query_row([lease.seq, lease.token, until], |row| Ok((row.get(0)?, row.get(1)?))).optional()?,
        );
    }
    Ok(held)
}

pub fn put_records(db: &Connection, records: &[Record]) -> Result<()> {
    for Record { queue, kind, key, value, due_at } in records {
        match value {
            Some(value) => db
                .prepare_cached("REPLACE INTO records (kind, queue, key, due_at, value) VALUES (?1, ?2, ?3, ?4, ?5)")?
                .execute(params![*kind as i64, queue.as_str(), key.as_str(), due_at, value.as_str()])?,
            None => db
                .prepare_cached("DELETE FROM records WHERE kind = ?1 AND queue = ?2 AND key = ?3")?
                .execute(params![*kind as i64, queue.as_str(), key.as_str()])?,
        };
    }
    Ok(())
}

pub fn set_paused(db: &Connection, queue: &str, name: &str, paused: bool) -> Result<()> {
    let (flag, change, lanes) = match paused {
        true => ("REPLACE INTO pauses (queue, name, paused) VALUES (?1, ?2, 1)", "2", "0, 1"),
        false => ("DELETE FROM pauses WHERE queue = ?1 AND name = ?2", "group_id IS NOT NULL", "2"),
    };
    db.execute(flag, [queue, name])?;
    if !name.is_empty() {
        let sql = format!(
            "UPDATE jobs SET lane = {change} WHERE queue = ?1 AND lane IN ({lanes}) AND tier >= 0 AND name = ?2"
        );
        db.execute(&sql, [queue, name])?;
    }
    Ok(())
}

pub fn purge(db: &Connection, now: Ms, limit: usize) -> Result<usize> {
    db.prepare_cached("DELETE FROM records WHERE kind = ?1 AND due_at <= ?2")?
        .execute([RecordKind::Window as i64, now])?;
    let sql = "DELETE FROM jobs WHERE seq IN
                 (SELECT seq FROM jobs INDEXED BY jobs_lapsing WHERE lane = 9 AND place < ?1 ORDER BY place LIMIT ?2)";
    Ok(db.prepare_cached(sql)?.execute([Position::first_of(now).0, limit as i64])?)
}

pub fn signal(db: &Connection, messages: &[String]) -> Result<()> {
    let mut statement = db.prepare_cached("INSERT INTO signals (message) VALUES (?1)")?;
    for message in messages {
        let seq = statement.insert([message])?;
        if seq % 100 == 0 {
            db.execute("DELETE FROM signals WHERE seq <= ?1", [seq - SIGNALS_KEPT])?;
        }
    }
    Ok(())
}
