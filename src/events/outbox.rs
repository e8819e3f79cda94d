//! Signals waiting to be sent. Equal hints merge, and events go only while another node is watching.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use parking_lot::Mutex;
use prometheus::IntCounter;
use tokio::sync::Notify;

use super::{Event, Origin, Signal, Totals};
use crate::clock::Ms;
use crate::job::{Json, Seq, Text};

/// How long a `Watching` signal keeps events flowing. Watchers repeat it well within that.
const AUDIENCE_LIFETIME: Ms = 10_000;
/// Without an audience, events are held this long, for a watcher whose signal is still on its way.
const HOLD: Ms = 2_000;
const TOTALS_EVERY: Ms = 500;
const LEAST_EVENT_CAPACITY: usize = 16_384;
const MOST_HINTS: usize = 100_000;

pub struct Outbox {
    waiting: Mutex<Waiting>,
    event_capacity: usize,
    /// A node that cannot hear signals would never learn of an audience.
    assumes_audience: bool,
    dropped: IntCounter,
    filled: Notify,
}

#[derive(Default)]
struct Waiting {
    /// As JSON.
    hints: BTreeSet<String>,
    is_urgent: bool,
    /// By queue, a new job that a worker here has gone for. If it gets it, nobody else need be woken.
    offers: BTreeMap<Text, Seq>,
    totals: BTreeMap<Text, Totals>,
    totals_due: Ms,
    /// Each with the uptime of its arrival.
    events: VecDeque<(Ms, Arc<Event>)>,
    audience_until: Ms,
}

pub struct Parcel {
    pub messages: Vec<String>,
    pub events: u64,
}

impl Outbox {
    pub fn new(buffer_size: usize, assumes_audience: bool, dropped: IntCounter) -> Self {
        let event_capacity = buffer_size.max(LEAST_EVENT_CAPACITY);
        Self { waiting: Mutex::default(), event_capacity, assumes_audience, dropped, filled: Notify::new() }
    }

    pub fn hint(&self, signal: &Signal, is_urgent: bool) {
        let mut waiting = self.waiting.lock();
        waiting.is_urgent |= is_urgent;
        if waiting.hints.len() < MOST_HINTS && waiting.hints.insert(Json::string_of(signal)) {
            drop(waiting);
            self.filled.notify_one();
        }
    }

    /// Holds back the wake-up for a job, until it is [`Self::taken`] or else [`Self::passed_over`].
    pub fn offer(&self, queue: &Text, seq: Seq) {
        if self.waiting.lock().offers.insert(queue.clone(), seq).is_some() {
            self.hint(&Signal::Wake(queue.clone()), false);
        }
    }

    pub fn taken(&self, queue: &Text, seq: Seq) {
        let offers = &mut self.waiting.lock().offers;
        if offers.get(queue) == Some(&seq) {
            offers.remove(queue);
        }
    }

    pub fn passed_over(&self, queue: &Text, is_urgent: bool) {
        if self.waiting.lock().offers.remove(queue).is_some() {
            self.hint(&Signal::Wake(queue.clone()), is_urgent);
        }
    }

    pub fn add_totals(&self, queue: &Text, ended: Totals) {
        let mut waiting = self.waiting.lock();
        let is_first = waiting.totals.is_empty();
        let totals = waiting.totals.entry(queue.clone()).or_default();
        *totals = Totals { completed: totals.completed + ended.completed, failed: totals.failed + ended.failed };
        drop(waiting);
        if is_first {
            self.filled.notify_one();
        }
    }

    pub fn add_events(&self, events: &[Arc<Event>], uptime: Ms) {
        let mut waiting = self.waiting.lock();
        waiting.events.extend(events.iter().map(|event| (uptime, event.clone())));
        let excess = waiting.events.len().saturating_sub(self.event_capacity);
        waiting.events.drain(..excess);
        if self.has_audience(&waiting, uptime) {
            drop(waiting);
            self.dropped.inc_by(excess as u64);
            self.filled.notify_one();
        } else {
            waiting.forget_unheard(uptime);
        }
    }

    pub fn note_audience(&self, uptime: Ms) {
        let mut waiting = self.waiting.lock();
        if !self.has_audience(&waiting, uptime) {
            waiting.forget_unheard(uptime);
        }
        waiting.audience_until = uptime + AUDIENCE_LIFETIME;
        drop(waiting);
        self.filled.notify_one();
    }

    pub async fn filled(&self) {
        self.filled.notified().await;
    }

    pub fn is_urgent(&self) -> bool {
        self.waiting.lock().is_urgent
    }

    /// The uptime at which the totals now held back should go.
    pub fn totals_due(&self) -> Option<Ms> {
        let waiting = self.waiting.lock();
        (!waiting.totals.is_empty()).then_some(waiting.totals_due)
    }

    /// What should be sent now. The last parcel holds nothing back, since there is no time left to hear of an audience.
    pub fn take(&self, node: u64, uptime: Ms, is_last: bool) -> Parcel {
        let mut waiting = self.waiting.lock();
        let mut hints = std::mem::take(&mut waiting.hints);
        if is_last {
            hints.extend(
                std::mem::take(&mut waiting.offers).into_keys().map(|queue| Json::string_of(&Signal::Wake(queue))),
            );
        }
        waiting.is_urgent = false;
        let (mut totals, mut events) = Default::default();
        if (is_last || uptime >= waiting.totals_due) && !waiting.totals.is_empty() {
            totals = std::mem::take(&mut waiting.totals);
            waiting.totals_due = uptime + TOTALS_EVERY;
        }
        if is_last || self.has_audience(&waiting, uptime) {
            events = std::mem::take(&mut waiting.events);
        }
        drop(waiting);
        let count = events.len() as u64;
        let totals = totals.into_iter().map(|(queue, ended)| Signal::Ended(queue, ended));
        let others = totals.chain(events.into_iter().map(|(_, event)| Signal::Event(event)));
        let lines = hints.into_iter().chain(others.map(|signal| Json::string_of(&signal)));
        let (messages, too_long) = Origin { node, deferred: false }.pack(lines);
        self.dropped.inc_by(too_long);
        Parcel { messages, events: count - too_long }
    }

    pub fn note_lost(&self, events: u64) {
        self.dropped.inc_by(events);
    }

    fn has_audience(&self, waiting: &Waiting, uptime: Ms) -> bool {
        self.assumes_audience || uptime < waiting.audience_until
    }
}

impl Waiting {
    fn forget_unheard(&mut self, uptime: Ms) {
        let old = self.events.partition_point(|(arrived, _)| arrived + HOLD < uptime);
        self.events.drain(..old);
    }
}
