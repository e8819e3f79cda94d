//! Format 2 hashed a job's data for `deduplication.hash` as it was spelled, so `1.0` and `1` had different keys. Jobs that
//! hold such keys cannot be given new ones by a migration, since two of them may then share one.

use std::collections::{BTreeMap, HashSet};

use crate::Result;
use crate::engine::Engine;
use crate::job::{NewJob, Text};
use crate::store::{Depth, Select};

impl Engine {
    /// Gives each job the key that its data has as spelled, if a stored job holds that key.
    pub(super) async fn use_keys_as_spelled(&self, jobs: Vec<&mut NewJob>) -> Result<()> {
        let unusual = Vec::from_iter(jobs.into_iter().filter_map(|job| Some((job.key_as_spelled()?, job))));
        if unusual.is_empty() {
            return Ok(());
        }
        let mut by_queue = BTreeMap::<Text, Vec<Text>>::new();
        unusual.iter().for_each(|(key, job)| by_queue.entry(job.queue.clone()).or_default().push(key.clone()));
        let selects = by_queue.into_iter().map(|(queue, keys)| Select::Keys { queue, keys }).collect();
        let holders = self.select(selects, Depth::Outline).await?;
        let held = HashSet::<_>::from_iter(holders.iter().filter_map(|job| Some((&job.queue, job.held_key()?))));
        for (key, job) in unusual {
            if held.contains(&(&job.queue, &key)) {
                job.use_key(key);
            }
        }
        Ok(())
    }
}
