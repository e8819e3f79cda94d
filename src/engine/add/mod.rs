//! Adding jobs and flows, either on the store's own connections or in a caller's transaction.

mod admission;
mod batcher;
mod earlier_keys;
mod in_caller_tx;
mod key_windows;
mod linked;
mod planned;
mod receipts;
mod replacing;

use std::collections::HashSet;
use std::sync::Arc;

use parking_lot::Mutex;

pub(super) use self::admission::lock_group_sizes;
pub(super) use self::key_windows::{KEY_WINDOWS, window_record};
pub(super) use self::planned::Planned;
pub use self::receipts::IdempotencyKey;

use self::admission::{has_ttl, max_size};
use self::batcher::Batcher;
use super::combiner::Combiner;
use super::transaction::WriteGuard;
use super::{Author, Engine, FlowLocks};
use crate::job::flow::{self, FlowNode};
use crate::job::{Job, NewJob, Seq, Text, check_call_size};
use crate::store::{Inserted, OnDuplicate};
use crate::{Error, Result};

/// The result of an add, with the jobs in the order in which they were given. This node's workers do not start the jobs
/// until this value is dropped, so that the caller gets its reply first.
pub struct Added {
    pub rows: Vec<Inserted>,
    guard: Arc<WriteGuard>,
    /// The jobs for which the add's transaction has left work to later ones.
    backlog: Option<Arc<HashSet<Seq>>>,
}

impl Added {
    pub(super) fn holding(rows: Vec<Inserted>, guard: WriteGuard) -> Self {
        Self { rows, guard: Arc::new(guard), backlog: None }
    }

    pub(super) fn split(self, sizes: Vec<usize>) -> impl Iterator<Item = Self> {
        let mut rows = self.rows.into_iter();
        sizes.into_iter().map(move |size| Self {
            rows: rows.by_ref().take(size).collect(),
            guard: self.guard.clone(),
            backlog: self.backlog.clone(),
        })
    }
}

/// The state that merges concurrent adds into batches, with one batcher for each kind of add.
#[derive(Default)]
pub struct Batchers {
    jobs: Batcher,
    replacing: Combiner<Vec<NewJob>, Added>,
    linked: Combiner<Vec<NewJob>, Added>,
    windowed: Combiner<Vec<NewJob>, Added>,
    pub(super) schedules: Combiner<Vec<NewJob>, Added>,
    /// The queue and name of each schedule that this node has registered without a `repeat.key`. Registering such a
    /// name again with a different timing is refused, since the caller may have meant a second schedule.
    pub(super) schedule_names: Mutex<HashSet<(Text, Text)>>,
}

impl Combiner<Vec<NewJob>, Added> {
    /// Adds the jobs through `add_all`, in one batch with the jobs of any concurrent calls. An add with a `key` goes
    /// alone, because its receipt covers all the jobs of its commit.
    pub(super) async fn add<F>(
        &self,
        jobs: Vec<NewJob>,
        key: Option<&IdempotencyKey>,
        add_all: impl Fn(Vec<NewJob>) -> F,
    ) -> Result<Added>
    where
        F: Future<Output = Result<Added>>,
    {
        const MOST_MERGED_CALLS: usize = 1_000;
        if key.is_some() {
            return add_all(jobs).await;
        }
        let answer = async |calls: Vec<Vec<NewJob>>| {
            let mut answers = Vec::with_capacity(calls.len());
            for calls in calls.chunks(MOST_MERGED_CALLS) {
                match add_all(calls.concat()).await {
                    Ok(added) => answers.extend(added.split(calls.iter().map(Vec::len).collect()).map(Ok)),
                    // The batch may have been committed despite the error, so a retry could add its jobs twice. A batch
                    // of one call gains nothing from a retry either.
                    Err(error) if calls.len() == 1 || error.may_have_committed() => {
                        answers.extend(calls.iter().map(|_| Err(error.clone())));
                    }
                    // Each call is retried alone, so that one bad call does not fail the others in its batch.
                    Err(_) => {
                        for jobs in calls {
                            answers.push(add_all(jobs.clone()).await);
                        }
                    }
                }
            }
            answers
        };
        self.ask(jobs, answer).await
    }
}

/// Rows that are checked and ready to insert.
pub struct Prepared {
    pub jobs: Vec<Job>,
    pub on_duplicate: OnDuplicate,
}

impl Prepared {
    /// The indexes of the jobs that have no parent.
    pub fn roots(&self) -> Vec<usize> {
        (0..self.jobs.len()).filter(|nth| self.jobs[*nth].parent().is_none()).collect()
    }
}

#[derive(Clone, Copy)]
pub(super) enum Adder<'a> {
    /// Code in this process.
    Application,
    /// A client of the HTTP API.
    Client(Option<&'a IdempotencyKey>),
}

