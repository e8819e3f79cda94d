//! After a commit: tells everyone whom a transition concerns, here and in other processes.

use std::sync::Arc;

use super::Engine;
use crate::clock::Ms;
use crate::events::{Event, Origin, Signal, Totals};
use crate::job::{Change, Presence, Seq, State, Text, Transition};
use crate::store::Inbox;

/// A worker, as the engine sees it. Its methods are called with no lock held.
pub trait Listener: Send + Sync {
    /// There may be a job to claim.
    fn wake(&self);

    /// A job is being inserted, and a plain claim that is made at once can share the commit.
    fn anticipate(&self);

    /// A job has stopped being active, which may leave room under a limit.
    fn vacate(&self);

    /// Something falls due at this time, or at one that is not known.
    fn due(&self, at: Option<Ms>);

    /// Someone else has changed this active job, or with `None` perhaps any.
    fn interrupt(&self, seq: Option<Seq>);

    fn has_leases(&self) -> bool;

    fn holds(&self, seq: Seq) -> bool;

    /// Whether it is at the store now, or about to be.
    fn is_in_round(&self) -> bool;
}

#[derive(Clone, Copy, PartialEq)]
pub enum Author {
    /// The worker that has the jobs' leases.
    Holder,
    Other,
}

impl Engine {
    pub fn listen(&self, queue: &Text, listener: Arc<dyn Listener>) {
        let mut listeners = self.listeners.write();
        let others = listeners.entry(queue.clone()).or_default();
        *others = others.iter().cloned().chain([listener]).collect();
    }

    pub fn unlisten(&self, queue: &Text, listener: &Arc<dyn Listener>) {
        let mut listeners = self.listeners.write();
        let all = listeners.remove(queue).unwrap_or_default();
        let others: Arc<[_]> = all.iter().filter(|other| !Arc::ptr_eq(other, listener)).cloned().collect();
        if !others.is_empty() {
            listeners.insert(queue.clone(), others);
        }
    }

    pub fn announce(&self, transitions: &[Transition], author: Author) {
        if transitions.is_empty() {
            return;
        }
        let now = self.store.now();
        let events = self.events_of(transitions, now);
        if !events.is_empty() {
            self.stream.publish_own(&events);
            if self.is_shared() {
                self.outbox.add_events(&events, self.host.clock.uptime());
            }
        }
        if self.observers.show_transitions(transitions.iter().filter(|transition| transition.change != Change::Quiet)) {
            self.catch_up_observers();
        }
        for of_queue in transitions.chunk_by(|a, b| a.job.queue == b.job.queue) {
            self.alert(&of_queue[0].job.queue, of_queue, author, now);
        }
    }

    pub(super) fn events_of(&self, transitions: &[Transition], now: Ms) -> Vec<Arc<Event>> {
        let wanted = if self.options.events.enabled { transitions } else { &[] };
        wanted.iter().filter_map(|transition| Event::of(transition, now).map(Arc::new)).collect()
    }

    fn alert(&self, queue: &Text, transitions: &[Transition], author: Author, now: Ms) {
        let ended = self.metrics.record(queue, transitions, now);
        if self.is_shared() && ended != Totals::default() {
            self.outbox.add_totals(queue, ended);
        }
        let (mut has_waiting, mut has_vacated, mut due_at) = (false, false, None::<Ms>);
        for transition in transitions {
            let job = &transition.job;
            // Even an unchanged waiting job counts: a claim may have passed over it while it was locked.
            has_waiting |= job.state == State::Waiting;
            due_at = due_at.into_iter().chain(job.due_at()).min();
            if job.presence == Presence::Lapsing {
                self.start_purging();
            }
            if transition.change == Change::Quiet {
                continue;
            }
            if job.details().watched {
                self.hint(Signal::Changed(job.id.clone()));
            }
            if transition.was(|job| job.state == State::Active) {
                has_vacated |= job.state != State::Active;
                if author == Author::Other && transition.change != Change::Progress {
                    self.tell(Signal::Interrupt(queue.clone(), job.seq));
                }
            }
        }
        if let ([only], true) = (transitions, self.is_shared())
            && only.job.state == State::Active
        {
            self.outbox.taken(queue, only.job.seq);
        }
        if let Some(at) = due_at {
            self.tell_due(queue, at, now);
        }
        if has_waiting {
            self.wake_workers(queue);
            if self.is_shared() {
                self.wake_others(queue, transitions);
            }
        } else if has_vacated {
            self.each_listener(queue, |listener| listener.vacate());
        }
    }

