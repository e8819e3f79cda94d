//! Pauses, and the parking of a paused name's jobs.

use rusqlite::{Connection, params};

use crate::Result;
use crate::job::{Job, Seq};
use crate::store::placement::Lane;
use crate::store::sql::row::Cell;

fn is_paused(db: &Connection, queue: &str, name: &str) -> Result<bool> {
    Ok(db.prepare_cached("SELECT 1 FROM name_pauses WHERE queue = ?1 AND name = ?2")?.exists([queue, name])?)
}

pub fn park_if_paused(db: &Connection, job: &Job, lane: &mut Cell) -> Result<()> {
    if matches!(lane, Cell::Int(Some(lane)) if *lane < Lane::Parked as i64) && is_paused(db, &job.queue, &job.name)? {
        *lane = Cell::Int(Some(Lane::Parked as i64));
    }
    Ok(())
}

pub fn set_paused(db: &Connection, queue: &str, name: &str, paused: bool) -> Result<()> {
    let sql = match paused {
        true => "REPLACE INTO name_pauses (queue, name) VALUES (?1, ?2)",
        false => "DELETE FROM name_pauses WHERE queue = ?1 AND name = ?2",
    };
    db.execute(sql, [queue, name])?;
    Ok(())
}

pub fn repark(db: &Connection, queue: &str, name: &str, rows: &[Seq]) -> Result<()> {
    let mut statement = db.prepare_cached(match is_paused(db, queue, name)? {
        true => "UPDATE jobs SET lane = 2 WHERE seq BETWEEN ?1 AND ?2 AND +name = ?3 AND +lane < 2",
        false => "UPDATE jobs SET lane = group_id IS NOT NULL WHERE seq BETWEEN ?1 AND ?2 AND +name = ?3 AND +lane = 2",
    })?;
    for run in rows.chunk_by(|seq, next| seq + 1 == *next) {
        statement.execute(params![run[0], run[run.len() - 1], name])?;
    }
    Ok(())
}
