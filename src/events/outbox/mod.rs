//! Signals that wait to be sent to the other nodes. Identical hints are sent only once.

mod events;
mod totals;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use parking_lot::Mutex;
use prometheus::IntCounter;
use tokio::sync::Notify;

use self::events::OutgoingEvents;
use self::totals::OutgoingTotals;
use super::{Event, Origin, Signal, Totals};
use crate::clock::Ms;
use crate::job::{Json, Seq, Text};

const MOST_HINTS: usize = 100_000;

pub struct Outbox {
    /// This node's random id, which tells its own signals from those of other nodes.
    pub node: u64,
    /// Held from taking a parcel until the parcel has been sent, so that parcels are sent in order.
    pub sending: tokio::sync::Mutex<()>,
    hints: Mutex<Hints>,
    events: Mutex<OutgoingEvents>,
    totals: Mutex<OutgoingTotals>,
    dropped: IntCounter,
    filled: Notify,
}

#[derive(Default)]
struct Hints {
    /// The pending signals as JSON, in a set so that duplicates merge.
    lines: BTreeSet<String>,
    is_urgent: bool,
    /// For each queue, a new job that a local worker is trying to claim. If the worker gets the job, no other node
    /// needs to be woken.
    offers: BTreeMap<Text, Seq>,
}

pub struct Parcel {
    pub messages: Vec<String>,
    pub events: u64,
}

impl Outbox {
    pub fn new(node: u64, buffer_size: usize, dropped: IntCounter) -> Self {
        let (sending, hints, totals, filled) = Default::default();
        let events = Mutex::new(OutgoingEvents::new(buffer_size));
        Self { node, sending, hints, events, totals, dropped, filled }
    }

    /// Sends events regardless of `Watching` signals. This is for a node that cannot receive signals, and so would
    /// never learn that another node has a watcher.
    pub fn assume_audience(&self) {
        self.events.lock().assume_audience();
    }

    pub fn hint(&self, signal: &Signal, is_urgent: bool) {
        let mut hints = self.hints.lock();
        hints.is_urgent |= is_urgent;
        if hints.lines.len() < MOST_HINTS && hints.lines.insert(Json::string_of(signal)) {
            drop(hints);
            self.filled.notify_one();
        }
    }

    /// Holds back the wake-up for a new job. [`Self::taken`] cancels the wake-up, and [`Self::passed_over`] sends it.
    /// If the queue has an offer pending already, a wake-up is sent for that earlier job.
    pub fn offer(&self, queue: &Text, seq: Seq) {
        if self.hints.lock().offers.insert(queue.clone(), seq).is_some() {
            self.hint(&Signal::Wake(queue.clone()), false);
        }
    }

    pub fn taken(&self, queue: &Text, seq: Seq) {
        let offers = &mut self.hints.lock().offers;
        if offers.get(queue) == Some(&seq) {
            offers.remove(queue);
        }
    }

    pub fn passed_over(&self, queue: &Text, is_urgent: bool) {
        if self.hints.lock().offers.remove(queue).is_some() {
            self.hint(&Signal::Wake(queue.clone()), is_urgent);
        }
    }

    pub fn add_totals(&self, queue: &Text, ended: Totals) {
        if self.totals.lock().add(queue, ended) {
            self.filled.notify_one();
        }
    }

    pub fn add_events(&self, events: &[Arc<Event>], uptime: Ms) {
        let lost = self.events.lock().add(events, uptime);
        if let Some(lost) = lost {
            self.dropped.inc_by(lost);
            self.filled.notify_one();
        }
    }

    pub fn note_audience(&self, uptime: Ms) {
        self.events.lock().note_audience(uptime);
        self.filled.notify_one();
    }

    pub async fn filled(&self) {
        self.filled.notified().await;
    }

    pub fn is_urgent(&self) -> bool {
        self.hints.lock().is_urgent
    }

    /// The uptime at which the pending totals should be sent, if there are any.
    pub fn totals_due(&self) -> Option<Ms> {
        self.totals.lock().due()
    }

    /// Takes the signals that should be sent now. The last parcel before the node closes holds nothing back, since
    /// there is no time left to wait for a claim or to learn of a watcher.
    pub fn take(&self, uptime: Ms, is_last: bool, encrypt: impl Fn(Signal) -> Signal) -> Parcel {
        let mut hints = self.hints.lock();
        let offers = if is_last { std::mem::take(&mut hints.offers) } else { BTreeMap::new() };
        let lines = std::mem::take(&mut hints.lines);
        hints.is_urgent = false;
        drop(hints);
        let (totals, events) = (self.totals.lock().take(uptime, is_last), self.events.lock().take(uptime, is_last));
        let count = events.len() as u64;
        let others = offers.into_keys().map(Signal::Wake).chain(totals).chain(events.into_iter().map(encrypt));
        let lines = lines.into_iter().chain(others.map(|signal| Json::string_of(&signal)));
        let (messages, too_long) = Origin { node: self.node, deferred: false }.pack(lines);
        self.dropped.inc_by(too_long);
        Parcel { messages, events: count - too_long }
    }

    pub fn note_lost(&self, events: u64) {
        self.dropped.inc_by(events);
    }
}
