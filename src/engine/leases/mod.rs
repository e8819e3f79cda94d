//! Leases that a consumer takes and ends by hand, with no worker. They are the same leases that a worker holds, and
//! end by the same edits. A node needs to remember nothing about them, so any process can renew or end one by its token.

mod claiming;
mod consumers;
mod ending;
mod renewing;

use std::sync::Arc;

pub use self::claiming::HandClaim;

use self::claiming::ClaimChores;
use self::consumers::Consumers;
use super::Engine;
use super::combiner::Combiner;
use crate::job::{Edit, Job, LeaseToken};
use crate::store::{Depth, Select};
use crate::{Error, Result};

#[derive(Default)]
pub struct ByHand {
    chores: ClaimChores,
    pub(super) consumers: Consumers,
    endings: Combiner<Vec<(LeaseToken, Edit)>, Vec<bool>>,
}

impl Engine {
    async fn held_job(&self, token: LeaseToken, depth: Depth) -> Result<Arc<Job>> {
        let job = self.select(vec![Select::Unlocked(vec![token.seq])], depth).await?.pop();
        job.filter(|job| token.holds(job)).ok_or(Error::LeaseGone)
    }

    pub async fn queues_of(&self, rows: Vec<crate::job::Seq>) -> Result<Vec<crate::job::Text>> {
        Ok(self
            .select(vec![Select::Unlocked(rows)], Depth::Outline)
            .await?
            .iter()
            .map(|job| job.queue.clone())
            .collect())
    }

    pub async fn leased_job(&self, token: LeaseToken) -> Result<Arc<Job>> {
        let job = self.held_job(token, Depth::Whole).await?;
        if job.has_timed_out(self.now()) { Err(Error::LeaseGone) } else { Ok(job) }
    }
}
