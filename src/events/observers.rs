//! A node's observers, and which of their jobs still have to be read or marked as watched.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use hashbrown::HashMap;
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::observer::{Observer, Sink};
use crate::job::{Job, Seq, Target, Text, Transition};

/// The job's id, and a number that tells this observer from the job's other observers.
#[derive(Clone, Debug)]
pub struct ObserverId(pub Text, pub u64);

/// How a new observer learns the current state of its job.
#[derive(Clone, Copy)]
pub enum Start {
    Read,
    /// From the write that marks the row as watched.
    Mark,
    /// From a read, for an observer that wants every version and only its outline.
    ReadOutline,
    /// From a read, for an observer that wants only the outcome. The read is skipped if the job has just been added on
    /// this node and cannot have ended yet.
    ReadIfEnded,
}

/// One batch of jobs to read for observers. An observer that subscribes after the reading began is not shown the
/// result, which may be older than its subscription.
pub struct Reading {
    pub targets: BTreeSet<Target>,
    /// Whether every observer of these jobs needs only an outline.
    pub is_outline_enough: bool,
    last_observer: u64,
    number: u64,
}

pub struct Observers {
    registry: Mutex<Registry>,
    /// Notified when there may be rows to mark as watched.
    pub marks_wanted: Notify,
}

#[derive(Default)]
struct Registry {
    /// Whether other nodes can change jobs in this store too.
    is_shared: bool,
    last_number: u64,
    /// How many readings have begun.
    readings: u64,
    by_id: HashMap<Text, BTreeMap<u64, Observer>>,
    /// The ids of the jobs that must be read from the store, because their observers may be behind.
    stale: BTreeSet<Text>,
    is_reading: bool,
    /// The observed ids for which no job was found. Any add in another process may create one of those jobs.
    missing: BTreeSet<Text>,
    /// The ids of the observed jobs whose rows are not yet marked as watched.
    unmarked: BTreeSet<Text>,
    /// The most recently added job, and the highest seq of any finished job. Both are tracked only on a store that no
    /// other node changes. They let an observer of a new job skip its first read, which on the memory store is over a
    /// tenth of the time from an add to its result.
    newest: Option<(Seq, Text)>,
    highest_ended: Seq,
}

impl Observers {
    pub fn new(is_shared: bool) -> Self {
        Self { registry: Mutex::new(Registry { is_shared, ..Registry::default() }), marks_wanted: Notify::new() }
    }

    pub fn add(&self, target: Target, sink: Sink, start: Start) -> ObserverId {
        let mut registry = self.registry.lock();
        registry.last_number += 1;
        let id = ObserverId(target.id.clone(), registry.last_number);
        match start {
            Start::ReadIfEnded if registry.is_newest_and_unfinished(&target) => {}
            Start::Read | Start::ReadOutline | Start::ReadIfEnded => drop(registry.stale.insert(id.0.clone())),
            Start::Mark => drop(registry.unmarked.insert(id.0.clone())),
        }
        registry
            .by_id
            .entry(id.0.clone())
            .or_default()
            .insert(id.1, Observer::new(target, sink, matches!(start, Start::ReadOutline)));
        id
    }

    pub fn remove(&self, ObserverId(id, number): &ObserverId) {
        let mut registry = self.registry.lock();
        let removed = registry.by_id.get_mut(id).and_then(|observers| observers.remove(number));
        registry.tidy(id);
        drop((registry, removed));
    }

    pub fn clear(&self) {
        let all = std::mem::take(&mut *self.registry.lock());
        drop(all);
    }

    pub fn is_empty(&self) -> bool {
        self.registry.lock().by_id.is_empty()
    }

    /// Returns whether any observer of this id needs the whole job, rather than an outline.
    pub fn any_needs_whole_job(&self, id: &str) -> bool {
        self.registry.lock().by_id.get(id).is_some_and(|all| all.values().any(|observer| !observer.reads_output))
    }

