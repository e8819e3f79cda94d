//! A transaction in the making: the rows that it has locked, and what the rules have made of them.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use crate::job::{Edit, Job, Mint, Moment, Presence, Seq, Text, Transition, flow};
use crate::store::{Depth, Plan, Rows, Select, Write};
use crate::{Error, Result};

/// A set of [`flow::LOCKS`].
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct FlowLocks(u64);

impl FlowLocks {
    pub const NONE: Self = Self(0);

    pub fn with(self, job: &Job) -> Self {
        Self(self.0 | job.flow().map_or(0, |links| 1 << (links.lock % flow::LOCKS)))
    }

    fn names(self) -> Vec<String> {
        (0..flow::LOCKS).filter(|lock| self.0 >> lock & 1 == 1).map(|lock| format!("flow {lock}")).collect()
    }
}

pub struct Draft<'a> {
    pub rows: &'a mut dyn Rows,
    /// Inserts and records. The writes are filled in at the end.
    pub plan: Plan,
    mint: &'a Mint,
    /// Those that it holds, and any that it has found that it needs.
    pub(super) locks: FlowLocks,
    jobs: BTreeMap<Seq, Write>,
    transitions: Vec<Transition>,
    /// How many of the transitions have reached their relatives.
    settled: usize,
    /// By flow key. `None` for a parent that is gone.
    parents: HashMap<i64, Option<Seq>>,
    reclaimed_keys: HashSet<(Text, Text)>,
}

impl<'a> Draft<'a> {
    pub(super) async fn begin(rows: &'a mut dyn Rows, mint: &'a Mint, locks: FlowLocks) -> Result<Self> {
        rows.lock(locks.names()).await?;
        let (plan, jobs, transitions, parents, reclaimed_keys) = Default::default();
        Ok(Self { rows, plan, mint, locks, jobs, transitions, settled: 0, parents, reclaimed_keys })
    }

    pub(super) fn finish(self) -> (Plan, Vec<Transition>) {
        let writes = self.jobs.into_values().filter(|write| !Arc::ptr_eq(&write.before, &write.after)).collect();
        (Plan { writes, ..self.plan }, self.transitions)
    }

