//! In a strictly ordered group, a job keeps its turn while it waits. A job of the same group that it waits for would then
//! never start, so such a job is a *guest*: it may run in the turn of its *host*. The engine lists each unfinished guest
//! in a record, so that a claim finds it without searching the group.

use serde::{Deserialize, Serialize};

use super::{Job, Moment, State, Text};

/// A job passes on at most this many grouped ancestors to its children, the nearest.
const MOST_ANCESTORS: usize = 16;

/// A grouped job that has children: its queue, its group and its flow key.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GroupedJob(Text, Text, i64);

/// A host's flow key, and the guest's place among that host's guests.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Host(pub i64, pub i64);

/// How a queue's groups are ordered.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum GroupOrder {
    /// A job gives up its turn while it is suspended.
    Loose,
    Strict,
}

impl Job {
    /// The grouped jobs that wait for whatever this job waits for.
    pub fn grouped_ancestors(&self) -> Vec<GroupedJob> {
        self.flow().map(|links| links.grouped_ancestors.clone()).unwrap_or_default()
    }

    pub fn grouped_ancestors_of_children(&self) -> Vec<GroupedJob> {
        let mut all = self.grouped_ancestors();
        if let Some((group, key)) = self.group().zip(self.flow_key()) {
            // Once this job has started, it holds the turn in place of any ancestor in its group.
            all.retain(|other| self.token == 0 || (&other.0, &other.1) != (&self.queue, group));
            all.push(GroupedJob(self.queue.clone(), group.clone(), key));
        }
        all.split_off(all.len().saturating_sub(MOST_ANCESTORS))
    }

    pub(super) fn accept_hosts(&mut self, waiting: &[GroupedJob], at: Moment) {
        for GroupedJob(queue, group, key) in waiting {
            let is_new = self.details().hosts.iter().all(|host| host.0 != *key);
            if is_new && *queue == self.queue && self.group() == Some(group) {
                self.details_mut().hosts.push(Host(*key, at.next_position().0));
            }
        }
    }

    /// The hosts under which the job is listed now.
    pub fn listed_hosts(&self) -> &[Host] {
        if self.state.is_finished() { &[] } else { &self.details().hosts }
    }

    /// Whether this job, which its group has started, keeps the group's other jobs from starting.
    pub fn keeps_turn(&self, order: GroupOrder) -> bool {
        match (self.state, &self.details().workflow.suspension) {
            (State::Completed | State::Failed, _) => false,
            (_, Some(suspension)) => order == GroupOrder::Strict || suspension.is_backing_off,
            // A retried parent waits for children that are no guests of its own.
            (State::WaitingChildren, None) => order == GroupOrder::Strict && self.details().has_asked_to_wait,
            _ => true,
        }
    }
}
