//! The effects of a job's end outside its flow: adding its `onOutcome` job, and starting its follow-up. Both happen in
//! the transaction that ends the job.

use std::collections::HashMap;
use std::sync::Arc;

use super::Draft;
use crate::Result;
use crate::job::replace::follow_up_key;
use crate::job::{EngineEdit, Job, Text};
use crate::store::{Depth, Select};

/// The job that holds a deduplication key, and that job's follow-up.
type Holders = [Option<Arc<Job>>; 2];

impl Draft<'_> {
    pub(super) async fn add_outcomes(&mut self, ended: &[Arc<Job>]) -> Result<()> {
        let wanted = || ended.iter().filter_map(|job| Some((job, job.outcome_target()?)));
        let outlines = wanted().filter(|(job, _)| job.is_outline).map(|(job, _)| job.seq).collect();
        let whole = self.rows.jobs(Select::Unlocked(outlines), Depth::Whole).await?;
        let data: HashMap<_, _> = whole.iter().map(|job| (job.seq, &job.data)).collect();
        for (job, target) in wanted() {
            let outcome = job.outcome_job(target, data.get(&job.seq).unwrap_or(&&job.data), self.at())?;
            self.plan.inserts.push(outcome);
        }
        Ok(())
    }

    pub(super) async fn start_follow_ups(&mut self, ended: &[Arc<Job>]) -> Result<()> {
        for job in ended.iter().filter(|job| job.details().is_followed) {
            let Some(key) = &job.details().dedup_key else { continue };
            match self.holder_and_follow_up(&job.queue, key).await? {
                // The key's `ttl` ran out and another job holds the key now, so the follow-up waits for that job
                // instead.
                [Some(holder), Some(_)] => drop(self.apply(&holder, &EngineEdit::Followed.into())?),
                [None, Some(follow_up)] => drop(self.apply(&follow_up, &EngineEdit::TakeOverKey.into())?),
                [_, None] => {}
            }
        }
        Ok(())
    }

    pub(super) async fn holder_and_follow_up(&mut self, queue: &Text, key: &Text) -> Result<Holders> {
        Ok(self
            .holders_and_follow_ups(&[(queue.clone(), key.clone())], Depth::Outline)
            .await?
            .pop()
            .unwrap_or_default())
    }

    /// Locks and returns the holder and the follow-up of each `(queue, key)` pair, in the order given.
    pub async fn holders_and_follow_ups(&mut self, keys: &[(Text, Text)], depth: Depth) -> Result<Vec<Holders>> {
        let mut all = Vec::with_capacity(keys.len());
        for of_queue in keys.chunk_by(|a, b| a.0 == b.0) {
            let pairs = Vec::from_iter(of_queue.iter().map(|(_, key)| [key.clone(), follow_up_key(key)]));
            let found = self.load(Select::Keys { queue: of_queue[0].0.clone(), keys: pairs.concat() }, depth).await?;
            let by_key: HashMap<_, _> = found.iter().filter_map(|job| Some((job.held_key()?, job))).collect();
            all.extend(pairs.into_iter().map(|pair| pair.map(|key| by_key.get(&key).copied().cloned())));
        }
        Ok(all)
    }
}
