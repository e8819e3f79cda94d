//! Adds that change stored jobs too, through `dependsOn` or `parent`, adds of several flows at once, and adds that store a
//! receipt. The transaction looks for duplicates itself, because a job that exists already must change nothing.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::admission::lock_group_sizes;
use super::{Added, IdempotencyKey, Planned, taken_child};
use crate::engine::transaction::{
    JobsById, KnownDependencies, dependencies_of, most_links_at_once, name_of, selects_by_id,
};
use crate::engine::{Author, Draft, Engine};
use crate::job::graph::Dependency;
use crate::job::{Job, JobAddress, NewJob, State, Text};
use crate::store::{Depth, Inserted, OnDuplicate, Select};
use crate::{Error, Result};

/// A queue, whether the text is a deduplication key or else an id, and the text.
type Unique = (Text, bool, Text);

fn uniques(job: &Job) -> impl Iterator<Item = Unique> {
    let both = [(false, Some(&job.id)), (true, job.held_key())];
    both.into_iter().filter_map(|(is_key, text)| Some((job.queue.clone(), is_key, text?.clone())))
}

impl Engine {
    pub(super) async fn add_linked(&self, jobs: Vec<NewJob>, key: Option<&IdempotencyKey>) -> Result<Added> {
        let as_flows = |jobs: Vec<NewJob>| Vec::from_iter(jobs.into_iter().map(|job| vec![job.into_job(self.at())]));
        let added = self.adds.linked.add(jobs, key, |jobs| self.insert_linked(as_flows(jobs), key)).await?;
        Ok(self.finish_linking(added).await)
    }

    /// The rows are in the order of the jobs. Those under a root that existed already were not inserted.
    pub(super) async fn insert_linked(&self, flows: Vec<Vec<Job>>, key: Option<&IdempotencyKey>) -> Result<Added> {
        let jobs = flows.concat();
        self.release_expired_keys(&jobs).await?;
        let (known, flows) = (Arc::new(self.look_up_many_dependencies(&jobs).await?), Arc::new(flows));
        let asked = flows.clone();
        let committed =
            self.commit_add(key, move |draft| Box::pin(async move { plan_inserts(draft, &asked, &known).await }));
        let committed = committed.await?;
        self.announce(&committed.transitions, Author::Other);
        let (mut rows, mut planned) = (Vec::with_capacity(jobs.len()), committed.output.iter());
        for flow in flows.iter() {
            let root = rows.len();
            rows.extend(planned.by_ref().take(flow.len()).map(|job| job.resolve(&committed.inserted)));
            if !rows[root].is_new {
                rows[root + 1..].iter_mut().zip(&flow[1..]).for_each(|(row, job)| row.job = Arc::new(job.clone()));
            }
        }
        let changed = committed.transitions.iter().map(|transition| &transition.job);
        let backlog = Arc::new(changed.filter(|job| job.has_backlog()).map(|job| job.seq).collect());
        Ok(Added { backlog: Some(backlog), ..Added::holding(rows, committed.guard) })
    }

    /// Waits for what the add's transaction has left over, so that a dependency which had already failed shows in the
    /// jobs that the add resolves with. The jobs are committed, so an error here only leaves that work to upkeep.
    pub(super) async fn finish_linking(&self, mut added: Added) -> Added {
        let Some(backlog) = added.backlog.take().filter(|backlog| !backlog.is_empty()) else { return added };
        self.backlog_worked_off(&backlog).await;
        let is_dependant = |row: &&mut Inserted| row.is_new && row.job.details().dependencies.is_some();
        let mut dependants = Vec::from_iter(added.rows.iter_mut().filter(is_dependant));
        for page in dependants.chunks_mut(self.rows_per_step()) {
            let seqs = Select::Unlocked(page.iter().map(|row| row.job.seq).collect());
            let found = self.select(vec![seqs], Depth::Whole).await.unwrap_or_default();
            let mut found = HashMap::<_, _>::from_iter(found.into_iter().map(|job| (job.seq, job)));
            page.iter_mut().for_each(|row| row.job = found.remove(&row.job.seq).unwrap_or_else(|| row.job.clone()));
        }
        added
    }

    /// Checks that the dependencies exist, if there are more than the transaction will lock.
    async fn look_up_many_dependencies(&self, jobs: &[Job]) -> Result<KnownDependencies> {
        let (step, mut known) = (self.rows_per_step(), KnownDependencies::new());
        let addresses = jobs.iter().flat_map(dependencies_of).skip(most_links_at_once(jobs.len(), step));
        let names = Vec::from_iter(addresses.map(name_of));
        for page in names.chunks(step) {
            let new =
                page.iter().copied().filter(|(queue, id)| !known.contains_key(&((*queue).clone(), (*id).clone())));
            let selects = selects_by_id(new, true);
            let found = self.select(selects, Depth::Outline).await?.into_iter().filter(|job| job.can_be_depended_on());
            known.extend(found.map(|job| ((job.queue.clone(), job.id.clone()), Dependency::of(&job))));
        }
        Ok(known)
    }
}

