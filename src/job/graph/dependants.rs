//! Telling a job's dependants of its end, or of its retry. There may be too many for one transaction, so the job's row
//! says how far the telling has got, and any node can continue from there.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::DependencyNews;
use crate::job::details::is_default;
use crate::job::guests::GroupedJob;
use crate::job::steps::Delivery;
use crate::job::{
    ChildFailure, Edit, EngineEdit, Entry, EntryKind, Extent, Job, Json, Moment, OnFailure, State, Text, UserEdit,
};

/// The body of a [`EntryKind::Dependant`] entry. The field names are stored.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Dependant {
    pub queue: Text,
    pub id: Text,
    /// The key of the dependant's dependencies, or for a call its flow key. Another job may take the id, but not the key.
    key: i64,
    /// The number of the step record of the call that waits.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    call: Option<i64>,
}

/// What a job's dependants have been told, as numbers of their entries. The field names are stored.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Dependants {
    /// The dependants before this one have had their last news, and wait no longer.
    #[serde(skip_serializing_if = "is_default")]
    done: i64,
    /// The other dependants before this one believe that the job has failed.
    #[serde(skip_serializing_if = "is_default")]
    told_of_failure: i64,
    /// The job is removed, and its row is kept only until its dependants have been told.
    #[serde(skip_serializing_if = "is_default")]
    pub(in crate::job) keeps_row: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum News {
    Completed,
    Failed,
    Retried,
    /// The job has failed and been removed, although its dependants were to wait until it was retried.
    Abandoned,
}

/// News, and the entries of the dependants that are to have it.
#[derive(Clone, Copy, Debug)]
pub struct Notification {
    pub news: News,
    pub to: Extent,
}

impl Notification {
    /// The part that can be told first, of at most `most` dependants, all from before the entry `stored`.
    pub fn first_part(self, most: i64, stored: i64) -> Self {
        let Extent { first, next } = self.to;
        // A retry is told from the back, so that those who believe in the failure always come first.
        let to = match self.news {
            News::Retried => (first.max(next - most), next),
            _ => (first, next.min(stored).min(first + most)),
        };
        Self { to: to.into(), ..self }
    }
}

impl Dependant {
    pub fn of(job: &Job) -> Option<Self> {
        let key = job.details().dependencies.as_ref()?.key;
        Some(Self { queue: job.queue.clone(), id: job.id.clone(), key, call: None })
    }

    pub fn of_call(job: &Job, call: i64) -> Option<Self> {
        Some(Self { queue: job.queue.clone(), id: job.id.clone(), key: job.flow_key()?, call: Some(call) })
    }

    pub fn in_entry(entry: &Entry) -> Option<Self> {
        serde_json::from_str(entry.body.as_str()).ok()
    }

    pub fn is(&self, job: &Job) -> bool {
        let key =
            if self.call.is_some() { job.flow_key() } else { job.details().dependencies.as_ref().map(|it| it.key) };
        job.is_visible() && key == Some(self.key)
    }

    /// The edit that gives this dependant the news of `dependency`.
    pub fn edit_for(&self, news: News, dependency: &Job) -> Option<Edit> {
        let failure = || ChildFailure::of(dependency);
        let news = match (news, self.call) {
            (News::Retried, Some(_)) => return None,
            (_, Some(call)) => {
                return Some(UserEdit::Deliver(Arc::new(Delivery::shared_outcome_of(dependency, call))).into());
            }
            (News::Completed, None) => DependencyNews::completion_of(dependency),
            (News::Failed | News::Abandoned, None) => DependencyNews::Failed(failure()),
            (News::Retried, None) => DependencyNews::Retried(dependency.opts.on_failure),
        };
        Some(EngineEdit::Dependency(news).into())
    }
}

impl Job {
    /// The entries of the dependants that still wait for this job, or that a retry of it could revive.
    pub fn waiting_dependants(&self) -> Extent {
        Extent { first: self.details().dependants.done, next: self.details().entries.of(EntryKind::Dependant).next }
    }

    pub(in crate::job) fn has_waiting_dependants(&self) -> bool {
        !self.waiting_dependants().is_empty()
    }

    /// What some dependants are yet to be told.
    pub fn news_for_dependants(&self) -> Option<Notification> {
        let waiting = Some(self.waiting_dependants()).filter(|waiting| !waiting.is_empty())?;
        let told = self.details().dependants.told_of_failure.max(waiting.first);
        let is_abandoned = !self.is_visible() && self.opts.on_failure == Some(OnFailure::Wait);
        let (news, to) = match self.state {
            State::Failed if is_abandoned => (News::Abandoned, waiting),
            State::Failed if told < waiting.next => (News::Failed, (told, waiting.next).into()),
            State::Failed => return None,
            _ if told > waiting.first => (News::Retried, (waiting.first, told).into()),
            State::Completed => (News::Completed, waiting),
            _ => return None,
        };
        Some(Notification { news, to })
    }

    pub fn add_dependant(&mut self, dependant: &Dependant, hosts: &[GroupedJob], at: Moment) {
        self.details_mut().append(EntryKind::Dependant, Json::of(dependant));
        self.accept_hosts(hosts, at);
    }

    pub(in crate::job) fn note_notified(&mut self, Notification { news, to }: Notification, at: Moment) {
        let dependants = &mut self.details_mut().dependants;
        match news {
            News::Completed | News::Abandoned => dependants.done = to.next,
            News::Failed => dependants.told_of_failure = to.next,
            News::Retried => dependants.told_of_failure = to.first,
        }
        if std::mem::take(&mut dependants.keeps_row) {
            self.make_tombstone(at);
        }
    }
}
