//! Refuses a link that would make jobs wait for each other. The search goes up from the job that is to wait, through its
//! parents and dependants, and through the links that the transaction itself has made.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use super::Draft;
use crate::job::graph::Dependency;
use crate::job::{EntryKind, Job, Seq, State};
use crate::store::EntryRange;
use crate::{Error, Result};

/// A search gives up after this many jobs.
const MOST_SEARCHED: usize = 10_000;

/// Who waits for whom, as far as a transaction has found out.
#[derive(Default)]
pub struct Waits {
    /// The stored jobs that wait directly for each job whose links have been read.
    stored: HashMap<Seq, Vec<Seq>>,
    /// The same for the links that this transaction has made, which the store cannot show yet.
    added: HashMap<Seq, BTreeSet<Seq>>,
    /// The job that was searched from last, and all that wait for it. A bulk add asks about one parent again and again.
    last: Option<(Seq, HashSet<Seq>)>,
}

impl Draft<'_> {
    /// Notes that `waiter` is to wait for `awaited`. Refuses if one of those is `waiter`, or already waits for it.
    pub(super) async fn add_waits(&mut self, waiter: &Job, awaited: &[Dependency]) -> Result<()> {
        let may_wait = |job: &Job| job.flow_key().is_some() || job.state == State::WaitingChildren;
        let is_suspect = |it: &&Dependency| self.jobs.get(&it.2).is_none_or(|write| may_wait(&write.after));
        let suspects = Vec::from_iter(awaited.iter().filter(is_suspect));
        self.waits.last.take_if(|(seq, _)| *seq != waiter.seq);
        if !suspects.is_empty() && self.waits.last.is_none() {
            self.waits.last = Some((waiter.seq, self.all_waiting_for(waiter).await?));
        }
        let is_above = |it: &&Dependency| self.waits.last.as_ref().is_some_and(|(_, above)| above.contains(&it.2));
        if let Some(Dependency(queue, id, _)) = suspects.into_iter().find(is_above) {
            return Err(Error::Conflict(format!(
                "Job {:?} cannot wait for job {id:?} in queue {queue:?}, since each would wait for the other",
                waiter.id
            )));
        }
        awaited.iter().for_each(|it| _ = self.waits.added.entry(it.2).or_default().insert(waiter.seq));
        Ok(())
    }

    /// The result includes `waiter` itself.
    async fn all_waiting_for(&mut self, waiter: &Job) -> Result<HashSet<Seq>> {
        let (mut level, mut found, mut searched) = (BTreeSet::from([waiter.seq]), HashSet::from([waiter.seq]), 0);
        while !level.is_empty() {
            let jobs = Vec::from_iter(level.iter().filter_map(|seq| Some(self.jobs.get(seq)?.after.clone())));
            searched += jobs.len() + jobs.iter().map(|job| job.waiting_dependants().len() as usize).sum::<usize>();
            if searched > MOST_SEARCHED {
                return Err(Error::Conflict(format!(
                    "Job {:?} cannot wait for a job that waits too: over {MOST_SEARCHED} jobs wait for it, so a cycle \
                     cannot be ruled out",
                    waiter.id
                )));
            }
            self.read_waits(jobs).await?;
            let Waits { stored, added, .. } = &self.waits;
            let above = level.iter().flat_map(|seq| {
                stored.get(seq).into_iter().flatten().chain(added.get(seq).into_iter().flatten()).copied()
            });
            level = above.filter(|seq| found.insert(*seq)).collect();
        }
        Ok(found)
    }

    async fn read_waits(&mut self, mut jobs: Vec<Arc<Job>>) -> Result<()> {
        jobs.retain(|job| !self.waits.stored.contains_key(&job.seq));
        let links = Vec::from_iter(jobs.iter().filter_map(|job| Some((job.seq, job.parent()?))));
        let parents = self.load_by_ids(Vec::from_iter(links.iter().map(|(_, it)| (&it.queue, &it.id))), false).await?;
        let mut waits = Vec::from_iter(links.into_iter().filter_map(|(child, link)| {
            let parent = parents.get(&(link.queue.clone(), link.id.clone()))?;
            (parent.flow_key() == Some(link.key)).then(|| (child, parent.clone()))
        }));
        let ranges =
            jobs.iter().map(|job| EntryRange::of(job, EntryKind::Dependant, job.waiting_dependants())).collect();
        waits.extend(self.load_dependants(ranges).await?.into_iter().map(|(awaited, _, job)| (awaited, job)));
        self.waits.stored.extend(jobs.iter().map(|job| (job.seq, Vec::new())));
        for (awaited, waiter) in waits.into_iter().filter(|(_, waiter)| waiter.state != State::Completed) {
            self.waits.stored.entry(awaited).or_default().push(waiter.seq);
        }
        Ok(())
    }
}
