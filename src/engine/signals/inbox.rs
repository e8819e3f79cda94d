//! How a node handles the signals that it receives from other nodes.

use crate::Error;
use crate::engine::Engine;
use crate::events::{Origin, Signal};
use crate::store::Inbox;

impl Engine {
    pub(in crate::engine) fn greet(&self) {
        if self.options.events.enabled {
            self.hint(Signal::Hello);
        }
        self.repeat_watching();
    }

    pub(in crate::engine) fn repeat_watching(&self) {
        if self.events.stream.has_watchers() {
            self.hint(Signal::Watching);
        }
    }
}

impl Inbox for Engine {
    fn receive(&self, message: &str) {
        let Some((origin, signals)) = Origin::unpack(message) else { return };
        let is_own = origin.node == self.outbox.node;
        if is_own && !origin.deferred {
            return;
        }
        let mut events = Vec::new();
        for signal in signals {
            self.alert_workers(&signal);
            match signal {
                Signal::Wake(queue) | Signal::Due(queue) => {
                    self.log_readers.wake(&queue);
                    self.observers.schedule_read_of_missing();
                }
                Signal::Changed(id) => self.observers.schedule_read(&id),
                Signal::Configured(queue) => {
                    let engine = self.shared();
                    self.run_in_place(async move { engine.reread_settings(&queue).await });
                }
                Signal::Hello => self.repeat_watching(),
                Signal::Watching => self.outbox.note_audience(self.host.clock.uptime()),
                Signal::Ended(queue, totals) => self.metrics.add_foreign_totals(&queue, totals),
                Signal::Event(event) => events.push(event),
                Signal::Encrypted(event) => events.extend(self.decrypt_event(&event)),
                Signal::Interrupt(..) => {}
            }
        }
        match (events.is_empty(), is_own, origin.deferred) {
            (true, ..) => {}
            (_, true, _) => self.events.stream.publish_own(&events),
            // A deferred event is timestamped before its transaction commits, but takes effect only at the commit. So
            // its timestamp cannot show that it came before a watch began.
            (_, _, deferred) => self.events.stream.publish_foreign(&events, !deferred),
        }
        self.catch_up_observers();
    }

    fn resync(&self) {
        for listener in self.listeners.all() {
            listener.interrupt(None);
            listener.due(None);
            listener.wake();
        }
        self.greet();
        let engine = self.shared();
        self.run_in_place(async move { engine.poll_observed().await });
    }

    fn is_expecting(&self) -> bool {
        !self.observers.is_empty() || self.listeners.all().iter().any(|listener| listener.has_leases())
    }

    fn warn(&self, message: String) {
        Engine::warn(self, message);
    }

    fn alarm(&self, error: &Error) {
        let workers = self.listeners.all();
        workers.iter().for_each(|worker| worker.alarm(error));
        if workers.is_empty() {
            (self.host.error)(error.to_string());
        }
    }
}
