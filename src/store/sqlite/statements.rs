//! Changes to rows, claims, records and signals. Each runs inside the writer's transaction.

use std::sync::{Arc, LazyLock};

use rusqlite::{Connection, OptionalExtension, params};

use super::pauses::park_if_paused;
use super::{by_name, payloads};
use crate::Result;
use crate::clock::Ms;
use crate::job::{Job, Seq};
use crate::store::decode::Decoder;
use crate::store::sql::row::{self, Cell, POSITION};
use crate::store::{Claim, Depth, Lease, Record, Write};

/// A reader that falls further behind than this resyncs.
const SIGNALS_KEPT: i64 = 1_000;

/// Returns the rows that were no longer at their version.
pub fn write(db: &Connection, writes: &[Write]) -> Result<Vec<Seq>> {
    macro_rules! update {
        ($more:literal) => {
            concat!(
                "UPDATE OR FAIL jobs SET version = ?3, lane = ?4, tier = ?5, place = ?6, token = ?7, locked_by = ?8,
                   lock_until = max(?9, coalesce(lock_until, 0)), started_at = ?11, finished_at = ?12, details = ?14,
                   result = CASE ?15 WHEN '' THEN result ELSE ?15 END, opts = coalesce(?16, opts), data = coalesce(?17, data), urgency = ?18, cancelled = ?19",
                $more,
                " WHERE seq = ?1 AND version = ?2"
            )
        };
    }
    if writes.is_empty() {
        return Ok(Vec::new());
    }
    // To set a column is to open its index, and most jobs are in neither of these two.
    let is_indexed = |job: &Job| job.due_at().is_some() || job.held_key().is_some() || job.damage().is_some();
    let mut statement =
        db.prepare_cached(match writes.iter().any(|write| is_indexed(&write.before) || is_indexed(&write.after)) {
            true => update!(", due_at = ?10, dedup_key = ?13"),
            false => update!(""),
        })?;
    let (mut stale, mut bound) = (Vec::new(), None::<[Cell; _]>);
    for write in writes {
        let mut cells = row::changed_cells(write);
        payloads::leave_out(&mut cells, row::CHANGED_PAYLOADS);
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
        } else {
            payloads::update(db, write)?;
            write_entries(db, write)?;
        }
    }
    by_name::index_if_wanted(db, writes.iter().map(|write| &*write.after))?;
    Ok(stale)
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
    for entry in write.new_entries() {
        // Only a row whose details were damaged can use a number again.
        db.prepare_cached("REPLACE INTO entries VALUES (?1, ?2, ?3, ?4)")?.execute(params![
            write.after.seq,
            entry.kind as i64,
            entry.number,
            entry.body.as_str()
        ])?;
    }
    Ok(())
}

/// `None` when grouped jobs are waiting.
pub fn claim(db: &Connection, claim: &Claim, now: Ms) -> Result<Option<Vec<Arc<Job>>>> {
    static NEXT: LazyLock<String> = LazyLock::new(|| {
        format!(
            "SELECT {} FROM jobs INDEXED BY jobs_in_order
             WHERE queue = ?1 AND lane = 0 AND tier >= 0 AND (due_at IS NULL OR due_at > ?2)
               AND NOT (?3 AND EXISTS (SELECT 1 FROM pauses WHERE queue = ?1 AND name = jobs.name AND paused))
             ORDER BY tier, place, seq",
            payloads::columns(Depth::Whole)
        )
    });
    static LEASE: LazyLock<String> = LazyLock::new(|| {
        format!(
            "UPDATE OR FAIL jobs SET version = version + 1, token = token + 1, lane = 3, tier = 0, due_at = NULL,
               place = {POSITION}, locked_by = ?2, lock_until = ?3, started_at = ?4
             WHERE seq BETWEEN ?1 AND ?5"
        )
    });
    // The whole queue's pause has an empty name, and so comes first.
    let sql = "SELECT (SELECT name = '' FROM pauses WHERE queue = ?1 AND paused ORDER BY name LIMIT 1),
                 EXISTS (SELECT 1 FROM jobs INDEXED BY jobs_in_order WHERE queue = ?1 AND lane = 1 AND tier >= 0)";
    let has_paused_names = match db.prepare_cached(sql)?.query_row([&*claim.queue], |row| row.try_into())? {
        (Some(true), _) => return Ok(Some(Vec::new())),
        (_, true) => return Ok(None),
        (first_pause, _) => first_pause.is_some(),
    };
    let (mut claimed, mut decoder) = (Vec::new(), Decoder::default());
    let mut take = |mut rows: rusqlite::Rows| {
        while claimed.len() < claim.limit
            && let Some(row) = rows.next()?
        {
            let mut job = decoder.job(row, Depth::Whole)?;
            job.lease(&claim.worker, now, claim.duration);
            claimed.push(Arc::new(job));
        }
        Ok::<_, crate::Error>(())
    };
    match &claim.names {
        None => take(db.prepare_cached(&NEXT)?.query(params![&*claim.queue, now, has_paused_names])?)?,
        Some(names) => {
            let mut by_seq =
                db.prepare_cached(&format!("SELECT {} FROM jobs WHERE seq = ?1", payloads::columns(Depth::Whole)))?;
            by_name::front(db, claim, names, now)?.into_iter().try_for_each(|seq| take(by_seq.query([seq])?))?;
        }
    }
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
        let table = kind.table();
        match value {
            Some(value) => db
                .prepare_cached(&format!(
                    "REPLACE INTO {table} (kind, queue, key, due_at, value) VALUES (?1, ?2, ?3, ?4, ?5)"
                ))?
                .execute(params![*kind as i64, queue.as_str(), key.as_str(), due_at, value.as_str()])?,
            None => db
                .prepare_cached(&format!("DELETE FROM {table} WHERE kind = ?1 AND queue = ?2 AND key = ?3"))?
                .execute(params![*kind as i64, queue.as_str(), key.as_str()])?,
        };
    }
    Ok(())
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
