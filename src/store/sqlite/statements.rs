//! Claims, renewals, records and signals. Each runs inside the writer's transaction.

use std::sync::{Arc, LazyLock};

use rusqlite::{Connection, OptionalExtension, params};

use super::{by_name, events, payloads};
use crate::Result;
use crate::clock::Ms;
use crate::job::lineage::least_version_at;
use crate::job::{Job, Seq};
use crate::store::decode::Decoder;
use crate::store::event_lines::NewEvent;
use crate::store::sql::row::POSITION;
use crate::store::{Claim, Depth, Lease, Obstacle, Record, RecordKind};

/// How many recent signals stay in the table. A reader that falls further behind sees a gap in the seqs and resyncs.
const SIGNALS_KEPT: i64 = 1_000;

pub(in crate::store) fn claim(db: &Connection, claim: &Claim, now: Ms) -> Result<Result<Vec<Arc<Job>>, Obstacle>> {
    static NEXT: LazyLock<String> = LazyLock::new(|| {
        format!(
            "SELECT {} FROM jobs INDEXED BY jobs_in_order
             WHERE queue = ?1 AND lane = 0 AND tier >= 0 AND (due_at IS NULL OR due_at > ?2)
               AND NOT (?3 AND EXISTS (SELECT 1 FROM name_pauses WHERE queue = ?1 AND name = jobs.name))
             ORDER BY tier, place, seq",
            payloads::columns(Depth::Whole)
        )
    });
    static LEASE: LazyLock<String> = LazyLock::new(|| {
        format!(
            "UPDATE OR FAIL jobs SET version = CASE WHEN version < ?6 THEN ?6 ELSE version + 1 END,
               token = token + 1, lane = 3, tier = 0, due_at = NULL,
               place = {POSITION}, locked_by = ?2, lock_until = ?3, started_at = ?4
             WHERE seq BETWEEN ?1 AND ?5"
        )
    });
    // A pause of the whole queue has an empty name, so it sorts first among the queue's pauses.
    let sql = "SELECT (SELECT name = '' FROM name_pauses WHERE queue = ?1 ORDER BY name LIMIT 1),
                 EXISTS (SELECT 1 FROM jobs INDEXED BY jobs_in_order WHERE queue = ?1 AND lane = 1 AND tier >= 0)";
    let has_paused_names = match db.prepare_cached(sql)?.query_row([&*claim.queue], |row| row.try_into())? {
        (Some(true), _) => return Ok(Ok(Vec::new())),
        (_, true) => return Ok(Err(Obstacle::Groups)),
        (first_pause, _) => first_pause.is_some(),
    };
    let (mut claimed, mut decoder) = (Vec::new(), Decoder::default());
    let mut take = |mut rows: rusqlite::Rows| {
        while claimed.len() < claim.limit
            && let Some(row) = rows.next()?
        {
            let mut job = decoder.job(row, Depth::Whole)?;
            job.lease(&claim.holder, now, claim.duration);
            claimed.push(Arc::new(job));
        }
        Ok::<_, crate::Error>(())
    };
    match claim.indexed_names() {
        None => take(db.prepare_cached(&NEXT)?.query(params![&*claim.queue, now, has_paused_names])?)?,
        Some(names) => {
            let mut by_seq =
                db.prepare_cached(&format!("SELECT {} FROM jobs WHERE seq = ?1", payloads::columns(Depth::Whole)))?;
            by_name::front(db, claim, names, now)?.into_iter().try_for_each(|seq| take(by_seq.query([seq])?))?;
        }
    }
    if claimed.iter().any(|job| claim.is_other_name(&job.name)) {
        return Ok(Err(Obstacle::OtherNames));
    }
    let mut lease = db.prepare_cached(&LEASE)?;
    for run in claimed.chunk_by(|job, next| job.seq + 1 == next.seq) {
        let (first, last) = (&run[0], &run[run.len() - 1]);
        lease.execute(params![
            first.seq,
            claim.holder.as_stored().as_str(),
            first.lock_until,
            now,
            last.seq,
            least_version_at(now)
        ])?;
    }
    events::append(db, claimed.iter().filter_map(|job| NewEvent::of_claim(job)).collect(), now)?;
    Ok(Ok(claimed))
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
        if *kind == RecordKind::EventLog && value.is_none() {
            events::drop_before(db, queue, i64::MAX)?;
        }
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
