//! An add with `deduplication.hash` also looks for two earlier forms of its key, which stored jobs may still hold.
//! Format 2 hashes data as it is spelled, so that `1.0` and `1` differ, and a store that is not yet encrypted hashes
//! without a secret. Stored jobs cannot be given new keys instead, because two jobs might then share a key.

use std::collections::{BTreeMap, HashSet};

use futures::future::try_join;

use super::key_windows::read_windows;
use crate::Result;
use crate::engine::Engine;
use crate::job::{NewJob, Text};
use crate::store::{Depth, Select};

impl Engine {
    /// Gives each job an earlier key of its own, if a stored job or a window holds that key. JavaScript has only one way to
    /// spell data, so its adds need this only while the store [has plain hashes](Self::has_plain_hashes).
    pub async fn use_earlier_keys(&self, jobs: Vec<&mut NewJob>) -> Result<()> {
        let has_plain_hashes = self.has_plain_hashes();
        if self.encryption.is_on() && !has_plain_hashes {
            return Ok(());
        }
        let mut jobs = Vec::from_iter(jobs.into_iter().map(|job| (job.earlier_keys(has_plain_hashes), job)));
        jobs.retain(|(keys, _)| !keys.is_empty());
        let mut by_queue = BTreeMap::<Text, Vec<Text>>::new();
        jobs.iter().for_each(|(keys, job)| by_queue.entry(job.queue.clone()).or_default().extend_from_slice(keys));
        for (queue, keys) in by_queue {
            let held = self.held_among(queue.clone(), keys).await?;
            for (keys, job) in jobs.iter_mut().filter(|(_, job)| job.queue == queue) {
                keys.iter().find(|key| held.contains(*key)).inspect(|key| job.use_key(Text::clone(key)));
            }
        }
        Ok(())
    }

    async fn held_among(&self, queue: Text, keys: Vec<Text>) -> Result<HashSet<Text>> {
        self.read(move |rows| {
            Box::pin(async move {
                let holders = rows.jobs(Select::Keys { queue: queue.clone(), keys: keys.clone() }, Depth::Outline);
                let (holders, windows) = try_join(holders, read_windows(rows, &queue, &keys)).await?;
                Ok(holders.iter().filter_map(|job| job.held_key().cloned()).chain(windows.into_keys()).collect())
            })
        })
        .await
    }
}
