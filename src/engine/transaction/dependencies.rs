//! Links a job to the jobs that it depends on or is added under. A job with very many dependencies is inserted with the
//! first of them linked, and the rest are [backlog](crate::engine::backlog).

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::dependants::result_bytes;
use super::{Draft, JobsById};
use crate::job::graph::{DEPENDENCIES_PER_ENTRY, Dependant, Dependency, DependencyNews};
use crate::job::{EngineEdit, EntryKind, Job, JobAddress, Seq, Text};
use crate::store::{Depth, EntryRange, Select};
use crate::{Error, Result};

/// The dependencies that were looked up before the transaction, because there are too many to lock.
pub type KnownDependencies = HashMap<(Text, Text), Dependency>;

/// A transaction links this many dependencies for each job that it inserts, beyond its usual budget.
const LINKS_PER_JOB: usize = 4;

pub fn name_of(address: &JobAddress) -> (&Text, &Text) {
    (&address.queue_name.0, &address.id.0)
}

fn owned((queue, id): (&Text, &Text)) -> (Text, Text) {
    (queue.clone(), id.clone())
}

pub fn dependencies_of(job: &Job) -> &[JobAddress] {
    job.opts.depends_on.as_deref().unwrap_or_default()
}

/// How many links the transaction that inserts `jobs` jobs makes itself.
pub fn most_links_at_once(jobs: usize, rows_per_step: usize) -> usize {
    rows_per_step + LINKS_PER_JOB * jobs
}

