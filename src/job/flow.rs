//! Flows, which are trees of jobs: how a flow is built, and how a change to one job affects its parent and children.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::steps::Delivery;
use super::waiting::{EarlyFailures, Effect};
use super::{
    Change, ChildFailure, Edit, EngineEdit, Job, Json, Moment, NewJob, OnFailure, State, Text, Transition, UserEdit,
};
use crate::{Error, Result};

const MAX_DEPTH: usize = 1_000;

/// Changes travel both up and down a tree, so locking rows alone could deadlock. Instead, a transaction takes a flow's
/// lock before it locks any of the flow's rows. Each flow also belongs to one of this many buckets, and a bucket's lock
/// covers all the flows in that bucket.
const BUCKETS: u8 = 64;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FlowLinks {
    #[serde(rename = "lock")]
    pub bucket: u8,
    /// The id of the flow's own lock. A flow from format 1 has no such id, and is locked through its bucket.
    #[serde(default)]
    pub tree: Option<i64>,
    /// A random key by which this job's children refer to it. The job's id would not do, because an unrelated job may
    /// take that id once this job is removed.
    pub key: Option<i64>,
    /// How many of the job's children have not ended.
    pub pending: u32,
    pub parent: Option<Parent>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) early_failures: Option<EarlyFailures>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Parent {
    pub queue: Text,
    pub id: Text,
    pub key: i64,
    /// For a child that `job.call` added, the entry number of the call's first step record.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub call: Option<i64>,
}

/// One job of a flow that is given as a flat list, in which each parent comes before its children.
pub struct FlowNode {
    pub job: NewJob,
    /// The index of the job's parent in the list. A node with no parent is the root of another flow.
    pub parent: Option<usize>,
}

impl FlowLinks {
    pub(super) fn of_new_tree(at: Moment) -> Self {
        let tree = at.ids.random();
        Self::in_tree((tree % u64::from(BUCKETS)) as u8, Some(tree as i64))
    }

    fn in_tree(bucket: u8, tree: Option<i64>) -> Self {
        Self { bucket, tree, key: None, pending: 0, parent: None, early_failures: None }
    }
}

/// Builds the jobs of one or more flows. Each flow's jobs must be together in the list.
pub fn build_all(nodes: Vec<FlowNode>, at: Moment) -> Result<Vec<Vec<Job>>> {
    let (mut flows, mut root) = (Vec::<Vec<FlowNode>>::new(), 0);
    for (index, FlowNode { job, parent }) in nodes.into_iter().enumerate() {
        match (parent, flows.last_mut()) {
            (Some(parent), Some(flow)) if (root..index).contains(&parent) => {
                if job.opts.parent.is_some() {
                    return Err(Error::Type("Invalid parent: only the root of a flow can have this option".into()));
                }
                flow.push(FlowNode { job, parent: Some(parent - root) });
            }
            (Some(_), _) => return Err(Error::Type("Invalid flow: each job must come after its parent".into())),
            (None, _) => {
                flows.push(vec![FlowNode { job, parent }]);
                root = index;
            }
        }
    }
    flows.into_iter().map(|nodes| build(nodes, at)).collect()
}

fn build(nodes: Vec<FlowNode>, at: Moment) -> Result<Vec<Job>> {
    let links = FlowLinks::of_new_tree(at);
    let mut jobs: Vec<Job> = Vec::with_capacity(nodes.len());
    let mut depths: Vec<usize> = Vec::with_capacity(nodes.len());
    let mut child_ids = vec![Vec::new(); nodes.len()];
    for (index, node) in nodes.into_iter().enumerate() {
        depths.push(node.parent.map_or(1, |parent| depths[parent] + 1));
        if depths[index] > MAX_DEPTH {
            return Err(Error::Range(format!("Invalid flow: its depth is more than {MAX_DEPTH} levels")));
        }
        let mut job = node.job.into_job(at);
        let parent = node.parent.map(|parent| {
            child_ids[parent].push(job.id.clone());
            jobs[parent].adopt(at)
        });
        job.details_mut().flow = Some(FlowLinks { parent, ..links.clone() });
        jobs.push(job);
    }
    for (job, ids) in jobs.iter_mut().zip(child_ids).filter(|(_, ids)| !ids.is_empty()) {
        job.children = Some(Json::of(&ids));
    }
    check_distinct(&jobs)?;
    Ok(jobs)
}

fn check_distinct(jobs: &[Job]) -> Result<()> {
    let mut seen = HashSet::new();
    for job in jobs {
        for (what, value) in [("id", Some(&job.id)), ("deduplication key", job.held_key())] {
            if let Some(value) = value
                && !seen.insert((what, &job.queue, value))
            {
                return Err(Error::Range(format!(
                    "Invalid flow: it repeats the {what} {value:?} in queue {:?}",
                    job.queue
                )));
            }
        }
    }
    Ok(())
}

