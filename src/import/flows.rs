//! A flow is imported whole, when its root is met, so that no parent is ever without some of its children.

use std::collections::{HashSet, VecDeque};

use super::source::List;
use super::stored_job::{JobKey, StoredJob};
use super::{Import, PAGE};
use crate::Result;
use crate::engine::Restorable;

/// Deeper than any flow that Conveyor takes. The limit only ends a walk through keys that name each other.
const MOST_LEVELS: usize = 2_000;

/// The error is why the job stays behind.
type Carried<T> = std::result::Result<T, String>;

impl Import<'_> {
    /// The job with its descendants, or `None` if the job comes with its own root or with its scheduler.
    pub(super) async fn flow_rooted_at(&self, job: StoredJob) -> Result<Carried<Option<Vec<Restorable>>>> {
        match self.has_parent(&job).await? {
            Ok(false) if !self.is_next_scheduled_run(&job).await? => Ok(self.descend_from(job).await?.map(Some)),
            other => Ok(other.and(Ok(None))),
        }
    }

    fn key_among_queues(&self, key: &str) -> Carried<JobKey> {
        let found = JobKey::parse(key, &self.source.prefix).filter(|key| self.queues.contains(&key.queue));
        found.ok_or_else(|| format!("its flow includes {key:?}, whose queue is not being imported"))
    }

    async fn has_parent(&self, job: &StoredJob) -> Result<Carried<bool>> {
        let (mut child, mut above) = (job.key.clone(), job.text("parentKey").map(str::to_owned));
        for level in 0..MOST_LEVELS {
            let Some(key) = above else { return Ok(Ok(level > 0)) };
            let Some(parent) = JobKey::parse(&key, &self.source.prefix) else {
                return Ok(self.key_among_queues(&key).and(Ok(true)));
            };
            let Some(grandparent) = self.source.link_to_parent(&child, &parent).await? else {
                return Ok(Ok(level > 0));
            };
            if let Err(reason) = self.key_among_queues(&key) {
                return Ok(Err(reason));
            }
            (child, above) = (parent, grandparent);
        }
        Ok(Err("it is its own ancestor".into()))
    }

    async fn descend_from(&self, root: StoredJob) -> Result<Carried<Vec<Restorable>>> {
        let (mut flow, mut seen) = (Vec::new(), HashSet::new());
        let mut next = VecDeque::from([(root, None)]);
        while let Some((job, parent)) = next.pop_front() {
            let of_descendant = |reason| {
                if parent.is_some() {
                    format!("in its flow, {:?} cannot be imported: {reason}", job.key.to_string())
                } else {
                    reason
                }
            };
            match job.restorable(parent) {
                Ok(_) if job.has_children && !seen.insert(job.key.to_string()) => {
                    return Ok(Err("it is its own ancestor".into()));
                }
                Ok(restorable) => flow.push(restorable),
                Err(reason) => return Ok(Err(of_descendant(reason))),
            }
            if job.has_children {
                match self.children_of(&job).await? {
                    Ok(children) => next.extend(children.into_iter().map(|child| (child, Some(flow.len() - 1)))),
                    Err(reason) => return Ok(Err(reason)),
                }
            }
        }
        Ok(Ok(flow))
    }

    /// In the order in which they were added. A removed child is made up from what the parent has kept of it.
    async fn children_of(&self, parent: &StoredJob) -> Result<Carried<Vec<StoredJob>>> {
        let listed = self.source.children(&parent.key).await?;
        let all = listed
            .pending
            .iter()
            .chain(listed.results.keys())
            .chain(listed.ignored_errors.keys())
            .chain(&listed.failed);
        let keys: Carried<Vec<_>> =
            HashSet::<_>::from_iter(all).into_iter().map(|key| self.key_among_queues(key)).collect();
        let (Ok(keys), mut children) = (&keys, Vec::new()) else { return Ok(keys.and(Ok(Vec::new()))) };
        let (own_key, failed) = (parent.key.to_string(), HashSet::<_>::from_iter(&listed.failed));
        for page in keys.chunks(PAGE) {
            for (key, stored) in page.iter().zip(self.source.jobs(self.source.listings(page.into()).await?).await?) {
                let (name, remains) =
                    (key.to_string(), |list, fields: &[_]| Some(StoredJob::remains(key.clone(), list, fields)));
                children.extend(match (stored, listed.results.get(&name), listed.ignored_errors.get(&name)) {
                    (Some(child), ..) if child.text("parentKey") == Some(&own_key) => Some(child),
                    (_, Some(result), _) => remains(List::Completed, &[("returnvalue", result.as_str())]),
                    (_, _, Some(error)) => {
                        remains(List::Failed, &[("failedReason", error.as_str()), ("opts", r#"{"idof":true}"#)])
                    }
                    _ if failed.contains(&name) => remains(List::Failed, &[("opts", r#"{"fpof":true}"#)]),
                    _ => return Ok(Err(format!("in its flow, {own_key:?} waits for {name:?}, which does not exist"))),
                });
            }
        }
        children.sort_by(|a, b| (a.number("timestamp"), &a.key.id).cmp(&(b.number("timestamp"), &b.key.id)));
        Ok(Ok(children))
    }
}
