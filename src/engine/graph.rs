//! Reading the links between jobs: a job's dependencies and their results, and the graph around a job.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use serde::Serialize;

use super::Engine;
use super::transaction::selects_by_id;
use crate::job::graph::{self, Dependant, Dependency};
use crate::job::{Entry, EntryKind, Extent, Job, Json, MAX_BYTES_PER_CALL, Seq, Target, Text, flow};
use crate::store::{Depth, EntryRange, Select};
use crate::{Error, Result};

/// A graph has at most this many jobs, and this many of each kind of neighbour of one job.
const MOST_JOBS: usize = 60;
const MOST_NEIGHBOURS: usize = 12;
const MOST_LEVELS: usize = 4;

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum LinkKind {
    Child,
    Dependency,
}

#[derive(Default)]
pub struct Graph {
    /// The first is the job that was asked about.
    pub jobs: Vec<Arc<Job>>,
    /// Each link is the index of the job that is waited for, and then that of the job that waits.
    pub links: Vec<(usize, usize, LinkKind)>,
    /// Some neighbours were left out.
    pub is_partial: bool,
}

impl Graph {
    /// The graph without the other jobs and their links.
    pub fn keep(self, is_kept: impl Fn(&Job) -> bool) -> Self {
        let kept = Vec::from_iter((0..self.jobs.len()).filter(|nth| is_kept(&self.jobs[*nth])));
        let place = |nth: usize| kept.binary_search(&nth).ok();
        Self {
            jobs: kept.iter().map(|nth| self.jobs[*nth].clone()).collect(),
            links: self.links.iter().filter_map(|(from, to, kind)| Some((place(*from)?, place(*to)?, *kind))).collect(),
            is_partial: self.is_partial || kept.len() < self.jobs.len(),
        }
    }
}

/// Some of a job's neighbours, and whether it has more.
type Neighbours = (Vec<(Arc<Job>, LinkKind)>, bool);

impl Engine {
    async fn entries_of(&self, job: &Job, kind: EntryKind, most: i64) -> Result<Vec<Entry>> {
        let Extent { first, next } = job.details().entries.of(kind);
        let (step, end, mut all, mut bytes) =
            (self.rows_per_step(), next.min(first.saturating_add(most)), Vec::new(), 0);
        for from in (first..end).step_by(step) {
            let range = EntryRange::of(job, kind, (from, end.min(from + step as i64)));
            for (_, entry) in self.read(move |rows| rows.entries(vec![range])).await? {
                bytes += entry.body.as_str().len();
                all.push(entry);
            }
            if bytes > MAX_BYTES_PER_CALL {
                return Err(Error::Range(format!("The dependencies of job {:?} hold more than 256 MiB", job.id)));
            }
        }
        Ok(all)
    }

    /// The results of a job's children and dependencies, by id. With `queues`, only those of jobs in these queues.
    pub async fn children_values(&self, target: &Target, queues: Option<&[Text]>) -> Result<Vec<(String, Json)>> {
        let job = self.outline(target).await?;
        let children = self.children_of(&job, Depth::Outline).await?;
        if let Some(child) = children.iter().find(|child| child.failed_for_damaged_result().is_some()) {
            return Err(Error::Store(format!("The stored result of child {:?} is damaged", child.id)));
        }
        let mut all = Vec::from_iter(children.iter().map(|it| (it.queue.clone(), it.id.clone(), it.result.clone())));
        let mut entries = self.entries_of(&job, EntryKind::Dependencies, i64::MAX).await?;
        entries.extend(self.entries_of(&job, EntryKind::DependencyResult, i64::MAX).await?);
        let damaged = |_| Error::Store(format!("A stored result of a dependency of job {:?} is damaged", job.id));
        all.extend(graph::results_of(&entries).map_err(damaged)?);
        all.retain(|(queue, ..)| queues.is_none_or(|queues| queues.contains(queue)));
        Ok(flow::results_by_id(all))
    }

    /// A job's children and then its dependencies. Of those that have been removed, only children can be included.
    pub async fn dependencies(&self, target: &Target, or_removed: bool) -> Result<Vec<Arc<Job>>> {
        let job = self.outline(target).await?;
        let mut all = self.children_of(&job, Depth::Whole).await?;
        all.retain(|child| or_removed || child.is_visible());
        let entries = self.entries_of(&job, EntryKind::Dependencies, i64::MAX).await?;
        for entry in &entries {
            all.extend(self.stored_among(&Dependency::in_entry(entry), Depth::Whole).await?);
        }
        Ok(all)
    }