impl Draft<'_> {
    /// Links new jobs, and the new flows that they form, to the stored jobs that their options name.
    pub(in crate::engine) async fn link_new(
        &mut self,
        flows: &mut [Vec<Job>],
        known: &KnownDependencies,
    ) -> Result<()> {
        let count = flows.iter().map(Vec::len).sum();
        self.budget.allow(LINKS_PER_JOB * count);
        let parents = Vec::from_iter(flows.iter().filter_map(|flow| flow[0].opts.parent.as_deref()).map(name_of));
        let parents = self.load_by_ids(parents, false).await?;
        self.need_lock_of(Vec::from_iter(parents.values().map(|parent| &**parent)))?;
        let addresses = flows.iter().flatten().flat_map(dependencies_of).map(name_of);
        let first = Vec::from_iter(addresses.take(most_links_at_once(count, self.engine.rows_per_step())));
        let loaded = self.load_by_ids(first, true).await?;
        for flow in flows {
            if let Some((queue, id)) = flow[0].opts.parent.as_deref().map(name_of).map(owned) {
                let parent = parents.get(&(queue.clone(), id.clone())).ok_or_else(|| Error::not_found(&queue, &id))?;
                let parent = self.apply(parent, &EngineEdit::ChildAdded.into())?;
                let names = Vec::from_iter(flow.iter().flat_map(dependencies_of).map(name_of).map(owned));
                let find = |name| loaded.get(name).map(|job| Dependency::of(job)).or_else(|| known.get(name).cloned());
                let awaited = Vec::from_iter(names.iter().filter_map(find));
                self.add_waits(&parent, &awaited).await?;
                parent.take_under(flow, None, self.at());
                let stored = names.iter().filter_map(|name| loaded.get(name)).map(|job| self.current(job)).collect();
                self.pass_on_hosts(stored, &flow[0].details().grouped_ancestors).await?;
            }
            for job in flow.iter_mut().filter(|job| job.opts.depends_on.is_some()) {
                self.link_first(job, &loaded, known)?;
            }
        }
        Ok(())
    }

    fn link_first(&mut self, job: &mut Job, loaded: &JobsById, known: &KnownDependencies) -> Result<()> {
        let (mut all, mut seen) = (Vec::new(), HashSet::new());
        for name in dependencies_of(job).iter().map(name_of).filter(|name| seen.insert(*name)).map(owned) {
            let dependency = match loaded.get(&name) {
                Some(stored) => stored.can_be_depended_on().then(|| Dependency::of(stored)),
                None => known.get(&name).cloned(),
            };
            all.push(dependency.ok_or_else(|| Error::not_found(&name.0, &name.1))?);
        }
        job.depend_on(&all, self.at());
        let (Some(dependant), mut linked) = (Dependant::of(job), 0) else { return Ok(()) };
        let add_dependant = EngineEdit::DependantAdded(dependant, job.details().grouped_ancestors.clone()).into();
        for Dependency(queue, id, _) in all {
            let stored = loaded.get(&(queue, id)).map(|stored| self.current(stored));
            let Some(stored) = stored.filter(|stored| self.budget.room_for(result_bytes(stored)) > 0) else { break };
            match DependencyNews::at_once(Some(&stored)) {
                None => drop(self.apply(&stored, &add_dependant)?),
                Some(DependencyNews::Completed(result)) => job.take_result(&result),
                // A failure ends the job, and only a stored job can end.
                Some(_) => break,
            }
            self.budget.spend(1, result_bytes(&stored));
            linked += 1;
        }
        job.begin_waiting(linked);
        Ok(())
    }

    /// All the dependencies of these jobs, each after the seq of the job that depends on it.
    pub(super) async fn listed_dependencies(&self, jobs: &[Arc<Job>]) -> Result<Vec<(Seq, Dependency)>> {
        let kind = EntryKind::Dependencies;
        let ranges = jobs.iter().map(|job| EntryRange::all(job, kind));
        let entries = self.rows.entries(ranges.filter(|range| !range.extent.is_empty()).collect()).await?;
        let listed = entries.iter().map(|(seq, entry)| Dependency::in_entry(entry).into_iter().map(|it| (*seq, it)));
        Ok(listed.flatten().collect())
    }

    /// Links more of a stored job's dependencies. `job` may have been read without a lock: the dependencies are locked
    /// first, as they are when one of them ends.
    pub(in crate::engine) async fn link_more(&mut self, job: &Job) -> Result<()> {
        let Some((from, dependant)) = job.unlinked_from().zip(Dependant::of(job)) else { return Ok(()) };
        let (most, per_entry) = (self.budget.room_for(0), i64::from(DEPENDENCIES_PER_ENTRY));
        let first = i64::from(from) / per_entry;
        let extent = (first, first + (most + per_entry - 1) / per_entry);
        let entries = self.rows.entries(vec![EntryRange::of(job, EntryKind::Dependencies, extent)]).await?;
        let listed = entries.iter().flat_map(|(_, entry)| Dependency::in_entry(entry));
        let listed = Vec::from_iter(listed.skip((from % DEPENDENCIES_PER_ENTRY) as usize).take(most as usize));
        let mut seqs = Vec::from_iter(listed.iter().map(|dependency| dependency.2));
        seqs.sort_unstable();
        seqs.push(job.seq);
        let loaded = self.load(Select::Seqs(seqs), Depth::Outline).await?;
        let loaded: HashMap<_, Arc<Job>> = loaded.into_iter().map(|job| (job.seq, job)).collect();
        let Some(job) = loaded.get(&job.seq).filter(|job| job.unlinked_from() == Some(from) && most > 0) else {
            return Ok(());
        };
        let add_dependant = EngineEdit::DependantAdded(dependant, job.details().grouped_ancestors.clone()).into();
        let mut linked = 0;
        // If the list cannot be read, its next item counts as a job that is no longer stored, which fails this job.
        for nth in 0..listed.len().max(1) {
            let stored = listed.get(nth).and_then(|it| loaded.get(&it.2).filter(|stored| it.is(stored)));
            let bytes = stored.map_or(0, |stored| result_bytes(stored));
            if self.budget.room_for(bytes) == 0 || !self.current(job).is_visible() {
                break;
            }
            match (DependencyNews::at_once(stored.map(|stored| &**stored)), stored) {
                (Some(news), _) => drop(self.apply(job, &EngineEdit::Dependency(news).into())?),
                (None, Some(stored)) => drop(self.apply(stored, &add_dependant)?),
                (None, None) => {}
            }
            self.budget.spend(1, bytes);
            linked += 1;
        }
        if self.current(job).is_visible() {
            self.apply(job, &EngineEdit::Linked(linked).into())?;
        }
        Ok(())
    }
}
