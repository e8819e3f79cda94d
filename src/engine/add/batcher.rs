//! Batches concurrent adds without a timer. The first add is inserted at once, and the adds that arrive during that
//! insert form the next batch.

use std::collections::VecDeque;

use parking_lot::Mutex;
use tokio::sync::oneshot;

use crate::clock::{Ms, doubling, duration};
use crate::engine::{Added, Author, Engine};
use crate::job::{Job, State, Transition};
use crate::store::{Inserted, OnDuplicate};
use crate::{Error, Few, Result};

/// Inserting a row is cheaper than updating one, so a batch may hold this many times the store's `rows_per_step`.
const MOST_MERGED_STEPS: usize = 4;
const MOST_MERGED_BYTES: usize = 16 << 20;
const FIRST_CONTENDED_WAIT: Ms = 20;
const LONGEST_CONTENDED_WAIT: Ms = 500;

#[derive(Default)]
pub struct Batcher {
    /// The adds that wait for the next batch. `None` while no insert is under way.
    waiting: Mutex<Option<VecDeque<PendingAdd>>>,
    /// Adds that conflicted with another transaction retry one at a time under this lock, so that their retries cannot
    /// crowd out other adds.
    retrying: tokio::sync::Mutex<()>,
}

struct PendingAdd {
    jobs: Vec<Job>,
    reply: oneshot::Sender<Result<Added>>,
}

/// A guard held by the task that is inserting. Dropping the guard starts the next batch, if any adds are waiting.
struct Inserting<'a>(&'a Engine);

impl Engine {
    pub(super) async fn insert_merged(&self, jobs: Vec<Job>) -> Result<Added> {
        let own_turn = match &mut *self.adds.jobs.waiting.lock() {
            Some(waiting) => {
                let (reply, replied) = oneshot::channel();
                waiting.push_back(PendingAdd { jobs, reply });
                Err(replied)
            }
            idle => {
                *idle = Some(VecDeque::new());
                Ok(jobs)
            }
        };
        let jobs = match own_turn {
            Ok(jobs) => jobs,
            Err(replied) => return replied.await.unwrap_or(Err(Error::Closed)),
        };
        let inserting = Inserting(self);
        if !jobs.iter().any(Job::may_be_duplicate) {
            return self.insert_once(jobs, OnDuplicate::InsertTheRest).await;
        }
        match self.insert_once(jobs.clone(), OnDuplicate::InsertTheRest).await {
            Err(Error::Contended) => drop(inserting),
            outcome => return outcome,
        }
        self.insert_alone(jobs, OnDuplicate::InsertTheRest).await
    }

    /// Inserts the jobs outside any batch, and retries for as long as another transaction holds one of their ids or
    /// keys. Other adds are not held up meanwhile.
    pub(super) async fn insert_alone(&self, jobs: Vec<Job>, on_duplicate: OnDuplicate) -> Result<Added> {
        let (mut outcome, mut failures) = (self.insert_once(jobs.clone(), on_duplicate).await, 0);
        while let Err(Error::Contended) = outcome {
            failures += 1;
            let wait = doubling(FIRST_CONTENDED_WAIT, LONGEST_CONTENDED_WAIT, failures);
            tokio::time::sleep(duration(self.ids.jitter(wait))).await;
            let _turn = self.adds.jobs.retrying.lock().await;
            outcome = self.insert_once(jobs.clone(), on_duplicate).await;
        }
        outcome
    }

    async fn insert_once(&self, jobs: Vec<Job>, on_duplicate: OnDuplicate) -> Result<Added> {
        self.ensure_connected()?;
        let guard = self.in_flight.guard(jobs.iter().map(|job| job.position));
        let may_share = on_duplicate == OnDuplicate::InsertTheRest && self.store.shares_commit_with_claim(&jobs);
        let first = jobs.first().filter(|job| may_share && job.state == State::Waiting);
        let (rows, claimed) = match first.and_then(|job| self.listeners.find(&job.queue, |worker| worker.join_insert()))
        {
            None => (self.store.insert(jobs, on_duplicate).await, None),
            Some((claim, reply)) => {
                let (rows, exchanged) = self.store.insert_and_claim(jobs, claim).await;
                (rows, Some((reply, exchanged)))
            }
        };
        rows.iter().for_each(|rows| self.announce(&Inserted::transitions(rows, on_duplicate), Author::Other));
        claimed.into_iter().for_each(|(reply, exchanged)| drop(reply.send(exchanged)));
        Ok(Added::holding(rows?, guard))
    }

    async fn insert_batch(&self, requests: Vec<PendingAdd>) {
        let jobs = requests.iter().flat_map(|request| request.jobs.iter().cloned()).collect();
        match self.insert_once(jobs, OnDuplicate::InsertTheRest).await {
            Ok(added) => {
                let sizes: Vec<_> = requests.iter().map(|request| request.jobs.len()).collect();
                requests
                    .into_iter()
                    .zip(added.split(sizes))
                    .for_each(|(request, part)| drop(request.reply.send(Ok(part))));
            }
            // The batch may have been committed despite the error, so a retry could insert its jobs twice.
            Err(error) if error.may_have_committed() => {
                requests.into_iter().for_each(|request| drop(request.reply.send(Err(error.clone()))));
            }
            // Each request is retried alone, so that one bad request does not fail the others in its batch.
            Err(_) => {
                for PendingAdd { jobs, reply } in requests {
                    let engine = self.shared();
                    self.run_in_place(async move {
                        let _ = reply.send(engine.insert_alone(jobs, OnDuplicate::InsertTheRest).await);
                    });
                }
            }
        }
    }
}

impl Drop for Inserting<'_> {
    fn drop(&mut self) {
        let mut state = self.0.adds.jobs.waiting.lock();
        let Some(waiting) = state.as_mut().filter(|waiting| !waiting.is_empty()) else { return *state = None };
        let (mut batch, mut jobs, mut bytes) = (Vec::new(), 0, 0);
        while jobs < MOST_MERGED_STEPS * self.0.store.rows_per_step()
            && bytes < MOST_MERGED_BYTES
            && let Some(request) = waiting.pop_front()
        {
            jobs += request.jobs.len();
            bytes += request.jobs.iter().map(|job| job.data.as_str().len()).sum::<usize>();
            batch.push(request);
        }
        drop(state);
        let engine = self.0.shared();
        self.0.run_in_place(async move {
            let _inserting = Inserting(&engine);
            engine.insert_batch(batch).await;
        });
    }
}

impl Inserted {
    pub(in crate::engine) fn transitions(rows: &[Self], on_duplicate: OnDuplicate) -> Few<Transition> {
        let is_refused = on_duplicate == OnDuplicate::InsertNothing && rows.iter().any(|row| !row.is_new);
        rows.iter().filter(|row| row.is_new && !is_refused).map(|row| Transition::added(row.job.clone())).collect()
    }
}