/// The edit that a child's transition causes in its parent, if any.
pub fn edit_for_parent(child: &Transition) -> Option<Edit> {
    if let Some(call) = child.job.parent().and_then(|parent| parent.call) {
        let has_ended = !child.was(|job| job.state.is_finished()) && child.job.state.is_finished();
        return has_ended.then(|| UserEdit::Deliver(Arc::new(Delivery::outcome_of(&child.job, call))).into());
    }
    let failure_of = |job: &Job| (job.state == State::Failed).then(|| ChildFailure::of(job));
    let before = child.before.as_deref()?;
    match (is_awaited(before), is_awaited(&child.job)) {
        // A child that has been detached no longer counts, whatever its state.
        (true, false) => Some(EngineEdit::ChildEnded(child.job.parent().and(failure_of(&child.job))).into()),
        (false, true) => Some(EngineEdit::ChildRevived(failure_of(before)).into()),
        _ if before.parent().is_some() && child.job.parent().is_none() => {
            failure_of(before).map(|failure| EngineEdit::FailedChildDetached(failure).into())
        }
        _ => None,
    }
}

/// Whether the job is among those that its parent counts as pending.
fn is_awaited(child: &Job) -> bool {
    let may_be_retried = child.state == State::Failed && child.is_visible();
    child.parent().is_some()
        && (!child.state.is_finished() || (may_be_retried && child.opts.on_failure == Some(OnFailure::Wait)))
}

/// Whether retrying `parent` also retries `child`, because the parent would otherwise run without that child's result.
pub fn is_retried_with(parent: &Job, child: &Job) -> bool {
    let ignores_failures = matches!(parent.effect_of(child.opts.on_failure), Effect::Ignore | Effect::Continue);
    let was_cancelled_with_it = child.is_cancelled() && child.details().cancelled_at >= parent.details().cancelled_at;
    let is_needed = !ignores_failures || (parent.is_cancelled() && was_cancelled_with_it);
    // A child of `job.call` is not retried here. The call resumes the child when the parent's replay reaches it.
    let is_called = child.parent().is_some_and(|link| link.call.is_some());
    !is_called && parent.state == State::Failed && child.state == State::Failed && is_needed
}

/// The results of the children that have completed, by id. Each child is its queue, its id and its result. If children
/// in several queues share an id, their keys are `queueName:id` instead.
pub fn results_by_id(children: Vec<(Text, Text, Option<Json>)>) -> Vec<(String, Json)> {
    let mut queues: HashMap<Text, HashSet<Text>> = HashMap::new();
    children.iter().for_each(|(queue, id, _)| _ = queues.entry(id.clone()).or_default().insert(queue.clone()));
    let key = |queue: Text, id: Text| if queues[&id].len() == 1 { id.to_string() } else { format!("{queue}:{id}") };
    children.into_iter().filter_map(|(queue, id, result)| Some((key(queue, id), result?))).collect()
}

impl Job {
    pub fn flow(&self) -> Option<&FlowLinks> {
        self.details().flow.as_ref()
    }

    pub fn parent(&self) -> Option<&Parent> {
        self.flow()?.parent.as_ref()
    }

    /// The key by which this job's children refer to it, or `None` if the job has never had children.
    pub fn flow_key(&self) -> Option<i64> {
        self.flow()?.key
    }

    /// Whether a `job.call` has added this job, and other jobs wait for it too.
    pub fn is_shared_call(&self) -> bool {
        self.parent().is_some_and(|link| link.call.is_some()) && self.has_waiting_dependants()
    }

    pub(super) fn count_pending_children(&mut self, change: i32) {
        if let Some(links) = &mut self.details_mut().flow {
            links.pending = links.pending.saturating_add_signed(change);
        }
    }

    /// Prepares the job to have children, and returns its flow key. A job that is not in a flow becomes the root of a
    /// new flow.
    pub(super) fn become_parent(&mut self, at: Moment) -> i64 {
        let links = self.details_mut().flow.get_or_insert_with(|| FlowLinks::of_new_tree(at));
        *links.key.get_or_insert_with(|| at.ids.random() as i64)
    }

    /// Puts a new job, or the jobs of a new flow, under this job. `call` is the number of the record of the `job.call`
    /// that adds the job, if one does. This job must have become a parent already.
    pub fn take_under(&self, new: &mut [Job], call: Option<i64>, at: Moment) {
        let Some((own, key)) = self.flow().zip(self.flow_key()) else { return };
        let ancestors = self.grouped_ancestors_of_children();
        for job in new {
            let links = job.details_mut().flow.get_or_insert_with(|| FlowLinks::in_tree(0, None));
            (links.bucket, links.tree) = (own.bucket, own.tree);
            links.parent.get_or_insert_with(|| Parent { queue: self.queue.clone(), id: self.id.clone(), key, call });
            job.accept_hosts(&ancestors, at);
        }
    }

    pub(super) fn detach(&mut self) -> Result<Option<Change>> {
        if self.parent().is_some_and(|parent| parent.call.is_some()) {
            return Err(Error::Conflict(format!("Cannot detach job {:?}: a call waits for its result", self.id)));
        }
        let had_parent = self.parent().is_some();
        self.details_mut().flow.iter_mut().for_each(|links| links.parent = None);
        Ok(had_parent.then_some(Change::Quiet))
    }

    pub(super) fn detach_if_awaited(&mut self) -> Result<()> {
        if is_awaited(self) { self.detach().map(drop) } else { Ok(()) }
    }

    fn adopt(&mut self, at: Moment) -> Parent {
        self.state = State::WaitingChildren;
        self.count_pending_children(1);
        let key = self.become_parent(at);
        Parent { queue: self.queue.clone(), id: self.id.clone(), key, call: None }
    }
}
