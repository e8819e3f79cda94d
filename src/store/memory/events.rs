//! The event logs of the memory store's queues.

use std::collections::VecDeque;

use hashbrown::HashMap;

use crate::clock::Ms;
use crate::job::Text;
use crate::job::event_log::{BATCHES_PER_PAGE, EventLog, StoredEvents};
use crate::store::Record;
use crate::store::event_lines::{NewEvent, batches, by_queue};

#[derive(Default)]
pub struct EventLogs(HashMap<Text, Log>);

struct Log {
    log: EventLog,
    newest: i64,
    batches: VecDeque<(i64, String)>,
}

impl EventLogs {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn follow(&mut self, Record { queue, value, .. }: &Record) {
        match value.as_ref().and_then(|value| EventLog::parse(value.as_str())) {
            Some(log) => {
                self.0.entry(queue.clone()).or_insert(Log { log, newest: 0, batches: VecDeque::new() }).log = log
            }
            None => drop(self.0.remove(queue)),
        }
    }

    pub fn append(&mut self, mut events: Vec<NewEvent>, now: Ms) {
        for (queue, events) in by_queue(&mut events) {
            let Some(Log { log, newest, batches: stored }) = self.0.get_mut(queue) else { continue };
            for (size, lines) in batches(events, *log, now) {
                *newest += size;
                stored.push_back((*newest, lines));
            }
            while stored.pop_front_if(|(last, _)| *last < log.before_oldest(*newest)).is_some() {}
        }
    }

    pub fn replace(&mut self, queue: &str, last: i64, old: &str, new: String) -> bool {
        let Some(Log { batches, .. }) = self.0.get_mut(queue) else { return false };
        let batch = batches.binary_search_by_key(&last, |batch| batch.0).ok().filter(|nth| batches[*nth].1 == old);
        batch.map(|nth| batches[nth].1 = new).is_some()
    }

    pub fn read(&self, queue: &str, from: i64) -> StoredEvents {
        let Some(Log { log, newest, batches }) = self.0.get(queue) else { return StoredEvents::default() };
        let page = batches.range(batches.partition_point(|(last, _)| *last < from)..).take(BATCHES_PER_PAGE);
        StoredEvents { log: Some(*log), newest: *newest, batches: page.cloned().collect() }
    }
}
