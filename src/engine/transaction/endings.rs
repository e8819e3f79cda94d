//! What the end of a job sets off beyond its flow, within the same transaction.

use std::collections::HashMap;
use std::sync::Arc;

use super::Draft;
use crate::Result;
use crate::job::replace::follow_up_key;
use crate::job::{Edit, Job, Text};
use crate::store::{Depth, Select};

impl Draft<'_> {
    pub(super) async fn add_outcomes(&mut self, ended: &[Arc<Job>]) -> Result<()> {
        let wanted = || ended.iter().filter_map(|job| Some((job, job.outcome_target()?)));
        let outlines = wanted().filter(|(job, _)| job.is_outline).map(|(job, _)| job.seq).collect();
        let whole = self.rows.jobs(Select::Unlocked(outlines), Depth::Whole).await?;
        let data: HashMap<_, _> = whole.iter().map(|job| (job.seq, &job.data)).collect();
        for (job, target) in wanted() {
            let outcome = job.outcome_job(target, data.get(&job.seq).unwrap_or(&&job.data))?.into_job(self.at());
            self.plan.inserts.push(outcome);
        }
        Ok(())
    }

    pub(super) async fn start_follow_ups(&mut self, ended: &[Arc<Job>]) -> Result<()> {
        for job in ended.iter().filter(|job| job.details().is_followed) {
            let Some(key) = &job.details().dedup_key else { continue };
            match self.holder_and_follow_up(&job.queue, key, Depth::Outline).await? {
                // The key has gone to another job meanwhile, through a `ttl`.
                [Some(holder), Some(_)] => drop(self.apply(&holder, &Edit::Followed)?),
                [None, Some(follow_up)] => drop(self.apply(&follow_up, &Edit::TakeOverKey)?),
                [_, None] => {}
            }
        }
        Ok(())
    }

    /// Locks them in this order.
    pub async fn holder_and_follow_up(
        &mut self,
        queue: &Text,
        key: &Text,
        depth: Depth,
    ) -> Result<[Option<Arc<Job>>; 2]> {
        let keys = [key.clone(), follow_up_key(key)];
        let found = self.load(Select::Keys { queue: queue.clone(), keys: keys.to_vec() }, depth).await?;
        Ok(keys.map(|key| found.iter().find(|job| job.held_key() == Some(&key)).cloned()))
    }
}
