//! Makes [guests](crate::job::guests) of the jobs below a stored job that a strict group's job has begun to wait for.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use super::Draft;
use crate::Result;
use crate::job::guests::{GroupOrder, GroupedJob};
use crate::job::{EngineEdit, Job, Text};
use crate::store::{Depth, Select};

impl Draft<'_> {
    /// Tells the unfinished children and dependencies of `awaited`, and theirs in turn, that `hosts` wait for them. It
    /// goes as far as one transaction should.
    pub(super) async fn pass_on_hosts(&mut self, awaited: Vec<Arc<Job>>, hosts: &[GroupedJob]) -> Result<()> {
        let may_wait = |job: &Arc<Job>| {
            !job.state.is_finished() && (job.flow_key().is_some() || job.details().dependencies.is_some())
        };
        let mut level = Vec::from_iter(awaited.into_iter().filter(may_wait));
        if level.is_empty() || !self.is_any_strict(hosts).await? {
            return Ok(());
        }
        let (add_hosts, mut seen) = (EngineEdit::HostsAdded(hosts.to_vec()).into(), HashSet::new());
        while !level.is_empty() && seen.len() < self.engine.rows_per_step() {
            self.need_lock_of(Vec::from_iter(level.iter().map(|job| &**job)))?;
            let mut seqs = Vec::from_iter(self.listed_dependencies(&level).await?.into_iter().map(|(_, it)| it.2));
            seqs.truncate(self.engine.rows_per_step());
            seqs.sort_unstable();
            let keys = level.iter().filter_map(|job| job.flow_key()).collect();
            let mut below = self.load(Select::Children(keys), Depth::Outline).await?;
            below.extend(self.load(Select::Seqs(seqs), Depth::Outline).await?);
            below.retain(|job| !job.state.is_finished() && seen.insert(job.seq));
            below.sort_by_key(|job| job.seq);
            below.iter().try_for_each(|job| self.apply(job, &add_hosts).map(drop))?;
            level = below.into_iter().filter(may_wait).collect();
        }
        Ok(())
    }

    async fn is_any_strict(&self, hosts: &[GroupedJob]) -> Result<bool> {
        let queues = Vec::<Text>::from_iter(BTreeSet::from_iter(hosts.iter().map(|host| host.queue().clone())));
        if queues.is_empty() {
            return Ok(false);
        }
        let statuses = self.rows.queue_statuses(&queues).await?;
        Ok(statuses.iter().any(|status| status.settings.group_order() == Some(GroupOrder::Strict)))
    }
}