    /// Shows this node's own transitions to the observers. Returns whether any jobs now need to be read or marked.
    pub fn show_transitions<'a>(&self, transitions: impl Iterator<Item = &'a Transition> + Clone) -> bool {
        let mut registry = self.registry.lock();
        if !registry.is_shared {
            registry.note_adds_and_ends(transitions.clone());
        }
        if registry.by_id.is_empty() {
            return false;
        }
        let readings = registry.readings;
        for Transition { before, job, .. } in transitions {
            if job.is_outline || !job.has_journal_attached() {
                registry.schedule_read(&job.id);
                continue;
            }
            registry.each(&job.id, |_, observer| {
                // An observer whose first read has not returned yet is first shown the version before the transition,
                // so that it can report the difference.
                let start = before.as_ref().filter(|before| observer.seen.is_none() && !before.state.is_finished());
                start.into_iter().chain([job]).any(|job| observer.show(job, readings, None))
            });
        }
        !registry.stale.is_empty() || !registry.unmarked.is_empty()
    }

    /// Shows what a reading found for one of its targets.
    pub fn show_read(&self, reading: &Reading, target: &Target, found: Option<&Arc<Job>>) {
        let mut registry = self.registry.lock();
        let (mut was_pinned, readings) = (false, registry.readings);
        registry.each(&target.id, |number, observer| match found {
            _ if number > reading.last_observer || observer.target != *target => false,
            Some(job) => observer.show(job, readings, Some(reading.number)),
            None => {
                was_pinned |= observer.show_absence();
                false
            }
        });
        if was_pinned {
            registry.schedule_read(&target.id);
        }
    }

    pub fn schedule_read(&self, id: &Text) {
        self.registry.lock().schedule_read(id);
    }

    pub fn schedule_read_of_missing(&self) {
        let Registry { stale, missing, .. } = &mut *self.registry.lock();
        stale.extend(missing.iter().cloned());
    }

    /// Returns every observed target, with the oldest version that its observers have seen. The version is `None` if
    /// one of them has seen no version yet.
    pub fn versions(&self) -> BTreeMap<Target, Option<i64>> {
        let mut versions = BTreeMap::new();
        for observer in self.registry.lock().by_id.values().flat_map(BTreeMap::values) {
            let seen = observer.seen.as_ref().map(|job| job.version);
            versions
                .entry(observer.target.clone())
                .and_modify(|least: &mut Option<i64>| *least = seen.min(*least))
                .or_insert(seen);
        }
        versions
    }

    /// Returns `true` if there are jobs to read and no other task is reading. The caller is then the only reader, and
    /// must call [`Self::next_to_read`] until that returns `None`.
    pub fn start_reading(&self) -> bool {
        let mut registry = self.registry.lock();
        !registry.stale.is_empty() && !std::mem::replace(&mut registry.is_reading, true)
    }

    /// The next targets to read. `None` ends the caller's turn as the reader.
    pub fn next_to_read(&self, limit: usize) -> Option<Reading> {
        let mut registry = self.registry.lock();
        let ids: Vec<_> = std::iter::from_fn(|| registry.stale.pop_first()).take(limit).collect();
        registry.is_reading = !ids.is_empty();
        registry.is_reading.then(|| registry.reading(&ids))
    }

    pub fn has_unmarked(&self) -> bool {
        !self.registry.lock().unmarked.is_empty()
    }

    pub fn take_unmarked(&self, limit: usize) -> Option<Reading> {
        let mut registry = self.registry.lock();
        let ids: Vec<_> = std::iter::from_fn(|| registry.unmarked.pop_first()).take(limit).collect();
        let mut reading = registry.reading(&ids);
        reading.targets.retain(|target| target.seq.is_some());
        (!ids.is_empty()).then_some(reading)
    }
}

