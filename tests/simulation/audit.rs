//! The guarantees that the simulation checks. Some are checked after every commit, and the rest at the end, once the
//! faults have stopped and the queues have settled.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use conveyor::clock::Ms;
use conveyor::events::Update;
use conveyor::job::{Event, FailureCode, Job, Json, Seq, State, Text};
use conveyor::store::{Depth, Select, Store, Write};
use futures::FutureExt;

pub const LIMITED: &str = "limited";
pub const ORDERED: &str = "ordered";
pub const OUTCOMES: &str = "outcomes";
/// The queue with a retention setting, which keeps finished jobs only briefly. It is also the batch worker's queue.
pub const RETAINED: &str = crate::node::BATCHED;
pub const MOST_ACTIVE: usize = 3;
pub const MOST_ACTIVE_IN_GROUP: usize = 2;
pub const MOST_STARTS: usize = 5;
pub const WINDOW: Ms = 400;
pub const MOST_PASSES: usize = 2;
pub const THROTTLE_WINDOW: Ms = 900;

#[derive(Clone, Default)]
pub struct Audit {
    /// The latest version of every row that has ever existed, including removed rows.
    pub jobs: BTreeMap<Seq, Arc<Job>>,
    pub acknowledged: BTreeSet<Seq>,
    pub removed_by_hand: BTreeSet<Seq>,
    /// What each observer on a living node was told.
    pub observers: BTreeMap<(usize, Seq, Text), Vec<Update>>,
    /// For each live reader of output, the finished job that it saw and the chunks that it had by then.
    pub readings: Vec<(Arc<Job>, Vec<String>)>,
    /// How often the database has lost its last writes.
    pub losses: usize,
    pub violations: Vec<String>,
    pub events_read: BTreeMap<&'static str, Vec<Event>>,
    /// The dependants that have had more than one outcome.
    pub revived: BTreeSet<Seq>,
    throttle_passes: Vec<Ms>,
    limited_starts: Vec<Ms>,
}

impl Audit {
    /// Rolls the audit back after the database has lost its last writes. The guarantees do not cover the lost jobs, or
    /// an observer that was told an outcome which has been lost.
    pub fn go_back_to(&mut self, earlier: Self) {
        let Self { jobs, limited_starts, throttle_passes, .. } = earlier;
        self.throttle_passes = throttle_passes;
        self.acknowledged.retain(|seq| jobs.contains_key(seq));
        let has_lost_end = |seq: &Seq| self.jobs[seq].state.is_finished() && !jobs[seq].state.is_finished();
        self.observers.retain(|(_, seq, id), _| jobs.get(seq).is_some_and(|job| job.id == *id) && !has_lost_end(seq));
        (self.jobs, self.limited_starts, self.losses) = (jobs, limited_starts, self.losses + 1);
    }

    /// Checks the rows that a store call has changed. `written` are the rows that it wrote, and `others` are the rows
    /// that it added or claimed.
    pub fn inspect(&mut self, database: &dyn Store, written: Vec<Seq>, others: Vec<Seq>) {
        let seqs = [&written[..], &others].concat();
        let (sender, found) = std::sync::mpsc::channel();
        let read = database.read(Box::new(move |rows| {
            Box::pin(async move {
                sender.send(rows.jobs(Select::Seqs(seqs), Depth::Whole).await?).unwrap();
                Ok(Default::default())
            })
        }));
        read.now_or_never().unwrap().unwrap();
        let mut changes = Vec::new();
        for job in found.recv().unwrap() {
            let before = self.jobs.insert(job.seq, job.clone());
            changes.extend(before.filter(|before| before.version != job.version).map(|before| (before, job)));
        }
        changes.iter().for_each(|(before, after)| self.check_change(before, after, written.contains(&after.seq)));
        if !changes.is_empty() {
            self.check_limits();
        }
    }