    /// In the order in which they were added, including removed children.
    async fn children_of(&self, parent: &Job, depth: Depth) -> Result<Vec<Arc<Job>>> {
        let Some(key) = parent.flow_key() else { return Ok(Vec::new()) };
        let mut children = self.select(vec![Select::Children(vec![key])], depth).await?;
        children.sort_by_key(|child| child.seq);
        Ok(children)
    }

    async fn stored_among(&self, listed: &[Dependency], depth: Depth) -> Result<Vec<Arc<Job>>> {
        let by_seq = HashMap::<_, _>::from_iter(listed.iter().map(|dependency| (dependency.2, dependency)));
        let mut jobs = self.select(vec![Select::Unlocked(listed.iter().map(|it| it.2).collect())], depth).await?;
        jobs.retain(|job| job.is_visible() && by_seq[&job.seq].is(job));
        Ok(jobs)
    }

    /// The jobs that a job waits for and the jobs that wait for it, a few levels each way.
    pub async fn graph(&self, target: &Target) -> Result<Graph> {
        let mut graph = Graph { jobs: vec![self.outline(target).await?], ..Graph::default() };
        let (mut indexes, mut linked) = (HashMap::<Seq, _>::from([(graph.jobs[0].seq, 0)]), HashSet::new());
        let mut level = vec![(0, true), (0, false)];
        for depth in 0..=MOST_LEVELS {
            for (index, is_upstream) in std::mem::take(&mut level) {
                let job = graph.jobs[index].clone();
                let (neighbours, has_more) =
                    if is_upstream { self.awaited_by(&job).await? } else { self.waiting_for(&job).await? };
                graph.is_partial |= has_more;
                for (neighbour, kind) in neighbours {
                    if !indexes.contains_key(&neighbour.seq) && graph.jobs.len() < MOST_JOBS && depth < MOST_LEVELS {
                        level.push((graph.jobs.len(), is_upstream));
                        indexes.insert(neighbour.seq, graph.jobs.len());
                        graph.jobs.push(neighbour.clone());
                    }
                    match indexes.get(&neighbour.seq) {
                        Some(&other) => {
                            let link = if is_upstream { (other, index, kind) } else { (index, other, kind) };
                            graph.links.extend(linked.insert(link).then_some(link));
                        }
                        None => graph.is_partial = true,
                    }
                }
            }
        }
        Ok(graph)
    }

    async fn awaited_by(&self, job: &Job) -> Result<Neighbours> {
        let page = job.flow_key().map(|key| Select::ChildPage {
            key,
            only_failed: false,
            skip: 0,
            limit: MOST_NEIGHBOURS + 1,
        });
        let children = self.select_if_any(Vec::from_iter(page)).await?;
        let listed = self.entries_of(job, EntryKind::Dependencies, 1).await?;
        let listed = Vec::from_iter(listed.iter().flat_map(Dependency::in_entry));
        let has_more = children.len().max(listed.len()) > MOST_NEIGHBOURS;
        let mut all = Vec::from_iter(children.into_iter().take(MOST_NEIGHBOURS).map(|job| (job, LinkKind::Child)));
        if !listed.is_empty() {
            let mut stored = self.stored_among(&listed, Depth::Outline).await?;
            stored.sort_by_key(|job| job.state.is_finished());
            all.extend(stored.into_iter().take(MOST_NEIGHBOURS).map(|job| (job, LinkKind::Dependency)));
        }
        Ok((all, has_more))
    }

    async fn waiting_for(&self, job: &Job) -> Result<Neighbours> {
        let entries = self.entries_of(job, EntryKind::Dependant, MOST_NEIGHBOURS as i64).await?;
        let dependants = Vec::from_iter(entries.iter().filter_map(Dependant::in_entry));
        let names = dependants.iter().map(|it| (&it.queue, &it.id)).chain(job.parent().map(|it| (&it.queue, &it.id)));
        let selects = selects_by_id(names, false);
        let with_kind = |other: Arc<Job>| match job.parent() {
            Some(link) if other.flow_key() == Some(link.key) => Some((other, LinkKind::Child)),
            _ => dependants.iter().any(|dependant| dependant.is(&other)).then_some((other, LinkKind::Dependency)),
        };
        let all = self.select_if_any(selects).await?.into_iter().filter_map(with_kind).collect();
        Ok((all, job.details().entries.of(EntryKind::Dependant).len() > MOST_NEIGHBOURS as i64))
    }

    async fn select_if_any(&self, selects: Vec<Select>) -> Result<Vec<Arc<Job>>> {
        if selects.is_empty() { Ok(Vec::new()) } else { self.select(selects, Depth::Outline).await }
    }
}
