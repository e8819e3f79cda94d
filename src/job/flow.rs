//! Trees of jobs: how one is built, and what a member's change means to its relatives.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use super::{Edit, Job, Json, Moment, NewJob, State, Text, Transition};
use crate::{Error, Result};

pub const MAX_DEPTH: usize = 1_000;

/// Changes run both up and down a tree, so rows alone give no lock order. Instead each flow belongs
/// to one of this many locks, which a transaction takes before any of the flow's rows.
pub const LOCKS: u8 = 64;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FlowLinks {
    pub lock: u8,
    /// What this job's children know it by. An id would not do: once it is free, a stranger may take it.
    pub key: Option<i64>,
    /// Children that have not ended.
    pub pending: u32,
    pub parent: Option<Parent>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Parent {
    pub queue: Text,
    pub id: Text,
    pub key: i64,
}

/// One job of a tree that is given as a list, parents first.
pub struct FlowNode {
    pub job: NewJob,
    /// The parent's index. Only the first node has none.
    pub parent: Option<usize>,
}

pub fn build(nodes: Vec<FlowNode>, at: Moment) -> Result<Vec<Job>> {
    let lock = (at.mint.random() % u64::from(LOCKS)) as u8;
    let mut jobs: Vec<Job> = Vec::with_capacity(nodes.len());
    let mut depths: Vec<usize> = Vec::with_capacity(nodes.len());
    let mut child_ids = vec![Vec::new(); nodes.len()];
    for (index, node) in nodes.into_iter().enumerate() {
        if node.parent.map_or(index > 0, |parent| parent >= index) {
            return Err(Error::Type("Invalid flow: each job but the first must come after its parent".into()));
        }
        depths.push(node.parent.map_or(1, |parent| depths[parent] + 1));
        if depths[index] > MAX_DEPTH {
            return Err(Error::Range(format!("Invalid flow: its depth is more than {MAX_DEPTH} levels")));
        }
        let mut job = node.job.into_job(at);
        let parent = node.parent.map(|parent| {
            child_ids[parent].push(job.id.clone());
            jobs[parent].adopt(at)
        });
        job.details_mut().flow = Some(FlowLinks { lock, key: None, pending: 0, parent });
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

/// What a child's transition does to its parent.
pub fn edit_for_parent(child: &Transition) -> Option<Edit> {
    match (child.was(|job| job.state.is_finished()), child.job.state) {
        (false, State::Completed) => Some(Edit::ChildEnded(None)),
        (false, State::Failed) => Some(Edit::ChildEnded(child.job.details().failure.clone())),
        (true, state) if !state.is_finished() => Some(Edit::ChildRevived),
        _ => None,
    }
}

impl Job {
    pub fn flow(&self) -> Option<&FlowLinks> {
        self.details().flow.as_ref()
    }

    pub fn parent(&self) -> Option<&Parent> {
        self.flow()?.parent.as_ref()
    }

    /// Set on a job that has children.
    pub fn flow_key(&self) -> Option<i64> {
        self.flow()?.key
    }

    pub fn pending_children(&self) -> u32 {
        self.flow().map_or(0, |links| links.pending)
    }

    pub(super) fn count_pending_children(&mut self, change: i32) {
        if let Some(links) = &mut self.details_mut().flow {
            links.pending = links.pending.saturating_add_signed(change);
        }
    }

    fn adopt(&mut self, at: Moment) -> Parent {
        self.state = State::WaitingChildren;
        self.count_pending_children(1);
        let key = self.flow_key().unwrap_or_else(|| at.mint.random() as i64);
        if let Some(links) = &mut self.details_mut().flow {
            links.key = Some(key);
        }
        Parent { queue: self.queue.clone(), id: self.id.clone(), key }
    }
}