    /// A job passes a throttle in the commit that puts its leave to pass in its inbox.
    pub fn count_passes(&mut self, writes: &[Write]) {
        for write in writes {
            for entry in write.entries.iter().filter(|entry| entry.body.as_str().contains(r#""invitation":null"#)) {
                let at = serde_json::from_str::<serde_json::Value>(entry.body.as_str()).unwrap()[0].as_i64().unwrap();
                let in_window = self.throttle_passes.iter().filter(|earlier| at - **earlier <= THROTTLE_WINDOW).count();
                self.require(in_window < MOST_PASSES, &write.after, "no throttle is exceeded");
                self.throttle_passes.push(at);
            }
        }
    }

    fn require(&mut self, holds: bool, job: &Job, promise: &str) {
        if !holds {
            self.violations.push(format!("{promise}: {job:?}"));
        }
    }

    fn check_change(&mut self, before: &Job, after: &Job, was_written: bool) {
        let is_called = after.parent().is_some_and(|parent| parent.call.is_some());
        if is_called && before.state == State::Failed && after.state == State::Waiting {
            // A failed child of `job.call` is retried by its parent's next attempt, so it may have a second outcome.
            return;
        }
        let was_failed_by_dependency = before.details().dependencies.is_some()
            && before.details().failure.as_ref().is_some_and(|failure| failure.code == FailureCode::ChildFailed);
        if was_failed_by_dependency && !after.state.is_finished() {
            // The retry of such a child revives its dependants.
            self.revived.insert(after.seq);
            return;
        }
        let outcome = |job: &Job| (Update::outcome_of(job), job.result.clone(), job.finished_at);
        self.require(!before.state.is_finished() || outcome(before) == outcome(after), after, "a job has one outcome");
        if before.is_cancelled() {
            let stays_cancelled = matches!(Update::outcome_of(after), None | Some(Update::Cancelled));
            let stays_put = after.token == before.token || before.is_undoing() || after.is_undoing();
            self.require(stays_put && stays_cancelled, after, "a cancelled job runs again only to be undone");
        }
        if before.is_reserved() {
            self.require(after.details().stalls == before.details().stalls, after, "a reserved job spends no stall");
        }
        if before.state.is_finished()
            && before.is_visible()
            && !after.is_visible()
            && !self.removed_by_hand.contains(&after.seq)
        {
            let is_parent = |other: &&Arc<Job>| after.parent().is_some_and(|link| other.flow_key() == Some(link.key));
            let is_needed = self.jobs.values().find(is_parent).is_some_and(|parent| !parent.state.is_finished());
            self.require(after.queue == RETAINED && !is_needed, after, "retention leaves a job that its parent needs");
        }
        let has_new_data = before.opts.replaces() && before.data != after.data;
        self.require(!has_new_data || !before.has_started(), after, "new data goes to a job that will see it");
        // The simulated handlers use their lease's token as their result and their progress message, which shows under
        // which lease each was written.
        let signature = Json::of(&after.token);
        let report = |job: &Job| job.details().progress.as_ref().map(|progress| progress.version);
        let new_progress = after.progress().filter(|_| report(before) != report(after));
        let is_signed = after.result.as_ref().is_none_or(|result| *result == signature)
            && new_progress.is_none_or(|progress| progress.message.as_ref() == Some(signature.text()));
        self.require(is_signed, after, "only the valid lease changes a job");
        if after.token != before.token {
            // One store call can both release a job and claim it again, so the job may never be seen waiting.
            let was_free = before.state == State::Waiting || was_written;
            self.require(was_free && after.token == before.token + 1, after, "a job never has two leases");
            let has_child_to_wait_for = self.jobs.values().any(|child| {
                child.parent().is_some_and(|parent| parent.call.is_none() && Some(parent.key) == after.flow_key())
                    && !child.state.is_finished()
            });
            self.require(!has_child_to_wait_for, after, "a parent runs after its children");
            let is_early = crate::graphs::needed_by(self, after).iter().any(|it| it.state != State::Completed);
            self.require(!is_early, after, "a dependant runs after its dependencies");
            let is_under_way =
                |other: &&Arc<Job>| other.seq != after.seq && other.has_started() && !other.state.is_finished();
            let others =
                Vec::from_iter(self.jobs.values().filter(is_under_way).filter(|it| it.queue == after.queue).cloned());
            let has_twin = after.opts.replaces() && others.iter().any(|other| other.opts.replaces());
            self.require(!has_twin, after, "one key never runs twice at once");
            let is_ahead = |other: &Job| other.state == State::Active || other.details().attempts_made > 0;
            let overtakes = others.iter().any(|other| other.group() == after.group() && is_ahead(other));
            self.require(&*after.queue != ORDERED || !overtakes, after, "an ordered group waits for a job's retries");
            self.limited_starts.extend(after.started_at.filter(|_| &*after.queue == LIMITED));
        }
    }

    fn check_limits(&mut self) {
        let active: Vec<_> =
            self.jobs.values().filter(|job| &*job.queue == LIMITED && job.state == State::Active).cloned().collect();
        for job in &active {
            let in_group = active.iter().filter(|other| job.group().is_some() && other.group() == job.group()).count();
            let is_too_fast =
                self.limited_starts.windows(MOST_STARTS + 1).any(|starts| starts[MOST_STARTS] - starts[0] <= WINDOW);
            self.require(
                active.len() <= MOST_ACTIVE && in_group <= MOST_ACTIVE_IN_GROUP && !is_too_fast,
                job,
                "no limit is exceeded",
            );
        }
    }

    /// The guarantees that must hold in the end but do not hold yet, such as that every job finishes.
    pub fn unsettled(&self) -> Vec<String> {
        let lost =
            self.acknowledged.iter().filter(|seq| !self.jobs.contains_key(seq)).map(|seq| format!("job {seq} is lost"));
        let stranded =
            self.jobs.values().filter(|job| !job.state.is_finished()).map(|job| format!("a job is stranded: {job:?}"));
        let misinformed = self.observers.iter().filter_map(|((node, seq, id), updates)| {
            let stored =
                Update::outcome_of(self.jobs.get(seq).filter(|job| job.id == *id && !self.revived.contains(seq))?);
            let is_outcome =
                |update: &&Update| matches!(update, Update::Completed | Update::Failed | Update::Cancelled);
            let agrees = updates.last().copied() == stored && updates.iter().filter(is_outcome).count() == 1;
            (!agrees).then(|| format!("node {node} was told {updates:?} of job {seq}, which is {stored:?}"))
        });
        let overtold = self.observers.iter().filter(|_| self.losses == 0).filter_map(|((node, seq, _), updates)| {
            let (job, starts) =
                (self.jobs.get(seq)?, updates.iter().filter(|update| **update == Update::Active).count());
            (starts as i64 > job.runs())
                .then(|| format!("node {node} heard of a run that never began: {updates:?} of {job:?}"))
        });
        let miscounted = self.jobs.values().filter(|job| job.opts.on_outcome.is_some()).filter_map(|job| {
            let field = format!(r#""id":"{}""#, job.id);
            let is_its = |other: &&Arc<Job>| &*other.queue == OUTCOMES && other.data.as_str().contains(&field);
            let count = self.jobs.values().filter(is_its).count();
            (count != 1 && !self.revived.contains(&job.seq))
                .then(|| format!("{count} jobs tell the outcome of {job:?}"))
        });
        lost.chain(stranded).chain(misinformed).chain(overtold).chain(miscounted).collect()
    }
}
