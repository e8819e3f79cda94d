//! After a commit, passes its transitions on to workers, observers, event streams and metrics, on this node and on
//! others.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::clock::Ms;
use crate::engine::Engine;
use crate::events::{Event, Signal, Totals};
use crate::job::{Change, Job, Presence, State, Text, Transition};

#[derive(Clone, Copy, PartialEq)]
pub enum Author {
    /// The worker that holds the jobs' leases.
    Holder,
    Other,
}

impl Engine {
    pub fn announce(&self, transitions: &[Transition], author: Author) {
        if transitions.is_empty() {
            return;
        }
        let events = self.events_of(transitions);
        if !events.is_empty() {
            self.events.stream.publish_own(&events);
            if self.is_shared() {
                self.outbox.add_events(&events, self.host.clock.uptime());
            }
        }
        self.journals.remember(transitions.iter().map(|transition| &transition.job));
        if self.observers.show_transitions(transitions.iter().filter(|transition| transition.change != Change::Quiet)) {
            self.catch_up_observers();
        }
        for of_queue in transitions.chunk_by(|a, b| a.job.queue == b.job.queue) {
            self.alert(&of_queue[0].job.queue, of_queue, author);
        }
        if transitions.iter().any(|transition| transition.job.has_backlog()) {
            // Only a job's last version counts, since the transaction itself may have done the rest.
            let last = BTreeMap::from_iter(transitions.iter().map(|transition| (transition.job.seq, &transition.job)));
            self.work_off_backlog(last.into_values().filter(|job| job.has_backlog()).map(|job| job.seq));
        }
    }

    pub(in crate::engine) fn events_of(&self, transitions: &[Transition]) -> Vec<Arc<Event>> {
        if !self.options.events.enabled {
            return Vec::new();
        }
        let now = self.store.now();
        transitions.iter().filter_map(|transition| Event::of(transition, now).map(Arc::new)).collect()
    }

    fn alert(&self, queue: &Text, transitions: &[Transition], author: Author) {
        // Reading the clock is a large part of this function's cost for a plain job, so the time is taken from the
        // transition when it has one.
        let now = transitions.last().and_then(Transition::time).unwrap_or_else(|| self.store.now());
        let ended = self.metrics.record(queue, transitions, now);
        self.history.count(queue, transitions, now);
        self.log_readers.wake(queue);
        if self.is_shared() && ended != Totals::default() {
            self.outbox.add_totals(queue, ended);
        }
        let (mut has_waiting, mut has_vacated, mut due_at) = (false, false, None::<Ms>);
        for transition in transitions {
            let job = &transition.job;
            // Even an unchanged waiting job wakes the workers, because a claim may have skipped it while its row was
            // locked.
            has_waiting |= job.state == State::Waiting;
            due_at = due_at.into_iter().chain(job.due_at()).min();
            if job.presence == Presence::Tombstone {
                self.start_purging();
            }
            if transition.change == Change::Quiet {
                // The worker that prefetched this job must not start it with the old data.
                if job.is_reserved() && transition.was(|before| !before.data.is_same(&job.data)) {
                    self.tell(Signal::Interrupt(queue.clone(), job.seq));
                }
                continue;
            }
            // Any grouped job that finishes may free its group, even if it was not active: the head of an ordered group
            // can finish while it is delayed.
            has_vacated |= job.state.is_finished() && job.group().is_some();
            if job.details().watched {
                self.hint(Signal::Changed(job.id.clone()));
            }
            if transition.was(|job| job.state == State::Active) {
                has_vacated |= job.state != State::Active;
                let is_news = author == Author::Other && transition.change != Change::Progress;
                if is_news || transition.change == Change::Delivery {
                    self.tell(Signal::Interrupt(queue.clone(), job.seq));
                }
            }
        }
        if let [only] = transitions
            && only.job.state == State::Active
        {
            self.note_taken(&only.job);
        }
        if let Some(at) = due_at {
            self.tell_due(queue, at);
        }
        if has_waiting {
            self.listeners.each(queue, |listener| listener.wake());
            if self.is_shared() {
                self.wake_others(queue, transitions);
            }
        } else if has_vacated {
            self.listeners.each(queue, |listener| listener.vacate());
        }
    }

    /// Wakes the workers on other nodes. If a local worker is already in a round, the signal is held back or sent
    /// without urgency, so that it does not compete with that worker's claim for the store.
    fn wake_others(&self, queue: &Text, transitions: &[Transition]) {
        match transitions {
            // The wake-up is never withheld for a job with a custom `jobId`, because observers on other nodes may be
            // waiting for that id to exist.
            [only] if only.job.opts.job_id.is_none() => {
                self.outbox.offer(queue, only.job.seq);
                // Checked after the offer is made. In the other order, a round could end in between, and the held-back
                // wake-up would not be sent.
                if !self.listeners.any(queue, |worker| worker.is_in_round()) {
                    self.outbox.passed_over(queue, true);
                }
            }
            _ => self
                .outbox
                .hint(&Signal::Wake(queue.clone()), !self.listeners.any(queue, |worker| worker.is_in_round())),
        }
    }

    /// Cancels the held-back wake-up for a job that a local worker has claimed, since other nodes no longer need it.
    pub fn note_taken(&self, job: &Job) {
        if self.is_shared() {
            self.outbox.taken(&job.queue, job.seq);
        }
    }

    /// Called when a worker's round has ended. If the round did not claim the new job, the held-back wake-up is now
    /// sent to the other nodes.
    pub fn note_round_over(&self, queue: &Text) {
        if self.is_shared() {
            self.outbox.passed_over(queue, false);
        }
    }

    pub(in crate::engine) fn tell_due(&self, queue: &Text, at: Ms) {
        self.listeners.each(queue, |listener| listener.due(Some(at)));
        // A later due time needs no signal, because the other nodes' polls will find it in time.
        if at < self.store.now() + 2 * self.poll_interval() {
            self.hint(Signal::Due(queue.clone()));
        }
    }

    /// Acts on a signal here, and sends it to the other nodes.
    pub(in crate::engine) fn tell(&self, signal: Signal) {
        self.alert_workers(&signal);
        self.hint(signal);
    }

    pub(in crate::engine) fn alert_workers(&self, signal: &Signal) {
        match signal {
            Signal::Wake(queue) => self.listeners.each(queue, |listener| listener.wake()),
            Signal::Due(queue) => self.listeners.each(queue, |listener| listener.due(None)),
            Signal::Interrupt(queue, seq) => self.listeners.each(queue, |listener| listener.interrupt(Some(*seq))),
            _ => {}
        }
    }
}
