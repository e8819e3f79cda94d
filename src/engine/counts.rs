//! Counting a queue's jobs. On a SQL store a count visits every job, so it is costly for a large queue.

use std::collections::HashMap;
use std::time::Duration;

use futures::future::try_join_all;
use parking_lot::Mutex;
use serde::Serialize;

use super::Engine;
use super::combiner::Combiner;
use crate::Result;
use crate::clock::Ms;
use crate::input::check_name;
use crate::job::{State, Text};
use crate::store::{Page, Reach};

/// Counts for display are cached for one millisecond per this many jobs, so that the store spends only a few percent of
/// its time on counting.
const JOBS_PER_MS: u64 = 50;
/// The counts of a queue with no more jobs than this are never cached.
const MIN_JOBS_TO_CACHE: u64 = 50_000;

const QUICK_PATIENCE: Duration = Duration::from_millis(60);
const QUICK_COUNT: usize = 10_000;

/// Jobs per state, in the order of [`State::ALL`].
#[derive(Clone, Debug, PartialEq)]
pub struct Counts(pub Vec<u64>);

impl Counts {
    pub fn of(&self, state: State) -> u64 {
        State::ALL.iter().zip(&self.0).find(|(each, _)| **each == state).map_or(0, |(_, count)| *count)
    }
}

impl Serialize for Counts {
    fn serialize<S: serde::Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_map(State::ALL.iter().zip(&self.0))
    }
}

#[derive(Default)]
pub struct JobCounter {
    /// Merges concurrent counts. A request is a queue and one state, or `None` for all states.
    counting: Combiner<(Text, Option<State>), Vec<u64>>,
    /// The cached counts of each large queue, with the uptime at which they expire.
    recent: Mutex<HashMap<Text, (Counts, Ms)>>,
}

impl Engine {
    pub async fn count(&self, queue: Text, state: State) -> Result<u64> {
        Ok(self.count_states(queue, Some(state)).await?.iter().sum())
    }

    pub async fn count_cancelled(&self, queue: Text) -> Result<u64> {
        check_name("queue name", &queue)?;
        self.read(move |rows| Box::pin(async move { rows.count_cancelled(&queue).await })).await
    }

    pub async fn counts(&self, queue: Text) -> Result<Counts> {
        self.count_states(queue, None).await.map(Counts)
    }

    /// Returns counts that may come from the cache. This is for dashboards and metrics, which ask repeatedly.
    pub(super) async fn recent_counts(&self, queue: Text) -> Result<Counts> {
        let now = self.host.clock.uptime();
        if let Some((counts, _)) = self.job_counter.recent.lock().get(&queue).filter(|(_, until)| now < *until) {
            return Ok(counts.clone());
        }
        let counts = self.counts(queue.clone()).await?;
        let total: u64 = counts.0.iter().sum();
        if total > MIN_JOBS_TO_CACHE && self.store.reach() != Reach::Private {
            let mut recent = self.job_counter.recent.lock();
            recent.retain(|_, (_, until)| now < *until);
            recent.insert(queue, (counts.clone(), self.host.clock.uptime() + (total / JOBS_PER_MS) as Ms));
        }
        Ok(counts)
    }

    /// Like [`recent_counts`](Self::recent_counts), but if those take long it counts each state only up to
    /// [`QUICK_COUNT`], and leaves the whole count to go on for the next call. Also returns whether a count was cut short.
    pub(super) async fn quick_counts(&self, queue: Text) -> Result<(Counts, bool)> {
        let (engine, name) = (self.shared(), queue.clone());
        let mut counting = self.host.runtime.spawn(async move { engine.recent_counts(name).await });
        if let Ok(Ok(counts)) = tokio::time::timeout(QUICK_PATIENCE, &mut counting).await {
            return Ok((counts?, false));
        }
        let counts = self.read(move |rows| {
            let firsts = State::ALL.map(|state| rows.page(Page::first(queue.clone(), state, QUICK_COUNT)));
            Box::pin(
                async move { Ok(Vec::from_iter(try_join_all(firsts).await?.iter().map(|page| page.len() as u64))) },
            )
        });
        counts.await.map(|counts| (Counts(counts.clone()), counts.contains(&(QUICK_COUNT as u64))))
    }

    async fn count_states(&self, queue: Text, state: Option<State>) -> Result<Vec<u64>> {
        check_name("queue name", &queue)?;
        let count_all = |requests: Vec<(Text, Option<State>)>| async move {
            let mut counted = HashMap::new();
            for request @ (queue, state) in &requests {
                if !counted.contains_key(request) {
                    let (queue, states) = (queue.clone(), state.map_or(State::ALL.into(), |state| vec![state]));
                    let counts = self.read(move |rows| Box::pin(async move { rows.count(&queue, &states).await }));
                    counted.insert(request.clone(), counts.await);
                }
            }
            requests.iter().map(|request| counted[request].clone()).collect()
        };
        self.job_counter.counting.ask((queue, state), count_all).await
    }
}