    pub fn at(&self) -> Moment<'_> {
        self.mint.at(self.rows.now())
    }

    pub async fn lock(&mut self, what: &str, name: &str) -> Result<()> {
        self.rows.lock(vec![format!("{what} {name}")]).await
    }

    /// Locks rows, and returns them as this draft has them.
    pub async fn load(&mut self, select: Select, depth: Depth) -> Result<Vec<Arc<Job>>> {
        let found = self.rows.jobs(select, depth).await?;
        let current =
            |job: Arc<Job>| self.jobs.entry(job.seq).or_insert(Write { before: job.clone(), after: job }).after.clone();
        Ok(found.into_iter().map(current).collect())
    }

    /// The latest version of a job that was loaded.
    pub fn current(&self, job: &Arc<Job>) -> Arc<Job> {
        self.jobs.get(&job.seq).map_or(job, |write| &write.after).clone()
    }

    /// Applies an edit to a job that was loaded. Its parent hears of it before the commit.
    pub fn apply(&mut self, job: &Arc<Job>, edit: &Edit) -> Result<Arc<Job>> {
        let transition = edit.apply(&self.current(job), self.at())?;
        transition.into_iter().for_each(|transition| self.record(transition));
        Ok(self.current(job))
    }

    /// Takes in a transition that was made from the current version of a loaded job.
    pub fn record(&mut self, transition: Transition) {
        if let Some(write) = self.jobs.get_mut(&transition.job.seq) {
            write.after = transition.job.clone();
            self.transitions.push(transition);
        }
    }

    /// Has a job written back as it is, which parks it if its name is paused.
    pub fn rewrite(&mut self, job: &Job) {
        self.jobs.entry(job.seq).and_modify(|write| write.after = Arc::new(Job::clone(&write.after)));
    }

    /// Like [`apply`](Self::apply), for the edits whose effect reaches other rows at once.
    pub async fn perform(&mut self, job: &Arc<Job>, edit: &Edit) -> Result<Arc<Job>> {
        let was_finished = self.current(job).state.is_finished();
        let job = self.apply(job, edit)?;
        match edit {
            Edit::Cancel if !was_finished => self.cancel_descendants(&job).await?,
            Edit::Retry => {
                self.reclaim_key(&job).await?;
                // A parent that is retried next must already be waiting for this child.
                self.settle().await?;
            }
            _ => {}
        }
        Ok(self.current(&job))
    }

    pub async fn cancel_descendants(&mut self, job: &Job) -> Result<()> {
        let mut keys = Vec::from_iter(job.flow_key());
        while !keys.is_empty() {
            self.need_lock_of([job])?;
            let mut children = self.load(Select::Children(keys), Depth::Outline).await?;
            children.sort_by_key(|child| child.seq);
            // A child that has ended may still have unfinished children of its own.
            keys = children.iter().filter_map(|child| child.flow_key()).collect();
            for child in children.iter().filter(|child| child.is_visible()) {
                self.apply(child, &Edit::Cancel)?;
            }
        }
        Ok(())
    }

    async fn reclaim_key(&mut self, job: &Arc<Job>) -> Result<()> {
        let Some(key) = job.details().dedup_key.clone() else { return Ok(()) };
        let holders = Select::Keys { queue: job.queue.clone(), keys: vec![key.clone()] };
        if self.load(holders, Depth::Outline).await?.is_empty() && self.reclaimed_keys.insert((job.queue.clone(), key))
        {
            self.apply(job, &Edit::ReclaimKey)?;
        }
        Ok(())
    }

    /// A flow's lock comes before its rows. So finding one missing starts the transaction again, with it.
    fn need_lock_of<'j>(&mut self, jobs: impl IntoIterator<Item = &'j Job>) -> Result<()> {
        let held = self.locks;
        self.locks = jobs.into_iter().fold(held, FlowLocks::with);
        if self.locks == held { Ok(()) } else { Err(Error::Contended) }
    }

    /// Carries ends and removals to relatives, a level at a time, until nothing more follows.
    pub(super) async fn settle(&mut self) -> Result<()> {
        while self.settled < self.transitions.len() {
            let is_removal = |change: &Transition| change.was(Job::is_visible) && !change.job.is_visible();
            let reaches_others = |change: &&Transition| {
                change.job.flow().is_some() && (is_removal(change) || flow::edit_for_parent(change).is_some())
            };
            let level: Vec<_> = self.transitions[self.settled..].iter().filter(reaches_others).cloned().collect();
            self.settled = self.transitions.len();
            self.need_lock_of(level.iter().map(|change| &*change.job).collect::<Vec<_>>())?;
            self.load_parents(&level).await?;
            for change in &level {
                let parent = change.job.parent().and_then(|parent| self.jobs.get(&(*self.parents.get(&parent.key)?)?));
                match (
                    parent.map(|write| write.after.clone()).filter(|parent| parent.is_visible()),
                    flow::edit_for_parent(change),
                ) {
                    (Some(parent), Some(edit)) => drop(self.apply(&parent, &edit)?),
                    (None, _) => drop(self.apply(&change.job, &Edit::Orphan)?),
                    (Some(_), None) => {}
                }
            }
            let removed =
                level.iter().filter(|change| is_removal(change)).filter_map(|change| change.job.flow_key()).collect();
            for child in self.load(Select::Children(removed), Depth::Outline).await? {
                if child.presence == Presence::Kept {
                    self.apply(&child, &Edit::Orphan)?;
                }
            }
        }
        Ok(())
    }

    async fn load_parents(&mut self, children: &[Transition]) -> Result<()> {
        let mut by_queue: BTreeMap<Text, Vec<Text>> = BTreeMap::new();
        for parent in children.iter().filter_map(|change| change.job.parent()) {
            self.parents.entry(parent.key).or_insert_with(|| {
                by_queue.entry(parent.queue.clone()).or_default().push(parent.id.clone());
                None
            });
        }
        for (queue, ids) in by_queue {
            for job in self.load(Select::Ids { queue, ids }, Depth::Outline).await? {
                self.parents.extend(job.flow_key().map(|key| (key, Some(job.seq))));
            }
        }
        Ok(())
    }
}