/// Every job of a flow that exists already is answered with that flow's root.
async fn plan_inserts(draft: &mut Draft<'_>, flows: &[Vec<Job>], known: &KnownDependencies) -> Result<Vec<Planned>> {
    let may_repeat = |root: &&Job| root.opts.parent.is_some() && root.may_be_duplicate();
    let children = Vec::from_iter(flows.iter().map(|flow| &flow[0]).filter(may_repeat));
    let parents = Vec::from_iter(children.iter().filter_map(|child| child.opts.parent.as_deref()).map(name_of));
    let parents = draft.load_by_ids(parents, false).await?;
    let mut holders = read_removed_children(draft, &children, &parents).await?;
    holders.extend(read_holders(draft, flows).await?);
    let mut new_parents = Vec::new();
    let (mut planned, mut new, mut count) = (Vec::with_capacity(flows.len()), Vec::new(), 0);
    for flow in flows {
        let holder_of = |job: &Job| uniques(job).filter(|_| job.may_be_duplicate()).find_map(|it| holders.get(&it));
        if let Some(holder) = holder_of(&flow[0]) {
            let parent = flow[0].opts.parent.as_deref();
            let is_sibling = match holder {
                Planned::Stored(job) => is_under(job, parent, &parents),
                Planned::New(nth, _) => new_parents[*nth] == parent,
            };
            if parent.is_some() && !is_sibling {
                return Err(Error::Conflict(format!(
                    "Cannot add {:?} under its parent: a job in queue {:?} that is not that parent's child has its id or \
                     deduplication key",
                    flow[0].name, flow[0].queue
                )));
            }
            planned.extend(std::iter::repeat_n(holder.clone(), flow.len()));
            continue;
        }
        if let Some(child) = flow.iter().find(|job| holder_of(job).is_some()) {
            return Err(taken_child(child));
        }
        for job in flow {
            planned.push(Planned::New(count, true));
            holders.extend(uniques(job).filter(|_| job.may_be_duplicate()).map(|it| (it, Planned::New(count, false))));
            new_parents.push(job.opts.parent.as_deref());
            count += 1;
        }
        new.push(flow.clone());
    }
    draft.link_new(&mut new, known).await?;
    (draft.plan.inserts, draft.plan.on_duplicate) = (new.into_iter().flatten().collect(), OnDuplicate::TryAgain);
    draft.plan.is_adding = true;
    lock_group_sizes(draft.rows, &draft.plan.inserts).await?;
    Ok(planned)
}

fn is_under(job: &Job, parent: Option<&JobAddress>, parents: &JobsById) -> bool {
    let parent = parent.map(name_of).and_then(|(queue, id)| parents.get(&(queue.clone(), id.clone())));
    job.parent().is_some_and(|link| Some(link.key) == parent.and_then(|parent| parent.flow_key()))
}

/// A child that has completed and been removed still counts under its parent, so that a rerun does not add it twice.
async fn read_removed_children(
    draft: &Draft<'_>,
    new: &[&Job],
    parents: &JobsById,
) -> Result<HashMap<Unique, Planned>> {
    let with_id = new.iter().filter(|job| job.opts.job_id.is_some());
    let wanted = BTreeMap::from_iter(with_id.map(|job| ((&job.queue, &job.id), job.opts.parent.as_deref())));
    let mut removed = HashMap::new();
    for select in selects_by_id(wanted.keys().copied(), true) {
        for job in draft.fetch(select, Depth::Whole).await? {
            let parent = wanted.get(&(&job.queue, &job.id)).copied().flatten();
            if job.state == State::Completed && is_under(&job, parent, parents) {
                removed.insert((job.queue.clone(), false, job.id.clone()), Planned::Stored(job));
            }
        }
    }
    Ok(removed)
}

async fn read_holders(draft: &Draft<'_>, flows: &[Vec<Job>]) -> Result<HashMap<Unique, Planned>> {
    let mut wanted = BTreeMap::<(Text, bool), Vec<Text>>::new();
    for (queue, is_key, text) in flows.iter().flatten().filter(|job| job.may_be_duplicate()).flat_map(uniques) {
        wanted.entry((queue, is_key)).or_default().push(text);
    }
    let mut holders = HashMap::new();
    for ((queue, is_key), mut texts) in wanted {
        texts.sort_unstable();
        let select = if is_key { Select::Keys { queue, keys: texts } } else { Select::Ids { queue, ids: texts } };
        for job in draft.fetch(select, Depth::Whole).await? {
            holders.extend(uniques(&job).map(|unique| (unique, Planned::Stored(job.clone()))));
        }
    }
    Ok(holders)
}
