//! The rules of a queue's event log: which events it has, and where a cursor points. A store numbers the events from 1,
//! with no gaps, and keeps their lines in batches.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Entry, Event, Text};
use crate::{Error, Result};

/// The most events in one stored batch. The number is also in the SQL of `log_events`.
pub const BATCH: usize = 100;
pub const BATCHES_PER_PAGE: usize = 40;

/// The value of the record that turns a queue's log on. The field names are stored.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct EventLog {
    /// A log that is turned off and on again has another id, so that the old log's cursors are refused.
    pub id: u32,
    pub count: i64,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub details: bool,
}

impl EventLog {
    pub fn parse(stored: &str) -> Option<Self> {
        serde_json::from_str(stored).ok()
    }

    /// The number of the event before the oldest that can be read. A store keeps that event too, so that a cursor which
    /// points at it can be checked.
    pub fn before_oldest(self, newest: i64) -> i64 {
        (newest - self.count).max(0)
    }
}

/// What a store holds of a log.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct StoredEvents {
    /// `None` if the queue has no log.
    pub log: Option<EventLog>,
    /// The number of the newest event, or 0.
    pub newest: i64,
    /// The batches that were asked for, in order. Each is the number of its last event, and its lines.
    pub batches: Vec<(i64, String)>,
}

impl StoredEvents {
    fn lines(&self) -> impl Iterator<Item = (i64, &str)> {
        self.batches
            .iter()
            .flat_map(|(last, lines)| (last - lines.matches('\n').count() as i64..).zip(lines.split('\n')))
    }

    /// The cursor before the oldest event, given that the batches were read from no later than that. After `count` has
    /// been raised, the log has fewer events than it may keep.
    pub fn before_oldest(&self) -> Option<LogCursor> {
        let dropped = self.lines().next().map_or(0, |(first, _)| first - 1);
        self.log.map(|log| LogCursor::after(log, log.before_oldest(self.newest).max(dropped)))
    }
}

/// A reader's place: just after the event with this number.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LogCursor {
    log: u32,
    pub number: i64,
    /// A hash of the event. A store that loses its last writes gives their numbers to other events, which a reader must
    /// not skip unawares.
    check: Option<u32>,
}

fn check_of(line: &str) -> u32 {
    // A cursor goes to callers who may not see content, and a hash of content would let them test a guess.
    let line = Event::without_content(line);
    Entry::number_for(line) as u32
}

fn gone(cause: &str) -> Error {
    Error::Gone(format!("The cursor is gone: {cause}. To go on with the events that are left, read after 'oldest'"))
}

impl fmt::Display for LogCursor {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{:08x}-{}", self.log, self.number)?;
        self.check.map_or(Ok(()), |check| write!(out, "-{check:08x}"))
    }
}

impl LogCursor {
    pub fn parse(text: &str) -> Result<Self> {
        let hex = |digits: &str| u32::from_str_radix(digits, 16).ok().filter(|_| digits.len() == 8);
        let read = || {
            let mut parts = text.splitn(3, '-');
            let (log, number) = (hex(parts.next()?)?, parts.next()?.parse().ok().filter(|it| *it < 1 << 53)?);
            let check = if let Some(digits) = parts.next() { Some(hex(digits)?) } else { None };
            Some(Self { log, number, check })
        };
        read().ok_or_else(|| Error::Range("Invalid cursor: pass the cursor of an event, or 'oldest'".into()))
    }

    pub fn after(log: EventLog, number: i64) -> Self {
        Self { log: log.id, number, check: None }
    }

    /// Whether a log in this state would give the cursor's reader nothing: no event, and no error.
    pub fn is_at_end_of(self, log: Option<EventLog>, newest: i64) -> bool {
        log.is_some_and(|log| log.id == self.log) && self.number == newest
    }

    /// Returns the events after this cursor, each with its own cursor.
    pub fn read(self, queue: &Text, stored: &StoredEvents) -> Result<Vec<(Self, Event)>> {
        const LOST: &str = "the store has lost its last writes, and this event with them";
        let log = stored.log.filter(|log| log.id == self.log);
        let log = log.ok_or_else(|| gone("it is of another queue, or the event log has been turned off since"))?;
        if self.number > stored.newest {
            return Err(gone(LOST));
        }
        let mut lines = stored.lines().skip_while(|(number, _)| *number < self.number).peekable();
        let own = lines.next_if(|(number, _)| *number == self.number);
        if own.zip(self.check).is_some_and(|((_, line), check)| check_of(line) != check) {
            return Err(gone(LOST));
        }
        let is_missing = self.number < stored.newest && lines.peek().is_none_or(|(next, _)| *next != self.number + 1);
        if is_missing || self.number < log.before_oldest(stored.newest) {
            return Err(gone(&format!("the log keeps {} events, and more have followed it", log.count)));
        }
        let event = |(number, line)| {
            let damaged = || Error::Store(format!("Event {number} in the log of queue {queue:?} is damaged"));
            Ok((
                Self { number, check: Some(check_of(line)), ..self },
                Event::from_line(queue, line).ok_or_else(damaged)?,
            ))
        };
        lines.map(event).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LOG: EventLog = EventLog { id: 7, count: 10, details: false };

    fn log_of(ids: &[&str]) -> StoredEvents {
        let lines = Vec::from_iter(ids.iter().map(|id| format!("enqueued\twaiting\t1\t0\t{id}\tjob")));
        let newest = ids.len() as i64;
        StoredEvents { log: Some(LOG), newest, batches: vec![(newest, lines.join("\n"))] }
    }

    #[test]
    fn a_cursor_is_gone_once_the_store_has_given_its_number_to_another_event() {
        let queue = Text::from("queue");
        let (cursor, _) = LogCursor::after(LOG, 1).read(&queue, &log_of(&["a", "b"])).unwrap().remove(0);
        let cursor = LogCursor::parse(&cursor.to_string()).unwrap();

        assert_eq!(cursor.read(&queue, &log_of(&["a", "b", "c"])).unwrap()[0].1.id, "c");
        assert_eq!(cursor.read(&queue, &log_of(&["a"])).unwrap_err().code(), "gone");
        assert_eq!(cursor.read(&queue, &log_of(&["a", "x", "y"])).unwrap_err().code(), "gone");
    }
}