impl<'a> Adder<'a> {
    pub(super) fn key(self) -> Option<&'a IdempotencyKey> {
        if let Self::Client(key) = self { key } else { None }
    }
}

impl Engine {
    /// Adds all of the jobs or none.
    pub fn add(&self, jobs: Vec<NewJob>) -> impl Future<Output = Result<Added>> {
        self.add_as(Adder::Application, jobs)
    }

    pub async fn add_for_client(&self, mut jobs: Vec<NewJob>, key: Option<&IdempotencyKey>) -> Result<Added> {
        self.use_earlier_keys(jobs.iter_mut().collect()).await?;
        match (self.add_as(Adder::Client(key), jobs.clone()).await, key) {
            (Err(Error::Repeated(receipt)), Some(key)) => self.answer_again(key, &receipt, jobs).await,
            (outcome, _) => outcome,
        }
    }

    pub async fn add_flow_for_client(&self, mut nodes: Vec<FlowNode>, key: Option<&IdempotencyKey>) -> Result<Added> {
        self.use_earlier_keys(nodes.iter_mut().map(|node| &mut node.job).collect()).await?;
        let jobs = Vec::from_iter(nodes.iter().map(|node| node.job.clone()));
        match (self.add_flow_with(nodes, key).await, key) {
            (Err(Error::Repeated(receipt)), Some(key)) => self.answer_again(key, &receipt, jobs).await,
            (outcome, _) => outcome,
        }
    }

    async fn add_as(&self, adder: Adder<'_>, mut jobs: Vec<NewJob>) -> Result<Added> {
        let key = adder.key();
        if self.has_plain_hashes() && matches!(adder, Adder::Application) {
            Box::pin(self.use_earlier_keys(jobs.iter_mut().collect())).await?;
        }
        if self.log_readers.is_any_starting() {
            Box::pin(self.log_readers.all_started()).await;
        }
        if jobs.iter().any(|job| job.opts.has_links()) {
            self.check_new(jobs.iter())?;
            refuse_schedules_and_replacing(jobs.iter(), "in one call with dependsOn or parent")?;
            let mut added = Box::pin(self.add_linked(jobs, key)).await?;
            return self.attach_to_existing(&mut added.rows).await.and(Ok(added));
        }
        if jobs.iter().any(|job| job.opts.repeat.is_some()) {
            self.check_new(jobs.iter())?;
            jobs.iter().try_for_each(|job| job.opts.require_plain_insert("in one call with a schedule"))?;
            return Box::pin(self.add_with_schedules(jobs, adder)).await;
        }
        let mut added = if jobs.iter().any(|job| job.opts.replaces()) {
            self.check_new(jobs.iter())?;
            let mut others = jobs.iter().filter(|job| !job.opts.replaces());
            others.try_for_each(|job| job.opts.require_plain_insert("in one call with replace or debounce"))?;
            Box::pin(self.add_replacing(jobs, key)).await?
        } else if jobs.iter().any(|job| job.opts.reads_key()) {
            self.check_new(jobs.iter())?;
            Box::pin(self.add_with_windows(jobs, key)).await?
        } else if key.is_some() {
            self.check_new(jobs.iter())?;
            Box::pin(self.add_linked(jobs, key)).await?
        } else {
            self.insert(self.prepare(jobs)?).await?
        };
        self.attach_to_existing(&mut added.rows).await?;
        Ok(added)
    }

    /// Adds flows atomically. Of a flow that exists already nothing is inserted, and its root's row has `is_new: false`.
    pub async fn add_flow(&self, mut nodes: Vec<FlowNode>) -> Result<Added> {
        if self.has_plain_hashes() {
            self.use_earlier_keys(nodes.iter_mut().map(|node| &mut node.job).collect()).await?;
        }
        self.add_flow_with(nodes, None).await
    }

    async fn add_flow_with(&self, nodes: Vec<FlowNode>, key: Option<&IdempotencyKey>) -> Result<Added> {
        self.log_readers.all_started().await;
        let mut flows = self.build_flows(nodes)?;
        let mut added = if key.is_none() && flows.len() == 1 && !flows[0].iter().any(|job| job.opts.has_links()) {
            let added =
                self.insert(Prepared { jobs: flows.remove(0), on_duplicate: OnDuplicate::InsertNothing }).await?;
            check_flows_are_whole(&added.rows, &[0]).and(Ok(added))?
        } else {
            self.finish_linking(Box::pin(self.insert_linked(flows, key)).await?).await
        };
        self.attach_to_existing(&mut added.rows).await?;
        Ok(added)
    }

