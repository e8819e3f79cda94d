//! The queues' event logs. There is one writer at a time, so each commit numbers its own events.

use rusqlite::{Connection, OptionalExtension, params};

use crate::Result;
use crate::clock::Ms;
use crate::job::event_log::{BATCHES_PER_PAGE, EventLog, StoredEvents};
use crate::store::event_lines::{NewEvent, batches, by_queue};

/// Returns the queue's log, if it has one, and the number of its newest event.
fn state_of(db: &Connection, queue: &str) -> Result<Option<(EventLog, i64)>> {
    let sql = "SELECT value, (SELECT coalesce(max(last), 0) FROM events WHERE queue = ?1)
               FROM records WHERE kind = 12 AND queue = ?1 AND key = ''";
    let found: Option<(String, i64)> = db.prepare_cached(sql)?.query_row([queue], |row| row.try_into()).optional()?;
    Ok(found.and_then(|(log, newest)| Some((EventLog::parse(&log)?, newest))))
}

pub fn append(db: &Connection, mut events: Vec<NewEvent>, now: Ms) -> Result<()> {
    for (queue, events) in by_queue(&mut events) {
        let Some((log, mut newest)) = state_of(db, queue)? else { continue };
        for (size, lines) in batches(events, log, now) {
            newest += size;
            db.prepare_cached("INSERT INTO events VALUES (?1, ?2, ?3)")?.execute(params![&**queue, newest, lines])?;
        }
        drop_before(db, queue, log.before_oldest(newest))?;
    }
    Ok(())
}

pub fn drop_before(db: &Connection, queue: &str, number: i64) -> Result<()> {
    db.prepare_cached("DELETE FROM events WHERE queue = ?1 AND last < ?2")?.execute(params![queue, number])?;
    Ok(())
}

pub fn replace(db: &Connection, queue: &str, last: i64, old: &str, new: &str) -> Result<bool> {
    let sql = "UPDATE events SET lines = ?4 WHERE queue = ?1 AND last = ?2 AND lines = ?3";
    Ok(db.prepare_cached(sql)?.execute(params![queue, last, old, new])? > 0)
}

pub fn read(db: &Connection, queue: &str, from: i64) -> Result<StoredEvents> {
    let Some((log, newest)) = state_of(db, queue)? else { return Ok(StoredEvents::default()) };
    let sql = "SELECT last, lines FROM events WHERE queue = ?1 AND last >= ?2 ORDER BY last LIMIT ?3";
    let mut statement = db.prepare_cached(sql)?;
    let batches = statement.query_map(params![queue, from, BATCHES_PER_PAGE as i64], |row| row.try_into())?;
    Ok(StoredEvents { log: Some(log), newest, batches: batches.collect::<Result<_, _>>()? })
}
