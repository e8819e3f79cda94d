//! The lines that inserts, writes and claims append to a queue's event log. A line is made only if there is such a log.

use std::sync::Arc;

use super::Write;
use super::encryption::{Keys, encrypt_line};
use crate::clock::Ms;
use crate::job::event_log::{BATCH, EventLog};
use crate::job::{Job, Occurrence, PublishedLine, Seq, Text, Transition};

#[derive(Clone, Debug)]
pub struct WrittenEvent {
    /// The event's place among those of its transaction, so that a child's end is logged before its parent's wake-up.
    order: usize,
    occurrence: Occurrence,
    job: Arc<Job>,
    /// The job is in clear, and its line is encrypted only when it is made, since most queues have no log.
    pub(super) keys: Option<Arc<Keys>>,
}

impl WrittenEvent {
    pub fn of(transition: &Transition, order: usize) -> Option<Self> {
        Some(Self { order, occurrence: Occurrence::of(transition)?, job: transition.job.clone(), keys: None })
    }
}

/// An event that is yet to be made into a line.
#[derive(Clone, Copy)]
pub enum NewEvent<'a> {
    OfJob(Occurrence, &'a Job, Option<&'a Keys>),
    Published(&'a PublishedLine),
}

impl<'a> NewEvent<'a> {
    pub fn of_insert(job: &'a Job) -> Option<Self> {
        Some(Self::OfJob(Occurrence::of_add(job)?, job, None))
    }

    /// A reserved job has its event only when it starts.
    pub fn of_claim(job: &'a Job) -> Option<Self> {
        job.is_running().then_some(Self::OfJob(Occurrence::CLAIM, job, None))
    }

    pub fn of_writes(writes: impl IntoIterator<Item = &'a Write>) -> Vec<Self> {
        let mut events = Vec::from_iter(writes.into_iter().flat_map(|write| &write.events));
        events.sort_by_key(|event| event.order);
        events.into_iter().map(|event| Self::OfJob(event.occurrence, &event.job, event.keys.as_deref())).collect()
    }

    pub fn queue(self) -> &'a Text {
        match self {
            Self::OfJob(_, job, _) => &job.queue,
            Self::Published(event) => &event.queue,
        }
    }

    pub fn seq(self) -> Option<Seq> {
        if let Self::OfJob(_, job, _) = self { Some(job.seq) } else { None }
    }

    /// The line with its details, for a store that drops them itself if the log has none.
    pub fn line(self, now: Ms) -> String {
        lines_of(&[self], now, true)
    }
}

fn lines_of(events: &[NewEvent], now: Ms, has_details: bool) -> String {
    let (mut lines, mut cipher) = (String::with_capacity(events.len() * 96), None);
    for event in events {
        match event {
            NewEvent::OfJob(occurrence, job, None) => occurrence.write_line(&mut lines, job, now, has_details),
            NewEvent::OfJob(occurrence, job, Some(keys)) => {
                let mut clear = String::new();
                occurrence.write_line(&mut clear, job, now, has_details);
                lines.push_str(&encrypt_line(cipher.get_or_insert_with(|| keys.cipher()), &job.queue, &clear));
            }
            NewEvent::Published(event) => lines.push_str(&event.line),
        }
        lines.push('\n');
    }
    lines.pop();
    lines
}

/// Splits events by queue, keeping the order within each queue.
pub fn by_queue<'a, 'j>(events: &'a mut [NewEvent<'j>]) -> impl Iterator<Item = (&'j Text, &'a [NewEvent<'j>])> {
    events.sort_by_key(|event| event.queue());
    events.chunk_by(|a, b| a.queue() == b.queue()).map(|of_queue| (of_queue[0].queue(), of_queue))
}

/// The batches for one queue's events: how many events each has, and its lines.
pub fn batches(events: &[NewEvent], log: EventLog, now: Ms) -> impl Iterator<Item = (i64, String)> {
    let is_wanted =
        move |event: &NewEvent| log.details || !matches!(event, NewEvent::OfJob(it, ..) if it.needs_details());
    events.chunks(BATCH).filter_map(move |batch| {
        let wanted = Vec::from_iter(batch.iter().copied().filter(is_wanted));
        (!wanted.is_empty()).then(|| (wanted.len() as i64, lines_of(&wanted, now, log.details)))
    })
}
