//! In a strictly ordered group, a job keeps its turn while it waits. A job of the same group that it waits for would then
//! never start, so such a job is a *guest*: it may run in the turn of its *host*. The engine lists each unfinished guest
//! in a record, so that a claim finds it without searching the group.

use serde::{Deserialize, Serialize};

use super::{Details, Job, Moment, State, Text};

/// A job remembers at most this many of the grouped jobs that wait for it, the latest.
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

impl GroupedJob {
    pub fn queue(&self) -> &Text {
        &self.0
    }
}

impl Job {
    pub fn grouped_ancestors_of_children(&self) -> Vec<GroupedJob> {
        let mut all = self.details().grouped_ancestors.clone();
        if let Some((group, key)) = self.group().zip(self.flow_key()) {
            // Once this job has started, it holds the turn in place of any ancestor in its group.
            all.retain(|other| self.token == 0 || (&other.0, &other.1) != (&self.queue, group));
            all.push(GroupedJob(self.queue.clone(), group.clone(), key));
        }
        all.split_off(all.len().saturating_sub(MOST_ANCESTORS))
    }

    /// Notes that these grouped jobs wait for this job, and so for whatever this job waits for.
    pub(super) fn accept_hosts(&mut self, waiting: &[GroupedJob], at: Moment) {
        for host @ GroupedJob(queue, group, key) in waiting {
            if self.details().grouped_ancestors.contains(host) {
                continue;
            }
            let is_guest = *queue == self.queue && self.group() == Some(group);
            let Details { grouped_ancestors, hosts, .. } = self.details_mut();
            grouped_ancestors.push(host.clone());
            hosts.extend(is_guest.then(|| Host(*key, at.next_position().0)));
            // A strict group has few holders of its turn, and they are the last of that group to have begun to wait.
            grouped_ancestors.drain(..grouped_ancestors.len().saturating_sub(MOST_ANCESTORS));
            hosts.drain(..hosts.len().saturating_sub(MOST_ANCESTORS));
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
            // A parent that was retried, or started early, waits for children that are no guests of its own.
            (State::WaitingChildren, None) => order == GroupOrder::Strict && self.details().waits_in_turn,
            _ => true,
        }
    }
}