    fn build_flows(&self, nodes: Vec<FlowNode>) -> Result<Vec<Vec<Job>>> {
        self.check_new(nodes.iter().map(|node| &node.job))?;
        refuse_schedules_and_replacing(nodes.iter().map(|node| &node.job), IN_FLOW_OR_TX)?;
        flow::build_all(nodes, self.at())
    }

    /// Attaches the journal (logs and attempts) to each job that existed already, so that a duplicate add returns as
    /// complete a job as a read does.
    pub async fn attach_to_existing(&self, rows: &mut [Inserted]) -> Result<()> {
        if let Some(message) = rows.iter().find_map(|row| row.job.details.as_ref()?.missing_key.as_ref()) {
            return Err(Error::Store(message.to_string()));
        }
        let lacking: Vec<_> =
            rows.iter_mut().map(|row| &mut row.job).filter(|job| !job.has_journal_attached()).collect();
        if !lacking.is_empty() {
            let whole = Box::pin(self.with_journal(lacking.iter().map(|job| Arc::clone(job)).collect())).await?;
            lacking.into_iter().zip(whole).for_each(|(job, whole)| *job = whole);
        }
        Ok(())
    }

    pub fn prepare(&self, jobs: Vec<NewJob>) -> Result<Prepared> {
        self.check_new(jobs.iter())?;
        refuse_schedules_and_replacing(jobs.iter(), IN_FLOW_OR_TX)?;
        let at = self.at();
        Ok(Prepared {
            jobs: jobs.into_iter().map(|job| job.into_job(at)).collect(),
            on_duplicate: OnDuplicate::InsertTheRest,
        })
    }

    pub fn prepare_flow(&self, nodes: Vec<FlowNode>) -> Result<Prepared> {
        Ok(Prepared { jobs: self.build_flows(nodes)?.concat(), on_duplicate: OnDuplicate::InsertNothing })
    }

    fn check_new<'a>(&self, jobs: impl ExactSizeIterator<Item = &'a NewJob>) -> Result<()> {
        let (count, mut bytes) = (jobs.len(), 0);
        for job in jobs {
            job.check(self.options.max_payload_bytes)?;
            bytes += job.data.as_str().len();
        }
        self.store.check_call_size(count, bytes).and(check_call_size(count, bytes))
    }

    pub(super) async fn insert(&self, Prepared { jobs, on_duplicate }: Prepared) -> Result<Added> {
        if jobs.iter().any(has_ttl) {
            Box::pin(self.release_expired_keys(&jobs)).await?;
        }
        if jobs.iter().any(|job| max_size(job).is_some()) {
            Box::pin(self.insert_within_group_sizes(jobs, on_duplicate)).await
        } else if on_duplicate == OnDuplicate::InsertNothing {
            Box::pin(self.insert_alone(jobs, on_duplicate)).await
        } else {
            self.insert_merged(jobs).await
        }
    }

    async fn insert_within_group_sizes(&self, jobs: Vec<Job>, on_duplicate: OnDuplicate) -> Result<Added> {
        let committed = self.commit(FlowLocks::NONE, move |draft| {
            Box::pin(async move {
                lock_group_sizes(draft.rows, &jobs).await?;
                (draft.plan.inserts, draft.plan.on_duplicate) = (jobs, on_duplicate);
                Ok(())
            })
        });
        let committed = committed.await?;
        self.announce(&committed.transitions, Author::Other);
        Ok(Added::holding(committed.inserted, committed.guard))
    }
}

const IN_FLOW_OR_TX: &str = "in a flow, or with tx";

fn refuse_schedules_and_replacing<'a>(mut jobs: impl Iterator<Item = &'a NewJob>, way: &str) -> Result<()> {
    jobs.try_for_each(|job| match job.opts.repeat {
        Some(_) => Err(Error::Type(format!("Invalid repeat: a schedule cannot be added {way}"))),
        None => job.opts.require_plain_insert(way),
    })
}

/// Checks an insert of flows that inserts nothing if any job exists. A child's id or key must be free, since the job that
/// has it does not belong to the flow. Only if every root exists is inserting nothing what the caller asked for.
fn check_flows_are_whole(rows: &[Inserted], roots: &[usize]) -> Result<()> {
    let existing = roots.iter().filter(|root| !rows[**root].is_new).count();
    match rows.iter().find(|row| !row.is_new) {
        Some(Inserted { job, .. }) if existing == 0 => Err(taken_child(job)),
        Some(_) if existing < roots.len() => Err(Error::Conflict(
            "Some of the flows exist and some do not, so none was added. With tx, add such flows one by one".into(),
        )),
        _ => Ok(()),
    }
}

fn taken_child(job: &Job) -> Error {
    Error::Conflict(format!(
        "Invalid flow: job {:?} in queue {:?} already exists with the id or deduplication key of one of its children",
        job.id, job.queue
    ))
}
