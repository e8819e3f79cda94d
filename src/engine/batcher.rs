//! Merges adds without a timer: one goes at once, and those that arrive meanwhile go together next.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::Relaxed;

use futures::future::join;
use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::{Added, Author, Engine};
use crate::clock::{Ms, duration};
use crate::job::{Job, State, Transition};
use crate::store::{Inserted, OnDuplicate};
use crate::{Error, Few, Result};

const MOST_MERGED_JOBS: usize = 5_000;
const MOST_MERGED_BYTES: usize = 16 << 20;
const CONTENDED_WAIT: Ms = 20;

/// `None` while no insert is under way.
#[derive(Default)]
pub struct Batcher(Mutex<Option<VecDeque<Request>>>);

struct Request {
    jobs: Vec<Job>,
    reply: oneshot::Sender<Result<Added>>,
}

/// Held by whoever is inserting. Dropping it starts the next batch, if there is one.
struct Turn<'a>(&'a Engine);

impl Engine {
    pub(super) async fn insert_merged(&self, jobs: Vec<Job>) -> Result<Added> {
        let own_turn = match &mut *self.adds.0.lock() {
            Some(waiting) => {
                let (reply, replied) = oneshot::channel();
                waiting.push_back(Request { jobs, reply });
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
        let turn = Turn(self);
        if !jobs.iter().any(Job::may_be_duplicate) {
            return self.insert_once(jobs, OnDuplicate::InsertTheRest).await;
        }
        match self.insert_once(jobs.clone(), OnDuplicate::InsertTheRest).await {
            Err(Error::Contended) => drop(turn),
            outcome => return outcome,
        }
        self.insert_alone(jobs, OnDuplicate::InsertTheRest).await
    }

    /// Waits for as long as another transaction holds one of the ids or keys, without holding up other adds.
    pub(super) async fn insert_alone(&self, jobs: Vec<Job>, on_duplicate: OnDuplicate) -> Result<Added> {
        loop {
            match self.insert_once(jobs.clone(), on_duplicate).await {
                Err(Error::Contended) => tokio::time::sleep(duration(self.mint.jitter(CONTENDED_WAIT))).await,
                outcome => return outcome,
            }
        }
    }

    async fn insert_once(&self, jobs: Vec<Job>, on_duplicate: OnDuplicate) -> Result<Added> {
        self.ensure_connected()?;
        let ticket = self.in_flight.ticket(jobs.iter().map(|job| job.position));
        let early =
            jobs.first().filter(|job| job.state == State::Waiting && self.store.shares_commit_with_claim(&jobs));
        let early = early.map(|job| job.queue.clone());
        let waking = async { early.inspect(|queue| self.each_listener(queue, |listener| listener.anticipate())) };
        let rows = join(self.store.insert(jobs, on_duplicate), waking).await.0?;
        if let Some(row) = rows.iter().find(|row| row.is_new) {
            self.just_added.store(row.job.seq, Relaxed);
        }
        self.announce(&Inserted::transitions(&rows, on_duplicate), Author::Other);
        Ok(Added::holding(rows, ticket))
    }

    async fn insert_batch(&self, requests: Vec<Request>) {
        let jobs = requests.iter().flat_map(|request| request.jobs.iter().cloned()).collect();
        match self.insert_once(jobs, OnDuplicate::InsertTheRest).await {
            Ok(added) => {
                let sizes: Vec<_> = requests.iter().map(|request| request.jobs.len()).collect();
                requests
                    .into_iter()
                    .zip(added.split(sizes))
                    .for_each(|(request, part)| drop(request.reply.send(Ok(part))));
            }
            // It may have been committed, so it cannot be tried again.
            Err(error @ (Error::Unavailable(_) | Error::Closed)) => {
                requests.into_iter().for_each(|request| drop(request.reply.send(Err(error.clone()))));
            }
            // One request's fault must not fail the strangers that were merged with it.
            Err(_) => {
                for Request { jobs, reply } in requests {
                    let engine = self.shared();
                    self.run_in_place(Box::pin(async move {
                        let _ = reply.send(engine.insert_alone(jobs, OnDuplicate::InsertTheRest).await);
                    }));
                }
            }
        }
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let mut state = self.0.adds.0.lock();
        let Some(waiting) = state.as_mut().filter(|waiting| !waiting.is_empty()) else { return *state = None };
        let (mut batch, mut jobs, mut bytes) = (Vec::new(), 0, 0);
        while jobs < MOST_MERGED_JOBS
            && bytes < MOST_MERGED_BYTES
            && let Some(request) = waiting.pop_front()
        {
            jobs += request.jobs.len();
            bytes += request.jobs.iter().map(|job| job.data.as_str().len()).sum::<usize>();
            batch.push(request);
        }
        drop(state);
        let engine = self.0.shared();
        self.0.run_in_place(Box::pin(async move {
            let _turn = Turn(&engine);
            engine.insert_batch(batch).await;
        }));
    }
}

impl Inserted {
    pub(super) fn transitions(rows: &[Self], on_duplicate: OnDuplicate) -> Few<Transition> {
        let is_refused = on_duplicate == OnDuplicate::InsertNothing && rows.iter().any(|row| !row.is_new);
        rows.iter().filter(|row| row.is_new && !is_refused).map(|row| Transition::added(row.job.clone())).collect()
    }
}