impl Registry {
    fn note_adds_and_ends<'a>(&mut self, transitions: impl Iterator<Item = &'a Transition>) {
        let mut added = None;
        for Transition { job, .. } in transitions {
            if job.state.is_finished() {
                self.highest_ended = self.highest_ended.max(job.seq);
            } else if job.version == 0 {
                added = Some(job);
            }
        }
        if let Some(job) = added {
            self.newest = Some((job.seq, job.id.clone()));
        }
    }

    fn is_newest_and_unfinished(&self, target: &Target) -> bool {
        let is_it = |(seq, id): &(Seq, Text)| target.seq == Some(*seq) && target.id == *id;
        self.newest.as_ref().is_some_and(is_it) && target.seq > Some(self.highest_ended)
    }

    fn schedule_read(&mut self, id: &Text) {
        if self.by_id.contains_key(id) {
            self.stale.insert(id.clone());
        }
    }

    fn reading(&mut self, ids: &[Text]) -> Reading {
        self.readings += 1;
        let observers = ids.iter().filter_map(|id| self.by_id.get(id)).flat_map(BTreeMap::values);
        Reading {
            is_outline_enough: observers.clone().all(|observer| observer.reads_output),
            targets: observers.map(|observer| observer.target.clone()).collect(),
            last_observer: self.last_number,
            number: self.readings,
        }
    }

    /// Visits the observers of an id, and removes those for which `visit` says that the job has ended.
    fn each(&mut self, id: &Text, mut visit: impl FnMut(u64, &mut Observer) -> bool) {
        let Some(observers) = self.by_id.get_mut(id) else { return };
        observers.retain(|number, observer| !visit(*number, observer));
        let needs_mark = |observer: &Observer| match &observer.seen {
            Some(job) => !job.details().watched,
            // An observer that has seen no version may be relying on a pending mark for its first read, so that mark
            // must stay pending.
            None => !observer.is_missing && self.unmarked.contains(id),
        };
        let is_unmarked = self.is_shared && observers.values().any(needs_mark);
        let is_missing = observers.values().any(|observer| observer.is_missing);
        for (ids, is_in) in [(&mut self.unmarked, is_unmarked), (&mut self.missing, is_missing)] {
            if is_in {
                ids.insert(id.clone())
            } else {
                ids.remove(id)
            };
        }
        self.tidy(id);
    }

    fn tidy(&mut self, id: &Text) {
        if self.by_id.get(id).is_some_and(BTreeMap::is_empty) {
            self.by_id.remove(id);
            self.missing.remove(id);
            self.unmarked.remove(id);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::job::{IdSource, JobOptions, Json, NewJob, State};

    #[test]
    fn a_reading_is_not_shown_to_observers_that_came_after_it_began() {
        let (observers, told) = (Observers::new(true), Arc::new(Mutex::new(Vec::new())));
        let target = Target { queue: "queue".into(), id: "id".into(), seq: None };
        let subscribe = |name, start| {
            let told = told.clone();
            observers.add(target.clone(), Box::new(move |_, _| told.lock().push(name)), start);
        };
        subscribe("early", Start::Read);
        let first = observers.next_to_read(1).unwrap();
        subscribe("late", Start::Read);
        subscribe("marking", Start::Mark);

        observers.show_read(&first, &target, None);
        assert_eq!(*told.lock(), ["early"]);
        assert!(observers.has_unmarked());

        observers.show_read(&observers.next_to_read(1).unwrap(), &target, None);
        assert_eq!(*told.lock(), ["early", "late", "marking"]);
    }

    #[test]
    fn a_waiter_is_spared_its_read_only_for_an_unfinished_job_that_no_other_node_can_end() {
        let opts = JobOptions::parse("{}").unwrap();
        let new = NewJob { queue: "queue".into(), name: "job".into(), data: Json::null(), opts };
        let job = Job { seq: 7, ..new.into_job(IdSource::seeded(1).at(0)) };
        let needs_read = |is_shared, states: &[State], id: &Text| {
            let observers = Observers::new(is_shared);
            for &state in states {
                observers.show_transitions([Transition::added(Arc::new(Job { state, ..job.clone() }))].iter());
            }
            let target = Target { queue: job.queue.clone(), id: id.clone(), seq: Some(job.seq) };
            observers.add(target, Box::new(|_, _| {}), Start::ReadIfEnded);
            observers.start_reading()
        };
        assert!(!needs_read(false, &[State::Waiting], &job.id));
        assert!(needs_read(true, &[State::Waiting], &job.id));
        assert!(needs_read(false, &[], &job.id));
        assert!(needs_read(false, &[State::Waiting], &"another".into()));
        assert!(needs_read(false, &[State::Waiting, State::Failed], &job.id));
        assert!(needs_read(false, &[State::Failed, State::Waiting], &job.id));
    }

    #[test]
    fn a_mark_stays_due_when_another_job_with_the_id_changes() {
        let observers = Observers::new(true);
        let target = Target { queue: "queue".into(), id: "id".into(), seq: Some(1) };
        observers.add(target.clone(), Box::new(|_, _| {}), Start::Mark);

        let opts = JobOptions::parse(r#"{"jobId":"id"}"#).unwrap();
        let other = NewJob { queue: "other".into(), name: "job".into(), data: Json::null(), opts };
        let other = other.into_job(IdSource::seeded(1).at(0));
        observers.show_transitions([Transition::added(Arc::new(other))].iter());

        assert_eq!(observers.take_unmarked(1).map(|reading| reading.targets), Some([target].into()));
    }
}
