//! The lines that inserts, writes and claims append to a queue's event log. A line is made only if there is such a log.

use std::sync::Arc;

use super::Write;
use crate::clock::Ms;
use crate::job::event_log::BATCH;
use crate::job::{Event, EventType, Job, Text, Transition};

#[derive(Clone, Debug)]
pub struct WrittenEvent {
    /// The event's place among those of its transaction, so that a child's end is logged before its parent's wake-up.
    order: usize,
    event_type: EventType,
    job: Arc<Job>,
}

impl WrittenEvent {
    pub fn of(transition: &Transition, order: usize) -> Option<Self> {
        Some(Self { order, event_type: transition.event_type()?, job: transition.job.clone() })
    }
}

/// An event that is yet to be made into a line.
#[derive(Clone, Copy)]
pub struct NewEvent<'a> {
    event_type: EventType,
    pub job: &'a Job,
}

impl<'a> NewEvent<'a> {
    pub fn of_insert(job: &'a Job) -> Option<Self> {
        Some(Self { event_type: EventType::of_added(job)?, job })
    }

    /// A reserved job has its event only when it starts.
    pub fn of_claim(job: &'a Job) -> Option<Self> {
        job.is_running().then_some(Self { event_type: EventType::Leased, job })
    }

    pub fn of_writes(writes: impl IntoIterator<Item = &'a Write>) -> Vec<Self> {
        let mut events = Vec::from_iter(writes.into_iter().flat_map(|write| &write.events));
        events.sort_by_key(|event| event.order);
        events.into_iter().map(|event| Self { event_type: event.event_type, job: &event.job }).collect()
    }

    pub fn line(self, now: Ms) -> String {
        lines_of(&[self], now)
    }
}

fn lines_of(events: &[NewEvent], now: Ms) -> String {
    let mut lines = String::with_capacity(events.len() * 96);
    for event in events {
        Event::write_line(&mut lines, event.event_type, event.job, now);
        lines.push('\n');
    }
    lines.pop();
    lines
}

/// Splits events by queue, keeping the order within each queue.
pub fn by_queue<'a, 'j>(events: &'a mut [NewEvent<'j>]) -> impl Iterator<Item = (&'j Text, &'a [NewEvent<'j>])> {
    events.sort_by_key(|event| &event.job.queue);
    events.chunk_by(|a, b| a.job.queue == b.job.queue).map(|of_queue| (&of_queue[0].job.queue, of_queue))
}

/// The batches for one queue's events: how many events each has, and its lines.
pub fn batches(events: &[NewEvent], now: Ms) -> impl Iterator<Item = (i64, String)> {
    events.chunks(BATCH).map(move |batch| (batch.len() as i64, lines_of(batch, now)))
}