    /// A worker here that has gone for the jobs should not have to share the store with the signal.
    fn wake_others(&self, queue: &Text, transitions: &[Transition]) {
        match transitions {
            // An id that a user gave may have observers elsewhere, who wait for the job to exist.
            [only] if only.job.opts.job_id.is_none() => {
                self.outbox.offer(queue, only.job.seq);
                // Asked after the offer, so that a round cannot end in between and miss it.
                if !self.has_worker_in_round(queue) {
                    self.outbox.passed_over(queue, true);
                }
            }
            _ => self.outbox.hint(&Signal::Wake(queue.clone()), !self.has_worker_in_round(queue)),
        }
    }

    /// A worker has been to the store, so any new job that it did not take is for other nodes.
    pub fn note_round_over(&self, queue: &Text) {
        if self.is_shared() {
            self.outbox.passed_over(queue, false);
        }
    }

    pub(super) fn tell_due(&self, queue: &Text, at: Ms, now: Ms) {
        self.each_listener(queue, |listener| listener.due(Some(at)));
        // What is further off, the others will find by polling, in time.
        if at < now + 2 * self.poll_interval() {
            self.hint(Signal::Due(queue.clone()));
        }
    }

    /// Acts on a signal here, and sends it to the other nodes.
    pub(super) fn tell(&self, signal: Signal) {
        self.alert_workers(&signal);
        self.hint(signal);
    }

    fn alert_workers(&self, signal: &Signal) {
        match signal {
            Signal::Wake(queue) => self.wake_workers(queue),
            Signal::Due(queue) => self.each_listener(queue, |listener| listener.due(None)),
            Signal::Interrupt(queue, seq) => self.each_listener(queue, |listener| listener.interrupt(Some(*seq))),
            _ => {}
        }
    }

    pub(super) fn wake_workers(&self, queue: &str) {
        self.each_listener(queue, |listener| listener.wake());
    }

    pub(super) fn has_worker_in_round(&self, queue: &str) -> bool {
        self.any_listener(queue, |listener| listener.is_in_round())
    }

    pub(super) fn any_listener(&self, queue: &str, is_so: impl Fn(&dyn Listener) -> bool) -> bool {
        let listeners = self.listeners.read().get(queue).cloned();
        listeners.is_some_and(|listeners| listeners.iter().any(|listener| is_so(&**listener)))
    }

    pub(super) fn each_listener(&self, queue: &str, visit: impl Fn(&dyn Listener)) {
        let listeners = self.listeners.read().get(queue).cloned();
        listeners.iter().flat_map(|listeners| listeners.iter()).for_each(|listener| visit(&**listener));
    }

    fn all_listeners(&self) -> Vec<Arc<dyn Listener>> {
        self.listeners.read().values().flat_map(|listeners| listeners.iter().cloned()).collect()
    }

    pub(super) fn greet(&self) {
        if self.options.events.enabled {
            self.hint(Signal::Hello);
        }
        self.repeat_watching();
    }

    pub(super) fn repeat_watching(&self) {
        if self.stream.has_watchers() {
            self.hint(Signal::Watching);
        }
    }
}

impl Inbox for Engine {
    fn receive(&self, message: &str) {
        let Some((origin, signals)) = Origin::unpack(message) else { return };
        let is_own = origin.node == self.id;
        if is_own && !origin.deferred {
            return;
        }
        let mut events = Vec::new();
        for signal in signals {
            self.alert_workers(&signal);
            match signal {
                Signal::Wake(_) | Signal::Due(_) => self.observers.suspect_missing(),
                Signal::Changed(id) => self.observers.suspect(&id),
                Signal::Hello => self.repeat_watching(),
                Signal::Watching => self.outbox.note_audience(self.host.clock.uptime()),
                Signal::Ended(queue, totals) => self.metrics.add_foreign_totals(&queue, totals),
                Signal::Event(event) => events.push(event),
                Signal::Interrupt(..) => {}
            }
        }
        match (events.is_empty(), is_own, origin.deferred) {
            (true, ..) => {}
            (_, true, _) => self.stream.publish_own(&events),
            // A deferred event is stamped before its commit, which is when it really occurs.
            (_, _, deferred) => self.stream.publish_foreign(&events, !deferred),
        }
        self.catch_up_observers();
    }

    fn resync(&self) {
        for listener in self.all_listeners() {
            listener.interrupt(None);
            listener.due(None);
            listener.wake();
        }
        self.greet();
        let engine = self.shared();
        self.run_in_place(Box::pin(async move { engine.poll_observed().await }));
    }

    fn is_expecting(&self) -> bool {
        !self.observers.is_empty() || self.all_listeners().iter().any(|listener| listener.has_leases())
    }

    fn warn(&self, message: String) {
        Engine::warn(self, message);
    }
}
